package tape

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// The step check. An iteration that stops on a tolerance computes a staircase around the function that it approximates,
// and the chain rule gives the slope of one tread. For Newton's method that slope is the function's. For bisection it is
// 0, or that of the initial bracket, and for a start that already meets the tolerance it is that of the start.
//
// So each derivative is compared with one central difference. If they disagree, differences are taken at decreasing step
// sizes, and replace the derivative where three consecutive ones agree with each other much better than with it.
// Curvature, a kink or an isolated jump produces no such plateau.

const (
	// screenStep is the relative step of the first comparison.
	screenStep = 0.004
	// agreementTolerance is the relative difference below which a derivative is confirmed. It is 40 times the truncation
	// error of screenStep for the exponential function at 1.
	agreementTolerance = 1e-4
	// The relative steps go from largestStep to smallestStep. stepRatio is not an integer, so that they do not align with
	// evenly spaced treads.
	largestStep, smallestStep, stepRatio = 0.125, 1e-9, 3.7
	// maxPlateauSpread bounds the spread of a plateau, relative to its distance from the chain rule's derivative.
	maxPlateauSpread = 0.25
	// maxRelativeRise bounds the rise of a tread, relative to the output. Larger ones, as in a count or in an angle that is
	// reduced to one period, belong to the function itself.
	maxRelativeRise = 0.01
	// jumpBisectionCount narrows the search for a jump until a continuous function's rise is far below a tread's.
	jumpBisectionCount = 12
)

type stepChecker struct {
	model.Evaluator
	probeEvaluator model.Evaluator
	// The arguments of the current call.
	x, d, y, jacobian model.Block
	// The outputs at the probes below and above the points, and the values of the perturbed input.
	low, high, perturbed model.Block
}

// stepSearch looks for a plateau in the differences of all outputs with respect to one input, at one point.
type stepSearch struct {
	point   int
	step    float64
	entries []plateau // of the outputs whose derivative is not confirmed
}

// plateau is the state of the search for one output.
type plateau struct {
	output int
	// isFlat is true if the first comparison found both the derivative and the difference to be 0.
	isFlat, isDone bool
	// recent holds the differences at the two previous steps, the smaller step last.
	recent      [2]difference
	recentError float64 // of the previous estimate
	// slope is the best estimate so far, with its error and the largest output in its stencil. That magnitude is 0 until a
	// plateau is found.
	slope, slopeError, magnitude float64
	isRefining                   bool // the previous step improved slope
	isWithinTread                bool // the last difference confirmed the derivative
}

// difference is a central difference. asymmetry is half the gap between the two one-sided differences.
type difference struct{ step, slope, asymmetry, magnitude float64 }

func newDifference(low, center, high, step float64) difference {
	return difference{step, (high - low) / (2 * step), math.Abs(high-2*center+low) / (2 * step), max(math.Abs(low), math.Abs(high))}
}

func (d difference) confirms(derivative float64) bool {
	return math.Abs(d.slope-derivative) <= agreementTolerance*math.Abs(derivative)+8*num.Epsilon*d.magnitude/d.step
}

func (c *stepChecker) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	meter := &iterationMeter{}
	if outer, ok := ctx.Value(iterationMeterKey{}).(*iterationMeter); ok {
		defer func() { outer.longest = max(outer.longest, meter.longest) }()
	}
	ctx = context.WithValue(ctx, iterationMeterKey{}, meter)
	if err := c.Evaluator.Jacobian(ctx, x, d, y, jacobian); err != nil {
		return err
	}
	meter.limit = 8*meter.longest + 256 // a probe may lie where a loop is endless
	c.x, c.d, c.y, c.jacobian = x, d, y, jacobian
	for j := range x {
		searches, err := c.screenInput(ctx, j)
		if err == nil && len(searches) > 0 {
			err = c.searchPlateaus(ctx, j, searches)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// getScale returns the magnitude of input j at a point, or 1 if that is 0.
func (c *stepChecker) getScale(j, point int) float64 {
	if magnitude := math.Abs(c.x[j][min(point, len(c.x[j])-1)]); magnitude > 1e-290 {
		return magnitude
	}
	return 1
}

// evaluateProbes fills c.low and c.high with the outputs at the n points of x and d, with input j moved by step(i).
func (c *stepChecker) evaluateProbes(ctx context.Context, x, d model.Block, j, n int, step func(i int) float64) error {
	if c.low == nil || cap(c.low[0]) < n {
		c.low, c.high, c.perturbed = model.NewBlock(len(c.y), n), model.NewBlock(len(c.y), n), model.NewBlock(2, n)
	}
	c.perturbed.Resize(n)
	for i := range n {
		center, h := x[j][min(i, len(x[j])-1)], step(i)
		c.perturbed[0][i], c.perturbed[1][i] = center-h, center+h
	}
	x = slices.Clone(x)
	for side, outputs := range [...]model.Block{c.low, c.high} {
		x[j] = c.perturbed[side]
		outputs.Resize(n)
		if err := c.probeEvaluator.Eval(ctx, x, d, outputs); err != nil {
			return err
		}
	}
	return nil
}

// screenInput compares the derivatives with respect to input j with one difference each, and returns a search for each
// point at which one is not confirmed. A derivative of 0 is never confirmed here, since its tread may be wider.
func (c *stepChecker) screenInput(ctx context.Context, j int) (searches []*stepSearch, err error) {
	n := len(c.y[0])
	if err := c.evaluateProbes(ctx, c.x, c.d, j, n, func(i int) float64 { return screenStep * c.getScale(j, i) }); err != nil {
		return nil, err
	}
	for i := range n {
		var entries []plateau
		for k, values := range c.y {
			derivative := c.jacobian[k*len(c.x)+j][i]
			isConfirmed := newDifference(c.low[k][i], values[i], c.high[k][i], screenStep*c.getScale(j, i)).confirms(derivative)
			if (!isConfirmed || derivative == 0) && num.IsFinite(values[i]+derivative) {
				entries = append(entries, plateau{output: k, isFlat: isConfirmed})
			}
		}
		if entries != nil { // an input near 0 may have a far larger natural scale
			searches = append(searches, &stepSearch{i, largestStep * max(c.getScale(j, i), 1), entries})
		}
	}
	return searches, nil
}

// searchPlateaus runs the searches for input j, and replaces the derivatives that they refute.
func (c *stepChecker) searchPlateaus(ctx context.Context, j int, searches []*stepSearch) error {
	for open := slices.Clone(searches); len(open) > 0; {
		points := make([]int, len(open))
		for i, search := range open {
			points[i] = search.point
		}
		if err := c.evaluateProbes(ctx, c.x.Gather(points), c.d.Gather(points), j, len(open), func(i int) float64 { return open[i].step }); err != nil {
			return err
		}
		for i, search := range open {
			relativeStep := search.step / c.getScale(j, search.point)
			for index := range search.entries {
				if entry := &search.entries[index]; !entry.isDone {
					k := entry.output
					latest := newDifference(c.low[k][i], c.y[k][search.point], c.high[k][i], search.step)
					entry.addDifference(latest, c.jacobian[k*len(c.x)+j][search.point], relativeStep)
				}
			}
			search.step /= stepRatio
		}
		open = slices.DeleteFunc(open, func(search *stepSearch) bool {
			return !slices.ContainsFunc(search.entries, func(entry plateau) bool { return !entry.isDone })
		})
	}
	return c.replaceDerivatives(ctx, j, searches)
}

// extrapolate removes the leading truncation error from two consecutive differences (Richardson extrapolation).
func extrapolate(coarse, fine difference) float64 {
	return fine.slope + (fine.slope-coarse.slope)/(stepRatio*stepRatio-1)
}

func (p *plateau) addDifference(latest difference, derivative, relativeStep float64) {
	p.isWithinTread = latest.confirms(derivative) && (p.isFlat || relativeStep <= largestStep)
	p.isDone = p.isWithinTread || relativeStep < smallestStep
	oldest, middle := p.recent[0], p.recent[1]
	if p.recent = [2]difference{middle, latest}; oldest.step == 0 || p.isWithinTread {
		return
	}
	slope := extrapolate(oldest, middle)
	slopeError := math.Abs(extrapolate(middle, latest) - slope)
	if p.magnitude == 0 {
		spread := max(slopeError/stepRatio, math.Abs(middle.slope-oldest.slope), middle.asymmetry)
		p.isRefining = spread < maxPlateauSpread*math.Abs(slope-derivative) && spread*middle.step < maxRelativeRise*middle.magnitude
	} else { // truncation errors fall by stepRatio^4, while the treads' errors grow by stepRatio
		// After a pause, as when a jump leaves the stencil, two consecutive errors must be small: one may be so by chance.
		p.isRefining = slopeError*stepRatio*stepRatio < p.slopeError && (p.isRefining || p.recentError*stepRatio*stepRatio < p.slopeError)
	}
	p.recentError = slopeError
	if p.isRefining {
		p.slope, p.slopeError, p.magnitude = slope, slopeError, middle.magnitude
	}
}

// replaceDerivatives stores the plateaus' slopes. A rapid oscillation or a rough table also has a plateau, its trend, and
// there the chain rule is right. So where a small step confirmed the derivative, bisection must find a jump between that
// step and the one before.
func (c *stepChecker) replaceDerivatives(ctx context.Context, j int, searches []*stepSearch) error {
	type bracket struct {
		*plateau
		derivative *float64
		ends       [2]difference
	}
	var brackets []bracket
	var points []int
	for _, search := range searches {
		for index := range search.entries {
			entry := &search.entries[index]
			if derivative := &c.jacobian[entry.output*len(c.x)+j][search.point]; entry.magnitude != 0 && entry.isWithinTread {
				brackets, points = append(brackets, bracket{entry, derivative, entry.recent}), append(points, search.point)
			} else if entry.magnitude != 0 {
				*derivative = entry.slope
			}
		}
	}
	if brackets == nil {
		return nil
	}
	// measureRise returns the change of the output between two stencils that the derivative does not explain.
	measureRise := func(u, v difference, derivative float64) float64 {
		return 2 * math.Abs((u.slope-derivative)*u.step-(v.slope-derivative)*v.step)
	}
	x, d := c.x.Gather(points), c.d.Gather(points)
	getMiddleStep := func(i int) float64 { return (brackets[i].ends[0].step + brackets[i].ends[1].step) / 2 }
	for range jumpBisectionCount {
		if err := c.evaluateProbes(ctx, x, d, j, len(points), getMiddleStep); err != nil {
			return err
		}
		for i := range brackets {
			b := &brackets[i]
			middle := newDifference(c.low[b.output][i], 0, c.high[b.output][i], getMiddleStep(i))
			if measureRise(b.ends[0], middle, *b.derivative) > measureRise(middle, b.ends[1], *b.derivative) {
				b.ends[1] = middle
			} else {
				b.ends[0] = middle
			}
		}
	}
	for _, b := range brackets {
		// A tread that spans the confirming stencil rises by about this much, or more.
		expectedRise := 2 * b.recent[1].step * math.Abs(b.slope-*b.derivative)
		if rise := measureRise(b.ends[0], b.ends[1], *b.derivative); rise > expectedRise/8 && rise < maxRelativeRise*b.magnitude {
			*b.derivative = b.slope
		}
	}
	return nil
}
