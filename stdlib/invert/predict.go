package invert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Distributions summarizes the distribution of outputs at some rows of covariates. T is []float64 for one output, with
// a value for each row, and *mat.Dense for several, with a column for each.
type Distributions[T any] struct {
	// Mean, SD, Median and the central 95%, from Low to High, are those of the model's value as X varies.
	Mean   T `json:"mean"`
	SD     T `json:"sd"`
	Median T `json:"median"`
	Low    T `json:"low"`
	High   T `json:"high"`
	// ObservedLow and ObservedHigh bound the central 95% of new observations. They are nil if the noise needs a column
	// that the rows lack.
	ObservedLow  T `json:"observed_low"`
	ObservedHigh T `json:"observed_high"`
}

func (d *Distributions[T]) listFields() []*T {
	return []*T{&d.Mean, &d.SD, &d.Median, &d.Low, &d.High, &d.ObservedLow, &d.ObservedHigh}
}

// Prediction is one output of a fitted model, over the population or given one group's observations.
type Prediction struct {
	Distributions[[]float64]
	Output string

	// at has the covariates' columns, and given the group's table or nil.
	at, given *table.Table
	fit       *Result
	index     int // of the output
}

// Predictions is several outputs at the same rows.
type Predictions struct {
	Distributions[*mat.Dense]
	Outputs []*Prediction
}

// JoinPredictions joins the predictions of several outputs.
func JoinPredictions(outputs []*Prediction) *Predictions {
	joined := &Predictions{Outputs: outputs}
	for f, field := range joined.listFields() {
		var block model.Block
		for _, output := range outputs {
			block = append(block, *output.listFields()[f])
		}
		if !slices.ContainsFunc(block, func(column []float64) bool { return column == nil }) {
			*field = model.BlockToMatrix(block)
		}
	}
	return joined
}

// ModelSignature returns the signature of the fitted model.
func (r *Result) ModelSignature() model.Signature { return r.est.Source.Model.Signature() }

// GetExactProblem is Problem, or an error if Law cannot represent the estimate.
func (r *Result) GetExactProblem(ctx context.Context) (*problem.Problem, error) {
	if r.est.isLawInexact(r.theta) {
		return nil, errors.New("a fitted correlation is too near 1 or -1 to draw from; subtract an origin from the covariate, such as its mean, and fit again")
	}
	return r.Problem(ctx)
}

// Predict returns each output at the rows of at, which may be nil for a model without covariates. X follows the fitted
// distribution or, if given has the rows of one group, its distribution given those. The estimates are taken as exact.
func (r *Result) Predict(ctx context.Context, at, given *table.Table, settings stream.Settings) ([]*Prediction, error) {
	if !r.Converged {
		return nil, fmt.Errorf("the fit has not converged: %s", r.Reason)
	}
	p, err := r.GetExactProblem(ctx)
	if err != nil {
		return nil, err
	}
	s := &predictor{Problem: p}
	if s.covariates, err = problem.ReadCovariates(p.Model.Signature(), at); err != nil {
		return nil, err
	}
	rowCount, pointCount, pool := max(1, at.Len()), 8192, settings.NewMeteredPool(ctx, "predicting")
	if p.Model.Traits().Expensive {
		pointCount = 128
	} else if r.est.isCostly {
		pointCount = 1024
	}
	if err := cmp.Or(num.CheckSize(rowCount, 7*len(p.Outputs)), model.CheckBudget(p.Model, pointCount*rowCount)); err != nil {
		return nil, err
	}
	if given != nil {
		if s.sample, err = r.SampleConditional(ctx, given, pointCount, settings.Seed); err != nil {
			return nil, fmt.Errorf("given: %w", err)
		}
	} else if s.sample, err = samplePopulation(pool, p.Law, pointCount, settings.Seed); err != nil {
		return nil, err
	}
	if s.noises, err = p.BuildNoiseModelsAt(at); err != nil {
		return nil, err
	}
	s.drawScores(settings.Seed.Split(-1))
	for k := range p.Outputs {
		prediction := &Prediction{Output: p.OutputLabel(k), at: at, given: given, fit: r, index: k}
		for _, field := range prediction.listFields() {
			if s.noises[k] != nil || field != &prediction.ObservedLow && field != &prediction.ObservedHigh {
				*field = make([]float64, rowCount)
			}
		}
		s.predictions = append(s.predictions, prediction)
	}
	return s.predictions, parallel.ForEachWithScratch(pool, rowCount, p.Model.NewEvaluator, func(evaluator model.Evaluator, row int) error {
		return s.predictRow(ctx, evaluator, row)
	})
}

// samplePopulation returns at least n quasi-random points of a distribution, with equal weights.
func samplePopulation(pool parallel.Pool, distribution *dist.Law, n int, seed stream.Seed) (*ConditionalSample, error) {
	cubature, err := quadrature.NewSobolCubature(pool, distribution.Dim(), max(n, 4*distribution.Dim()), 1, seed)
	if err != nil {
		return nil, err
	}
	distribution.Correlate(cubature.Nodes)
	for j, marginal := range distribution.Marginals() {
		dist.FromScores(marginal, cubature.Nodes[j], cubature.Nodes[j])
	}
	return &ConditionalSample{cubature.Nodes, slices.Repeat([]float64{1 / float64(cubature.Len())}, cubature.Len())}, nil
}

// predictor is the state of one call of Predict.
type predictor struct {
	*problem.Problem
	covariates  model.Block
	sample      *ConditionalSample
	noises      []observation.Model
	scores      []float64 // of the noise
	predictions []*Prediction
}

// drawScores sets the normal scores of the noise: a Weyl sequence, so that they are evenly spread along the sorted predictions.
func (s *predictor) drawScores(seed stream.Seed) {
	s.scores = make([]float64, len(s.sample.Weights))
	offset := seed.Rand().Float64()
	for i := range s.scores {
		_, s.scores[i] = math.Modf(offset + float64(i)*(math.Phi-1))
	}
	vec.NormalQuantile(s.scores, s.scores)
}

func (s *predictor) predictRow(ctx context.Context, evaluator model.Evaluator, row int) error {
	signature, n := s.Model.Signature(), len(s.sample.Weights)
	d, y := s.covariates.Gather([]int{row}), model.NewBlock(len(signature.Outputs), n)
	var failures model.FailureCounter
	for lo := 0; lo < n; lo += model.BlockSize {
		x, part := s.sample.Inputs.Slice(lo, min(n, lo+model.BlockSize)), y.Slice(lo, min(n, lo+model.BlockSize))
		if err := evaluator.Eval(ctx, x, d, part); err != nil {
			return err
		}
		for i := range part[0] {
			if s.sample.Weights[lo+i] == 0 { // the observations exclude this point, perhaps because the model fails there
				for _, column := range part {
					column[i] = 0
				}
			}
		}
		failures.AddBlock(s.Model, evaluator, x, d, part)
	}
	if err := failures.Err(s.predictions[0].fit.opts.DropFailed); err != nil {
		return err
	}
	for k, prediction := range s.predictions {
		values := newWeightedSample(y[slices.Index(signature.Outputs, s.Outputs[k])], s.sample.Weights)
		prediction.Mean[row], prediction.SD[row] = stat.PopMeanStdDev(values.values, values.weights)
		prediction.Low[row], prediction.Median[row], prediction.High[row] = values.computeQuantile(0.025), values.computeQuantile(0.5), values.computeQuantile(0.975)
		if s.noises[k] != nil {
			s.noises[k].Bind(observation.Data{Rows: slices.Repeat([]int{row}, len(values.values))}).Sample(values.values, values.values, s.scores, nil)
			observed := newWeightedSample(values.values, values.weights)
			prediction.ObservedLow[row], prediction.ObservedHigh[row] = observed.computeQuantile(0.025), observed.computeQuantile(0.975)
		}
	}
	return nil
}

// weightedSample holds finite values in ascending order, and their weights.
type weightedSample struct{ values, weights []float64 }

func newWeightedSample(values, weights []float64) weightedSample {
	order := slices.DeleteFunc(listIndices(len(values)), func(i int) bool { return !num.IsFinite(values[i]) || weights[i] == 0 })
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(values[i], values[j]) })
	return weightedSample{table.Gather(values, order), table.Gather(weights, order)}
}

// computeQuantile interpolates between the values, each of which stands at the middle of its weight.
func (s weightedSample) computeQuantile(probability float64) float64 {
	if len(s.values) == 0 {
		return math.NaN()
	}
	target, position := probability*vec.Sum(s.weights), s.weights[0]/2
	for i := 1; i < len(s.values); i++ {
		gap := (s.weights[i-1] + s.weights[i]) / 2
		if position+gap >= target {
			return s.values[i-1] + max(0, target-position)/gap*(s.values[i]-s.values[i-1])
		}
		position += gap
	}
	return s.values[len(s.values)-1]
}
