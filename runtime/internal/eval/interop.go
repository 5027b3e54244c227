package eval

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/value"
)

// Reads reports whether a call of the model may read the variable name. Go code that has modified that variable must
// write it back before the call.
func (m *closure) Reads(name string) bool {
	if m.scope.frozen {
		return false
	}
	nameID, known := m.scope.ids[name]
	return slices.ContainsFunc(m.scope.findReachable(m.definition), func(id int) bool {
		_, isFunction := m.scope.cells[id].value.(freezer)
		_, isModel := getClosure(m.scope.cells[id].value)
		return known && id == nameID || isFunction && !isModel
	})
}

// ResultRank returns the rank of a call's result (0 number, 1 vector, 2 matrix), from which Go code gets its type.
// vectors says which of the arguments are vectors. The body is traced on symbols, which has no side effects.
func (m *Model) ResultRank(env *value.Env, vectors []bool) int {
	defaultRank := min(len(m.outputs)-1, 1)
	f, sizes, err := m.prepareCall(env)
	if err != nil {
		return defaultRank
	}
	for i := range sizes {
		if len(vectors) == len(sizes) && vectors[i] && sizes[i].Rank == 0 {
			sizes[i], defaultRank = value.VectorOf(2), min(len(m.outputs), 2)
		}
	}
	trace := value.NewTrace(sumSizes(sizes), 0)
	f.env.Tracing = true
	result, err := m.Call(f.env, value.Args{Values: splitValues(value.Array{Nodes: trace.Inputs(), Trace: trace}, sizes)})
	if a, ok := value.ArrayOf(result); ok && err == nil {
		return a.Rank
	}
	return defaultRank
}
