package observation

import (
	"context"
	"errors"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// RowModel is the joint distribution of one row's observations, for methods that need its density only and compare
// many predictions with one row, as a particle filter does.
type RowModel interface {
	// BindRow binds the observations y, which belong to the given outputs, in ascending order, at a row of the design.
	BindRow(pool parallel.Pool, row int, outputs []int, y []float64) (RowLikelihood, error)
}

// RowLikelihood adds to dst the log-likelihood of each point of predicted, which has a column for each observed
// output. It overwrites predicted. Goroutines may share it, each with its own Workspace.
type RowLikelihood func(ctx context.Context, dst []float64, predicted model.Block, workspace *Workspace) error

// NewAdditive returns the model observation = prediction + error, where the error has the given distribution, with a
// variable for each output. If that is normal with mean 0, the result is a Set.
func NewAdditive(distribution *dist.Law) RowModel {
	if !distribution.IsGaussian() || vec.MaxAbs(distribution.Mean()) != 0 {
		return additiveModel{distribution}
	}
	var s Set
	for _, sd := range distribution.SD() {
		s.Outputs = append(s.Outputs, NewConstant(sd))
	}
	if matrix, factor := distribution.Corr(); matrix != nil {
		s.Correlation = NewOutputCorrelation(matrix, factor)
	}
	return s
}

// BindRow implements RowModel, with the parameters at their start values.
func (s Set) BindRow(_ parallel.Pool, row int, outputs []int, y []float64) (RowLikelihood, error) {
	if s.Correlation != nil {
		return s.bindCorrelatedRow(row, outputs, y)
	}
	likelihoods := make([]Likelihood, len(outputs))
	for i, k := range outputs {
		likelihoods[i] = s.Outputs[k].Bind(Data{Y: y[i : i+1], Rows: []int{row}})
	}
	return func(_ context.Context, dst []float64, predicted model.Block, workspace *Workspace) error {
		for i, likelihood := range likelihoods {
			likelihood.AddLogLikelihood(Terms{LogLikelihood: dst}, predicted[i], nil, workspace)
		}
		return nil
	}, nil
}

func (s Set) bindCorrelatedRow(row int, outputs []int, y []float64) (_ RowLikelihood, err error) {
	if s.Traits().DependsOnPrediction {
		return nil, errors.New("noise is correlated and its sd depends on the prediction; expected an sd that does not")
	}
	var whitener Whitener
	var indices []Index
	for _, k := range outputs {
		whitener.SD, indices = append(whitener.SD, s.Outputs[k].EquivalentSD(row, 0, nil)), append(indices, Index{row, k})
	}
	if whitener.Blocks, err = s.Correlation.Factorize(indices, nil, nil); err != nil {
		return nil, err
	}
	logConstant := whitener.LogDet() - float64(len(outputs))*num.LogSqrtTwoPi
	return func(_ context.Context, dst []float64, predicted model.Block, _ *Workspace) error {
		subtractFromObserved(predicted, y)
		whitener.Whiten(predicted)
		for _, z := range predicted {
			vec.Mul(z, z, z)
			vec.Axpy(dst, -0.5, z)
		}
		vec.Affine(dst, dst, 1, logConstant)
		return nil
	}, nil
}

// subtractFromObserved replaces each column of predictions by the residuals y[i] - predicted[i].
func subtractFromObserved(predicted model.Block, y []float64) {
	for i, column := range predicted {
		vec.Sub(column, y[i:i+1], column)
	}
}

// additiveModel is an additive error with any joint distribution. It has a density but no Fisher weights.
type additiveModel struct{ distribution *dist.Law }

func (m additiveModel) BindRow(pool parallel.Pool, _ int, outputs []int, y []float64) (RowLikelihood, error) {
	marginal, err := m.distribution.Select(pool, outputs)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, dst []float64, predicted model.Block, workspace *Workspace) error {
		subtractFromObserved(predicted, y)
		workspace.reset(len(dst))
		logDensity := workspace.allocate()
		if err := marginal.LogDensity().NewEvaluator().Eval(ctx, predicted, nil, model.Block{logDensity}); err != nil {
			return err
		}
		vec.Add(dst, dst, logDensity)
		return nil
	}, nil
}
