package posed

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// principalAxes is a sample projected on its principal axes, in order of decreasing sd.
type principalAxes struct {
	columns model.Block
	sd      []float64
}

// computePrincipalAxes centers y and returns at most limit principal components, overwriting y. It takes the SVD of a
// pivoted QR factor, which avoids forming y'y and costs time proportional to the rank.
func computePrincipalAxes(ctx context.Context, y model.Block, limit int, arena *linearize.Arena) (principalAxes, error) {
	n, q := len(y[0]), len(y)
	squares := make([]float64, q)
	for k, column := range y {
		linalg.CenterInPlace(column)
		squares[k] = vec.Dot(column, column)
	}
	if !vec.Finite(squares) {
		return principalAxes{}, errOverflow
	}
	qr, err := linalg.PivotedQRInPlace(ctx, y, limit, 1e-8)
	if err != nil || len(qr.Q) == 0 {
		return principalAxes{}, err
	}
	left, values, _, err := linalg.SVD(parallel.NewPool(ctx, 1), qr.R)
	if err != nil {
		return principalAxes{}, err
	}
	a := principalAxes{columns: arena.Block(len(values), n), sd: values}
	left.Apply(func(_, j int, x float64) float64 { return x * values[j] }, left)
	combineColumns(a.columns, left.T(), qr.Q)
	vec.Affine(a.sd, a.sd, 1/math.Sqrt(float64(n)), 0)
	return a, nil
}

// countAbove returns the number of axes whose standard deviation exceeds sd.
func (a principalAxes) countAbove(sd float64) (count int) {
	for count < len(a.sd) && a.sd[count] > sd {
		count++
	}
	return count
}

// combineColumns sets dst[i] to the linear combination of columns with row i of weights, and returns dst.
func combineColumns(dst model.Block, weights mat.Matrix, columns model.Block) model.Block {
	row := make([]float64, len(columns))
	for i, sum := range dst {
		vec.Combine(sum, columns, mat.Row(row, i, weights))
	}
	return dst
}
