package calibrate

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// residualEvaluator is one goroutine's scratch space for comparing the simulator with the observations.
type residualEvaluator struct {
	*calibrator
	evaluator           model.Evaluator
	theta               []float64
	inputs              model.Block // a view of theta
	predicted, jacobian model.Block // at the distinct rows
	// columns holds the observations minus the predictions, and then their derivative with respect to each parameter.
	columns model.Block
	// logSD holds the sum of ln sd over the observations whose sd depends on the parameters, and then its gradient.
	logSD                          []float64
	gathered, sd, logSDDerivatives []float64
	filtered                       []float64 // the last residuals, if there is an errorFilter
	workspace                      observation.Workspace
}

func (c *calibrator) newResidualEvaluator() *residualEvaluator {
	p := len(c.names)
	e := &residualEvaluator{calibrator: c, evaluator: c.hoisted.NewEvaluator(), theta: make([]float64, p), logSD: make([]float64, p+1)}
	e.inputs, e.predicted, e.columns = model.BroadcastPoint(e.theta), model.NewBlock(len(c.outputs), c.distinctRowCount), model.NewBlock(1, c.observationCount)
	return e
}

// computeResiduals is computeRawResiduals, with the errorFilter applied if there is one.
func (e *residualEvaluator) computeResiduals(ctx context.Context, theta []float64, withJacobian bool) (model.Block, error) {
	columns, err := e.computeRawResiduals(ctx, theta, withJacobian)
	if e.errorFilter != nil {
		for _, column := range columns {
			e.errorFilter.applyInPlace(column)
		}
		e.filtered = append(e.filtered[:0], columns[0]...)
	}
	return columns, err
}

// gatherPredictions returns the predictions of o that correspond to the last residuals. It may use buffer.
func (e *residualEvaluator) gatherPredictions(o *output, buffer []float64) []float64 {
	if e.errorFilter == nil {
		return o.gather(buffer, e.predicted[o.index])
	}
	vec.Sub(buffer, o.y, o.segment(e.filtered))
	return buffer
}

// computeRawResiduals evaluates the simulator, and returns the column of raw residuals, followed by their Jacobian if
// withJacobian is set. The next call overwrites them.
func (e *residualEvaluator) computeRawResiduals(ctx context.Context, theta []float64, withJacobian bool) (columns model.Block, err error) {
	p := len(theta)
	if copy(e.theta, theta); !withJacobian {
		columns, err = e.columns[:1], e.evaluator.Eval(ctx, e.inputs, e.hoistedCovariates, e.predicted)
	} else {
		if e.jacobian == nil {
			e.jacobian, e.columns = model.NewBlock(len(e.predicted)*p, e.distinctRowCount), model.NewBlock(p+1, e.observationCount)
		}
		columns, err = e.columns, e.evaluator.Jacobian(ctx, e.inputs, e.hoistedCovariates, e.predicted, e.jacobian)
	}
	for k, o := range e.outputs {
		residuals := o.segment(columns[0])
		vec.Sub(residuals, o.y, o.gather(residuals, e.predicted[k]))
		for j, column := range columns[1:] {
			vec.Neg(o.segment(column), o.gather(o.segment(column), e.jacobian[k*p+j]))
		}
	}
	return columns, err
}

// computeWhitened is computeResiduals, multiplied by the inverse Cholesky factor of the covariance without the outputs'
// scales. It also sets logSD.
func (e *residualEvaluator) computeWhitened(ctx context.Context, theta []float64, withJacobian bool) (model.Block, error) {
	columns, err := e.computeResiduals(ctx, theta, withJacobian)
	e.whitenColumns(columns)
	return columns, err
}

// whitenColumns whitens the residuals and their Jacobian in place, and sets logSD.
func (e *residualEvaluator) whitenColumns(columns model.Block) {
	clear(e.logSD)
	for _, o := range e.outputs {
		if o.isSDVariable {
			e.whitenWithVariableSD(o, columns)
			continue
		}
		for _, column := range columns {
			o.whiten(o.segment(column))
		}
	}
	for _, column := range columns {
		for _, step := range e.decorrelationSteps {
			column[step.target] = step.targetWeight*column[step.target] + step.sourceWeight*column[step.source]
		}
	}
}

// whitenWithVariableSD divides the residuals of o by an sd that depends on the prediction, with the quotient rule for
// their derivatives.
func (e *residualEvaluator) whitenWithVariableSD(o *output, columns model.Block) {
	if e.sd == nil {
		e.gathered, e.sd, e.logSDDerivatives = vec.Make(e.observationCount), vec.Make(e.observationCount), vec.Make(e.observationCount)
	}
	residuals, sd, logSDDerivatives := o.segment(columns[0]), o.segment(e.sd), o.segment(e.logSDDerivatives)
	predicted := e.gatherPredictions(o, o.segment(e.gathered))
	if o.likelihood.ComputeEquivalentSD(sd, predicted, nil); len(columns) > 1 {
		o.likelihood.(observation.Gaussian).ComputeLogSDDerivatives(logSDDerivatives, nil, predicted, nil, &e.workspace)
	}
	vec.Div(residuals, residuals, sd)
	for j, column := range columns[1:] {
		derivatives := o.segment(column)
		e.logSD[j+1] -= vec.Dot(logSDDerivatives, derivatives)
		for i := range derivatives {
			derivatives[i] *= 1/sd[i] + residuals[i]*logSDDerivatives[i]
		}
	}
	vec.Log(sd, sd)
	e.logSD[0] += vec.Sum(sd)
}

// findFailure describes the first observation at which the last evaluation has no finite likelihood, or returns nil.
func (e *residualEvaluator) findFailure() *model.Failure {
	for _, o := range e.outputs {
		for i, row := range o.rows {
			index := row
			if o.distinctIndices != nil {
				index = o.distinctIndices[i]
			}
			value, cause := e.predicted[o.index][index], e.evaluator.Cause(index)
			if o.isSDVariable && e.problem.NoiseSD(o.getIndex(i), value) == 0 {
				value, cause = math.NaN(), e.problem.NewZeroSDError(o.getIndex(i))
			}
			if !num.IsFinite(value) {
				return e.problem.InUserUnits(&model.Failure{Inputs: slices.Clone(e.theta), Covariates: o.x.Point(nil, i), Cause: cause})
			}
		}
	}
	return nil
}
