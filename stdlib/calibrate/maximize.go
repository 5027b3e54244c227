package calibrate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// likelihoodMode is a local maximum of the general likelihood, or under Bayes of the posterior.
type likelihoodMode struct {
	point     []float64 // as for likelihoodEvaluator
	value     float64
	converged bool
}

// modeSearch maximizes the general likelihood by BFGS, in coordinates that a least-squares fit whitens.
type modeSearch struct {
	*posteriorEvaluator
	ctx context.Context
	// root root' approximates the covariance of the point.
	root *mat.Dense
}

// findLikelihoodModes returns the distinct maxima of the general likelihood, best first. Weighted least squares supplies
// the starts, the test of identifiability and the search for other minima.
func (c *calibrator) findLikelihoodModes(ctx context.Context) ([]likelihoodMode, *modeSearch, error) {
	fit, err := c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), slices.Concat([][]float64{c.start}, c.generatePriorStarts(8)))
	if err != nil {
		return nil, nil, err
	}
	s := &modeSearch{posteriorEvaluator: c.newPosteriorEvaluator(), ctx: ctx}
	multistart := optimize.Multistart[[]float64, likelihoodMode]{
		Pool: c.NewMeteredPool(ctx, "maximizing the likelihood"),
		Search: func(_ int, theta []float64, _ []likelihoodMode) (likelihoodMode, bool, error) {
			return s.maximize(theta)
		},
		IsBetter: func(a, b likelihoodMode) bool { return a.value > b.value+1e-6 },
		IsSame:   s.isSameMode,
	}
	// Outliers can pull least squares away from a mode that is near the user's start.
	modes, err := multistart.Run([][]float64{fit.theta, c.start})
	if err != nil {
		return nil, nil, err
	}
	if len(modes.Kept) == 0 {
		return nil, nil, errors.New("the observations have no density under the noise model at the least-squares fit or at the start; try another start=")
	}
	best := modes.Kept[0].point
	if err := s.updateWeights(best); err != nil {
		return nil, nil, err
	}
	if fit, err = c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), [][]float64{best[:len(c.names)]}); err != nil {
		return nil, nil, err
	}
	alternatives, err := c.findAlternativeMinima(ctx, c.newPosteriorRegression(ctx), fit.theta, 1)
	if err != nil {
		return nil, nil, err
	}
	modes, err = multistart.Run(listPoints(alternatives), modes.Kept...)
	return modes.Kept, s, err
}

// isSameMode reports whether no valley lies between two maxima.
func (s *modeSearch) isSameMode(a, b likelihoodMode) bool {
	const tolerance = 1e-3 // in the log-likelihood
	return !optimize.HasBarrier(func(point []float64) float64 {
		value, _ := s.evaluate(point, nil)
		return -value
	}, a.point, b.point, tolerance-min(a.value, b.value))
}

// evaluate returns the objective at point, and sets gradient unless it is nil.
func (s *modeSearch) evaluate(point, gradient []float64) (float64, error) {
	if clear(gradient); s.Method == Bayes {
		// With the Jacobian of the noise parameters, the density has its maximum inside their range.
		value, err := s.computeGeneralLogPosterior(s.ctx, point, gradient)
		for a, parameter := range s.noiseParameters {
			j := len(s.names) + a
			if value += math.Log(parameter.Derivative(point[j])); gradient != nil && parameter.IsFinite() {
				gradient[j] -= math.Tanh(point[j] / 2)
			} else if gradient != nil {
				gradient[j]++
			}
		}
		return value, err
	}
	return s.likelihood.addLogLikelihood(s.ctx, point, gradient)
}

// updateWeights sets the weights of least squares from the noise at point.
func (s *modeSearch) updateWeights(point []float64) error {
	_, err := s.computeResiduals(s.ctx, point[:len(s.names)], false)
	parts := s.problem.ObservationModels.SplitParameters(point[len(s.names):])
	for k, o := range s.outputs {
		o.setWorkingWeights(o.gather(make([]float64, len(o.y)), s.predicted[k]), parts[k])
	}
	return err
}

// initializePoint returns theta with the noise at its start values, but rescaled so that the median normal score has
// the expected magnitude. So the user's start need not have the right order of magnitude.
func (s *modeSearch) initializePoint(theta []float64) ([]float64, error) {
	const medianAbsoluteScore = 0.6745
	point := slices.Concat(theta, s.problem.ObservationModels.Starts())
	if _, err := s.computeResiduals(s.ctx, theta, false); err != nil {
		return nil, err
	}
	parts := s.problem.ObservationModels.SplitParameters(point[len(theta):])
	for k, o := range s.outputs {
		predicted, scores := o.gather(make([]float64, len(o.y)), s.predicted[k]), make([]float64, len(o.y))
		o.likelihood.ComputeEquivalentSD(scores, predicted, parts[k])
		var magnitudes []float64
		for i, sd := range scores {
			if z := math.Abs(o.y[i]-predicted[i]) / sd; z > 0 && num.IsFinite(z) && s.problem.GetCensoredSide(o.getIndex(i)) == 0 {
				magnitudes = append(magnitudes, z)
			}
		}
		for a, parameter := range o.noise.Parameters() {
			if parameter.IsScale && magnitudes != nil {
				value := parameter.Constrain(parameter.Start) * num.SelectInPlace(magnitudes, len(magnitudes)/2) / medianAbsoluteScore
				if parameter.Lo < value && value < parameter.Hi {
					parts[k][a] = parameter.Unconstrain(value)
				}
			}
		}
	}
	return point, nil
}

// updateRoot sets root from the Gauss-Newton information at point, and the noise parameters' error of about n^-1/2.
func (s *modeSearch) updateRoot(point []float64) error {
	if err := s.updateWeights(point); err != nil {
		return err
	}
	p, columns := len(s.names), make([][]float64, len(s.names)+1)
	for j := range columns {
		columns[j] = make([]float64, s.observationCount+s.priorResidualCount())
	}
	if err := s.fillStandardized(s.ctx, point[:p], columns[p], columns[:p]); err != nil {
		return err
	}
	pool := s.NewPool(s.ctx)
	r, err := linalg.ComputeR(pool, columns[:p])
	if err == nil {
		r, err = linalg.InvertUpperTriangular(pool, r)
	}
	if err != nil || num.CheckFinite(r) != nil {
		return cmp.Or(s.ctx.Err(), optimize.ErrInfeasibleStart)
	}
	s.root = linalg.Diagonal(slices.Repeat([]float64{1 / math.Sqrt(float64(s.observationCount))}, len(point)))
	s.root.Copy(r)
	return nil
}

// move returns origin + root v.
func (s *modeSearch) move(origin, v []float64) []float64 {
	point := slices.Clone(origin)
	for j := range point {
		point[j] += vec.Dot(s.root.RawRowView(j), v)
	}
	return point
}

// project moves the simulator's parameters in point onto their bounds, where they are past them.
func (s *modeSearch) project(point []float64) []float64 {
	projected := slices.Clone(point)
	for j := range s.names {
		projected[j] = min(max(point[j], s.lo[j]), s.hi[j])
	}
	return projected
}

// newObjective returns the negative objective as a function of v, at the projection of origin + root v.
func (s *modeSearch) newObjective(origin []float64) optimize.Objective {
	gradient := make([]float64, len(origin))
	return func(v, byV []float64) (float64, error) {
		point := s.move(origin, v)
		projected := s.project(point)
		if byV == nil {
			value, err := s.evaluate(projected, nil)
			return -value, err
		}
		value, err := s.evaluate(projected, gradient)
		clear(byV)
		for j, derivative := range gradient {
			if point[j] == projected[j] {
				vec.Axpy(byV, -derivative, s.root.RawRowView(j))
			}
		}
		return -value, err
	}
}

// maximize is an active-set method: each round fixes the parameters that the gradient pushes past their bounds, and
// whitens the others again. ok is false if theta is infeasible.
func (s *modeSearch) maximize(theta []float64) (mode likelihoodMode, ok bool, err error) {
	const maxRounds, gradientTolerance, minGain = 10, 1e-6, 1e-8
	if mode.point, err = s.initializePoint(theta); err != nil {
		return mode, false, err
	}
	gradient := make([]float64, len(mode.point))
	for range maxRounds {
		if mode.value, err = s.evaluate(mode.point, gradient); err != nil || !num.IsFinite(mode.value) || !vec.Finite(gradient) {
			return mode, false, err
		}
		if err := s.updateRoot(mode.point); errors.Is(err, optimize.ErrInfeasibleStart) {
			return mode, false, nil
		} else if err != nil {
			return mode, false, err
		}
		for j := range s.names {
			if x := mode.point[j]; x == s.lo[j] && gradient[j] < 0 || x == s.hi[j] && gradient[j] > 0 {
				clear(s.root.RawRowView(j))
			}
		}
		tolerance := max(gradientTolerance, math.Sqrt(s.simulator.Traits().Precision))
		minimum, err := optimize.Minimize(s.ctx, s.newObjective(mode.point), make([]float64, len(mode.point)), tolerance)
		if err != nil {
			return mode, false, err
		}
		gain := -minimum.Value - mode.value
		mode = likelihoodMode{s.project(s.move(mode.point, minimum.X)), -minimum.Value, minimum.Converged && gain < max(minGain, tolerance*tolerance)}
		if mode.converged {
			break
		}
	}
	return mode, true, nil
}

// computeCovariance returns the inverse of the observed information at point, which ignores the bounds. A direction in
// which the likelihood is flat gets a huge variance. isMaximum is false at a saddle point.
func (s *modeSearch) computeCovariance(point []float64) (cov *mat.Dense, isMaximum bool, err error) {
	const minEigenvalue, saddleEigenvalue = 1e-12, -1e-3
	if err := s.updateRoot(point); err != nil {
		return nil, false, err
	}
	gradient, pool := make([]float64, len(point)), s.NewPool(s.ctx)
	hessian, err := optimize.ComputeHessian(func(v, byV []float64) (float64, error) {
		value, err := s.evaluate(s.move(point, v), gradient)
		mat.NewVecDense(len(v), byV).MulVec(s.root.T(), mat.NewVecDense(len(v), gradient))
		vec.Neg(byV, byV)
		return -value, err
	}, make([]float64, len(point)), max(1e-3, math.Pow(s.simulator.Traits().Precision, 0.25)), optimize.Central)
	if err != nil {
		return nil, false, err
	}
	values, vectors, err := linalg.Eigen(pool, hessian)
	if err != nil {
		return nil, false, err
	}
	vectors.Apply(func(_, k int, x float64) float64 { return x / math.Sqrt(max(values[k], minEigenvalue)) }, vectors)
	root, err := linalg.Mul(pool, s.root, vectors)
	if err == nil {
		cov, err = linalg.Mul(pool, root, root.T())
	}
	return cov, slices.Min(values) > saddleEigenvalue, err
}

// listAlternatives describes the modes after the best.
func listAlternatives(modes []likelihoodMode, parameterCount int) (alternatives []optimize.AlternativeMinimum) {
	for _, mode := range modes[1:] {
		alternatives = append(alternatives, optimize.AlternativeMinimum{X: mode.point[:parameterCount], ExcessChiSquare: 2 * (modes[0].value - mode.value)})
	}
	return alternatives
}

// estimateML maximizes the likelihood. If a scale of the noise is estimated, the covariance is inflated by n/(n - p),
// which is exact for a linear model with Gaussian noise.
func (r *Result) estimateML(ctx context.Context) error {
	c, p := r.calibrator, len(r.Names)
	modes, search, err := c.findLikelihoodModes(ctx)
	if err != nil {
		return err
	}
	best := modes[0]
	if err := search.rejectExactFit(best.point); err != nil {
		return err
	}
	cov, isMaximum, err := search.computeCovariance(best.point)
	if err != nil {
		return err
	}
	if r.Converged = best.converged && isMaximum; !r.Converged {
		c.nonConvergenceReason = searchNotConverged
	}
	if c.hasEstimatedScale() {
		cov.Scale(float64(c.observationCount)/float64(c.observationCount-p), cov)
	}
	r.Coef, r.Cov, r.LogLikelihood = best.point[:p:p], mat.DenseCopyOf(cov.Slice(0, p, 0, p)), &best.value
	for j := range p {
		r.SE = append(r.SE, math.Sqrt(cov.At(j, j)))
	}
	r.noisePoint = best.point[p:]
	for a := range r.noisePoint {
		r.noiseSE = append(r.noiseSE, math.Sqrt(cov.At(p+a, p+a)))
	}
	r.warnOfAlternatives(listAlternatives(modes, p))
	return nil
}

// rejectExactFit returns errExactFit if an output whose noise is estimated has no residuals at point.
func (s *modeSearch) rejectExactFit(point []float64) error {
	columns, err := s.computeResiduals(s.ctx, point[:len(s.names)], false)
	for _, o := range s.outputs {
		if err == nil && o.hasEstimatedScale() && vec.MaxAbs(o.segment(columns[0])) <= o.estimateRoundingError() {
			return errExactFit
		}
	}
	return err
}
