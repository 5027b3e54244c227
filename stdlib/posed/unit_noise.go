package posed

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// unitNoise is the distribution of one unit's observations given its predictions. A block has a column for each
// observation. It belongs to one goroutine.
type unitNoise interface {
	// transform converts model outputs, in place, to the predictions that the other methods take, and returns them.
	transform(outputs model.Block) model.Block
	// simulate converts standard normal scores, in place, to observations, and returns them.
	simulate(scores, predicted model.Block) model.Block
	// bind returns a function that adds the log-likelihood of observed to dst, up to a constant.
	bind(observed model.Block) func(dst []float64, predicted model.Block)
	// getFactor returns the noise sd as a multiple of the problem's.
	getFactor() float64
}

type noiseFactory func(tangent *problem.Linearization) unitNoise

// equivalentNoise is the Gaussian noise that has the problem's information at the mean input, times factor. The Fisher
// condition is defined for it.
type equivalentNoise struct {
	whitener observation.Whitener
	factor   float64
	scratch  []float64
}

func scaleEquivalentNoise(factor float64) noiseFactory {
	return func(tangent *problem.Linearization) unitNoise {
		noise := &equivalentNoise{whitener: *tangent.W, factor: factor}
		noise.whitener.SD = multiplyElements(tangent.W.SD, []float64{factor})
		return noise
	}
}

func (n *equivalentNoise) getFactor() float64 { return n.factor }

func (n *equivalentNoise) transform(outputs model.Block) model.Block {
	n.whitener.Whiten(outputs)
	return outputs
}

func (n *equivalentNoise) simulate(scores, predicted model.Block) model.Block {
	for k, column := range scores {
		vec.Add(column, column, predicted[k])
	}
	return scores
}

func (n *equivalentNoise) bind(observed model.Block) func([]float64, model.Block) {
	return func(dst []float64, predicted model.Block) {
		n.scratch = slices.Grow(n.scratch[:0], 2*len(dst))
		residuals, squares := n.scratch[:len(dst)], n.scratch[len(dst):2*len(dst)]
		clear(squares)
		for k, column := range predicted {
			vec.Sub(residuals, observed[k], column)
			vec.MulAdd(squares, residuals, residuals, squares)
		}
		vec.Axpy(dst, -0.5, squares)
	}
}

// statedNoise is the problem's own observation model, for independent errors.
type statedNoise struct {
	models       []observation.Model
	observations []problem.Observation
	workspace    observation.Workspace
}

// getStatedNoise returns the problem's own noise, or nil where equivalentNoise equals it or must stand for it.
func (s *checker) getStatedNoise() noiseFactory {
	models := s.problem.ObservationModels
	if traits := models.Traits(); !traits.DependsOnPrediction && !traits.IsNonGaussian || models.Correlation != nil || s.hasModelError() {
		return nil
	}
	return func(tangent *problem.Linearization) unitNoise {
		return &statedNoise{models: models.Outputs, observations: tangent.Observations}
	}
}

func (n *statedNoise) getFactor() float64 { return 1 }

func (n *statedNoise) transform(outputs model.Block) model.Block { return outputs }

func (n *statedNoise) bindColumn(k int, y []float64, length int) observation.Likelihood {
	o := n.observations[k]
	return n.models[o.Output].Bind(observation.Data{Y: y, Rows: slices.Repeat([]int{o.Row}, length)})
}

func (n *statedNoise) simulate(scores, predicted model.Block) model.Block {
	for k, column := range scores {
		n.bindColumn(k, nil, len(column)).Sample(column, predicted[k], column, nil)
	}
	return scores
}

func (n *statedNoise) bind(observed model.Block) func([]float64, model.Block) {
	likelihoods := make([]observation.Likelihood, len(observed))
	for k, y := range observed {
		likelihoods[k] = n.bindColumn(k, y, len(y))
	}
	return func(dst []float64, predicted model.Block) {
		for k, likelihood := range likelihoods {
			likelihood.AddLogLikelihood(observation.Terms{LogLikelihood: dst}, predicted[k], nil, &n.workspace)
		}
	}
}
