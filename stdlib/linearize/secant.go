package linearize

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// AtMean linearizes units at the mean. Where a derivative is undefined, as for sqrt(abs(x)) at 0, a central secant
// replaces it and secant is true.
func AtMean(pool parallel.Pool, p *problem.Problem, units []problem.Unit) (derivatives *information.Linearization, secant bool, err error) {
	if derivatives, err = information.LinearizeUnits(pool, p, units, p.Mean); errors.Is(err, problem.ErrNonFiniteDerivative) {
		derivatives, err = AtMeanWithSecants(pool, p, units, -1)
		return derivatives, true, err
	}
	return derivatives, false, err
}

// AtMeanWithSecants is AtMean with secants also for every derivative with respect to flatInput, unless that is negative.
func AtMeanWithSecants(pool parallel.Pool, p *problem.Problem, units []problem.Unit, flatInput int) (*information.Linearization, error) {
	withSecants := *p
	withSecants.Latent = secantModel{p.Latent, p.SD, flatInput}
	return information.LinearizeUnits(pool, &withSecants, units, p.Mean)
}

type secantModel struct {
	model.Model
	sd        []float64
	flatInput int
}

func (s secantModel) CheckBudget(evaluations int) error {
	return model.CheckBudget(s.Model, 2*evaluations)
}

func (s secantModel) NewEvaluator() model.Evaluator {
	return secantEvaluator{s.Model.NewEvaluator(), s}
}

type secantEvaluator struct {
	model.Evaluator
	secantModel
}

// Jacobian takes one point u for all rows. Its steps of sqrt(3) sds are the nodes of the three-point Gauss-Hermite
// rule, so a secant estimates the mean derivative.
func (e secantEvaluator) Jacobian(ctx context.Context, u, d, y, jacobian model.Block) error {
	if err := e.Evaluator.Jacobian(ctx, u, d, y, jacobian); err != nil {
		return err
	}
	low, high := model.NewBlock(len(y), len(y[0])), model.NewBlock(len(y), len(y[0]))
	for j, sd := range e.sd {
		if sd == 0 {
			continue
		}
		step, moved := math.Sqrt(3)*sd, slices.Clone(u)
		for side, out := range []model.Block{low, high} {
			moved[j] = []float64{u[j][0] + float64(2*side-1)*step}
			if err := e.Eval(ctx, moved, d, out); err != nil {
				return err
			}
		}
		for k := range y {
			for i, derivative := range jacobian[k*len(u)+j] {
				if rise := high[k][i] - low[k][i]; j == e.flatInput || !num.IsFinite(derivative) {
					if math.Abs(rise) <= 1e-12*math.Abs(high[k][i]) {
						rise = 0
					}
					jacobian[k*len(u)+j][i] = rise / (2 * step)
				}
			}
		}
	}
	return nil
}
