package linearize

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Sampler evaluates a problem's model for one unit's observations at many inputs. It is not safe for concurrent use.
type Sampler struct {
	problem *problem.Problem
	// observed has the columns of y that a row observes. Only those can make an evaluation fail.
	x, d, y, observed model.Block
	// jacobian is allocated by the first call of EvaluateJacobians.
	jacobian model.Block
	points   *stream.Points
	// Evaluator is the one that Evaluate uses.
	Evaluator model.Evaluator
	// Failures counts the evaluations, and those that failed, since it was last reset.
	Failures model.FailureCounter
	// Replaced pairs the index of each point that failed in the last Evaluate with the index of its replacement.
	Replaced [][2]int
}

// NewSampler returns a sampler for p, which must have a random input.
func NewSampler(p *problem.Problem) *Sampler {
	s := &Sampler{problem: p, Evaluator: p.Latent.NewEvaluator(), x: model.BroadcastPoint(slices.Clone(p.Mean))}
	for j, column := range model.NewBlock(len(p.Random), model.BlockSize) {
		s.x[p.Random[j]] = column
	}
	s.d, s.y = model.BroadcastPoint(make([]float64, len(p.Covariates))), model.NewBlock(len(p.Outputs), model.BlockSize)
	return s
}

// FillSobolNormals fills z with standard normal points from one scrambled copy of a Sobol' sequence.
func (s *Sampler) FillSobolNormals(z model.Block, sequence *stream.Sobol, seed stream.Seed) {
	s.points = sequence.Scramble(seed, s.points)
	s.points.Fill(z, 0)
	for _, column := range z {
		vec.NormalQuantile(column, column)
	}
}

// Evaluate sets out, which has a column for each observation, to g(mean + L z) less the tangent's values. An observation that
// varies only by rounding becomes 0. A point that fails is replaced, in z too, by another.
func (s *Sampler) Evaluate(ctx context.Context, tangent *problem.Linearization, z, out model.Block) error {
	n := len(z[0])
	for lo := 0; lo < n; lo += model.BlockSize {
		if err := s.evaluateBlock(ctx, tangent, z, out, lo, min(lo+model.BlockSize, n)); err != nil {
			return err
		}
	}
	s.replaceFailures(z, out)
	for i, column := range out {
		if vec.MaxAbs(column) <= 0x1p-49*math.Abs(tangent.Values[i]) {
			clear(column)
		}
	}
	return nil
}

// EvaluateUncentered sets out, which has a column for each observation of unit, to g(mean + L z). A point that fails is
// left as NaN and is not counted in Failures, since z need not follow the inputs' distribution.
func (s *Sampler) EvaluateUncentered(ctx context.Context, unit problem.Unit, z, out model.Block) error {
	return s.evaluateUnit(ctx, unit, z, out, nil)
}

// EvaluateJacobians is EvaluateUncentered that also sets column k*len(z)+j of jacobians to the derivative of observation
// k with respect to z[j].
func (s *Sampler) EvaluateJacobians(ctx context.Context, unit problem.Unit, z, out, jacobians model.Block) error {
	if s.jacobian == nil {
		s.jacobian = model.NewBlock(len(s.y)*len(s.x), model.BlockSize)
	}
	return s.evaluateUnit(ctx, unit, z, out, jacobians)
}

func (s *Sampler) evaluateUnit(ctx context.Context, unit problem.Unit, z, out, jacobians model.Block) (err error) {
	for lo, n := 0, len(z[0]); lo < n; lo += model.BlockSize {
		hi := min(lo+model.BlockSize, n)
		TransformInputs(s.problem, s.x, z, lo, hi)
		s.y.Resize(hi - lo)
		for start, row := range unit.ByRow() {
			switch moved := s.loadCovariates(row[0].Row); {
			case !moved && start > 0:
			case jacobians == nil:
				err = s.Evaluator.Eval(ctx, s.x, s.d, s.y)
			default:
				s.jacobian.Resize(hi - lo)
				err = s.Evaluator.Jacobian(ctx, s.x, s.d, s.y, s.jacobian)
			}
			if err != nil {
				return err
			}
			for k, o := range row {
				if copy(out[start+k][lo:hi], s.y[o.Output]); jacobians != nil {
					s.transformGradient(jacobians[(start+k)*len(z):][:len(z)], o.Output, lo, hi)
				}
			}
		}
	}
	return ctx.Err()
}

// transformGradient sets points lo to hi-1 of dst to the gradient of an output with respect to z.
func (s *Sampler) transformGradient(dst model.Block, output, lo, hi int) {
	for j, column := range dst {
		clear(column[lo:hi])
		for l, input := range s.problem.Random[j:] {
			if weight := s.problem.Factor.At(j+l, j); weight != 0 {
				vec.Axpy(column[lo:hi], weight, s.jacobian[output*len(s.x)+input])
			}
		}
	}
}

// TransformInputs sets the random columns of x to mean + L z, for points lo to hi-1 of z.
func TransformInputs(p *problem.Problem, x, z model.Block, lo, hi int) {
	for j, input := range p.Random {
		row := p.Factor.RawRowView(j)
		x[input] = x[input][:hi-lo]
		vec.Affine(x[input], z[j][lo:hi], row[j], p.Mean[input])
		for k, weight := range row[:j] {
			if weight != 0 {
				vec.Axpy(x[input], weight, z[k][lo:hi])
			}
		}
	}
}

func (s *Sampler) evaluateBlock(ctx context.Context, tangent *problem.Linearization, z, out model.Block, lo, hi int) error {
	p := s.problem
	TransformInputs(p, s.x, z, lo, hi)
	s.y.Resize(hi - lo)
	for start, row := range tangent.ByRow() {
		if moved := s.loadCovariates(row[0].Row); moved || start == 0 { // a repeated observation needs no new evaluation
			if err := s.Evaluator.Eval(ctx, s.x, s.d, s.y); err != nil {
				return err
			}
		}
		s.observed = s.observed[:0]
		for k, r := range row {
			s.observed = append(s.observed, s.y[r.Output])
			vec.Sub(out[start+k][lo:hi], s.y[r.Output], tangent.Values[start+k:][:1])
		}
		s.Failures.AddBlock(p.Latent, s.Evaluator, s.x, s.d, s.observed)
	}
	return ctx.Err()
}

// loadCovariates sets d to a row's covariates, and reports whether they changed.
func (s *Sampler) loadCovariates(row int) (moved bool) {
	for j, column := range s.problem.Covariates {
		moved = moved || math.Float64bits(column[row]) != math.Float64bits(s.d[j][0])
		s.d[j][0] = column[row]
	}
	return moved
}

func (s *Sampler) replaceFailures(z, out model.Block) {
	if s.Replaced = nil; out.Finite() {
		return
	}
	var good, bad []int
	for i := range z[0] {
		if out.FiniteAt(i) {
			good = append(good, i)
		} else {
			bad = append(bad, i)
		}
	}
	if good == nil { // Failures makes the caller return an error
		for _, column := range out {
			clear(column)
		}
		return
	}
	for k, i := range bad {
		s.Replaced = append(s.Replaced, [2]int{i, good[k%len(good)]})
	}
	ReplacePoints(z, s.Replaced)
	ReplacePoints(out, s.Replaced)
}

// ReplacePoints copies the second point of each pair over the first.
func ReplacePoints(block model.Block, pairs [][2]int) {
	for _, column := range block {
		for _, pair := range pairs {
			column[pair[0]] = column[pair[1]]
		}
	}
}
