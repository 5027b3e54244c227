package sensitivity

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// The first-order reliability method finds the likeliest points of an event in standard normal space. Its half-spaces
// alone have no error estimate, so importance sampling around the points corrects them, with them as a control variate.
const (
	maxDesignIterations = 60
	// designTolerance is the length of a step, in standard deviations, at which the search has converged.
	designTolerance = 1e-3
	// startPairCount pairs of opposite starts, startRadius from the origin, look for further design points.
	startPairCount, startRadius = 16, 3
	// maxDesignPointCount limits the design points. More suggest a ring or a ridge, which a mixture does not cover.
	maxDesignPointCount = 8
	// negligibleProbabilityRatio is how much less likely than the first a design point may be, and still be sampled.
	negligibleProbabilityRatio = 1e-3
	// minEffectiveHitCount is the effective number of samples in the event below which their variance is not trusted.
	minEffectiveHitCount = 20
	// wideFraction of the importance samples come from a wider component, which bounds the weights where the boundary curves.
	wideFraction = 0.25
)

// designPoint is a point of an event's boundary that is locally nearest to the origin.
type designPoint struct {
	u, normal []float64 // normal is the unit vector into the event
	index     float64   // the Hasofer-Lind reliability index: the signed distance of the tangent plane from the origin
}

func (p designPoint) computeProbability() float64 { return dist.Phi(-p.index) }

// limitStateRunner shows a limit state to model.BlackBox, which takes its finite differences.
type limitStateRunner struct{ *limitState }

func (r limitStateRunner) Cause(int) error { return nil }

func (r limitStateRunner) Eval(_ context.Context, u, _, y model.Block) error {
	full := model.NewBlock(len(u), len(y[0]))
	for j, column := range u {
		vec.Copy(full[j], column)
	}
	excesses, err := r.evaluateExcess(full)
	copy(y[0], excesses)
	return err
}

// findDesignPoint runs the improved Hasofer-Lind-Rackwitz-Fiessler iteration (Zhang and Der Kiureghian, 1995) from u. It
// gives up, with ok false, when it stalls or g has spent maxEvaluations, or on reaching one of known.
func findDesignPoint(g *limitState, differences model.Evaluator, u []float64, known []designPoint, maxEvaluations int) (_ designPoint, ok bool, _ error) {
	excess, gradient, step, trial := make([]float64, 1), make([]float64, len(u)), make([]float64, len(u)), make([]float64, len(u))
	for range maxDesignIterations {
		if g.Evaluations >= maxEvaluations || slices.ContainsFunc(known, func(p designPoint) bool { return floats.Distance(p.u, u, 2) < 0.5 }) {
			break
		}
		if err := differences.Jacobian(g.pool.Context(), model.BroadcastPoint(u), nil, model.Block{excess}, model.BroadcastPoint(gradient)); err != nil {
			return designPoint{}, false, err
		}
		length := floats.Norm(gradient, 2)
		normal := floats.ScaleTo(make([]float64, len(u)), 1/length, gradient)
		index := floats.Dot(normal, u) - excess[0]/length
		if floats.SubTo(step, floats.ScaleTo(step, index, normal), u); !vec.Finite(step) {
			break
		}
		if floats.Norm(step, 2) < designTolerance {
			return designPoint{floats.AddTo(u, u, step), normal, index}, true, nil
		}
		// A step from where the excess is almost flat would leave the range in which probabilities can be represented.
		fraction := min(1, 2*startRadius/floats.Norm(step, 2))
		penalty := (2*max(floats.Norm(u, 2), math.Abs(index)) + 1) / length
		merit := floats.Dot(u, u)/2 + penalty*math.Abs(excess[0])
		for ; ; fraction /= 2 {
			if fraction*floats.Norm(step, 2) < designTolerance/10 { // at a corner of the boundary, or at the limit of the outputs' digits
				return designPoint{u, normal, index}, math.Abs(excess[0])/length < 10*designTolerance, nil
			}
			trialExcess, err := g.evaluateExcess(model.BroadcastPoint(floats.AddScaledTo(trial, u, fraction, step)))
			if err != nil {
				return designPoint{}, false, err
			}
			if floats.Dot(trial, trial)/2+penalty*math.Abs(trialExcess[0]) < merit {
				break
			}
		}
		copy(u, trial)
	}
	return designPoint{}, false, nil
}

// findDesignPoints returns the design points that matter, the nearest first, from at most about maxEvaluations evaluations.
func findDesignPoints(g *limitState, maxEvaluations int, seed stream.Seed) ([]designPoint, error) {
	dimension, generator := len(g.random), seed.Generator()
	traits := model.Traits{BlackBox: "the limit state", Precision: g.model.Traits().Precision, Expensive: g.model.Traits().Expensive}
	signature := model.Signature{Name: g.model.Signature().Name, Inputs: model.ElementNames("u", dimension), Outputs: []string{"excess"}}
	blackBox := model.BlackBox(signature, traits, func() model.Runner { return limitStateRunner{g} })
	differences := model.WithScale(blackBox, slices.Repeat([]float64{1}, dimension)).NewEvaluator()
	starts := [][]float64{make([]float64, dimension)}
	for range startPairCount {
		start := make([]float64, dimension)
		generator.Normal(start)
		floats.Scale(startRadius/floats.Norm(start, 2), start)
		starts = append(starts, start, floats.ScaleTo(make([]float64, dimension), -1, start))
	}
	optima, err := optimize.Multistart[[]float64, designPoint]{
		Search: func(_ int, start []float64, known []designPoint) (designPoint, bool, error) {
			return findDesignPoint(g, differences, start, known, maxEvaluations)
		},
		IsBetter: func(a, b designPoint) bool { return a.index < b.index-designTolerance },
		IsSame:   func(a, b designPoint) bool { return floats.Distance(a.u, b.u, 2) < 1 },
		IsRelevant: func(p, best designPoint) bool {
			return p.computeProbability() > negligibleProbabilityRatio*best.computeProbability()
		},
		MaxOptima: maxDesignPointCount, Pool: g.pool,
	}.Run(starts)
	switch {
	case err != nil:
		return nil, err
	case len(optima.Kept) == 0:
		return nil, fmt.Errorf(`no design point was found in %d evaluations; the event may be impossible, or raise n, or use method="subset"`, g.Evaluations)
	case len(optima.Dropped) > 0:
		return nil, errors.New(`the event has more than 8 design points; use method="subset"`)
	}
	return optima.Kept, nil
}

// estimateByFORM estimates the probability of g's event with at most budget evaluations, and returns its nearest design point.
func estimateByFORM(g *limitState, budget int, seed stream.Seed) (probabilityEstimate, designPoint, error) {
	points, err := findDesignPoints(g, budget/2, seed.Split(-1))
	if err != nil {
		return probabilityEstimate{}, designPoint{}, err
	}
	// The search may stray where the model fails, which says nothing of the event.
	g.FailureCounter = model.FailureCounter{Evaluations: g.Evaluations}
	sampleCount := budget - g.Evaluations
	if sampleCount < 4*minEffectiveHitCount {
		return probabilityEstimate{}, designPoint{}, fmt.Errorf("the design point took %d evaluations, which leaves too few to check it; raise n", g.Evaluations)
	}
	hits, controls := make([]float64, sampleCount), make([]float64, sampleCount)
	states := make([]*limitState, (sampleCount+model.BlockSize-1)/model.BlockSize)
	if err := g.pool.ForEach(len(states), func(_, block int) error {
		lo, hi := block*model.BlockSize, min((block+1)*model.BlockSize, sampleCount)
		states[block] = g.clone()
		return sampleAroundDesignPoints(states[block], points, hits[lo:hi], controls[lo:hi], seed.Split(block))
	}); err != nil {
		return probabilityEstimate{}, designPoint{}, err
	}
	for _, state := range states {
		g.Merge(state.FailureCounter)
	}
	estimate, err := applyControlVariate(hits, controls, sumProbabilities(points))
	return estimate, points[0], err
}

func sumProbabilities(points []designPoint) (sum float64) {
	for _, p := range points {
		sum += p.computeProbability()
	}
	return sum
}

// sampleAroundDesignPoints draws from a mixture with a normal component and a wider one at each design point.
// It sets hits to the importance weights in the event, and controls to the weights times the number of the points'
// half-spaces that hold the sample.
func sampleAroundDesignPoints(g *limitState, points []designPoint, hits, controls []float64, seed stream.Seed) error {
	dimension, generator, random := len(g.random), seed.Generator(), seed.Rand()
	// The extra variance is shared among the directions, so that the weights stay bounded in many dimensions.
	wideSD, total := 1+1/math.Sqrt(float64(dimension)), sumProbabilities(points)
	samples, u := model.NewBlock(dimension, len(hits)), make([]float64, dimension)
	for i := range hits {
		k, sd := 0, 1.0
		for rest := random.Float64()*total - points[0].computeProbability(); rest > 0 && k+1 < len(points); rest -= points[k].computeProbability() {
			k++
		}
		if random.Float64() < wideFraction {
			sd = wideSD
		}
		generator.Normal(u)
		floats.Scale(sd, u)
		floats.AddScaled(u, max(points[k].index, 0), points[k].normal)
		densityRatio, squaredNorm := 0.0, floats.Dot(u, u)
		for _, p := range points {
			center, along := max(p.index, 0), floats.Dot(p.normal, u)
			squaredDistance := squaredNorm - 2*center*along + center*center
			densityRatio += p.computeProbability() / total * ((1-wideFraction)*math.Exp((squaredNorm-squaredDistance)/2) +
				wideFraction*math.Exp((squaredNorm-squaredDistance/(wideSD*wideSD))/2-float64(dimension)*math.Log(wideSD)))
			controls[i] += float64(indicator(along > p.index))
		}
		hits[i], controls[i] = 1/densityRatio, controls[i]/densityRatio
		for j, column := range samples {
			column[i] = u[j]
		}
	}
	excesses, err := g.evaluateExcess(samples)
	for i, excess := range excesses {
		hits[i] *= float64(indicator(excess > 0))
	}
	return err
}

// applyControlVariate returns the regression estimate of the mean of hits, given that of controls.
func applyControlVariate(hits, controls []float64, controlMean float64) (probabilityEstimate, error) {
	// Scaling keeps the squares of tiny weights from underflowing.
	floats.Scale(1/controlMean, hits)
	floats.Scale(1/controlMean, controls)
	n, sum := float64(len(hits)), vec.Sum(hits)
	if effectiveCount := sum * sum / vec.Dot(hits, hits); !(effectiveCount >= minEffectiveHitCount) {
		return probabilityEstimate{}, errors.New(`the boundary is too far from its tangent planes for n samples around the design points; raise n, or use method="subset"`)
	}
	intercept, coefficient := stat.LinearRegression(controls, hits, nil, false)
	residuals := floats.AddScaledTo(make([]float64, len(hits)), hits, -coefficient, controls)
	// One more disagreement of a typical weight than was seen keeps the interval open where there was none.
	typicalWeight := vec.Dot(hits, hits) / sum
	se := math.Sqrt(stat.Variance(residuals, nil)/n + 2*typicalWeight*typicalWeight/(n*n))
	if !(intercept+coefficient > 0) {
		return newLognormalEstimate(controlMean*sum/n, controlMean*stat.StdDev(hits, nil)/math.Sqrt(n), dist.Z95), nil
	}
	return newLognormalEstimate(controlMean*(intercept+coefficient), controlMean*se, dist.Z95), nil
}
