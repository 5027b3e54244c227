// Package tape compiles a model into straight-line code for the vector kernels, with exact Jacobians by automatic
// differentiation.
//
// Evaluate a formula once on a Builder's nodes, then Compile it:
//
//	b := tape.NewBuilder(2, 0)
//	x := b.Inputs()
//	m, err := b.Compile(signature, []tape.Node{b.Apply(tape.Mul, x[0], b.Apply(tape.Exp, x[1]))})
package tape

import (
	"errors"
	"math"
)

// MaxOperations is the maximum number of operations in one traced model.
const MaxOperations = 5_000_000

// ErrTooLong is the error of a Builder that has exceeded MaxOperations.
var ErrTooLong = errors.New("the model is past the limit of 5 million operations")

// Node is a value on a Builder's tape.
type Node int32

// degree classifies a node's dependence on the inputs.
type degree uint8

const (
	independent degree = iota
	affine
	nonlinear
)

// node is an operation and its operands. In operands, a constant stores its bits, an argument its index, a call its
// index in graph.calls, and a result its call node and its index among that call's results.
type node struct {
	op       Op
	degree   degree
	operands [3]Node
}

// graph is an expression DAG in topological order. The inputs come first, then the covariates.
type graph struct {
	inputs, covariates int
	nodes              []node
	calls              []call
}

// Builder records operations, with common subexpression elimination and constant folding. It is not safe for
// concurrent use.
type Builder struct {
	graph
	index     nodeSet
	callIndex map[callKey]Node
	maxNodes  int
	err       error
}

// NewBuilder starts a model with the given numbers of inputs and covariates.
func NewBuilder(inputs, covariates int) *Builder {
	b := &Builder{graph: graph{inputs: inputs, covariates: covariates}, maxNodes: MaxOperations}
	for j := range inputs + covariates {
		n := node{op: opArgument, operands: [3]Node{Node(j)}}
		if j < inputs {
			n.degree = affine
		}
		b.intern(n)
	}
	return b
}

// Inputs returns the nodes of the inputs.
func (b *Builder) Inputs() []Node { return makeNodeRange(0, b.inputs) }

// Covariates returns the nodes of the covariates.
func (b *Builder) Covariates() []Node { return makeNodeRange(b.inputs, b.covariates) }

func makeNodeRange(first, n int) []Node {
	nodes := make([]Node, n)
	for i := range nodes {
		nodes[i] = Node(first + i)
	}
	return nodes
}

// Len is the number of nodes so far. Every Node of this Builder is below it.
func (b *Builder) Len() int { return len(b.nodes) }

// Err returns the first error. After an error, the nodes that the Builder returns are invalid.
func (b *Builder) Err() error { return b.err }

// Const returns the node of a number.
func (b *Builder) Const(x float64) Node {
	bits := math.Float64bits(x)
	return b.intern(node{op: opConst, operands: [3]Node{Node(uint32(bits)), Node(bits >> 32)}})
}

// Value returns the number that a node holds, if it is a constant.
func (g *graph) Value(n Node) (float64, bool) {
	c := &g.nodes[n]
	return math.Float64frombits(uint64(uint32(c.operands[0])) | uint64(c.operands[1])<<32), c.op == opConst
}

// DependsOnInput reports whether a node depends on an input.
func (g *graph) DependsOnInput(n Node) bool { return g.nodes[n].degree != independent }

// Apply returns the node of op on its operands.
func (b *Builder) Apply(op Op, operands ...Node) Node {
	if b.err != nil {
		return 0
	}
	n := node{op: op}
	copy(n.operands[:], operands)
	var values [3]float64
	constants := 0
	for i, operand := range operands {
		value, ok := b.Value(operand)
		if values[i] = value; ok {
			constants++
		}
	}
	if constants == len(operands) {
		return b.Const(op.Value(values[:len(operands)]...))
	}
	if (op == Add || op == Mul) && b.precedes(n.operands[1], n.operands[0]) {
		n.operands[0], n.operands[1] = n.operands[1], n.operands[0]
	}
	if simpler, ok := b.simplify(op, n.operands[0], n.operands[1], n.operands[2]); ok {
		return simpler
	}
	n.degree = b.inferDegree(op, n.operands[:len(operands)])
	return b.intern(n)
}

// LinearCombination returns the sum of weights[i]*terms[i]. Products with a constant 0 are omitted, so a sparse matrix
// costs only its nonzero entries.
func (b *Builder) LinearCombination(weights, terms []Node) Node {
	zero := b.Const(0)
	sum := zero
	for i, weight := range weights {
		if weight != zero && terms[i] != zero {
			sum = b.Apply(Add, sum, b.Apply(Mul, weight, terms[i]))
		}
	}
	return sum
}

// precedes is the canonical order of commutative operands, constants last, so that a+b and b+a are one node.
func (b *Builder) precedes(u, v Node) bool {
	if uConst, vConst := b.nodes[u].op == opConst, b.nodes[v].op == opConst; uConst != vConst {
		return vConst
	}
	return u < v
}

func (b *Builder) inferDegree(op Op, operands []Node) degree {
	var maxDegree degree
	for _, operand := range operands {
		maxDegree = max(maxDegree, b.nodes[operand].degree)
	}
	switch {
	case maxDegree == independent, op == Add, op == Sub, op == Neg,
		op == Mul && (!b.DependsOnInput(operands[0]) || !b.DependsOnInput(operands[1])),
		op == Div && !b.DependsOnInput(operands[1]),
		op == Select && !b.DependsOnInput(operands[0]):
		return maxDegree
	}
	return nonlinear
}

// intern returns the index of n on the tape, and appends n if it is new.
func (b *Builder) intern(n node) Node {
	slot := b.index.findSlot(b.nodes, n)
	if *slot != 0 {
		return *slot - 1
	}
	if len(b.nodes) >= b.maxNodes {
		b.setError(ErrTooLong)
		return 0
	}
	*slot = Node(len(b.nodes) + 1)
	if len(b.nodes) == cap(b.nodes) { // grow 4-fold: append would copy a long tape many times
		capacity := 4*len(b.nodes) + 32
		if 2*capacity > b.maxNodes {
			capacity = b.maxNodes
		}
		b.nodes, b.index.users = append(make([]node, 0, capacity), b.nodes...), append(make([]userLinks, 0, capacity), b.index.users...)
	}
	b.nodes, b.index.users = append(b.nodes, n), append(b.index.users, userLinks{})
	return Node(len(b.nodes) - 1)
}

func (b *Builder) setError(err error) {
	if b.err == nil {
		b.err = err
	}
}

// operandsOf returns the nodes whose values n reads.
func (g *graph) operandsOf(n Node) []Node {
	switch c := &g.nodes[n]; c.op {
	case opCall:
		return g.calls[c.operands[0]].arguments
	case opResult:
		return c.operands[:1]
	default:
		return c.operands[:c.op.Arity()]
	}
}

// findLiveNodes returns the nodes on which outputs depend, in topological order (dead code elimination).
func (g *graph) findLiveNodes(outputs []Node) []Node {
	live, count := make([]bool, len(g.nodes)), 0
	for _, n := range outputs {
		live[n] = true
	}
	for n := Node(len(live) - 1); n >= 0; n-- {
		if live[n] {
			count++
			for _, operand := range g.operandsOf(n) {
				live[operand] = true
			}
		}
	}
	order := make([]Node, 0, count)
	for n, isLive := range live {
		if isLive {
			order = append(order, Node(n))
		}
	}
	return order
}
