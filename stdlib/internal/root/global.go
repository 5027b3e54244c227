package root

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

const (
	// maxLeastSquaresIterations limits the search for a better start of a system.
	maxLeastSquaresIterations = 200
	// startOffset bounds the perturbation of that start, as a fraction of each unknown's scale.
	startOffset = 0.01
	// maxBrackets limits the sign changes that are examined, nearest to the start first.
	maxBrackets = 16
	// sectionCount is the number of parts into which one block of evaluations divides a bracket.
	sectionCount = 8
	// minResidualGrowth is how many times larger than at a sign change the residual must be at the distance
	// growthDistance, as a fraction of the unknown. At a jump that ratio is 1, and at a pole it is below 1.
	minResidualGrowth, growthDistance = 100, 1e-4
)

// restartFromLeastSquares retries a system from the minimizer of its squared residuals. The Levenberg-Marquardt method
// passes the singular Jacobians at which Newton's method stops.
func (s *solver) restartFromLeastSquares(ctx context.Context, l *lane) error {
	n, firstFailure := s.UnknownCount, l.failure
	l.restart(l.start)
	for i, x := range l.x { // an irregular offset, since a symmetric start can lead to a saddle point
		_, fraction := math.Modf(float64(i+1) * math.Phi)
		offset := startOffset * fraction * l.getScale(i)
		if s.work[i] = x + offset; s.work[i] > l.hi[i] {
			s.work[i] = x - offset
		}
	}
	l.restart(s.work)
	s.resizeBlocks(1)
	minimum, err := optimize.MinimizeLeastSquares(ctx, func(x, residuals []float64, jacobian model.Block) error {
		if s.loadPoint(0, l, x); jacobian == nil {
			return s.residual.Eval(ctx, s.unknowns, s.args, model.BroadcastPoint(residuals))
		}
		err := s.residual.Jacobian(ctx, s.unknowns, s.args, model.BroadcastPoint(residuals), s.jacobian[:n*n])
		for entry, column := range s.jacobian[:n*n] {
			jacobian[entry%n][entry/n] = column[0]
		}
		return err
	}, n, slices.Clone(l.x), optimize.LeastSquaresOptions{Settings: stream.Settings{Workers: 1}, Lo: l.lo, Hi: l.hi, MaxIterations: maxLeastSquaresIterations})
	if errors.Is(err, optimize.ErrInfeasibleStart) {
		l.finish(firstFailure)
		return nil
	} else if err != nil {
		return err
	}
	l.restart(minimum.X)
	return s.iterate(ctx, l)
}

// sample is the residual of one equation at x.
type sample struct{ x, residual float64 }

// bracket is two samples between which the residual changes its sign, or one twice at which it is 0.
type bracket [2]sample

// searchBrackets scans one equation for sign changes, and accepts the nearest to the start that is a root.
func (s *solver) searchBrackets(ctx context.Context, l *lane) error {
	failure := l.failure
	l.restart(l.start)
	start, scale := l.x[0], l.getScale(0)
	samples, err := s.evaluateSamples(ctx, l, listScanPoints(start, scale, l.lo[0], l.hi[0]))
	if err != nil {
		return err
	}
	brackets := findBrackets(samples)
	computeDistance := func(b bracket) float64 { return max(b[0].x-start, start-b[1].x) }
	slices.SortStableFunc(brackets, func(a, b bracket) int { return cmp.Compare(computeDistance(a), computeDistance(b)) })
	for i, b := range brackets[:min(len(brackets), maxBrackets)] {
		if b, err = s.narrowBracket(ctx, l, b); err != nil {
			return err
		}
		if isRoot, err := s.verifyBracket(ctx, l, b); isRoot || err != nil {
			return err
		}
		if i == 0 && b[0].residual != 0 {
			failure = fmt.Errorf("found no root: the residual changes its sign at %s by a pole, a jump or a gap in its domain", report.FormatNumber(b[0].x))
		}
	}
	if len(brackets) == 0 && len(samples) > 0 {
		failure = fmt.Errorf("found no root: the residual has one sign at %d points from %s to %s, and Newton's method did not converge",
			len(samples), report.FormatNumber(samples[0].x), report.FormatNumber(samples[len(samples)-1].x))
	}
	l.finish(failure)
	return nil
}

// listScanPoints returns ascending points within the bounds: the bounds, an even grid between them, and geometric
// sequences around start and around 0.
func listScanPoints(start, scale, lo, hi float64) []float64 {
	const gridSize = 64
	points := []float64{start, lo, hi, 0}
	for i := 1; i < gridSize; i++ {
		points = append(points, lo+(hi-lo)*float64(i)/gridSize)
	}
	for exponent := -4.0; exponent < 1024; exponent += max(0.5, exponent/4) {
		large := scale * math.Exp2(exponent)
		points = append(points, start-large, start+large, scale*math.Exp2(-exponent), -scale*math.Exp2(-exponent))
	}
	points = slices.DeleteFunc(points, func(x float64) bool { return !num.IsFinite(x) || x < lo || x > hi })
	slices.Sort(points)
	return slices.Compact(points)
}

// evaluateSamples returns the residual at each of the points where it is not NaN.
func (s *solver) evaluateSamples(ctx context.Context, l *lane, points []float64) (samples []sample, err error) {
	s.resizeBlocks(len(points))
	for i := range points {
		s.loadPoint(i, l, points[i:i+1])
	}
	err = s.residual.Eval(ctx, s.unknowns, s.args, s.residuals)
	for i, residual := range s.residuals[0] {
		if !math.IsNaN(residual) {
			samples = append(samples, sample{points[i], residual})
		}
	}
	return samples, err
}

// findBrackets returns the sign changes of ascending samples. Of a run of zeros it returns only the first.
func findBrackets(samples []sample) (brackets []bracket) {
	for i, current := range samples {
		previous := samples[max(i-1, 0)]
		if current.residual == 0 && (i == 0 || previous.residual != 0) {
			brackets = append(brackets, bracket{current, current})
		} else if current.residual != 0 && previous.residual != 0 && (current.residual < 0) != (previous.residual < 0) {
			brackets = append(brackets, bracket{previous, current})
		}
	}
	return brackets
}

// narrowBracket divides a bracket until its ends are adjacent numbers. The parts hold equally many floating-point
// numbers, so that takes at most 64 bisections whatever the magnitudes.
func (s *solver) narrowBracket(ctx context.Context, l *lane, b bracket) (bracket, error) {
	for {
		first, points := convertToOrdinal(b[0].x), make([]float64, 0, sectionCount)
		width := uint64(convertToOrdinal(b[1].x) - first)
		for stride, i := max(width/sectionCount, 1), uint64(1); i < min(sectionCount, width); i++ {
			points = append(points, convertFromOrdinal(first+int64(i*stride)))
		}
		if len(points) == 0 {
			return b, nil
		}
		inner, err := s.evaluateSamples(ctx, l, points)
		if err != nil || len(inner) == 0 {
			return b, err
		}
		b = findBrackets(slices.Concat(b[:1], inner, b[1:]))[0]
	}
}

// convertToOrdinal returns the position of x among all floating-point numbers, counted from 0.
func convertToOrdinal(x float64) int64 {
	ordinal := int64(math.Float64bits(math.Abs(x)))
	if x < 0 {
		return -ordinal
	}
	return ordinal
}

func convertFromOrdinal(ordinal int64) float64 {
	return math.Copysign(math.Float64frombits(uint64(max(ordinal, -ordinal))), float64(ordinal))
}

// verifyBracket finishes the lane at a narrowed bracket if that is a root. Newton's method verifies a simple root. Any
// other must have a residual that is far larger on both sides, as at a cusp.
func (s *solver) verifyBracket(ctx context.Context, l *lane, b bracket) (isRoot bool, err error) {
	best := slices.MinFunc(b[:], func(u, v sample) int { return cmp.Compare(math.Abs(u.residual), math.Abs(v.residual)) })
	l.restart([]float64{best.x})
	if err = s.iterate(ctx, l); err != nil || l.failure == nil {
		return err == nil, err
	}
	l.restart([]float64{best.x})
	distance := growthDistance * math.Abs(best.x)
	if math.Abs(best.x) <= max(zeroFraction, s.precision)*l.getScale(0) { // a root at 0
		distance = growthDistance * l.getScale(0)
	}
	points := slices.DeleteFunc([]float64{l.clamp(0, best.x-distance), l.clamp(0, best.x+distance)}, func(x float64) bool { return x == best.x })
	sides, err := s.evaluateSamples(ctx, l, points)
	threshold := minResidualGrowth * max(math.Abs(b[0].residual), math.Abs(b[1].residual))
	if err != nil || len(sides) == 0 || slices.ContainsFunc(sides, func(side sample) bool { return !(math.Abs(side.residual) > threshold) }) {
		return false, err
	}
	if threshold == 0 && best.x != l.clamp(0, l.start[0]) && best.x != 0 && len(sides) == 2 && (sides[0].residual < 0) == (sides[1].residual < 0) {
		return false, nil // a scan can hit a 0 in the rounding error of an asymptote
	}
	s.resizeBlocks(1)
	s.loadPoint(0, l, l.x)
	err = s.residual.Jacobian(ctx, s.unknowns, s.args, s.residuals, s.jacobian[:1])
	l.factors.factorize(s.jacobian, 0)
	l.finish(nil)
	return true, err
}
