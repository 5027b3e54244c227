package stdlib

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// The paths of the matrix builtins for a matrix that depends on a traced model's arguments. Each returns false for
// arguments that it does not record, which the numeric path then rejects with its own error, or as symbolic.

func isSquareMatrix(a value.Array) bool { return a.Rank == 2 && a.Rows == a.Cols && a.Rows > 0 }

func splitNodeRows(a value.Array, trace *value.Trace) [][]tape.Node {
	return slices.Collect(slices.Chunk(a.ToNodes(trace), a.Len()/a.Rows))
}

// recordCholesky returns the rows of the Cholesky factor of a.
func recordCholesky(a value.Array, trace *value.Trace) ([][]tape.Node, bool) {
	if trace == nil || !isSquareMatrix(a) || !trace.CanRecordCholesky(a.Rows) {
		return nil, false
	}
	return trace.Cholesky(splitNodeRows(a, trace))
}

// recordSolve returns the solution of a x = b.
func recordSolve(a, b value.Array) (value.Array, bool) {
	if a.Trace == nil || !isSquareMatrix(a) || b.Rank == 0 || b.Rows != a.Rows || b.Len() == 0 || !a.Trace.CanRecordElimination(a.Rows, b.Len()/b.Rows) {
		return value.Array{}, false
	}
	x := a.Trace.Solve(splitNodeRows(a, a.Trace), splitNodeRows(b, a.Trace))
	return value.Array{Size: b.Size, Trace: a.Trace, Nodes: slices.Concat(x...)}, true
}

// recordMultivariateNormal returns the normal distribution with the arguments mean and cov, if either is symbolic.
func recordMultivariateNormal(c *value.Call) (*value.SymbolicDistribution, bool) {
	mean, _ := value.ArrayOf(c.Any("mean"))
	cov, _ := value.ArrayOf(c.Any("cov"))
	trace := cov.Trace
	if trace == nil {
		trace = mean.Trace
	}
	if mean.Rank == 2 || mean.Len() != 1 && mean.Len() != cov.Rows {
		return nil, false
	}
	lower, ok := recordCholesky(cov, trace)
	if !ok {
		return nil, false
	}
	distribution, means := &value.SymbolicDistribution{Trace: trace, Density: tape.NormalDensity, Factor: lower}, mean.ToNodes(trace)
	for j, row := range lower {
		distribution.Parameters = append(distribution.Parameters, []tape.Node{means[min(j, len(means)-1)], row[j]})
	}
	return distribution, true
}
