package adequacy

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// batch evaluates the model and the likelihood for a few consecutive units at once. A unit's random inputs are
// Mean + Factor z, where z has dim standard normal elements. The units' observations are stacked.
type batch struct {
	*problem.Problem
	ctx       context.Context
	evaluator model.Evaluator
	random    *rand.Rand
	units     []problem.Unit
	dim       int
	// starts has the index in the stack of each unit's first observation, and then the length of the stack.
	starts []int
	// cells has, for each observation, its output and its row within the batch. owners has the unit of each of those rows.
	cells  []observation.Index
	owners []int

	covariates, inputs, predicted, jacobian model.Block
	likelihoods                             []observation.Likelihood
	logLikelihoods, scores, weights         model.Block
	workspace                               observation.Workspace
	// whiteners has one for each unit, and whitenedY the whitened observations, if the noise is correlated.
	whiteners []*observation.Whitener
	whitenedY []float64
}

// state is the model and the likelihood at one z for each unit. Correlated observations are whitened.
type state struct {
	z, logPosterior []float64
	// rows has, for each observation, the prediction and then its gradient in z.
	rows model.Block
	// scores and weights are those of each observation with respect to its prediction.
	scores, weights []float64
}

func newBatch(ctx context.Context, p *problem.Problem, evaluator model.Evaluator, units []problem.Unit, random *rand.Rand) (*batch, error) {
	b := &batch{Problem: p, ctx: ctx, evaluator: evaluator, random: random, units: units, dim: len(p.Random), starts: []int{0}}
	var rows []int
	for i, unit := range units {
		for _, row := range unit.ByRow() {
			for _, o := range row {
				b.cells = append(b.cells, observation.Index{Row: len(rows), Output: o.Output})
			}
			rows, b.owners = append(rows, row[0].Row), append(b.owners, i)
		}
		b.starts = append(b.starts, len(b.cells))
	}
	n, q := len(rows), len(p.Outputs)
	b.covariates, b.inputs, b.predicted, b.jacobian = p.Covariates.Gather(rows), model.BroadcastPoint(slices.Clone(p.Mean)), model.NewBlock(q, n), model.NewBlock(q*len(p.Mean), n)
	for k := range q {
		b.likelihoods = append(b.likelihoods, p.BindObservations(k, rows))
	}
	for i := 0; p.ObservationModels.Correlation != nil && i < len(units); i++ {
		whitener, err := p.NewWhitener(units[i], nil)
		if err != nil {
			return nil, err
		}
		for _, o := range units[i].Observations {
			b.whitenedY = append(b.whitenedY, p.Observed[o.Output][o.Row])
		}
		b.whiteners = append(b.whiteners, whitener)
		whitener.Whiten(model.BroadcastPoint(b.whitenedY[b.starts[i]:]))
	}
	return b, nil
}

// newRows returns count rows of the given width, in one allocation without padding.
func newRows(count, width int) model.Block {
	rows, cells := make(model.Block, count), make([]float64, count*width)
	for i := range rows {
		rows[i] = cells[i*width : (i+1)*width : (i+1)*width]
	}
	return rows
}

func (b *batch) newState() *state {
	n := len(b.cells)
	return &state{make([]float64, len(b.units)*b.dim), make([]float64, len(b.units)), newRows(n, 1+b.dim), make([]float64, n), make([]float64, n)}
}

// getZ returns unit i's part of a vector that has dim elements for each unit.
func (b *batch) getZ(z []float64, i int) []float64 { return z[i*b.dim : (i+1)*b.dim] }

func (b *batch) copyUnit(dst, src *state, i int) {
	copy(b.getZ(dst.z, i), b.getZ(src.z, i))
	dst.logPosterior[i] = src.logPosterior[i]
	for j := b.starts[i]; j < b.starts[i+1]; j++ {
		copy(dst.rows[j], src.rows[j])
		dst.scores[j], dst.weights[j] = src.scores[j], src.weights[j]
	}
}

// evaluateModel sets predicted, and jacobian if withJacobian is set, at z. A nil z is 0.
func (b *batch) evaluateModel(z []float64, withJacobian bool) error {
	for a, element := range b.Random {
		if z == nil {
			b.inputs[element] = b.Mean[element : element+1]
			continue
		}
		if len(b.inputs[element]) != len(b.owners) || len(b.owners) == 1 {
			b.inputs[element] = vec.Make(len(b.owners))
		}
		factor := b.Factor.RawRowView(a)[:a+1]
		for row, i := range b.owners {
			b.inputs[element][row] = b.Mean[element] + vec.RowDot(factor, b.getZ(z, i))
		}
	}
	if withJacobian {
		return b.evaluator.Jacobian(b.ctx, b.inputs, b.covariates, b.predicted, b.jacobian)
	}
	return b.evaluator.Eval(b.ctx, b.inputs, b.covariates, b.predicted)
}

// computeGradient sets dst to the gradient in z of the prediction of an observation, from jacobian.
func (b *batch) computeGradient(dst []float64, cell observation.Index) {
	clear(dst)
	for a, element := range b.Random {
		vec.RowAxpy(dst[:a+1], b.jacobian[cell.Output*len(b.Mean)+element][cell.Row], b.Factor.RawRowView(a)[:a+1])
	}
}

// evaluate fills s from s.z. Without withDerivatives only logPosterior and the predictions are valid. The log posterior
// is -Inf where the model fails.
func (b *batch) evaluate(s *state, withDerivatives bool) error {
	if err := b.evaluateModel(s.z, withDerivatives); err != nil {
		return err
	}
	if b.logLikelihoods == nil {
		b.logLikelihoods, b.scores, b.weights = model.NewBlock(len(b.Outputs), len(b.owners)), model.NewBlock(len(b.Outputs), len(b.owners)), model.NewBlock(len(b.Outputs), len(b.owners))
	}
	for k := 0; b.whiteners == nil && k < len(b.Outputs); k++ {
		terms := observation.Terms{LogLikelihood: b.logLikelihoods[k]}
		if clear(terms.LogLikelihood); withDerivatives {
			terms.Score, terms.Weight = b.scores[k], b.weights[k]
		}
		b.likelihoods[k].AddLogLikelihood(terms, b.predicted[k], nil, &b.workspace)
	}
	for i := range b.units {
		z, start, end := b.getZ(s.z, i), b.starts[i], b.starts[i+1]
		sum := -vec.RowDot(z, z) / 2
		for j := start; j < end; j++ {
			cell := b.cells[j]
			if s.rows[j][0] = b.predicted[cell.Output][cell.Row]; withDerivatives {
				b.computeGradient(s.rows[j][1:], cell)
			}
			s.scores[j], s.weights[j] = b.scores[cell.Output][cell.Row], b.weights[cell.Output][cell.Row]
			sum += b.logLikelihoods[cell.Output][cell.Row]
		}
		if b.whiteners != nil {
			b.whiteners[i].Whiten(s.rows[start:end])
			for j := start; j < end; j++ {
				s.scores[j], s.weights[j] = b.whitenedY[j]-s.rows[j][0], 1
				sum -= s.scores[j] * s.scores[j] / 2
			}
		}
		if s.logPosterior[i] = sum; !num.IsFinite(sum) {
			s.logPosterior[i] = math.Inf(-1)
		}
	}
	return nil
}

// computeErrors returns the measurement errors as independent standard normal variables, given the predictions of the
// last evaluation. That of a censored observation is drawn from its tail.
func (b *batch) computeErrors() []float64 {
	errors := make([]float64, len(b.cells))
	if b.whiteners != nil {
		for j, cell := range b.cells {
			errors[j] = b.predicted[cell.Output][cell.Row]
		}
		for i, whitener := range b.whiteners {
			whitener.Whiten(model.BroadcastPoint(errors[b.starts[i]:b.starts[i+1]]))
		}
		vec.Sub(errors, b.whitenedY, errors)
		return errors
	}
	scores, isCensored := model.NewBlock(len(b.Outputs), len(b.owners)), b.ObservationModels.Traits().IsCensored
	for k, likelihood := range b.likelihoods {
		likelihood.ComputeNormalScores(scores[k], b.predicted[k], nil, &b.workspace)
	}
	for i, unit := range b.units {
		for offset, o := range unit.Observations {
			j := b.starts[i] + offset
			if errors[j] = scores[o.Output][b.cells[j].Row]; !isCensored {
				continue
			}
			if side := float64(b.GetCensoredSide(o)); side != 0 {
				if probability := dist.Phi(-side*errors[j]) * b.random.Float64(); probability > 0 {
					errors[j] = -side * dist.PhiInverse(probability)
				}
			}
		}
	}
	return errors
}
