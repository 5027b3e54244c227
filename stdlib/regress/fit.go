// Package regress fits functions to observations: linear and nonlinear least squares, ridge regression and kriging.
//
// A set of points is a model.Block, with a column for each variable.
package regress

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// FitOptions configures Fit. The zero value is valid.
type FitOptions struct {
	stream.Settings
	// Start has a value for each of the model's inputs. Without it, several starts around 1 are tried.
	Start []float64
	// Lo and Hi are nil, or have one value for all inputs, or one for each. Equal bounds fix an input.
	Lo, Hi []float64
	// ObservationColumns names the columns that hold the outputs, if they do not have the outputs' names.
	ObservationColumns []string
	// SD is the known noise of the observations: a column for each output, of one value or one for each row.
	// If it is nil, all observations have equal weight and the noise is estimated.
	SD model.Block
}

// Fit estimates the inputs of g from the observations in data by nonlinear least squares (Levenberg-Marquardt), omitting
// missing observations. The covariance is that of the model linearized at the estimate. Inputs that are not identifiable
// there are an error that names them. Time and memory are linear in the number of rows.
func Fit(ctx context.Context, g model.Model, data *table.Table, options FitOptions) (*Fitted, error) {
	f := &Fitted{model: g, options: options, isStartGuessed: options.Start == nil}
	f.Names = g.Signature().Inputs
	if err := f.options.resolve(f.Names); err != nil {
		return nil, err
	}
	residuals, err := f.loadData(ctx, data)
	if err != nil {
		return nil, err
	}
	estimate, err := f.estimateParameters(ctx, residuals)
	if err != nil {
		return nil, err
	}
	return f, f.summarize(residuals, estimate)
}

// resolve fills in the defaults, and validates the start and the bounds.
func (o *FitOptions) resolve(names []string) (err error) {
	if len(names) == 0 {
		return errors.New("the model has no inputs; expected at least one to fit")
	}
	if o.Lo, err = model.BroadcastPerInput("lo", o.Lo, math.Inf(-1), names); err != nil {
		return err
	}
	if o.Hi, err = model.BroadcastPerInput("hi", o.Hi, math.Inf(1), names); err != nil {
		return err
	}
	hasStart := o.Start != nil
	if hasStart && len(o.Start) != len(names) {
		return fmt.Errorf("start has %s; expected %d (%s)", report.FormatCount(len(o.Start), "value"), len(names), report.JoinWords(names, "and"))
	}
	for j, name := range names {
		lo, hi := o.Lo[j], o.Hi[j]
		if !hasStart {
			o.Start = append(o.Start, chooseDefaultStart(lo, hi))
		}
		switch loText, hiText := report.FormatDigits(lo, 7), report.FormatDigits(hi, 7); {
		case !(lo <= hi):
			return fmt.Errorf("the bounds of %s are lo = %s and hi = %s; expected numbers with lo <= hi", name, loText, hiText)
		case !num.IsFinite(o.Start[j]) || o.Start[j] < lo || o.Start[j] > hi:
			return fmt.Errorf("the start of %s is %s; expected a finite value within its bounds, from %s to %s", name, report.FormatDigits(o.Start[j], 7), loText, hiText)
		}
	}
	return nil
}

// chooseDefaultStart returns 1, or another interior point if the bounds exclude that.
func chooseDefaultStart(lo, hi float64) float64 {
	switch {
	case lo < 1 && 1 < hi:
		return 1
	case num.IsFinite(lo) && num.IsFinite(hi):
		return lo + (hi-lo)/2
	case num.IsFinite(lo):
		return 2 * lo
	}
	return hi - max(1, math.Abs(hi))
}

// loadData finds the covariates, observations and weights, and returns the residual function.
func (f *Fitted) loadData(ctx context.Context, data *table.Table) (_ *weightedResiduals, err error) {
	signature, rowCount := f.model.Signature(), data.Len()
	if rowCount == 0 {
		return nil, errors.New("data has no rows")
	}
	if f.outputNames = f.options.ObservationColumns; f.outputNames == nil {
		f.outputNames = signature.Outputs
	} else if len(f.outputNames) != len(signature.Outputs) {
		return nil, fmt.Errorf("y names %s; expected %d, one for each output (%s)",
			report.FormatCount(len(f.outputNames), "column"), len(signature.Outputs), report.JoinWords(signature.Outputs, "and"))
	}
	if f.covariates, err = problem.ReadCovariates(signature, data); err != nil {
		return nil, err
	}
	f.inexactMatches = problem.DescribeInexactMatches(data, slices.Concat(signature.Covariates, f.outputNames)...)
	if f.observed, err = problem.ReadObservations(data, f.outputNames); err != nil {
		return nil, err
	}
	if err := num.CheckSize(rowCount, len(f.outputNames), len(f.Names)+1); err != nil {
		return nil, err
	}
	weights, err := f.computeWeights()
	if err != nil {
		return nil, err
	}
	for j := range f.Names {
		if f.options.Lo[j] != f.options.Hi[j] {
			f.freeIndices = append(f.freeIndices, j)
		}
	}
	hoisted, covariates, err := tape.HoistCovariates(ctx, f.model, f.covariates)
	if err != nil {
		return nil, err
	}
	w := newWeightedResiduals(newRowEvaluator(f.options.NewPool(ctx), hoisted, covariates, rowCount), slices.Concat(f.observed...), weights)
	switch f.observationCount = len(w.observations) - len(w.missingIndices); {
	case f.freeIndices == nil:
		return nil, errors.New("lo equals hi for every parameter; expected at least one free parameter to fit")
	case f.observationCount < len(f.freeIndices):
		return nil, fmt.Errorf("%s cannot identify %s (%s)", report.FormatCount(f.observationCount, "observation"),
			report.FormatCount(len(f.freeIndices), "parameter"), report.JoinWords(table.Gather(f.Names, f.freeIndices), "and"))
	}
	return w, nil
}

// computeWeights returns 1/sd for each observation and 0 for a missing one, or nil if the sd is not given.
func (f *Fitted) computeWeights() (weights []float64, err error) {
	if f.options.SD == nil {
		return nil, nil
	}
	if len(f.options.SD) != len(f.outputNames) {
		return nil, fmt.Errorf("sd has %s; expected 1, or %d for the outputs", report.FormatCount(len(f.options.SD), "value"), len(f.outputNames))
	}
	for k, sd := range f.options.SD {
		if err := checkSDCount(sd, len(f.observed[k])); err != nil {
			return nil, err
		}
		for i, y := range f.observed[k] {
			if err := checkSD(sd[min(i, len(sd)-1):][:1], 1); err != nil && !math.IsNaN(y) {
				return nil, fmt.Errorf("%s at index %d: %w", f.outputNames[k], i, err)
			}
		}
		noise := observation.NewPerRow(sd)
		if len(sd) == 1 {
			noise = observation.NewConstant(sd[0])
		}
		outputWeights, _ := noise.Bind(observation.Data{Y: f.observed[k]}).(observation.Gaussian).ConstantWeights()
		weights = append(weights, slices.Repeat(outputWeights, len(f.observed[k])/len(outputWeights))...)
	}
	return weights, nil
}
