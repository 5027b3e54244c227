package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Result is a calibrated simulator. It is a regress.Predictor.
type Result struct {
	// Result has the chains under Bayes, and is nil otherwise.
	*mcmc.Result
	Method Method `json:"method"`
	// Names are the parameters: the model's inputs, without those that the prior fixes.
	Names []string `json:"names"`
	// Coef, SE, CoefCI and Cov are the posterior's mean, sd, 95% interval and covariance under Bayes.
	Coef      []float64  `json:"coef"`
	SE        []float64  `json:"se"`
	CoefCI    *mat.Dense `json:"coef_ci"`
	Cov       *mat.Dense `json:"cov"`
	Converged bool       `json:"converged"`
	// Noise is the sd of each output's observations, given or estimated. Where it differs by row it is the root mean square.
	Noise []float64 `json:"noise"`
	// NoiseParameters has the estimate of each unknown number in the noise, in the order written.
	NoiseParameters []float64 `json:"noise_parameters"`
	// LogLikelihood is the maximum under ML, and nil otherwise.
	LogLikelihood *float64 `json:"loglik"`
	// Lambda and Amplitude, the process's sd, have a value for each output. Length has one for each covariate, output
	// after output. They are nil without a discrepancy.
	Lambda    []float64 `json:"lambda"`
	Amplitude []float64 `json:"amplitude"`
	Length    []float64 `json:"length"`
	// Objective is what KOH minimized, lambda e' (K + lambda I)^-1 e, for each output.
	Objective []float64 `json:"objective"`
	// Residuals are the observations minus the simulator at Coef, output after output, and NaN where one is missing.
	Residuals []float64 `json:"residuals"`
	// Emulator replaced a program whose budget is too small to evaluate it directly. It is nil otherwise.
	Emulator *emulate.Emulator `json:"emulator,omitempty"`

	calibrator *calibrator
	warnings   []string
	// noisePoint has the parameters of a general noise model on their unconstrained scale, and noiseSE their standard errors there under ML.
	noisePoint, noiseSE []float64
}

// summarize fills in the fields and warnings that all methods share.
func (r *Result) summarize(ctx context.Context) error {
	c := r.calibrator
	ensembleSize := 256
	if c.hasEstimatedScale() && !c.isGeneral {
		ensembleSize = 2000
	}
	e, err := r.newEnsemble(c.NewPool(ctx), c.limitEnsembleSize(ensembleSize))
	if err != nil {
		return err
	}
	columns, err := c.newResidualEvaluator().computeRawResiduals(ctx, r.Coef, false)
	if err != nil {
		return err
	}
	r.warnOfModelError()
	r.Residuals = slices.Repeat([]float64{math.NaN()}, len(c.outputs)*c.problem.Rows)
	for k, o := range c.outputs {
		if r.Method == Bayes && o.isScaleEstimated && o.computeNoiseRatio() > 0 && o.computeNoiseRatio()*math.Sqrt(e.minSumSquares[k]/float64(len(o.y))) <= o.estimateRoundingError() {
			return errExactFit
		}
		for i, residual := range o.segment(columns[0]) {
			r.Residuals[k*c.problem.Rows+o.rows[i]] = residual
		}
		r.Noise = append(r.Noise, math.Sqrt(r.computeNoiseVariance(k, e.scaleVariances[k], vec.Dot(o.y, o.y)/float64(len(o.y)))))
		if o.isScaleEstimated {
			r.NoiseParameters = append(r.NoiseParameters, r.Noise[k])
		}
		if c.isGeneral && c.problem.Noise.Law == nil {
			if e.minSumSquares[k], err = r.sumSquaredInnovations(ctx, o); err != nil {
				return err
			}
		}
		if r.checkResiduals(o, e.minSumSquares[k]); o.discrepancy == nil {
			continue
		}
		r.Lambda, r.Amplitude = append(r.Lambda, o.lambda), append(r.Amplitude, math.Sqrt(e.scaleVariances[k]))
		r.Length = append(r.Length, slices.Repeat(o.discrepancy.Kernel.Length, len(o.x)/len(o.discrepancy.Kernel.Length))...)
		if residuals := o.segment(columns[0]); r.Method == KOH {
			o.whiten(residuals)
			r.Objective = append(r.Objective, o.lambda*vec.Dot(residuals, residuals))
		}
	}
	if c.isGeneral {
		r.NoiseParameters = c.problem.OrderAsWritten(c.problem.ObservationModels.Constrain(r.noisePoint))
	}
	if r.Method == Bayes {
		r.checkPriors()
		return nil
	}
	quantile := dist.Z95
	if c.hasEstimatedScale() {
		quantile = dist.StudentQuantile975(float64(max(1, c.observationCount-len(r.Coef))))
	}
	r.CoefCI = mat.NewDense(len(r.Coef), 2, nil)
	for j, x := range r.Coef {
		r.CoefCI.SetRow(j, []float64{x - quantile*r.SE[j], x + quantile*r.SE[j]})
	}
	return nil
}

// sumSquaredInnovations returns the chi-square statistic of an output under a general noise model. A censored
// observation contributes its conditional expectation.
func (r *Result) sumSquaredInnovations(ctx context.Context, o *output) (sum float64, err error) {
	c, e := r.calibrator, r.calibrator.newLikelihoodEvaluator()
	if _, err := e.computeResiduals(ctx, r.Coef, false); err != nil {
		return 0, err
	}
	e.computeInnovations(o, e.gatherPredictions(o, o.segment(e.scratch)), c.problem.ObservationModels.SplitParameters(r.noisePoint))
	for i, z := range o.segment(e.innovations) {
		if side := c.problem.GetCensoredSide(o.getIndex(i)); side != 0 {
			sum += observation.ComputeTailMeanSquare(-float64(side) * z)
		} else {
			sum += z * z
		}
	}
	return sum, nil
}

// checkResiduals warns if a chi-square test at the 0.1% level rejects the given noise.
func (r *Result) checkResiduals(o *output, sumSquares float64) {
	n := float64(len(o.y))
	if sumSquares /= o.scale * o.scale; o.hasEstimatedScale() || n == 0 || r.Method == L2 || (distuv.ChiSquared{K: n}).Survival(sumSquares) > 1e-3 {
		return
	}
	remedy := "the noise is understated, or the model needs a discrepancy"
	if o.discrepancy != nil {
		remedy = "the noise is understated, or lambda is too large"
	}
	r.warnings = append(r.warnings, fmt.Sprintf("The residuals of %s are %s times as large as they should be, so the intervals are too narrow: %s.",
		o.name, report.FormatDigits(math.Sqrt(sumSquares/n), 2), remedy))
}

// checkPriors warns of parameters whose posterior is nearly as wide as their prior, or lies far in its tail.
func (r *Result) checkPriors() {
	var uninformedNames []string
	for a, j := range r.calibrator.priorIndices {
		marginal := r.calibrator.prior.Marginals()[a]
		if r.CoefCI.At(j, 1)-r.CoefCI.At(j, 0) > 0.9*(marginal.Quantile(0.975)-marginal.Quantile(0.025)) {
			uninformedNames = append(uninformedNames, r.Names[j])
		}
		if min(marginal.CDF(r.Median[j]), marginal.Survival(r.Median[j])) < 1e-3 {
			r.warnings = append(r.warnings, fmt.Sprintf("The data move %s far into the tail of its prior, %v: one of them, or the model, is wrong.", r.Names[j], marginal))
		}
	}
	if uninformedNames != nil {
		r.warnings = append(r.warnings, fmt.Sprintf("The data hardly narrow the prior of %s.", report.JoinWords(uninformedNames, "or")))
	}
}
