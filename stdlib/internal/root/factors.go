package root

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// luFactors is the LU factorization of a Jacobian whose rows are equilibrated, so that the units of the residuals do not
// affect the choice of pivots.
type luFactors struct {
	matrix    blas64.General
	pivots    []int
	rowScales []float64
	isRegular bool
}

func newLUFactors(n int) luFactors {
	return luFactors{matrix: blas64.General{Rows: n, Cols: n, Stride: n, Data: make([]float64, n*n)}, pivots: make([]int, n), rowScales: make([]float64, n)}
}

// factorize reads the Jacobian at one point of a block, and reports whether it is finite and not singular.
func (f *luFactors) factorize(jacobian model.Block, point int) bool {
	n := len(f.pivots)
	f.isRegular = false
	for k := range n {
		row, scale := f.matrix.Data[k*n:(k+1)*n], 0.0
		for j := range row {
			row[j] = jacobian[k*n+j][point]
			scale = max(scale, math.Abs(row[j]))
		}
		if f.rowScales[k] = scale; scale == 0 || !num.IsFinite(scale) {
			return false
		}
		for j := range row {
			row[j] /= scale
		}
	}
	f.isRegular = n == 1 || lapack64.Getrf(f.matrix, f.pivots)
	return f.isRegular
}

// solveInPlace multiplies b by the inverse of the Jacobian. The result is NaN if that is singular.
func (f *luFactors) solveInPlace(b []float64) {
	for k := range b {
		if b[k] /= f.rowScales[k]; !f.isRegular {
			b[k] = math.NaN()
		}
	}
	if len(b) == 1 {
		b[0] *= f.matrix.Data[0] // 1 or -1
	} else if f.isRegular {
		lapack64.Getrs(blas.NoTrans, f.matrix, blas64.General{Rows: len(b), Cols: 1, Stride: 1, Data: b}, f.pivots)
	}
}
