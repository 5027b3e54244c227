package mcmc

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// evaluator evaluates a space's density for one goroutine. A failed evaluation has density 0. After a fatal error,
// which is kept in err, every point has density 0.
type evaluator struct {
	*space
	ctx      context.Context
	err      error
	failures model.FailureCounter
	meter    *stream.Meter   // of a search, which has no count of steps to come
	inner    *pointEvaluator // the log density, then its gradient
	mapper   *pointEvaluator // x, then the log Jacobian determinant; nil if x is z
	bounder  *pointEvaluator // of boundsMap, if there is one
	// blockEvaluator is separate from inner, whose buffers then stay small enough for the first-level cache.
	blockEvaluator model.Evaluator
}

// pointEvaluator evaluates a model at one point at a time.
type pointEvaluator struct {
	model.Evaluator
	point, result []float64
	in, out       model.Block // views of those
}

func newPointEvaluator(m model.Model, results int) *pointEvaluator {
	s := &pointEvaluator{Evaluator: m.NewEvaluator(), point: make([]float64, len(m.Signature().Inputs)), result: make([]float64, results)}
	s.in, s.out = model.BroadcastPoint(s.point), model.BroadcastPoint(s.result)
	return s
}

func (s *space) newEvaluator(ctx context.Context) *evaluator {
	e := &evaluator{space: s, ctx: ctx, inner: newPointEvaluator(s.density, s.dim+1)}
	if s.userMap != nil {
		e.mapper = newPointEvaluator(s.userMap, s.dim+1)
	}
	if s.boundsMap != nil {
		e.bounder = newPointEvaluator(s.boundsMap, 2*s.dim)
	}
	return e
}

// evaluateBounds returns the bounds of each input at x. They are valid until the next call.
func (e *evaluator) evaluateBounds(x []float64) (lo, hi []float64) {
	if e.bounder == nil {
		return e.lo, e.hi
	}
	bounds := e.evaluatePoint(e.bounder, x)
	return bounds[:e.dim], bounds[e.dim:]
}

// evaluatePoint returns the results of m at a point. They are valid until the next call.
func (e *evaluator) evaluatePoint(m *pointEvaluator, point []float64) []float64 {
	if copy(m.point, point); e.err == nil {
		e.err = m.Eval(e.ctx, m.in, nil, m.out)
	}
	return m.result
}

// logZero is the log of the density 0.
func logZero() float64 { return math.Inf(-1) }

// evaluateBlock sets logp[0] to the log density at each point of z.
func (e *evaluator) evaluateBlock(z, logp model.Block) {
	if e.blockEvaluator == nil {
		e.blockEvaluator = e.density.NewEvaluator()
	}
	e.evaluateWith(e.blockEvaluator, z, logp)
}

func (e *evaluator) evaluateWith(m model.Evaluator, z, logp model.Block) {
	if e.err == nil {
		e.err = m.Eval(e.ctx, z, nil, logp)
	}
	e.recordFailures(m, z, logp[0])
}

// recordFailures counts the latest evaluations, and gives those that failed the density 0.
func (e *evaluator) recordFailures(ran model.Evaluator, z model.Block, logp []float64) {
	if e.err != nil {
		vec.Fill(logp, logZero())
		return
	}
	e.failures.Evaluations += len(logp)
	for i, value := range logp {
		if value <= math.MaxFloat64 {
			continue
		}
		logp[i] = logZero()
		if e.failures.Failed++; e.failures.First == nil {
			x, _ := e.toUser(z.Point(nil, i))
			e.failures.First = &model.Failure{Signature: e.target.Signature(), Inputs: slices.Clone(x), Cause: ran.Cause(i)}
		}
	}
}

// logDensity returns the log density at one point.
func (e *evaluator) logDensity(z []float64) float64 {
	if !vec.Finite(z) {
		return logZero()
	}
	copy(e.inner.point, z)
	e.evaluateWith(e.inner, e.inner.in, e.inner.out[:1])
	return e.inner.result[0]
}

// logDensityAndGradient also fills gradient. A point at which that is not finite has density 0.
func (e *evaluator) logDensityAndGradient(z, gradient []float64) float64 {
	m := e.inner
	if copy(m.point, z); e.err == nil {
		e.err = m.Jacobian(e.ctx, m.in, nil, m.out[:1], m.out[1:])
	}
	e.recordFailures(m, m.in, m.result[:1])
	if copy(gradient, m.result[1:]); !vec.Finite(gradient) {
		return logZero()
	}
	return m.result[0]
}

// toUser returns x, which lasts until the next call, and ln |dx/dz|.
func (e *evaluator) toUser(z []float64) (x []float64, logJacobian float64) {
	if e.mapper == nil {
		return z, 0
	}
	mapped := e.evaluatePoint(e.mapper, z)
	return mapped[:e.dim], mapped[e.dim]
}

// formatPoint formats a point in the user's units.
func (e *evaluator) formatPoint(z []float64) string {
	x, _ := e.toUser(z)
	if e.dim == 1 {
		return e.target.Signature().Inputs[0] + " = " + report.FormatNumber(x[0])
	}
	return "(" + report.FormatNumbers(x) + ")"
}
