package mcmc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Approximation is the normal distribution nearest to a density about one of its modes.
type Approximation struct {
	Names []string   `json:"names"`
	Mean  []float64  `json:"mean"`
	SD    []float64  `json:"sd"`
	Cov   *mat.Dense `json:"cov"`
	Law   *dist.Law  `json:"law"`
	// ELBO is the bound that was maximised, which lies below the log of the density's integral.
	ELBO      float64 `json:"elbo"`
	Converged bool    `json:"converged"`
	// Modes counts the separate maxima that were found to hold 1% of the mass or more.
	Modes int `json:"modes"`

	reason, missed string
}

// Variational finds the normal distribution q, with a full covariance, that maximises E_q ln(density) + entropy(q), from the
// mode that start leads to. It takes natural-gradient steps on fixed nodes: a grid for up to three inputs,
// and beyond that Sobol' points, with which it is still exact for a normal density.
// The density must be positive everywhere, since q is.
func Variational(ctx context.Context, target Target, start Start, settings stream.Settings) (*Approximation, error) {
	pool := settings.NewPool(ctx)
	s, start, err := target.prepare(pool, start, false)
	if err != nil {
		return nil, err
	}
	if s.dim > maxDenseDim {
		return nil, fmt.Errorf("%d inputs are past the limit of %d for a full covariance", s.dim, maxDenseDim)
	}
	f := &fitter{space: s, pool: pool}
	if f.nodes, f.weights, err = buildNormalNodes(pool, s.dim, settings.Seed); err != nil {
		return nil, err
	}
	if err := model.CheckBudget(s.target, 10*(2*s.dim+1)*len(f.weights)); err != nil {
		return nil, err
	}
	search, err := s.searchModes(ctx, settings, start, nil)
	if err != nil {
		return nil, err
	}
	meter := settings.NewMeter("variational fit", maxVariationalSteps)
	defer meter.Close()
	r := &Approximation{Names: s.target.Signature().Inputs, Modes: max(1, len(search.listMajorModes()))}
	q, err := f.fit(search.initial, r, meter)
	if err != nil {
		return nil, err
	}
	r.Mean, r.SD, r.Cov, r.ELBO, r.Converged = q.center, q.factor.SD(), q.factor.Covariance(), q.elbo, r.reason == ""
	for _, k := range search.listMajorModes() {
		if other := search.modes[k].center; r.missed == "" && q.factor.Whiten(make([]float64, s.dim), other, q.center) > 9+2*float64(s.dim) {
			r.missed = s.newEvaluator(ctx).formatPoint(other)
		}
	}
	if r.Law, err = dist.Gaussian(pool, r.Mean, r.Cov); err == nil {
		r.Law, err = r.Law.Arrange(pool, s.target.Signature())
	}
	return r, err
}

// buildNormalNodes returns a rule for expectations under N(0, I) that is exact for polynomials of degree 3.
func buildNormalNodes(pool parallel.Pool, p int, seed stream.Seed) (model.Block, []float64, error) {
	if p > 3 {
		const n = 8192
		cubature, err := quadrature.NewSobolCubature(pool, p, n, 1, seed)
		return cubature.Nodes, slices.Repeat([]float64{1.0 / n}, n), err
	}
	line, fractions := quadrature.NormalMidpoint([]int{480, 75, 24}[p-1], 7.5)
	nodes, weights := quadrature.TensorProduct(p, line, fractions)
	var kept []int
	for i, weight := range weights {
		if weight >= 1e-13 { // further out, a density may underflow
			kept = append(kept, i)
		}
	}
	return model.Block(nodes).Gather(kept), table.Gather(weights, kept), nil
}

type fitter struct {
	*space
	pool    parallel.Pool
	nodes   model.Block
	weights []float64
}

// candidate is a Gaussian, its ELBO, and the expected gradient and negative Hessian of the log density in its whitened
// coordinates. At the optimum these are 0 and the identity.
type candidate struct {
	mode
	elbo            float64
	gradient        []float64
	negativeHessian *mat.SymDense
	failure         *model.Failure // a node at which the density is not positive
}

func (q *candidate) residual() float64 {
	worst := vec.MaxAbs(q.gradient)
	for i := range q.gradient {
		worst = max(worst, math.Abs(q.negativeHessian.At(i, i)-1))
		for j := range i {
			worst = max(worst, math.Abs(q.negativeHessian.At(i, j)))
		}
	}
	return worst
}

const maxVariationalSteps = 500

func (f *fitter) fit(from mode, r *Approximation, meter *stream.Meter) (*candidate, error) {
	q, err := f.evaluateCandidate(from)
	for tries := 0; err == nil && q.failure != nil && tries < 3; tries++ { // the first guess may be too wide
		from.factor = from.factor.ScaleAxes(slices.Repeat([]float64{0.4}, f.dim))
		q, err = f.evaluateCandidate(from)
	}
	if err != nil {
		return nil, err
	}
	lastFailure, rate := q.failure, 1.0
	for step := 0; q.failure == nil && step < maxVariationalSteps && rate > 1e-5 && q.residual() > 1e-6; step++ {
		next, err := f.evaluateCandidate(q.stepNaturalGradient(rate))
		if err != nil {
			return nil, err
		}
		if meter.Add(1); next.failure == nil && next.elbo > q.elbo {
			q, rate = next, min(1, 2*rate)
		} else {
			lastFailure, rate = cmp.Or(next.failure, lastFailure), rate/3
		}
	}
	// Short of the tolerance, rounding or a kink may leave nothing to gain; this much moves the answer by 0.02 sd.
	switch isConverged := q.failure == nil && q.residual() < 0.02; {
	case isConverged:
	case lastFailure != nil:
		return nil, fmt.Errorf("a normal distribution needs a density that is positive everywhere, so write it in variables without bounds, such as logs: %w", lastFailure)
	default:
		r.reason = "the bound was still rising, or is not smooth; the density may have no finite integral"
	}
	return q, nil
}

// stepNaturalGradient moves the precision the fraction rate towards the negative Hessian, and the mean by a damped Newton step.
func (q *candidate) stepNaturalGradient(rate float64) mode {
	p := len(q.center)
	precision := mat.NewSymDense(p, nil)
	precision.ScaleSym(rate, q.negativeHessian)
	for i := range p {
		precision.SetSym(i, i, precision.At(i, i)+1-rate)
	}
	cov, _, _, err := invertRegularized(precision, 0.1)
	if err != nil {
		return q.mode
	}
	var move mat.VecDense
	move.MulVec(cov, mat.NewVecDense(p, q.gradient))
	next := mode{center: make([]float64, p), factor: q.factor.ComposeCovariance(cov)}
	q.factor.Unwhiten(next.center, q.center, rate, move.RawVector().Data)
	return next
}

// evaluateCandidate evaluates the density and its gradient at the nodes of a normal distribution.
func (f *fitter) evaluateCandidate(s mode) (*candidate, error) {
	p, n := f.dim, len(f.weights)
	density := model.WithScale(f.density, s.factor.SD())
	logp, whitenedGradients := make([]float64, n), model.NewBlock(p, n)
	failures := make([]model.FailureCounter, (n+model.BlockSize-1)/model.BlockSize)
	type scratch struct {
		model.Evaluator
		x, jacobian model.Block
	}
	err := parallel.ForEachWithScratch(f.pool, len(failures), func() scratch {
		return scratch{density.NewEvaluator(), model.NewBlock(p, model.BlockSize), model.NewBlock(p, model.BlockSize)}
	}, func(w scratch, block int) error {
		lo, hi := block*model.BlockSize, min(n, (block+1)*model.BlockSize)
		w.x.Resize(hi - lo)
		w.jacobian.Resize(hi - lo)
		for i, row := range s.factor {
			vec.Fill(w.x[i], s.center[i])
			for at, weight := range row {
				vec.Axpy(w.x[i], weight, f.nodes[i+1-len(row)+at][lo:hi])
			}
		}
		y := model.Block{logp[lo:hi]}
		if err := w.Jacobian(f.pool.Context(), w.x, nil, y, w.jacobian); err != nil {
			return err
		}
		failures[block].AddBlock(f.target, w, w.x, nil, append(y, w.jacobian...))
		for i, row := range s.factor {
			vec.Mul(w.jacobian[i], w.jacobian[i], f.weights[lo:hi])
			for at, weight := range row {
				vec.Axpy(whitenedGradients[i+1-len(row)+at][lo:hi], weight, w.jacobian[i])
			}
		}
		return nil
	})
	q := &candidate{mode: s, gradient: make([]float64, p), negativeHessian: mat.NewSymDense(p, nil)}
	for _, failureCounter := range failures {
		q.failure = cmp.Or(q.failure, failureCounter.First)
	}
	if err != nil || q.failure != nil {
		return q, err
	}
	level := logp[0] // taken out first, since the weights sum to 1 only nearly
	vec.Affine(logp, logp, 1, -level)
	q.elbo = level + vec.Dot(f.weights, logp) + s.factor.LogDet() + float64(p)*(num.LogSqrtTwoPi+0.5)
	return q, f.pool.ForEach(p, func(_, i int) error {
		q.gradient[i] = vec.Sum(whitenedGradients[i])
		for j := range i + 1 { // by Stein's lemma
			q.negativeHessian.SetSym(i, j, -vec.Dot(whitenedGradients[i], f.nodes[j]))
		}
		return nil
	})
}

// Report gives the distribution and what it cannot show.
func (r *Approximation) Report() *report.Report {
	page := report.New(report.Neutral, "Variational Gaussian, with a lower bound of %s on the log evidence.", report.FormatDigits(r.ELBO, 6))
	switch {
	case !r.Converged:
		page = report.New(report.Bad, "The variational Gaussian has not converged: %s.", r.reason)
	case r.missed != "":
		page = report.New(report.Warning, "The variational Gaussian covers only part of the density: it misses the mode at %s.", r.missed)
	}
	page.Add(buildMomentTable(r.Names, r.Mean, r.SD))
	page.AddParagraphf("It tends to understate the spread; mcmc does not.")
	return page
}

// Figures draws the density of each of the first inputs.
func (r *Approximation) Figures(context.Context) (figures []report.Figure, _ error) {
	for j, name := range r.Names[:min(len(r.Names), maxPlotted)] {
		var curve report.Series
		for z := -4.0; z <= 4; z += 0.0625 {
			curve.X, curve.Y = append(curve.X, r.Mean[j]+z*r.SD[j]), append(curve.Y, math.Exp(-z*z/2-num.LogSqrtTwoPi)/r.SD[j])
		}
		figures = append(figures, report.Figure{Title: "Variational Gaussian of " + name, XLabel: name, YLabel: "density", Series: []report.Series{curve}})
	}
	return figures, nil
}
