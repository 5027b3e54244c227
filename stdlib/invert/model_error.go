package invert

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// averageModelError returns the estimator whose noise includes an approximate model's error over a preliminary fit,
// instead of over the starting distribution. It returns est if the model is exact, or that fit fails.
func (est *estimator) averageModelError(seed stream.Seed) (*estimator, error) {
	const sampleCount = 512
	if !model.IsApproximate(est.Latent) {
		return est, nil
	}
	initials, err := est.withModel(est.g, est.d).findInitialEstimates(est.newStart(), seed)
	if err != nil {
		return est, est.ctx().Err()
	}
	best, _ := est.selectBestInitial(initials)
	w, generator := &arena{width: sampleCount}, seed.Generator()
	z := w.allocMatrix(est.r, 1)
	for _, cell := range z.cells {
		generator.Normal(cell)
	}
	sd, err := model.ComputeErrorSD(est.ctx(), est.Latent, w.multiplyAdd(best.theta.mean, best.theta.factor, z).cells, est.Covariates, est.Rows)
	averaged := est.withProblem(func(p *problem.Problem) { *p = *p.WithModelErrorSD(sd) })
	averaged.checkpoint = est.checkpoint
	return averaged, err
}

// modelErrorEffect is what an approximate model's error does to a fit.
type modelErrorEffect struct {
	// shifts has the change in the parameter vector under each realization of the model.
	shifts [][]float64
	// inflation is, for each estimate, the factor by which the error widens its interval.
	inflation []float64
}

// addModelError includes an approximate model's error in the standard errors and intervals of r. The likelihood counts
// that error as independent noise, but the part that observations share does not average out. So the Laplace
// approximation is maximized again on each realization of the model, and once without the extra noise, which may have
// absorbed variability of the inputs.
func (est *estimator) addModelError(r *Result) error {
	exact := est.WithoutModelError()
	if exact == nil {
		return nil
	}
	fits := make([]*parameters, model.IntervalRealizationCount+2) // the realizations, the model, and the model without the noise
	reference, err := est.withModel(est.g, est.d).runFisherScoring(r.theta, false)
	if err != nil || !num.IsFinite(reference.value) {
		return err
	}
	start := est.floorInitialSDs(reference, minStartSD)
	err = est.workerPool.ForEach(len(fits), func(_, i int) (err error) {
		other := est.withModel(est.g, est.d)
		if i == len(fits)-1 {
			other = est.withProblem(func(p *problem.Problem) { *p = *exact })
		} else if i < model.IntervalRealizationCount {
			if other.g, err = model.Realize(est.g, i); other.g == nil {
				return err
			}
		}
		other.workerPool, other.meter = est.workerPool.Serial(), nil
		if fitted, err := other.runFisherScoring(est.cloneParameters(start), false); err == nil && num.IsFinite(fitted.value) {
			fits[i] = fitted.theta
		}
		return est.ctx().Err()
	})
	base, withoutNoise := fits[len(fits)-2], fits[len(fits)-1]
	if err != nil || base == nil {
		return err
	}
	realized := slices.DeleteFunc(fits[:model.IntervalRealizationCount], func(theta *parameters) bool { return theta == nil })
	for _, theta := range realized {
		shift := est.toVector(theta)
		vec.Sub(shift, shift, est.toVector(base))
		r.modelError.shifts = append(r.modelError.shifts, shift)
	}
	computeShift := func(q quantity, theta *parameters) float64 {
		if shift := est.evaluateQuantity(q, est.toOriginalBasis(theta)) - est.evaluateQuantity(q, est.toOriginalBasis(base)); num.IsFinite(shift) {
			return shift
		}
		return 0
	}
	for j, q := range est.quantities {
		var down, up, norm float64
		for _, theta := range realized {
			shift := computeShift(q, theta)
			down, up, norm = max(down, -shift), max(up, shift), math.Hypot(norm, shift)
		}
		e, bias := &r.estimates[j], computeShift(q, cmp.Or(withoutNoise, base))
		width := e.High - e.Low
		e.SE = math.Hypot(e.SE, math.Hypot(norm/math.Sqrt(float64(max(len(realized), 1))), bias/2))
		limits := est.getRange(q)
		e.Low = max(e.Value-math.Hypot(e.Value-e.Low, down)+min(bias, 0), limits.Lo)
		e.High = min(e.Value+math.Hypot(e.High-e.Value, up)+max(bias, 0), limits.Hi)
		r.modelError.inflation = append(r.modelError.inflation, (e.High-e.Low)/width)
	}
	return nil
}

// isLimitedByModelError reports whether the model's error accounts for most of the variance of estimate j.
func (r *Result) isLimitedByModelError(j int) bool {
	return r.modelError.inflation != nil && r.modelError.inflation[j] > math.Sqrt2
}

// mayHideVariability reports whether an sd of 0 may be due to the model's error, which the likelihood counts as noise.
func (r *Result) mayHideVariability() bool {
	const minInflation = 1.1
	for j, inflation := range r.modelError.inflation {
		if e := r.estimates[j]; e.Kind == problem.SDParameter && e.Value == 0 && inflation > minInflation {
			return true
		}
	}
	return false
}

// listModelErrorWarnings says where the emulator, and not the data, limits the result.
func (r *Result) listModelErrorWarnings() (warnings []string) {
	var names []string
	for j, e := range r.estimates {
		if r.isLimitedByModelError(j) {
			names = append(names, e.Name)
		}
	}
	if names != nil {
		warnings = append(warnings, fmt.Sprintf("The emulator, not the data, limits the precision of %s. Give it more runs, over the fitted distribution.", report.JoinWords(names, "and")))
	}
	return warnings
}

// solveOnEmulator fits an emulator of the program, and adds runs over the fitted distribution until the emulator's error
// is negligible or the budget is spent.
func solveOnEmulator(ctx context.Context, p *problem.Problem, opts Options) (*Result, error) {
	const maxInflation = 1.05
	var result *Result
	design := emulate.Options{Settings: opts.Settings, Rows: p.Covariates, DropFailed: true}
	design.Seed = 0 // the same first runs every time, so that the program's cache answers them
	e, err := emulate.Substitute(ctx, p.Model, p.Law, design, func(g model.Model) (assessment emulate.Assessment, err error) {
		spec := p.Spec
		spec.Model = g
		emulated, err := problem.New(ctx, spec)
		if err != nil {
			return assessment, err
		}
		r, err := Solve(ctx, emulated, nil, opts)
		if err != nil {
			return assessment, err
		}
		result, assessment.IsAccurate = r, r.Converged && !slices.ContainsFunc(r.modelError.inflation, func(x float64) bool { return x > maxInflation })
		if len(r.Law.Random()) == len(p.Law.Random()) { // otherwise an sd is 0, and the starting distribution serves
			assessment.Focus = model.NewBlock(r.Law.Dim(), emulate.CandidateCount)
			r.Law.Draw(opts.Seed.Split(8).Generator(), assessment.Focus)
		}
		return assessment, nil
	})
	if result == nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	result.Emulator = e
	return result, nil
}
