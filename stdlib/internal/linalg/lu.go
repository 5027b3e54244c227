package linalg

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// ErrSingular is the error for a matrix whose condition number is at least 1/Epsilon, or that has a zero pivot.
var ErrSingular = errors.New("the matrix is singular to working precision")

// equilibratedLU is the LU factorization of diag(rowScales) A diag(colScales). The scales are powers of 2 that bring the
// largest entry of each row and column to about 1, so that the condition estimate does not depend on units.
type equilibratedLU struct {
	factors              view    // L below the diagonal, and U on and above it
	pivots               []int   // step k exchanged rows k and pivots[k]
	norm                 float64 // the infinity norm of the scaled matrix
	rowScales, colScales []float64
}

func factorLU(pool parallel.Pool, a *mat.Dense) (*equilibratedLU, error) {
	if err := num.CheckFinite(a); err != nil {
		return nil, err
	}
	n, cols := a.Dims()
	if n != cols {
		return nil, fmt.Errorf("the matrix is %d x %d; it must be square", n, cols)
	}
	scale := func(largest float64) float64 {
		_, exponent := math.Frexp(largest)
		return math.Ldexp(1, min(-exponent, 1000))
	}
	scaled, err := cloneView(pool, asView(a))
	if err != nil {
		return nil, err
	}
	lu := &equilibratedLU{factors: scaled, pivots: make([]int, n), rowScales: make([]float64, n), colScales: make([]float64, n)}
	magnitudes := make([]float64, n)
	for i := range n {
		row := scaled.row(i)
		lu.rowScales[i] = scale(vec.MaxAbs(row))
		vec.Mul(row, row, lu.rowScales[i:i+1])
		vec.Abs(magnitudes, row)
		vec.Max(lu.colScales, lu.colScales, magnitudes)
	}
	for j, largest := range lu.colScales {
		lu.colScales[j] = scale(largest)
	}
	for i := range n {
		vec.Mul(scaled.row(i), scaled.row(i), lu.colScales)
		vec.Abs(magnitudes, scaled.row(i))
		lu.norm = max(lu.norm, vec.Sum(magnitudes))
	}
	return lu, lu.eliminateColumns(newBlockedEngine(pool), 0, n)
}

// eliminateColumns factors width columns from index first, by recursive LU with partial pivoting.
func (lu *equilibratedLU) eliminateColumns(e *blockedEngine, first, width int) error {
	a := lu.factors
	if width <= panelWidth {
		lu.eliminatePanel(first, first+width)
		return nil
	}
	half := roundUp(width/2, panelWidth)
	if err := lu.eliminateColumns(e, first, half); err != nil {
		return err
	}
	middle := first + half
	panel, below := a.submatrix(first, middle, half, width-half), a.rows-middle
	if err := e.solve(triangle{a.submatrix(first, first, half, half), true}, panel); err != nil {
		return err
	}
	if err := e.mul(a.submatrix(middle, middle, below, panel.cols), a.submatrix(middle, first, below, half), panel, -1); err != nil {
		return err
	}
	return lu.eliminateColumns(e, middle, panel.cols)
}

func (lu *equilibratedLU) eliminatePanel(first, end int) {
	a := lu.factors
	for k := first; k < end; k++ {
		pivotRow, pivotMagnitude := k, 0.0
		for i := k; i < a.rows; i++ {
			if entry := math.Abs(a.at(i, k)); entry > pivotMagnitude {
				pivotRow, pivotMagnitude = i, entry
			}
		}
		lu.pivots[k] = pivotRow
		a.swapRows(k, pivotRow)
		pivot := a.row(k)[k:end]
		for i := k + 1; i < a.rows && pivotMagnitude > 0; i++ {
			row := a.row(i)[k:end]
			row[0] /= pivot[0]
			for j := 1; j < len(row); j++ {
				row[j] -= float64(row[0] * pivot[j])
			}
		}
	}
}

// isSingular reports whether LAPACK's estimate of the condition number is at least 1/Epsilon.
func (lu *equilibratedLU) isSingular() bool {
	n := lu.factors.rows
	reciprocalCondition := gonum.Implementation{}.Dgecon(lapack.MaxRowSum, n, lu.factors.data, n, lu.norm, make([]float64, 4*n), make([]int, n))
	return !(reciprocalCondition > num.Epsilon)
}

// Solve returns A^-1 b for a square A.
func Solve(pool parallel.Pool, a, b *mat.Dense) (*mat.Dense, error) {
	lu, err := factorLU(pool, a)
	if err != nil {
		return nil, err
	}
	if rows, _ := b.Dims(); rows != len(lu.rowScales) {
		return nil, fmt.Errorf("the matrix has %d rows, but the right side has %d", len(lu.rowScales), rows)
	}
	if lu.isSingular() {
		return nil, ErrSingular
	}
	x, err := cloneView(pool, asView(b))
	if err != nil {
		return nil, err
	}
	scaleRows(x, lu.rowScales)
	for k, other := range lu.pivots {
		x.swapRows(k, other)
	}
	for _, factor := range []triangle{{lu.factors, true}, {lu.factors.flipBoth(), false}} {
		if err := factor.solve(pool, x); err != nil {
			return nil, err
		}
		x.reverseRows()
	}
	scaleRows(x, lu.colScales)
	return x.asDense(), nil
}

func scaleRows(a view, scales []float64) {
	for i := range scales {
		vec.Mul(a.row(i), a.row(i), scales[i:i+1])
	}
}

// Det returns the determinant of a square matrix.
func Det(pool parallel.Pool, a *mat.Dense) (float64, error) {
	lu, err := factorLU(pool, a)
	if err != nil {
		return 0, err
	}
	fraction, exponent := 1.0, 0
	for i := range lu.rowScales { // kept as a fraction and an exponent, so that only the result can overflow
		var shift int
		if fraction, shift = math.Frexp(fraction * lu.factors.at(i, i)); lu.pivots[i] != i {
			fraction = -fraction
		}
		exponent += shift - math.Ilogb(lu.rowScales[i]) - math.Ilogb(lu.colScales[i])
	}
	return math.Ldexp(fraction, exponent) + 0, nil // the sum turns -0 into 0
}

// NumericalRank counts the singular values, given largest first, above values[0] * Epsilon * dimension, where dimension
// is the larger dimension of the matrix.
func NumericalRank(values []float64, dimension int) (rank int) {
	for rank < len(values) && values[rank] > values[0]*num.Epsilon*float64(dimension) {
		rank++
	}
	return rank
}
