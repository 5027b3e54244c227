// Package symbolic traces type-checked Go to a tape by symbolic execution.
//
// What does not depend on an input is computed at once. Both sides of a branch on an input are executed, and their
// memories are merged by selection. A loop is unrolled, or else becomes a tape.Loop. The points at which the func
// panics or returns an error are marked, so that the interpreter can evaluate them and report the cause.
package symbolic

import (
	"context"
	"fmt"
	"go/ast"
	"go/types"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Untraceable is the reason why a func cannot be traced and must be a black box.
type Untraceable string

func (u Untraceable) Error() string { return string(u) }

// ErrAlwaysFails is the reason for a func that panics or returns an error on every path.
const ErrAlwaysFails = Untraceable("it always panics or returns an error")

// Environment is what a trace needs from the session.
type Environment struct {
	Trace *value.Trace
	// Machine is executing the func's program. It supplies the script's variables and builtins.
	Machine *machine.Machine
	// LibraryLock guards the tables of the imported packages.
	LibraryLock sync.Locker
}

// Result is a traced func.
type Result struct {
	Outputs []tape.Node
	// Diverted is 1 at the points that only the interpreter can evaluate, and NaN at those where a loop did not end. It is
	// never 1 unless MayDivert is set.
	Diverted  tape.Node
	MayDivert bool
	// MaySelectPoint is true if a branch may be taken only at an isolated point, where its derivative is not the func's.
	MaySelectPoint bool
}

// tracer is the state of one symbolic execution.
type tracer struct {
	Environment
	Result
	ctx context.Context

	// The current path. See path.go.
	condition *conjunction
	isDead    bool
	suspended []*path
	joins     []*join
	clock     int // advances with each suspension; orders the births of cells and paths
	frame     *frame
	recording *recording // the innermost loop that is becoming a tape.Loop

	properties []property              // by node
	negations  map[tape.Node]tape.Node // the operand of each recorded negation
	// lastGap is the distance between the operands of the latest comparison, or NaN if one was a symbol.
	lastGap                   float64
	stepCount, recursionCount int

	constants map[ast.Expr]datum
	variables map[types.Object]*cell // the script's
	sources   map[*types.Func]*rewrite.FuncSource
	erasers   map[*rewrite.Checked]*rewrite.Eraser
}

// argumentTag marks a float64 that stands for an input or a covariate: a signaling NaN with the node in its low 32 bits.
const argumentTag = 0x7ff5_a5a5 << 32

// EncodeArguments returns numbers that stand for nodes within the arguments of Trace.
func EncodeArguments(nodes []tape.Node) []float64 {
	encoded := make([]float64, len(nodes))
	for i, n := range nodes {
		encoded[i] = math.Float64frombits(argumentTag | uint64(n))
	}
	return encoded
}

// abortTrace is the panic value that ends a trace, or an attempt to record a loop.
type abortTrace struct{ err error }

func abortf(format string, args ...any) {
	panic(abortTrace{Untraceable(fmt.Sprintf(format, args...))})
}

// Trace executes f on arguments, and returns the nodes of the numbers in its results.
func Trace(env Environment, f *machine.FuncRecord, arguments []reflect.Value) (result Result, err error) {
	t := &tracer{
		Environment: env, ctx: env.Machine.Env().Context, negations: map[tape.Node]tape.Node{}, constants: map[ast.Expr]datum{},
		variables: map[types.Object]*cell{}, sources: map[*types.Func]*rewrite.FuncSource{}, erasers: map[*rewrite.Checked]*rewrite.Eraser{},
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abortTrace:
			err = cause.err
		case pathEnd:
			err = ErrAlwaysFails
		default: // from compiled code
			err = Untraceable(fmt.Sprint("its trace failed: ", cause))
		}
	}()
	t.Diverted = t.Trace.Const(0)
	for _, n := range slices.Concat(t.Trace.Inputs(), t.Trace.Covariates()) {
		t.addProperties(n, neverNaN)
	}
	entry := t.importFunc(f)
	parameters := entry.listParameterTypes()
	values := make([]datum, len(arguments))
	for i, argument := range arguments {
		values[i] = t.importValue(imported{argument, parameters[i], entry.source.Checked, false})
	}
	results := t.call(entry, values)
	if last := len(results) - 1; last >= 0 && types.IsInterface(entry.source.Signature.Results().At(last).Type()) {
		t.divertIf(t.negate(t.isNil(results[last])))
		results = results[:last]
	}
	for _, v := range results {
		t.Outputs = t.appendNodes(t.Outputs, v)
	}
	return t.Result, t.Trace.Err()
}

// appendNodes appends the nodes of a number, or of the numbers in nested slices and arrays.
func (t *tracer) appendNodes(nodes []tape.Node, v datum) []tape.Node {
	switch v.(type) {
	case slice, aggregate, optional, null:
		for _, c := range t.listElements(v) {
			nodes = t.appendNodes(nodes, t.load(c))
		}
		return nodes
	}
	return append(nodes, t.toNode(v))
}

// poll ends the trace if it was canceled or the tape is full.
func (t *tracer) poll() {
	const interval = 256
	if t.stepCount++; t.stepCount%interval == 0 && t.ctx.Err() != nil {
		panic(abortTrace{t.ctx.Err()})
	} else if err := t.Trace.Err(); err != nil {
		panic(abortTrace{err})
	}
}
