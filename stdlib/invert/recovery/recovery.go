// Package recovery tests a planned study by simulation: it draws observations from a problem, inverts them, and compares
// the estimates with the problem's own parameters.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// DefaultReplicates gives a root mean squared error to about 5%.
const DefaultReplicates = 200

// Options configures Simulate. The zero value works.
type Options struct {
	stream.Settings
	// Replicates is the number of simulated studies; 0 means DefaultReplicates.
	Replicates int
	Method     invert.Method
}

// Result summarizes the fits that converged.
type Result struct {
	// Parameters has a row for each estimated parameter, with the columns name, value, bias, rmse, coverage (the fraction
	// of 95% intervals that contain the value), at_boundary (the fraction of estimates at a limit of their range) and
	// expected_se (the standard error that posed.Check promises).
	Parameters *table.Table `json:"parameters"`
	// Estimates has a column for each parameter and a row for each fit that converged.
	Estimates *table.Table `json:"estimates"`
	// Failed counts the fits, out of Replicates, that did not converge or ended in an error.
	Failed     int           `json:"failed"`
	Replicates int           `json:"replicates"`
	Method     invert.Method `json:"method"`

	summaries []parameterSummary
	// firstFailure is the reason why the first failed fit failed.
	firstFailure string
	problem      *problem.Problem
}

type parameterSummary struct {
	problem.Parameter
	estimates                                    []float64
	bias, rmse, coverage, atBoundary, expectedSE float64
}

// replicate is one fit. Exactly one of its fields is set.
type replicate struct {
	estimates []invert.Estimate
	failure   error
}

// Simulate runs the replicates in parallel. Each has its own random stream and one worker, so the result does not depend
// on the number of workers. Every fit starts at the true parameters. It is an error if no fit converges.
func Simulate(ctx context.Context, p *problem.Problem, o Options) (*Result, error) {
	r := &Result{Replicates: cmp.Or(o.Replicates, DefaultReplicates), Method: cmp.Or(o.Method, invert.ML), problem: p}
	if r.Replicates < 2 {
		return nil, fmt.Errorf("replicates is %d; expected at least 2", r.Replicates)
	}
	parameters := p.Parameters()
	if err := num.CheckSize(r.Replicates, max(len(parameters), 1), estimateSize); err != nil {
		return nil, err
	}
	expectedSE, err := posed.ComputeStandardErrors(ctx, p, posed.Options{Settings: o.Settings})
	if err != nil {
		return nil, err
	}
	replicates, meter := make([]replicate, r.Replicates), o.NewMeter("simulated studies", r.Replicates)
	defer meter.Close()
	err = o.NewPool(ctx).ForEach(r.Replicates, func(_, i int) (err error) {
		defer meter.Add(1)
		replicates[i], err = runReplicate(ctx, p, r.Method, o.Seed.Split(i))
		return err
	})
	if err != nil {
		return nil, err
	}
	hasFailed := func(fit replicate) bool { return fit.failure != nil }
	if first := slices.IndexFunc(replicates, hasFailed); first >= 0 {
		failure := replicates[first].failure
		if replicates = slices.DeleteFunc(replicates, hasFailed); len(replicates) == 0 {
			return nil, fmt.Errorf("all %d fits failed; the first: %w", r.Replicates, failure)
		}
		r.Failed, r.firstFailure = r.Replicates-len(replicates), failure.Error()
	}
	for i, parameter := range parameters {
		r.summaries = append(r.summaries, summarize(parameter, expectedSE[i], replicates, i))
	}
	return r, r.buildTables()
}

// estimateSize is the size of an invert.Estimate in numbers.
const estimateSize = 12

// runReplicate simulates and inverts one study. Its error ends the whole run; a failure of the fit does not.
func runReplicate(ctx context.Context, p *problem.Problem, method invert.Method, seed stream.Seed) (replicate, error) {
	data, err := p.Simulate(ctx, 0, stream.Settings{Seed: seed.Split(0), Workers: 1})
	if err != nil {
		return replicate{}, err
	}
	fit, err := invert.Solve(ctx, p, data, invert.Options{
		Settings: stream.Settings{Seed: seed.Split(1), Workers: 1}, Method: method, Y: slices.Compact(slices.Clone(p.ObservationColumns)), EstimatesOnly: true,
	})
	switch {
	case model.IsFatal(err):
		return replicate{}, err
	case err != nil:
		return replicate{failure: err}, ctx.Err()
	case !fit.Converged:
		return replicate{failure: errors.New(fit.Reason)}, ctx.Err()
	}
	return replicate{estimates: fit.Estimates()}, nil
}

func summarize(parameter problem.Parameter, expectedSE float64, replicates []replicate, index int) parameterSummary {
	s, n := parameterSummary{Parameter: parameter, expectedSE: expectedSE}, float64(len(replicates))
	for _, fit := range replicates {
		estimate := fit.estimates[index]
		difference := estimate.Value - parameter.Value
		s.estimates, s.bias, s.rmse = append(s.estimates, estimate.Value), s.bias+difference, math.Hypot(s.rmse, difference)
		if estimate.Low <= parameter.Value && parameter.Value <= estimate.High {
			s.coverage++
		}
		if estimate.IsAtBound {
			s.atBoundary++
		}
	}
	s.bias, s.rmse, s.coverage, s.atBoundary = s.bias/n, s.rmse/math.Sqrt(n), s.coverage/n, s.atBoundary/n
	return s
}

func (r *Result) buildTables() (err error) {
	columns := []table.Column{{Name: "name"}, {Name: "value"}, {Name: "bias"}, {Name: "rmse"}, {Name: "coverage"}, {Name: "at_boundary"}, {Name: "expected_se"}}
	var estimates []table.Column
	for _, s := range r.summaries {
		columns[0].Labels = append(columns[0].Labels, s.Name)
		for k, value := range []float64{s.Value, s.bias, s.rmse, s.coverage, s.atBoundary, s.expectedSE} {
			columns[k+1].Numbers = append(columns[k+1].Numbers, value)
		}
		estimates = append(estimates, table.Column{Name: s.Name, Numbers: s.estimates})
	}
	if r.Parameters, err = table.New(columns...); err != nil {
		return err
	}
	r.Estimates, err = table.New(estimates...)
	return err
}
