// Package linearize replaces a problem's model by offset + H u, where u is the Gaussian behind its inputs, with one
// offset and H for each distinct row.
package linearize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Method is a way to choose the linear model.
type Method string

// The methods.
const (
	Taylor      Method = "taylor"      // the tangent at a point
	MeanSquare  Method = "mse"         // the least mean squared error
	KL          Method = "kl"          // the outputs' own mean and covariance, so the least Kullback-Leibler divergence
	Best        Method = "best"        // the tangent with the largest Fisher margin, among those that fit nearly as well
	Constrained Method = "constrained" // the least mean squared error among linear models that are well-posed
)

func (m Method) isOptimistic() bool { return m == Best || m == Constrained }

// constrainedMargin is the target of the Constrained method; the set of margins above 1 is open, so has no minimum.
const constrainedMargin = 1.01

// maxSampleSize is the largest number of points on which one unit is fitted.
const maxSampleSize = 1 << 15

// Options chooses a linearisation. The zero value is the tangent at the mean.
type Options struct {
	stream.Settings
	Method Method
	// At is the point of a Taylor linearisation, as values of u.
	At []float64
	// C is the constant of the Fisher margin; 0 means 4.
	C float64

	// measureError makes a Taylor linearization sample its error.
	measureError bool
}

// Linearization holds the linear model of each unit. The alias lets a host program name the type.
type Linearization = information.Linearization

// Result is a linearisation. Except for Best and Constrained, it is a problem.Source.
type Result struct {
	Method Method `json:"method"`
	// H and Offset are those of the first row that has an observation.
	H      *mat.Dense `json:"H"`
	Offset []float64  `json:"offset"`
	// Error is the mean squared error as a fraction of the outputs' variance, both whitened by the noise. It is NaN if
	// measuring it would exceed the model's evaluation budget.
	Error float64   `json:"error"`
	At    []float64 `json:"at"`
	// Margin is the linear model's Fisher margin; NaN if no input is random.
	Margin float64 `json:"margin"`
	// Tie is true if another rotation of a KL model fits equally well.
	Tie    bool `json:"tie"`
	Failed int  `json:"failed"`

	// PerUnit holds the linear model for each unit.
	PerUnit *Linearization
	// Unexplained is, for KL, the divergence left by the outputs' covariance outside the rank of H, once noise is added.
	Unexplained float64

	linearModel *linearModel
}

// Fit linearises p.
func Fit(ctx context.Context, p *problem.Problem, options Options) (*Result, error) {
	units, err := p.FindDistinctUnits()
	if err != nil {
		return nil, err
	}
	if options, err = options.withDefaults(p); err != nil {
		return nil, err
	}
	pool := options.NewPool(ctx)
	base, err := options.linearizeBase(pool, p, units)
	if err != nil {
		return nil, err
	}
	options.measureError = model.CheckBudget(p.Latent, p.Rows*ChooseSampleSize(p, base.Tangents, 0, 0)) == nil
	r, err := FitFrom(ctx, p, base, options)
	if err == nil && len(p.Random) > 0 {
		r.Margin, err = r.PerUnit.ComputeFisherMargin(pool, p.Factor, options.C)
	}
	return r, err
}

// FitFrom is Fit for the units in base, a linearization of p at its mean. It leaves Margin as NaN, and Error too if
// the method needs no sample.
func FitFrom(ctx context.Context, p *problem.Problem, base *information.Linearization, options Options) (_ *Result, err error) {
	if options, err = options.withDefaults(p); err != nil {
		return nil, err
	}
	r, tangents, err := fitUnits(ctx, p, base, options)
	if err != nil {
		return nil, err
	}
	if r.PerUnit = base; tangents != nil {
		updateNoise := p.ObservationModels.Traits().DependsOnPrediction && !options.Method.isOptimistic()
		for i := 0; updateNoise && i < len(tangents); i++ {
			// Proportional noise is relative to the linear model's own values.
			if tangents[i].W, err = p.NewWhitener(tangents[i].Unit, tangents[i].Values); err != nil {
				return nil, err
			}
		}
		if r.PerUnit, err = information.New(options.NewPool(ctx), p, p.Mean, tangents); err != nil {
			return nil, err
		}
	}
	if options.Method == Best {
		options.Method, options.At = Taylor, r.At
	}
	r.linearModel = newLinearModel(p, options, r.PerUnit.Tangents)
	first, err := r.linearModel.getFirstMap(ctx)
	r.H, r.Offset = first.h, first.offset
	return r, err
}

// withDefaults validates the options and fills in the defaults.
func (o Options) withDefaults(p *problem.Problem) (Options, error) {
	o.Method, o.C = cmp.Or(o.Method, Taylor), cmp.Or(o.C, information.DefaultC)
	switch {
	case !slices.Contains([]Method{Taylor, MeanSquare, KL, Best, Constrained}, o.Method):
		return o, fmt.Errorf(`method is %q; it must be "taylor", "mse", "kl", "best" or "constrained"`, o.Method)
	case o.At != nil && o.Method != Taylor:
		return o, errors.New(`at is valid only with method="taylor"; the other methods choose their own point`)
	case o.At != nil && len(o.At) != len(p.Mean):
		return o, fmt.Errorf("at has %s; it needs one for %s", report.FormatCount(len(o.At), "value"), report.JoinWords(p.Labels(), "and"))
	}
	return o, information.CheckC(o.C)
}

// linearizeBase linearizes units at the mean. Secants replace undefined derivatives, except for Taylor at the mean.
func (o Options) linearizeBase(pool parallel.Pool, p *problem.Problem, units []problem.Unit) (*information.Linearization, error) {
	if o.Method != Taylor || o.At != nil {
		base, _, err := AtMean(pool, p, units)
		return base, err
	}
	base, err := information.LinearizeUnits(pool, p, units, p.Mean)
	if errors.Is(err, problem.ErrNonFiniteDerivative) && len(p.Random) > 0 {
		err = fmt.Errorf(`%w; give another point with at=, or use method="mse"`, err)
	}
	return base, err
}

// fitUnits returns the diagnostics and each unit's linear model as a tangent at the mean; nil if those equal base's.
func fitUnits(ctx context.Context, p *problem.Problem, base *information.Linearization, o Options) (r *Result, tangents []problem.Linearization, err error) {
	r = &Result{Method: o.Method, At: p.Mean, Margin: math.NaN()}
	if o.At != nil {
		r.At = o.At
	}
	linear := len(p.Random) == 0 || p.Latent.Traits().Linear && o.Method != Constrained
	if !linear && (o.Method != Taylor || o.measureError) {
		tangents, err = r.fitBySampling(ctx, p, base, o)
		return r, tangents, err
	}
	if !linear {
		r.Error = math.NaN()
	}
	if o.At != nil {
		tangents, err = linearizeAt(o.NewPool(ctx), p, base.Tangents, o.At)
	}
	return r, tangents, err
}

func (r *Result) fitBySampling(ctx context.Context, p *problem.Problem, base *information.Linearization, o Options) ([]problem.Linearization, error) {
	pool, n := o.NewPool(ctx), len(base.Tangents)
	all, fits, tangents := make([]*moments, n), make([]unitFit, n), make([]problem.Linearization, n)
	cost, err := EstimateCost(ctx, p, problem.CollectUnits(base.Tangents))
	if err != nil {
		return nil, err
	}
	failures, err := SampleResiduals(ctx, p, base.Tangents, ChooseSampleSize(p, base.Tangents, maxSampleSize, cost), o.Settings, func(pool parallel.Pool, i int, d Residual) (err error) {
		if all[i], err = d.computeMoments(ctx, o.Method == KL); err != nil {
			return err
		}
		switch o.Method {
		case MeanSquare:
			fits[i], err = all[i].fitMeanSquare(pool, base.RankTolerance(), 0)
		case Constrained:
			fits[i], err = all[i].fitMeanSquare(pool, base.RankTolerance(), constrainedMargin/math.Sqrt(math.Sqrt(o.C)-1))
		case KL:
			fits[i], err = all[i].fitKL(pool)
			all[i].residualCov = nil
		}
		if err == nil && fits[i].coefficients != nil {
			tangents[i], err = unwhitenFit(pool, p, base.Tangents[i], all[i].shift, fits[i].coefficients)
		}
		return err
	})
	if err == nil && o.Method == Best {
		r.At, err = (&pointSearch{pool: pool, problem: p, base: base.Tangents, moments: all, c: o.C}).findBestPoint(o.Seed.Split(-1))
	}
	if err == nil && fits[0].coefficients == nil {
		tangents, err = linearizeAt(pool, p, base.Tangents, r.At)
	}
	if err != nil {
		return nil, err
	}
	units := float64(base.UnitCount())
	for i, f := range fits {
		r.Tie, r.Unexplained = r.Tie || f.tie, r.Unexplained+f.unexplained*float64(tangents[i].Count)/units
	}
	r.Failed = failures.Failed
	r.Error, err = computeErrorFraction(pool, p, base.Tangents, tangents, all)
	return tangents, err
}

// AsProblem returns the problem with the linear model in place of the true one. Its inputs are the Gaussians u.
func (r *Result) AsProblem() (*problem.Problem, error) {
	if r.Method.isOptimistic() {
		return nil, fmt.Errorf(`the %q linearisation overstates the signal, so a verdict or an estimate from it would be optimistic; use the problem itself, or "taylor", "mse" or "kl"`, r.Method)
	}
	return r.linearModel.asProblem()
}
