package tape

import (
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/model"
)

// DefaultMaxIterations is the iteration limit of a loop whose length is not known in advance.
const DefaultMaxIterations = 10_000_000

// Loop describes a do-while loop, whose number of iterations may differ between points.
//
// Create the Variables with NewLoopVariable, record one iteration on them, and call RecordLoop. Afterwards, only the
// nodes that RecordLoop returns are valid among those that depend on a variable. Loops may nest.
type Loop struct {
	// Name identifies the loop in errors, as in "the loop at line 3".
	Name string
	// Variables hold the loop-carried state at the start of an iteration. Initial has their values in the first
	// iteration, and Next their values in the following one.
	Variables, Initial, Next []Node
	// Enter is 1 at the points that run the loop, and 0 at the others. Pass the conditions of the enclosing branches, so
	// that points which do not reach the loop cannot make it endless.
	Enter Node
	// Repeat is 1 if another iteration follows, and 0 if not.
	Repeat Node
	// Results are the nodes whose values in the last iteration are returned.
	Results []Node
	// MaxIterations raises the iteration limit above DefaultMaxIterations.
	MaxIterations int
}

// NewLoopVariable returns a placeholder for one value of a Loop's state. It counts as depending on an input.
func (b *Builder) NewLoopVariable() Node {
	return b.intern(node{op: opArgument, degree: nonlinear, operands: [3]Node{Node(len(b.nodes))}})
}

// RecordLoop returns the final values of l.Results, or 0 where l.Enter is 0. They are NaN where Enter or Repeat is NaN,
// and where the loop repeats a state or exceeds its iteration limit.
//
// Subexpressions that depend on no variable are evaluated once, and variables that no result needs are dropped.
func (b *Builder) RecordLoop(l Loop) []Node {
	if b.err != nil || len(l.Results) == 0 {
		return make([]Node, len(l.Results))
	}
	m := &loopModel{loopCode: &loopCode{name: l.Name, maxIterations: max(l.MaxIterations, DefaultMaxIterations)}}
	startNodes, err := b.compileLoopBody(l, m.loopCode)
	var arguments []Node
	if err == nil {
		arguments, err = b.compileLoopStart(startNodes, m)
	}
	if err != nil {
		b.setError(err)
		return make([]Node, len(l.Results))
	}
	return b.Call(m, arguments[:m.inputCount], arguments[m.inputCount:])
}

// loopCode is a compiled Loop.
type loopCode struct {
	name          string
	maxIterations int
	// start maps the loop's arguments to the body's inputs, followed by Enter.
	start *Program
	// body maps the state and the invariants to the next state, followed by Repeat and the remaining results.
	body       *Program
	stateCount int
	// controlCount is the number of leading state variables, on which alone Repeat depends in any iteration.
	controlCount  int
	resultColumns []int // the output of body that holds each result
}

// loopModel is a loop as a called model. The first inputCount arguments of start are its inputs.
type loopModel struct {
	*loopCode
	inputCount   int
	tangentMutex sync.Mutex
	tangent      *Program // see getTangentProgram
}

// compileLoopBody sets the body of compiled, and returns the nodes that its start program must compute.
func (b *Builder) compileLoopBody(l Loop, compiled *loopCode) (startNodes []Node, err error) {
	variableIndex, first := map[Node]int{}, Node(len(b.nodes))
	for i, variable := range l.Variables {
		variableIndex[variable], first = i, min(first, variable)
	}
	varies := make([]bool, len(b.nodes)-int(first))
	isVarying := func(n Node) bool { return n >= first && varies[n-first] }
	for n := first; int(n) < len(b.nodes); n++ {
		_, isVariable := variableIndex[n]
		varies[n-first] = isVariable || slices.ContainsFunc(b.operandsOf(n), isVarying)
	}
	var state, invariants, outputs []Node
	visited := map[Node]bool{}
	collectFrom := func(roots ...Node) {
		for stack := slices.Clone(roots); len(stack) > 0; {
			n := stack[len(stack)-1]
			if stack = stack[:len(stack)-1]; visited[n] || b.nodes[n].op == opConst {
				continue
			}
			visited[n] = true
			if i, isVariable := variableIndex[n]; isVariable {
				state, startNodes, outputs = append(state, n), append(startNodes, l.Initial[i]), append(outputs, l.Next[i])
				stack = append(stack, l.Next[i])
			} else if isVarying(n) {
				stack = append(stack, b.operandsOf(n)...)
			} else {
				invariants = append(invariants, n)
			}
		}
	}
	collectFrom(l.Repeat)
	compiled.controlCount = len(state)
	collectFrom(l.Results...)
	compiled.stateCount, outputs = len(state), append(outputs, l.Repeat)
	columnOf := indexNodes(outputs)
	for _, result := range l.Results {
		if _, ok := columnOf[result]; !ok {
			columnOf[result], outputs = len(outputs), append(outputs, result)
		}
		compiled.resultColumns = append(compiled.resultColumns, columnOf[result])
	}
	compiled.body, err = b.extractProgram(l.Name, slices.Concat(state, invariants), outputs)
	return slices.Concat(startNodes, invariants, []Node{l.Enter}), err
}

// compileLoopStart sets the start program of m, and returns its arguments. The cost of a loop's Jacobian is proportional
// to its number of inputs. So if a few nodes determine many startNodes, as two parameters do the state of a PDE, those
// few become the arguments.
func (b *Builder) compileLoopStart(startNodes []Node, m *loopModel) (arguments []Node, err error) {
	var inputs, covariates []Node
	for _, n := range slices.Compact(slices.Sorted(slices.Values(startNodes))) {
		if b.DependsOnInput(n) {
			inputs = append(inputs, n)
		} else if b.nodes[n].op != opConst {
			covariates = append(covariates, n)
		}
	}
	const minInputsToReduce = 8 // below this, repeating the operations before the loop costs more than it saves
	if len(inputs) < minInputsToReduce {
		m.start, err = b.extractProgram(m.name, slices.Concat(inputs, covariates), startNodes)
	} else if m.start, inputs, covariates, err = b.Extract(m.name, startNodes); err == nil {
		m.start, err = m.start.withCovariatesAsInputs()
	}
	m.inputCount = len(inputs)
	return slices.Concat(inputs, covariates), err
}

func (p *Program) withCovariatesAsInputs() (*Program, error) {
	b := NewBuilder(p.inputs+p.covariates, 0)
	return b.compileUnchecked(newSignature(p.signature.Name, b.inputs, 0, len(p.outputs)), b.copyCode(p.code))
}

// extractProgram compiles the subgraph between inputs and outputs. Every path from an output must end at one of inputs
// or at a constant.
func (b *Builder) extractProgram(name string, inputs, outputs []Node) (*Program, error) {
	inputIndex := indexNodes(inputs)
	subgraph, visited := &code{graph: b.graph, outputs: outputs}, map[Node]bool{}
	for stack := slices.Clone(outputs); len(stack) > 0; {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; !visited[n] {
			visited[n], subgraph.order = true, append(subgraph.order, n)
			if _, isInput := inputIndex[n]; !isInput {
				stack = append(stack, b.operandsOf(n)...)
			}
		}
	}
	slices.Sort(subgraph.order)
	extracted := NewBuilder(len(inputs), 0)
	copies := extracted.replay(subgraph, func(n Node) (Node, bool) {
		j, isInput := inputIndex[n]
		return Node(j), isInput
	})
	return extracted.compileUnchecked(newSignature(name, len(inputs), 0, len(outputs)), copies)
}

// indexNodes maps each node to an index at which it occurs in nodes.
func indexNodes(nodes []Node) map[Node]int {
	indices := make(map[Node]int, len(nodes))
	for i, n := range nodes {
		indices[n] = i
	}
	return indices
}

func newSignature(name string, inputCount, covariateCount, outputCount int) model.Signature {
	return model.Signature{
		Name: name, Inputs: model.NumberedNames("x", inputCount), Covariates: model.NumberedNames("d", covariateCount),
		Outputs: model.NumberedNames("y", outputCount),
	}
}

func (m *loopModel) Signature() model.Signature {
	return newSignature(m.name, m.inputCount, m.start.inputs-m.inputCount, len(m.resultColumns))
}

func (m *loopModel) Traits() model.Traits {
	traits := m.body.Traits()
	traits.Linear = false
	return traits
}

func (m *loopModel) promoteCovariates() model.Model {
	return &loopModel{loopCode: m.loopCode, inputCount: m.start.inputs}
}

// CallsLoop reports whether the program evaluates a Loop.
func (p *Program) CallsLoop() bool {
	return slices.ContainsFunc(p.findCallNodes(), func(n Node) bool {
		checked, isChecked := p.callAt(n).model.(*stepCheckedModel)
		_, isLoop := p.callAt(n).model.(*loopModel)
		return isLoop || isChecked && checked.CallsLoop()
	})
}
