package linalg

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// CholeskyInPlace is Cholesky for a finite matrix. It may overwrite a, and L may share its storage.
func CholeskyInPlace(pool parallel.Pool, a *mat.SymDense) (*mat.Dense, error) {
	raw := a.RawSymmetric()
	if raw.N == 0 || len(raw.Data) != raw.N*raw.N {
		return Cholesky(pool, a)
	}
	return factorUpper(pool, view{raw.Data, 0, raw.N, raw.N, raw.Stride, 1})
}

// SolveLowerInPlace is SolveLower for a Cholesky factor. It may overwrite b, and return it.
func SolveLowerInPlace(pool parallel.Pool, lower, b *mat.Dense) (*mat.Dense, error) {
	l, x := asView(lower), asView(b)
	if x.rows != l.rows || l.cols != l.rows || x.rows > maxUnblockedRows && x.cols <= maxNarrowColumns {
		return SolveLower(pool, lower, b)
	}
	return b, triangle{l, false}.solve(pool, x)
}

// ForwardSubstituteInPlace replaces v by L^-1 v, for a Cholesky factor L. It checks and allocates nothing, for use in a sampler's loop.
func ForwardSubstituteInPlace(lower *mat.Dense, v []float64) {
	for i := range v {
		row := lower.RawRowView(i)
		v[i] = (v[i] - vec.Dot(row[:i], v)) / row[i]
	}
}
