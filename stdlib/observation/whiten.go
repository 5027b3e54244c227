package observation

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Whitener is W, the inverse Cholesky factor of the error covariance of one unit's observations.
type Whitener struct {
	// SD is the total equivalent sd of each observation.
	SD []float64
	// Blocks is the Cholesky factor of the correlation matrix, or nil if the errors are independent.
	Blocks []FactorBlock
}

// Multiply returns W a, where a has a row for each observation.
func (w *Whitener) Multiply(pool parallel.Pool, a *mat.Dense) (*mat.Dense, error) {
	rows, cols := a.Dims()
	product := mat.NewDense(rows, cols, nil)
	for i := range w.SD {
		vec.Div(product.RawRowView(i), a.RawRowView(i), w.SD[i:i+1])
	}
	for _, b := range w.Blocks {
		part := product
		if b.End-b.Start < rows {
			part = product.Slice(b.Start, b.End, 0, cols).(*mat.Dense)
		}
		solved, err := linalg.SolveLowerInPlace(pool, b.Factor, part)
		if err != nil {
			return nil, err
		}
		part.Copy(solved)
	}
	return product, nil
}

// Whiten multiplies points by W in place. The block has a column for each observation.
func (w *Whitener) Whiten(block model.Block) {
	for i, column := range block {
		vec.Affine(column, column, 1/w.SD[i], 0)
	}
	for _, b := range w.Blocks {
		for i, column := range block[b.Start:b.End] {
			row := b.Factor.RawRowView(i)
			for j, weight := range row[:i] {
				vec.Axpy(column, -weight, block[b.Start+j])
			}
			vec.Affine(column, column, 1/row[i], 0)
		}
	}
}

// Unwhiten undoes Whiten: it turns standard normal columns into noise.
func (w *Whitener) Unwhiten(block model.Block) {
	for _, b := range w.Blocks {
		for i := b.End - b.Start - 1; i >= 0; i-- {
			row, column := b.Factor.RawRowView(i), block[b.Start+i]
			vec.Affine(column, column, row[i], 0)
			for j, weight := range row[:i] {
				vec.Axpy(column, weight, block[b.Start+j])
			}
		}
	}
	for i, column := range block {
		vec.Affine(column, column, w.SD[i], 0)
	}
}

// LogDet is ln det W.
func (w *Whitener) LogDet() (sum float64) {
	for _, sd := range w.SD {
		sum -= math.Log(sd)
	}
	for _, b := range w.Blocks {
		sum -= linalg.LogDet(b.Factor) / 2
	}
	return sum
}

// MultiplyCovariance sets dst to Sigma x, where Sigma is the error covariance (W'W)^-1. dst must not alias x.
func (w *Whitener) MultiplyCovariance(dst, x []float64) {
	vec.Mul(dst[:len(w.SD)], w.SD, x)
	for _, b := range w.Blocks {
		part := dst[b.Start:b.End]
		for i, value := range part { // L' part
			row := b.Factor.RawRowView(i)
			vec.RowAxpy(part[:i], value, row[:i])
			part[i] = value * row[i]
		}
		for i := len(part) - 1; i >= 0; i-- { // L part
			part[i] = vec.RowDot(b.Factor.RawRowView(i)[:i+1], part)
		}
	}
	vec.Mul(dst[:len(w.SD)], w.SD, dst)
}
