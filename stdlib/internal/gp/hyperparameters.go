package gp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Hyperparameters is a kernel with its length scales, and the nugget Lambda: noise variance over process variance.
type Hyperparameters struct {
	Kernel    Matern
	Lambda    float64
	Converged bool
}

// EstimateHyperparameters estimates the kernel's lengths, if it has none, and lambda, if it is nil, by restricted maximum
// likelihood (REML) with multistart BFGS. Each variable gets its own length, so the result does not depend on units.
// data must be finite, and has no Auxiliary. Above maxBlockSize points the cost is linear in their number.
func EstimateHyperparameters(ctx context.Context, kernel Matern, lambda *float64, data Data, settings stream.Settings) (Hyperparameters, error) {
	if kernel.Length != nil && lambda != nil {
		return Hyperparameters{kernel, *lambda, true}, nil
	}
	if minCount := len(data.Trend) + 2; len(data.Y) < minCount {
		return Hyperparameters{}, fmt.Errorf("too few points to estimate the kernel's length or lambda: got %d, expected at least %d; give both", len(data.Y), minCount)
	}
	l := newProfileLikelihood(settings.NewPool(ctx), kernel, lambda, data)
	meter := settings.NewMeter("estimating the kernel", 2)
	defer meter.Close()
	best, err := l.searchFromGrid(l.buildIsotropicGrid(), meter)
	if err == nil && len(best) == 0 {
		err = fmt.Errorf("the likelihood of %v is not finite at any length", kernel)
	}
	if err == nil && l.mayMissAnisotropy(best[0].X) {
		best, err = l.searchFromGrid(l.buildAnisotropicGrid(), meter, best...)
	}
	if err != nil {
		return Hyperparameters{}, err
	}
	result := Hyperparameters{Converged: best[0].Converged}
	result.Kernel, result.Lambda = l.unpack(best[0].X)
	return result, nil
}

// searchFromGrid minimizes the deviance from the best of a grid of log lengths, at each of a few noise levels. It
// returns the lowest minimum, which may be the known one, or nothing if the deviance is nowhere finite.
func (l *profileLikelihood) searchFromGrid(grid [][]float64, meter *stream.Meter, known ...optimize.Minimum) ([]optimize.Minimum, error) {
	defer meter.Add(1)
	logLambdas := [][]float64{nil}
	if l.lambda == nil {
		logLambdas = [][]float64{{-18}, {-7}, {-2}}
	}
	minima, err := optimize.Multistart[[]float64, optimize.Minimum]{
		Pool:     l.pool,
		IsBetter: func(a, b optimize.Minimum) bool { return a.Value < b.Value },
		Search: func(_ int, logLambda []float64, known []optimize.Minimum) (minimum optimize.Minimum, ok bool, err error) {
			start := optimize.SelectBestPoint(func(logLengths []float64) float64 {
				deviance, evaluationErr := l.computeDeviance(slices.Concat(logLengths, logLambda), nil)
				err = cmp.Or(err, evaluationErr)
				return deviance
			}, grid)
			if err != nil || math.IsInf(start.Value, 1) {
				return minimum, false, err
			}
			minimum, err = l.minimizeDeviance(slices.Concat(start.X, logLambda), known, meter)
			return minimum, err == nil, err
		},
	}.Run(logLambdas, known...)
	return minima.Kept, err
}

var errSearchStopped = errors.New("the search met its stopping criterion")

// minimizeDeviance runs BFGS from start. A nearly singular correlation matrix leaves rounding noise in the deviance, which
// stalls the line search, so it also stops when maxStalledEvaluations together lower the total deviance by less than
// devianceTolerance, or when it approaches the best known minimum.
func (l *profileLikelihood) minimizeDeviance(start []float64, known []optimize.Minimum, meter *stream.Meter) (optimize.Minimum, error) {
	const devianceTolerance, maxStalledEvaluations = 0.01, 10
	tolerance := devianceTolerance / float64(l.pointCount)
	best, lastImprovement, stalledCount := optimize.Minimum{Value: math.Inf(1), Converged: true}, math.Inf(1), 0
	minimum, err := optimize.Minimize(l.pool.Context(), func(v, gradient []float64) (float64, error) {
		meter.Add(0)
		deviance, err := l.computeDeviance(v, gradient)
		if err != nil {
			return 0, err
		}
		if deviance < best.Value {
			best.X, best.Value = slices.Clone(v), deviance
		}
		if stalledCount++; deviance < lastImprovement-tolerance {
			lastImprovement, stalledCount = deviance, 0
		}
		if stalledCount == maxStalledEvaluations || len(known) > 0 && deviance >= known[0].Value && l.areClose(v, known[0].X) {
			return 0, errSearchStopped
		}
		return deviance, nil
	}, start, tolerance)
	if errors.Is(err, errSearchStopped) {
		return best, nil
	}
	return minimum, err
}

// areClose reports whether two points agree in every length and in lambda to within maxRelativeDistance.
func (l *profileLikelihood) areClose(v, w []float64) bool {
	const maxRelativeDistance = 0.3
	listHyperparameters := func(v []float64) []float64 {
		kernel, lambda := l.unpack(v)
		return append(slices.Clip(kernel.Length), lambda)
	}
	return optimize.ScaledDistance(listHyperparameters(v), listHyperparameters(w), nil) <= maxRelativeDistance
}

// buildIsotropicGrid returns log lengths that are the same fraction of every variable's range, and, if there are
// clusters, of the part of the range that they fill.
func (l *profileLikelihood) buildIsotropicGrid() (grid [][]float64) {
	if l.kernel.Length != nil {
		return [][]float64{nil}
	}
	for _, logLength := range []float64{1.5, 0.5, -0.5, -1.5, -2.5, -3.5, -5} {
		logLengths := slices.Repeat([]float64{logLength}, len(l.ranges))
		if grid = append(grid, logLengths); slices.Min(l.logFillFractions) < 0 {
			grid = append(grid, floats.AddTo(make([]float64, len(logLengths)), logLengths, l.logFillFractions))
		}
	}
	return grid
}

// mayMissAnisotropy reports whether the minimum v is consistent with fast variation along a single variable. Unless the
// points are many, a search from isotropic lengths attributes that to noise, or to short lengths in every variable.
func (l *profileLikelihood) mayMissAnisotropy(v []float64) bool {
	if l.kernel.Length != nil || len(l.ranges) == 1 || l.pointCount > maxBlockSize {
		return false
	}
	_, lambda := l.unpack(v)
	return lambda > 1e-6 || slices.Min(v[:len(l.ranges)]) < -0.5
}

// buildAnisotropicGrid returns log lengths that are short for each variable in turn, and long for the others.
func (l *profileLikelihood) buildAnisotropicGrid() (grid [][]float64) {
	for j := range l.ranges {
		for _, logLength := range []float64{-1.5, -2.5} {
			logLengths := slices.Repeat([]float64{1.5}, len(l.ranges))
			logLengths[j] = logLength + l.logFillFractions[j]
			grid = append(grid, logLengths)
		}
	}
	return grid
}
