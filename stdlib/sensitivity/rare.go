package sensitivity

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// momentsBudgetDivisor is the budget over the part of it that a rare-event method spends on moments and quantiles.
const momentsBudgetDivisor = 16

// limitState is an event's excess as a function of independent standard normal variables, for one goroutine.
type limitState struct {
	*spaceEvaluator
	model.FailureCounter
	event  event
	output int
	pool   parallel.Pool
	meter  *stream.Meter // counts evaluations
}

func (s *argumentSpace) newLimitState(pool parallel.Pool, meter *stream.Meter, e event, output int) *limitState {
	return &limitState{spaceEvaluator: s.newEvaluator(), event: e, output: output, pool: pool, meter: meter}
}

// clone returns the same limit state for another goroutine, with no evaluations counted.
func (g *limitState) clone() *limitState { return g.newLimitState(g.pool, g.meter, g.event, g.output) }

// evaluateExcess returns the excess at each point of u, which is NaN where the evaluation fails.
func (g *limitState) evaluateExcess(u model.Block) ([]float64, error) {
	x, y := model.NewBlock(len(u), len(u[0])), model.NewBlock(g.outputs, len(u[0]))
	for j, column := range u {
		copy(x[j], column)
	}
	g.distribution.FromNormal(x)
	_, err := g.evaluate(g.pool, x, y, &g.FailureCounter)
	g.meter.Add(len(u[0]))
	for i, value := range y[g.output] {
		y[g.output][i] = g.event.computeExcess(value)
	}
	return y[g.output], err
}

// probabilityEstimate is a probability with its 95% interval.
type probabilityEstimate struct{ value, low, high float64 }

// newLognormalEstimate returns the interval of an average of positive terms, which is skewed to the right as they are.
func newLognormalEstimate(value, se, quantile float64) probabilityEstimate {
	sdlog := math.Sqrt(math.Log1p(se / value * se / value))
	return probabilityEstimate{min(value, 1), min(value, 1) * math.Exp(-quantile*sdlog), min(value*math.Exp(sdlog*sdlog/2+quantile*sdlog), 1)}
}

// propagateRareEvents spends a small part of the budget o.N on an ordinary sample, and divides the rest among the outputs
// that have a threshold.
func propagateRareEvents(ctx context.Context, m model.Model, distribution *dist.Law, o PropagateOptions) (*Propagation, error) {
	pool := o.NewPool(ctx)
	space, err := newArgumentSpace(pool, m, distribution, o.Covariates)
	if err == nil {
		err = o.expandThresholds(space.outputs)
	}
	if err != nil {
		return nil, err
	}
	var outputs []int
	for k := range space.outputs {
		if !newEvent(o.Above, o.Below, k).isImpossible() {
			outputs = append(outputs, k)
		}
	}
	switch o.N = space.chooseSampleSize(o.N, 1<<16, 512); {
	case outputs == nil:
		return nil, fmt.Errorf("method is %q, which estimates a probability; give a finite threshold with above= or below=", o.Method)
	case len(space.random) == 0:
		return nil, errors.New("no input is random, so there is no probability to estimate")
	}
	if err := model.CheckBudget(m, o.N); err != nil {
		return nil, err
	}
	ordinary := o
	ordinary.Method, ordinary.N = QMC, max(o.N/momentsBudgetDivisor, 2)
	r, err := propagateExactly(ctx, m, distribution, ordinary)
	if err != nil {
		return nil, err
	}
	r.Method = string(o.Method)
	budget, meter := (o.N-r.Runs)/len(outputs), o.NewMeter("estimate rare events", o.N-r.Runs)
	defer meter.Close()
	for _, k := range outputs {
		g := space.newLimitState(pool, meter, newEvent(o.Above, o.Below, k), k)
		estimate, err := r.estimateRareEvent(g, budget, o.Seed.Split(-2).Split(k))
		if err == nil {
			err = checkFailureRate(g.FailureCounter, g.Evaluations, o.Drop)
		}
		if err != nil {
			return nil, fmt.Errorf("P(%s): %w", g.event.describe(r.Outputs[k]), err)
		}
		if g.Failed > 0 {
			r.warning = "Failed evaluations count as outside the event, so the probability may be too small."
		}
		r.Probability[k], r.Runs, r.Failed = estimate.value, r.Runs+g.Evaluations, r.Failed+g.Failed
		r.ProbabilityCI.SetRow(k, []float64{estimate.low, estimate.high})
		if r.failure == nil {
			r.failure = g.First
		}
	}
	return r, nil
}

func (r *Propagation) estimateRareEvent(g *limitState, budget int, seed stream.Seed) (probabilityEstimate, error) {
	if r.Method == string(Subset) {
		return estimateBySubsets(g, budget, seed)
	}
	estimate, nearest, err := estimateByFORM(g, budget, seed)
	if err != nil {
		return estimate, err
	}
	if r.DesignPoint == nil {
		r.DesignPoint, r.ReliabilityIndex = mat.NewDense(g.outputs, len(g.names), nil), make([]float64, g.outputs)
		r.DesignPoint.Apply(func(int, int, float64) float64 { return math.NaN() }, r.DesignPoint)
		for k := range r.ReliabilityIndex {
			r.ReliabilityIndex[k] = math.Inf(1)
		}
		r.argumentNames = g.names
	}
	r.ReliabilityIndex[g.output] = nearest.index
	r.DesignPoint.SetRow(g.output, g.convertToArguments(nearest.u))
	return estimate, nil
}

// convertToArguments returns the model's inputs and covariates at a standard normal point.
func (g *limitState) convertToArguments(u []float64) []float64 {
	arguments, random := g.fixed.Point(nil, 0), append([]float64(nil), u...)
	g.distribution.FromNormal(model.BroadcastPoint(random))
	for i, j := range g.random {
		arguments[j] = random[i]
	}
	return arguments
}
