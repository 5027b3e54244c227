package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// l2Distance is the squared L2 distance between the simulator and the kriged observations, as a sum of squares over
// quadrature nodes (Tuo and Wu, 2015).
type l2Distance struct {
	*calibrator
	integrals []l2Integral // one for each output
	targets   []float64    // the weighted kriging means at the nodes, output after output
	evaluator model.Evaluator
}

// l2Integral is one output's term of the distance.
type l2Integral struct {
	nodes  model.Block
	offset int // of its nodes in targets
	// weights holds the square root of each quadrature weight, over the sd of the noise.
	weights []float64
	// whitenedCorrelations is L^-1 k(x, nodes), whose transpose maps the whitened observations to the mean at the nodes.
	whitenedCorrelations *mat.Dense
	// levelErrors is the change of the mean at each node for one standard error of the level, at unit amplitude.
	levelErrors []float64
}

// estimateL2 minimizes the l2Distance.
func (r *Result) estimateL2(ctx context.Context) error {
	c := r.calibrator
	d := &l2Distance{calibrator: c, evaluator: c.simulator.NewEvaluator()}
	for _, o := range c.outputs {
		if err := d.addOutput(ctx, o); err != nil {
			return err
		}
	}
	variance := 1 / float64(c.observationCount) // the integral estimates a mean over the observations, not their sum
	estimate, alternatives, err := c.fitGlobally(ctx, variance, func(starts [][]float64) (*pointEstimate, optimize.Regression, error) {
		estimate, err := c.fitFromStarts(ctx, d.newDistanceRegression(ctx), starts)
		return estimate, d.newDistanceRegression(ctx), err
	})
	if err != nil {
		return err
	}
	if !estimate.converged {
		c.nonConvergenceReason = searchNotConverged
	}
	r.Coef, r.Converged = estimate.theta, c.nonConvergenceReason == ""
	if r.Cov, err = d.computeSandwichCovariance(c.NewPool(ctx), estimate); err != nil {
		return err
	}
	for j := range r.Coef {
		r.SE = append(r.SE, math.Sqrt(math.Abs(r.Cov.At(j, j)))) // without noise, rounding can make the variance negative
	}
	r.warnOfAlternatives(alternatives)
	return nil
}

// newDistanceRegression returns the distance as a least-squares problem, with an evaluator of its own.
func (d l2Distance) newDistanceRegression(ctx context.Context) optimize.Regression {
	r := d.newRegression()
	r.ResidualCount, r.ObservationNorm = len(d.targets), linalg.Norm(d.targets)
	r.Residuals = func(theta, residuals []float64, jacobian model.Block) error {
		return d.fillResiduals(ctx, theta, residuals, jacobian)
	}
	r.SetDifferenceScales = func(scales []float64) { d.evaluator = model.WithScale(d.simulator, scales).NewEvaluator() }
	return r
}

// buildQuadrature returns a rule for the mean over the bounding box of the output's covariates.
func (o *output) buildQuadrature() (nodes model.Block, weights []float64, err error) {
	var varyingIndices []int
	for j, column := range o.x {
		if slices.Min(column) < slices.Max(column) {
			varyingIndices = append(varyingIndices, j)
		}
	}
	if varyingIndices == nil {
		return nil, nil, fmt.Errorf(`method "l2" integrates over the covariates, which never vary among the observations of %s`, o.name)
	}
	unitNodes, weights, err := quadrature.NewUnitCubeRule(len(varyingIndices))
	if err != nil {
		return nil, nil, err
	}
	nodes = model.NewBlock(len(o.x), len(weights))
	for j, column := range o.x {
		vec.Fill(nodes[j], slices.Min(column))
		if axis := slices.Index(varyingIndices, j); axis >= 0 {
			vec.Axpy(nodes[j], slices.Max(column)-slices.Min(column), unitNodes[axis])
		}
	}
	return nodes, weights, nil
}

// fitObservations fits a Gaussian process to the observations of o, and returns their whitened deviations from its level
// and a whitened column of ones. The level is estimated, so that an offset of the observations changes nothing else, unless
// the user has specified the whole process, which then has mean 0 as in Tuo and Wu.
func (d *l2Distance) fitObservations(ctx context.Context, o *output) (whitened, ones []float64, _ error) {
	whitened, ones = slices.Clone(o.y), slices.Repeat([]float64{1}, len(o.y))
	data, hasLevel := gp.Data{X: o.x, Y: whitened}, d.Discrepancy.Length == nil || d.Lambda == nil
	if hasLevel {
		o.level, data.Trend = linalg.CenterInPlace(whitened), model.Block{ones}
	}
	fitCount := 1
	if o.noise.Traits().DependsOnPrediction { // the later fits use the noise that the one before implies
		fitCount = 3
	}
	for range fitCount {
		if err := d.fitDiscrepancy(ctx, o, data); err != nil {
			return nil, nil, err
		}
	}
	o.whiten(whitened)
	if o.whiten(ones); hasLevel {
		o.levelVariance = 1 / vec.Dot(ones, ones)
		shift := vec.Dot(ones, whitened) * o.levelVariance
		o.level += shift
		vec.Axpy(whitened, -shift, ones)
	}
	if o.isScaleEstimated {
		o.estimateScale(whitened, float64(len(data.Trend)))
	}
	return whitened, ones, nil
}

// addOutput fits a Gaussian process to the observations of o, and appends its mean at the nodes to the targets.
func (d *l2Distance) addOutput(ctx context.Context, o *output) error {
	nodes, weights, err := o.buildQuadrature()
	if err != nil {
		return err
	}
	whitened, whitenedOnes, err := d.fitObservations(ctx, o)
	if err != nil {
		return err
	}
	correlations, err := o.discrepancy.ComputeWhitenedCorrelations(d.NewPool(ctx), nodes)
	if err != nil {
		return err
	}
	vec.Sqrt(weights, weights)
	vec.Affine(weights, weights, 1/(o.scale*max(o.computeNoiseRatio(), 1e-6)), 0)
	mean, levelWeights := slices.Repeat([]float64{o.level}, len(weights)), slices.Repeat([]float64{1}, len(weights))
	for i, y := range whitened {
		vec.Axpy(mean, y, correlations.RawRowView(i))
		vec.Axpy(levelWeights, -whitenedOnes[i], correlations.RawRowView(i))
	}
	vec.Affine(levelWeights, levelWeights, math.Sqrt(o.levelVariance), 0)
	vec.Mul(mean, mean, weights)
	d.integrals = append(d.integrals, l2Integral{nodes, len(d.targets), weights, correlations, levelWeights})
	d.targets = append(d.targets, mean...)
	return nil
}

// fillResiduals fills the targets minus the weighted simulator at the nodes, and their Jacobian unless it is nil.
func (d *l2Distance) fillResiduals(ctx context.Context, theta, residuals []float64, jacobian model.Block) (err error) {
	p, columns := len(jacobian), append(model.Block{residuals}, jacobian...)
	var predicted, derivatives model.Block
	for k, integral := range d.integrals {
		n := len(integral.weights)
		if k == 0 || !slices.EqualFunc(integral.nodes, d.integrals[k-1].nodes, slices.Equal) { // else reuse the last evaluation
			if predicted = model.NewBlock(len(d.integrals), n); jacobian != nil {
				derivatives = model.NewBlock(len(d.integrals)*p, n)
				err = d.evaluator.Jacobian(ctx, model.BroadcastPoint(theta), integral.nodes, predicted, derivatives)
			} else {
				err = d.evaluator.Eval(ctx, model.BroadcastPoint(theta), integral.nodes, predicted)
			}
			if err != nil {
				return err
			}
		}
		for j, values := range slices.Concat(predicted[k:k+1], derivatives[k*p:(k+1)*p]) {
			vec.MulMul(columns[j][integral.offset:integral.offset+n], values, integral.weights, []float64{-1})
		}
	}
	vec.Add(residuals, residuals, d.targets)
	return nil
}

// computeSandwichCovariance propagates the uncertainty of the kriging means to the estimate: H^-1 Cov(gradient) H^-1.
func (d *l2Distance) computeSandwichCovariance(pool parallel.Pool, estimate *pointEstimate) (*mat.Dense, error) {
	p := len(estimate.theta)
	residuals, jacobian := make([]float64, len(d.targets)), model.NewBlock(p, len(d.targets))
	if err := d.fillResiduals(pool.Context(), estimate.theta, residuals, jacobian); err != nil {
		return nil, err
	}
	hessian, err := d.computeHessian(pool.Context(), estimate, residuals, jacobian)
	if err != nil {
		return nil, err
	}
	gradientCov := mat.NewDense(p, p, nil)
	for k, o := range d.outputs {
		integral := d.integrals[k]
		coefficients := mat.NewDense(len(integral.weights), p, nil)
		coefficients.Apply(func(i, j int, _ float64) float64 {
			return jacobian[j][integral.offset+i] * integral.weights[i] * o.scale
		}, coefficients)
		term, err := integral.computeConditionalCovariance(pool, o.discrepancy.Kernel, coefficients)
		if err != nil {
			return nil, err
		}
		gradientCov.Add(gradientCov, term)
	}
	half, err := linalg.Solve(pool, hessian, gradientCov)
	if err != nil {
		return nil, err
	}
	return linalg.Solve(pool, hessian, mat.DenseCopyOf(half.T()))
}

// computeConditionalCovariance returns the covariance, given the observations, of linear combinations of a unit-amplitude
// process at the nodes. coefficients has a column for each combination.
func (in l2Integral) computeConditionalCovariance(pool parallel.Pool, kernel gp.Matern, coefficients *mat.Dense) (*mat.Dense, error) {
	explained, err := linalg.Mul(pool, in.whitenedCorrelations, coefficients)
	if err != nil {
		return nil, err
	}
	n, combinationCount := coefficients.Dims()
	var cov, term mat.Dense
	cov.Mul(explained.T(), explained)
	cov.Scale(-1, &cov)
	var levelError mat.VecDense
	levelError.MulVec(coefficients.T(), mat.NewVecDense(n, in.levelErrors))
	cov.RankOne(&cov, 1, &levelError, &levelError)
	for lo := 0; lo < n; lo += model.BlockSize {
		hi := min(n, lo+model.BlockSize)
		correlations, err := kernel.ComputeCrossCorrelations(pool, in.nodes.Slice(lo, hi), in.nodes)
		if err != nil {
			return nil, err
		}
		term.Product(coefficients.Slice(lo, hi, 0, combinationCount).T(), correlations, coefficients)
		cov.Add(&cov, &term)
	}
	return &cov, nil
}

// maxSmoothPrecision is the relative error of a simulator above which small differences of it are mostly numerical noise.
const maxSmoothPrecision = 1e-9

// computeHessian returns the Hessian of half the distance at the estimate: J'J, plus the residuals times their second
// derivatives where finite differences can give those. That term does not vanish, since the simulator misses the mean.
func (d *l2Distance) computeHessian(ctx context.Context, estimate *pointEstimate, residuals []float64, jacobian model.Block) (hessian *mat.Dense, err error) {
	const stepInStandardErrors = 0.01
	p := len(estimate.theta)
	steps, theta := floats.ScaleTo(make([]float64, p), stepInStandardErrors, estimate.se), make([]float64, p)
	for j, x := range estimate.theta {
		if x+steps[j] > d.hi[j] {
			steps[j] = -steps[j]
		}
	}
	secondOrder := mat.NewSymDense(p, nil) // in units of steps
	if d.simulator.Traits().Precision <= maxSmoothPrecision {
		shiftedResiduals, shiftedJacobian := make([]float64, len(residuals)), model.NewBlock(p, len(residuals))
		secondOrder, err = optimize.ComputeHessian(func(u, gradient []float64) (float64, error) {
			vec.MulAdd(theta, u, steps, estimate.theta)
			err := d.fillResiduals(ctx, theta, shiftedResiduals, shiftedJacobian)
			for j, column := range shiftedJacobian {
				gradient[j] = steps[j] * vec.Dot(residuals, column)
			}
			return vec.Dot(residuals, shiftedResiduals), err
		}, make([]float64, p), 1, optimize.Forward)
		if err != nil {
			return nil, err
		}
	}
	hessian = mat.NewDense(p, p, nil)
	hessian.Apply(func(i, j int, _ float64) float64 {
		term := secondOrder.At(i, j) / steps[i] / steps[j]
		if !num.IsFinite(term) {
			term = 0
		}
		return vec.Dot(jacobian[i], jacobian[j]) + term
	}, hessian)
	return hessian, nil
}
