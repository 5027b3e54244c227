package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// posterior is the log posterior of the parameters, up to a constant, as a model. The parameters of a general noise
// model follow those of the simulator, in the user's units.
type posterior struct{ *calibrator }

func (p posterior) Signature() model.Signature {
	return model.Signature{Name: "the posterior", Inputs: slices.Concat(p.names, p.listNoiseNames()), Outputs: []string{"logp"}}
}

func (p posterior) Traits() model.Traits {
	traits := p.simulator.Traits()
	traits.Linear = false
	return traits
}

func (p posterior) CheckBudget(evaluations int) error {
	return model.CheckBudget(p.simulator, evaluations*p.distinctRowCount)
}

func (p posterior) NewEvaluator() model.Evaluator { return p.newPosteriorEvaluator() }

// listNoiseNames names noiseParameters.
func (c *calibrator) listNoiseNames() (names []string) {
	for _, parameter := range c.problem.Parameters() {
		if c.isGeneral && parameter.Kind == problem.NoiseParameter {
			names = append(names, parameter.Name)
		}
	}
	return names
}

func (c *calibrator) newPosteriorEvaluator() *posteriorEvaluator {
	e := &posteriorEvaluator{
		gradient:   make([]float64, len(c.names)+len(c.noiseParameters)),
		priorPoint: make([]float64, len(c.priorIndices)), priorGradient: make([]float64, len(c.priorIndices)),
	}
	for _, o := range c.outputs {
		e.mixtures = append(e.mixtures, o.newMixtureWorkspace())
	}
	if c.isGeneral {
		e.likelihood = c.newLikelihoodEvaluator()
		e.residualEvaluator = e.likelihood.residualEvaluator
	} else {
		e.residualEvaluator = c.newResidualEvaluator()
	}
	e.batch = &batchEvaluator{Evaluator: e.evaluator, calibrator: c}
	e.evaluator = e.batch
	return e
}

// posteriorEvaluator evaluates a block's points one at a time: the vector kernels run along the rows of the table, and
// what depends on the parameters alone is computed once for all rows. An ODE is the exception; see batchEvaluator.
type posteriorEvaluator struct {
	*residualEvaluator
	likelihood                *likelihoodEvaluator // nil unless isGeneral
	batch                     *batchEvaluator      // the residualEvaluator's evaluator
	mixtures                  []*mixtureWorkspace  // for each output
	point, gradient           []float64
	priorPoint, priorGradient []float64 // for the parameters that have a proper prior
	cause                     error     // of the first failure in the last block
}

func (e *posteriorEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *posteriorEvaluator) Jacobian(ctx context.Context, x, _, y, jacobian model.Block) (err error) {
	e.cause = nil
	defer e.batch.discard()
	for i := range y[0] {
		e.point = x.Point(e.point[:0], i)
		if jacobian == nil {
			e.batch.prefetch(ctx, x, i, len(y[0]))
		}
		if y[0][i], err = e.computeLogPosterior(ctx, jacobian != nil); err != nil {
			return err
		}
		for j, column := range jacobian {
			column[i] = e.gradient[j]
		}
		if math.IsNaN(y[0][i]) && e.cause == nil {
			e.cause = e.explainFailure()
		}
	}
	return nil
}

func (e *posteriorEvaluator) Cause(int) error { return e.cause }

// explainFailure returns the cause of the last failure, without the parameters, which the sampler names.
func (e *posteriorEvaluator) explainFailure() error {
	f := e.findFailure()
	switch {
	case f == nil:
		return nil
	case f.Cause != nil:
		return f.Cause
	case len(f.Covariates) == 0:
		return fmt.Errorf("%s is not finite", f.Signature.Name)
	}
	return fmt.Errorf("%s is not finite where %s is %s", f.Signature.Name, report.JoinWords(f.Signature.Covariates, "and"), report.FormatNumbers(f.Covariates))
}

// computeLogPosterior evaluates the log posterior at point, and sets gradient if withGradient is set.
func (e *posteriorEvaluator) computeLogPosterior(ctx context.Context, withGradient bool) (logp float64, err error) {
	var gradient []float64
	if clear(e.gradient); withGradient {
		gradient = e.gradient
	}
	if e.isGeneral {
		return e.computeConstrainedLogPosterior(ctx, gradient)
	}
	if logp = e.computeLogPrior(e.point, gradient); math.IsInf(logp, -1) {
		return logp, nil
	}
	columns, err := e.computeResiduals(ctx, e.point, withGradient)
	if err != nil {
		return 0, err
	}
	for k, o := range e.outputs {
		if o.components != nil {
			logp += o.addMixtureLikelihood(e.mixtures[k], columns, e.gradient)
		}
	}
	e.whitenColumns(columns)
	for _, o := range e.outputs {
		if o.components != nil {
			continue
		}
		residuals := o.segment(columns[0])
		sumSquares, precision := vec.Dot(residuals, residuals), 1/(o.scale*o.scale)
		if n := float64(len(residuals)); o.isScaleEstimated { // the scale is integrated out under the prior 1/scale
			logp, precision = logp-n/2*math.Log(sumSquares), n/sumSquares
		} else {
			logp -= precision * sumSquares / 2
		}
		for j, column := range columns[1:] {
			e.gradient[j] -= precision * vec.Dot(residuals, o.segment(column))
		}
	}
	for j := range columns[1:] {
		e.gradient[j] -= e.logSD[j+1]
	}
	return logp - e.logSD[0], nil
}

// computeConstrainedLogPosterior is computeGeneralLogPosterior for e.point, whose noise parameters are in the user's
// units. It overwrites them.
func (e *posteriorEvaluator) computeConstrainedLogPosterior(ctx context.Context, gradient []float64) (float64, error) {
	noise, p := e.point[len(e.names):], len(e.names)
	for a, parameter := range e.noiseParameters {
		noise[a] = parameter.Unconstrain(noise[a])
	}
	logp, err := e.computeGeneralLogPosterior(ctx, e.point, gradient)
	for a := 0; gradient != nil && a < len(noise); a++ {
		gradient[p+a] /= e.noiseParameters[a].Derivative(noise[a])
	}
	return logp, err
}

// computeGeneralLogPosterior returns the log posterior density, with respect to the user's units, at a point of
// likelihoodEvaluator. It sets gradient, which must be nil or 0.
func (e *posteriorEvaluator) computeGeneralLogPosterior(ctx context.Context, point, gradient []float64) (float64, error) {
	logp, p := e.computeLogPrior(point, gradient), len(e.names)
	for a, parameter := range e.noiseParameters {
		logDensity, derivative := parameter.ComputeLogPrior(parameter.Constrain(point[p+a]))
		if logp += logDensity; gradient != nil {
			gradient[p+a] = derivative * parameter.Derivative(point[p+a])
		}
	}
	if !(logp > math.Inf(-1)) {
		return math.Inf(-1), nil
	}
	logLikelihood, err := e.likelihood.addLogLikelihood(ctx, point, gradient)
	if math.IsInf(logLikelihood, -1) {
		return logLikelihood, err
	}
	return logp + logLikelihood, err
}

// computeLogPrior returns the log prior of the simulator's parameters, and writes its gradient to gradient unless that is nil.
func (e *posteriorEvaluator) computeLogPrior(point, gradient []float64) float64 {
	if e.prior == nil {
		return 0
	}
	for a, j := range e.priorIndices {
		e.priorPoint[a] = point[j]
	}
	if gradient == nil {
		return e.prior.LogPDF(e.priorPoint, nil)
	}
	logp := e.prior.LogPDF(e.priorPoint, e.priorGradient)
	for a, j := range e.priorIndices {
		gradient[j] = e.priorGradient[a]
	}
	return logp
}
