package rewrite

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// unwindInterval is the number of nested calls between two that go through callAndRepanic.
const unwindInterval = 32

// emitNestedCall is emitCall for f, a func of type t that may be interpreted. yaegi panics again in the deferred handler of
// each frame that a panic leaves, which takes time quadratic in the depth unless some frames end that chain of panics.
func (r *rewriter) emitNestedCall(f string, t reflect.Type, arguments []string, results []types.Type) []string {
	names := make([]string, len(results))
	for i, result := range results {
		names[i] = r.emitVariable(result, "")
	}
	emitBranch := func(callee string, arguments []string) {
		for i, result := range r.emitCall(callee, arguments, results) {
			r.emitf("%s = %s", names[i], result)
		}
	}
	in, out := append([]reflect.Type{t}, slices.Collect(t.Ins())...), slices.Collect(t.Outs())
	direct, end := r.newName("L"), r.newName("L")
	r.emitJumpIf(fmt.Sprintf("%s%%%d != 0", r.linkDepth(), unwindInterval), true, direct)
	emitBranch(r.linkHelper(in, out, callAndRepanic), append([]string{f}, arguments...))
	r.emitf("goto %s", end)
	r.emitLabel(direct)
	emitBranch(f, arguments)
	r.emitLabel(end)
	return names
}

// callAndRepanic calls in[0] with the rest of in. It recovers a panic, and raises it again after the stack has unwound.
func callAndRepanic(_ *machine.Machine, in []reflect.Value) (out []reflect.Value) {
	var cause any
	func() {
		defer func() { cause = recover() }()
		out = in[0].Call(in[1:])
	}()
	if cause != nil {
		panic(cause)
	}
	return out
}

// isLeafOrCompiled reports whether callee is known to be a compiled func, or a declared one that calls no other.
func (r *rewriter) isLeafOrCompiled(callee types.Object) bool {
	f, ok := callee.(*types.Func)
	if !ok || !r.hasSource(f) {
		return ok
	}
	declaration := r.declarations[f.Origin()]
	if declaration == nil || declaration.Body == nil {
		return false
	}
	calls, _ := r.scanBody(declaration.Body)
	return !calls
}
