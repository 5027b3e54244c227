package regress

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// rowEvaluator evaluates a model at one parameter vector on every row of covariates, in parallel. Its outputs are
// concatenated: output k of row i has the index k*rowCount + i.
type rowEvaluator struct {
	pool       parallel.Pool
	model      model.Model
	covariates model.Block
	rowCount   int
	evaluators []model.Evaluator // one for each worker, created on first use
}

func newRowEvaluator(pool parallel.Pool, g model.Model, covariates model.Block, rowCount int) *rowEvaluator {
	return &rowEvaluator{pool, g, covariates, rowCount, make([]model.Evaluator, pool.WorkerCount())}
}

// evaluate fills predicted and, unless it is nil, jacobian, which has a column for each parameter.
func (e *rowEvaluator) evaluate(x, predicted []float64, jacobian model.Block) error {
	evaluationCount := e.rowCount
	if jacobian != nil {
		evaluationCount *= 2*len(x) + 1
	}
	if err := model.CheckBudget(e.model, evaluationCount); err != nil {
		return err
	}
	const rowsPerTask = 8 * model.BlockSize
	ctx, inputs, outputCount := e.pool.Context(), model.BroadcastPoint(x), len(predicted)/e.rowCount
	return e.pool.ForEach((e.rowCount+rowsPerTask-1)/rowsPerTask, func(worker, task int) (err error) {
		if e.evaluators[worker] == nil {
			e.evaluators[worker] = e.model.NewEvaluator()
		}
		y, derivatives := make(model.Block, outputCount), make(model.Block, outputCount*len(jacobian))
		for lo, end := task*rowsPerTask, min(e.rowCount, (task+1)*rowsPerTask); lo < end && err == nil; lo += model.BlockSize {
			hi := min(lo+model.BlockSize, end)
			for k := range y {
				y[k] = predicted[k*e.rowCount+lo : k*e.rowCount+hi]
				for j, column := range jacobian {
					derivatives[k*len(x)+j] = column[k*e.rowCount+lo : k*e.rowCount+hi]
				}
			}
			if jacobian == nil {
				err = e.evaluators[worker].Eval(ctx, inputs, e.covariates.Slice(lo, hi), y)
			} else {
				err = e.evaluators[worker].Jacobian(ctx, inputs, e.covariates.Slice(lo, hi), y, derivatives)
			}
		}
		return err
	})
}

// weightedResiduals computes weight * (prediction - observation). A missing observation has a residual and derivatives of 0.
type weightedResiduals struct {
	*rowEvaluator
	observations   []float64
	weights        []float64 // nil if all are 1
	missingIndices []int
}

func newWeightedResiduals(rows *rowEvaluator, observations, weights []float64) *weightedResiduals {
	w := &weightedResiduals{rowEvaluator: rows, observations: observations, weights: weights}
	for i, y := range observations {
		if math.IsNaN(y) {
			w.missingIndices = append(w.missingIndices, i)
		}
	}
	return w
}

func (w *weightedResiduals) applyWeights(column []float64) {
	if w.weights != nil {
		vec.Mul(column, column, w.weights)
	}
	for _, i := range w.missingIndices {
		column[i] = 0
	}
}

// compute is an optimize.ResidualFunc.
func (w *weightedResiduals) compute(x, residuals []float64, jacobian model.Block) error {
	if err := w.evaluate(x, residuals, jacobian); err != nil {
		return err
	}
	vec.Sub(residuals, residuals, w.observations)
	w.applyWeights(residuals)
	for _, column := range jacobian {
		w.applyWeights(column)
	}
	return nil
}

// newRegression states the least-squares problem for the optimizer.
func (w *weightedResiduals) newRegression(names []string, options FitOptions) optimize.Regression {
	weighted, g := slices.Clone(w.observations), w.model
	w.applyWeights(weighted)
	return optimize.Regression{
		Settings: options.Settings, Bounds: optimize.Bounds{Lo: options.Lo, Hi: options.Hi}, Names: names,
		Residuals: w.compute, ResidualCount: len(weighted), Traits: g.Traits(), ObservationNorm: linalg.Norm(weighted),
		SetDifferenceScales: func(scales []float64) {
			w.rowEvaluator = newRowEvaluator(w.pool, model.WithScale(g, scales), w.covariates, w.rowCount)
		},
	}
}

// sampleRows returns the residuals of count rows, one drawn from each of count equal strata with a fixed seed. Evenly
// spaced rows could alias with a periodic design.
func (w *weightedResiduals) sampleRows(count int) *weightedResiduals {
	rows, random := make([]int, count), stream.Seed(0).Rand()
	for i := range rows {
		lo, hi := i*w.rowCount/count, (i+1)*w.rowCount/count
		rows[i] = lo + random.IntN(hi-lo)
	}
	var observations, weights []float64
	for offset := 0; offset < len(w.observations); offset += w.rowCount {
		if observations = append(observations, table.Gather(w.observations[offset:], rows)...); w.weights != nil {
			weights = append(weights, table.Gather(w.weights[offset:], rows)...)
		}
	}
	return newWeightedResiduals(newRowEvaluator(w.pool, w.model, w.covariates.Gather(rows), count), observations, weights)
}

// findFirstFailure returns an error that gives the first row at which the residuals, or their derivatives with respect to
// the parameters at freeIndices, are not finite at x. g and covariates are the user's, before hoisting.
func (w *weightedResiduals) findFirstFailure(g model.Model, covariates model.Block, x []float64, freeIndices []int) error {
	residuals, jacobian := make([]float64, len(w.observations)), model.NewBlock(len(x), len(w.observations))
	if err := w.compute(x, residuals, jacobian); err != nil {
		return err
	}
	jacobian = table.Gather(jacobian, freeIndices)
	for i, residual := range residuals {
		if num.IsFinite(residual) && jacobian.FiniteAt(i) {
			continue
		}
		failure := &model.Failure{Signature: g.Signature(), Inputs: x, Covariates: covariates.Point(nil, i%w.rowCount)}
		if num.IsFinite(residual) {
			failure.Cause = problem.ErrNonFiniteDerivative
		} else if _, err := model.EvaluatePoint(w.pool.Context(), g, x, failure.Covariates); err != nil {
			return err
		}
		return failure
	}
	return optimize.ErrInfeasibleStart
}
