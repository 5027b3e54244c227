package emulate

import (
	"context"
	"errors"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// FromRuns fits an emulator to existing evaluations. points has a column for each input and then each covariate, and
// values one for each output; an evaluation with a non-finite output has failed, and is excluded. distribution, which
// may be nil, is where the emulator will be used.
func FromRuns(ctx context.Context, signature model.Signature, points, values model.Block, distribution *dist.Law, settings stream.Settings) (*Emulator, error) {
	if err := regress.CheckPoints(points, slices.Concat(signature.Inputs, signature.Covariates)); err != nil {
		return nil, err
	}
	ragged := func(column []float64) bool { return len(column) != len(points[0]) }
	if len(points) == 0 || len(values) == 0 || len(values) != len(signature.Outputs) || slices.ContainsFunc(values, ragged) {
		return nil, errors.New("the runs need at least one input and one output, each with a value for every run")
	}
	all := len(points[0])
	points, values = selectSuccessful(points, values)
	if err := checkRunCount(len(values[0]), 1); err != nil {
		return nil, err
	}
	var err error
	if distribution != nil {
		if distribution, err = distribution.Arrange(settings.NewPool(ctx), signature); err != nil {
			return nil, err
		}
	}
	e, err := trainEmulator(ctx, signature, distribution, points, values, settings)
	if err != nil {
		return nil, err
	}
	e.Failed = all - e.Runs
	return e, nil
}
