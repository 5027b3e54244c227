package adequacy

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// residualSet holds the residuals of all units, stacked in their order.
//
// Let z be a draw of a unit's standardized inputs from their posterior, and e the standardized errors that it implies.
// If the model is right, z and e are independent standard normal vectors, whatever the model and the noise. So is the
// whitened form of A z + e, for any A that does not depend on the observations. Here A is the model's whitened
// Jacobian at the mean input. For a linear model with Gaussian noise, A z + e is then the whitened y - g(mean) for
// every z, and no draw is needed.
type residualSet struct {
	units []problem.Unit
	// starts has the index of each unit's first observation.
	starts []int
	// marginal has each observation's standardized error of prediction from the earlier ones of its unit, and predicted
	// the model's value at the mean input.
	marginal, predicted []float64
	// deleted has the standardized error of prediction from all other observations, with the means estimated from those.
	// sumSquares is that of marginal about those means, with dof degrees of freedom.
	deleted    []float64
	sumSquares float64
	dof        int

	// precisions has the diagonal of the inverse covariance C^-1 of A z + e. smoothed has, for each observation, its row of
	// C^-1 [A z + e, B], where B is the whitened Jacobian with respect to the means.
	precisions []float64
	smoothed   model.Block
}

// computeResiduals computes the residuals of units, which may omit some of the problem's observations.
func (d *diagnoser) computeResiduals(pool parallel.Pool, units []problem.Unit) (*residualSet, error) {
	r := &residualSet{units: units, starts: make([]int, len(units)+1)}
	taskStarts, rowCount := []int{0}, 0
	for i, unit := range units {
		r.starts[i+1] = r.starts[i] + len(unit.Observations)
		if rowCount += len(unit.Rows); rowCount >= model.BlockSize || i == len(units)-1 {
			taskStarts, rowCount = append(taskStarts, i+1), 0
		}
	}
	n, width := r.starts[len(units)], 1+len(d.meanElements)
	if err := num.CheckSize(n, width); err != nil {
		return nil, err
	}
	r.marginal, r.predicted, r.precisions, r.smoothed = make([]float64, n), make([]float64, n), make([]float64, n), newRows(n, width)
	products := make([]*mat.SymDense, len(taskStarts)-1) // each task's part of [A z + e, B]' C^-1 [A z + e, B]
	err := parallel.ForEachWithScratch(pool, len(products), d.Latent.NewEvaluator, func(evaluator model.Evaluator, task int) error {
		first, end := taskStarts[task], taskStarts[task+1]
		b, err := newBatch(pool.Context(), d.Problem, evaluator, units[first:end], d.options.Seed.Split(task).Rand())
		if err == nil {
			products[task], err = d.fillResiduals(r, b, first)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, product := range products[1:] {
		products[0].AddSym(products[0], product)
	}
	r.computeDeleted(products[0])
	return r, nil
}

// linearizeAtMean returns, for each observation of b, its row of [0, B, A], and sets predicted.
func (d *diagnoser) linearizeAtMean(b *batch, predicted []float64) (model.Block, error) {
	if err := b.evaluateModel(nil, true); err != nil {
		return nil, err
	}
	width := 1 + len(d.meanElements)
	rows := newRows(len(b.cells), width+b.dim)
	for i, unit := range b.units {
		for offset, o := range unit.Observations {
			j := b.starts[i] + offset
			row, cell := rows[j], b.cells[j]
			predicted[j] = b.predicted[cell.Output][cell.Row]
			for a, element := range d.meanElements {
				row[1+a] = b.jacobian[cell.Output*len(b.Mean)+element][cell.Row]
			}
			b.computeGradient(row[width:], cell)
			weight := 1.0
			if b.whiteners == nil {
				weight /= b.NoiseSD(o, predicted[j])
			}
			if sd := 1 / weight; b.whiteners == nil && sd > 0 && sd < 10*num.Epsilon*math.Abs(predicted[j]) {
				return nil, fmt.Errorf("the noise of %s is below the rounding error of the model's value", d.OutputLabel(o.Output))
			}
			for a := range row {
				if row[a] *= weight; !num.IsFinite(row[a]) {
					row[a] = 0
				}
			}
		}
		if b.whiteners != nil {
			b.whiteners[i].Whiten(rows[b.starts[i]:b.starts[i+1]])
		}
	}
	return rows, nil
}

// fillResiduals fills in the units of b, of which the first has the index first in r.
func (d *diagnoser) fillResiduals(r *residualSet, b *batch, first int) (*mat.SymDense, error) {
	offset, width := r.starts[first], 1+len(d.meanElements)
	rows, err := d.linearizeAtMean(b, r.predicted[offset:])
	if err != nil {
		return nil, err
	}
	z := make([]float64, len(b.units)*b.dim)
	if d.isSampled {
		if z, err = b.samplePosterior(d.standardizeEffects(b, first)); err == nil {
			err = b.evaluateModel(z, false)
		}
		if err != nil {
			return nil, err
		}
	}
	errors, filter, product := b.computeErrors(), newKalmanFilter(width, b.dim), mat.NewSymDense(width, nil)
	for i := range b.units {
		start, end := b.starts[i], b.starts[i+1]
		for j := start; j < end; j++ {
			if rows[j][0] = errors[j] + vec.RowDot(rows[j][width:], b.getZ(z, i)); !num.IsFinite(rows[j][0]) {
				clear(rows[j]) // the model has failed there
				errors[j] = math.NaN()
			}
		}
		filter.whiten(rows[start:end])
		filter.smooth(rows[start:end], r.smoothed[offset+start:offset+end], r.precisions[offset+start:offset+end])
	}
	sums := product.RawSymmetric().Data
	for j, row := range rows {
		if r.marginal[offset+j] = row[0]; math.IsNaN(errors[j]) {
			r.marginal[offset+j] = math.NaN()
		}
		for a := range width {
			vec.RowAxpy(sums[a*width+a:(a+1)*width], row[a], row[a:width])
		}
	}
	return product, nil
}

// standardizeEffects returns the z of options.Effects for the units of b, or nil.
func (d *diagnoser) standardizeEffects(b *batch, first int) []float64 {
	if d.options.Effects == nil {
		return nil
	}
	all := make([]float64, len(b.units)*b.dim)
	for i := range b.units {
		z := b.getZ(all, i)
		for a, element := range b.Random {
			if row := b.Factor.RawRowView(a); row[a] != 0 { // forward substitution, for a factor that may be singular
				z[a] = (d.options.Effects[element][first+i] - b.Mean[element] - vec.RowDot(row[:a], z)) / row[a]
			}
		}
	}
	return all
}

// computeDeleted projects out the means, given product, and sets deleted, sumSquares and dof.
func (r *residualSet) computeDeleted(product *mat.SymDense) {
	// minRemainder is the part of its variance that a residual must keep after the projection to be tested.
	const minRemainder = 1e-3
	width := product.SymmetricDim()
	// The directions are orthonormal in the metric of product.
	directions := model.BlockFromMatrix(optimize.FactorPseudoInverse(product.SliceSym(1, width)))
	directions = slices.DeleteFunc(directions, func(column []float64) bool { return vec.MaxAbs(column) == 0 })
	var coefficients []float64
	for _, direction := range directions {
		coefficients = append(coefficients, vec.RowDot(direction, product.RawSymmetric().Data[1:width]))
	}
	r.sumSquares, r.dof, r.deleted = product.At(0, 0)-vec.RowDot(coefficients, coefficients), -len(directions), make([]float64, len(r.marginal))
	for j, row := range r.smoothed {
		if math.IsNaN(r.marginal[j]) {
			continue
		}
		residual, variance := row[0], r.precisions[j]
		for a, direction := range directions {
			loading := vec.RowDot(direction, row[1:])
			residual, variance = residual-loading*coefficients[a], variance-loading*loading
		}
		if r.dof++; variance > minRemainder*r.precisions[j] {
			r.deleted[j] = residual / math.Sqrt(variance)
		}
	}
}
