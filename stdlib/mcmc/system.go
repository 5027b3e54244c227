package mcmc

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// System is a state-space model: x_t = Step(x_t-1) + process, y_t = Observe(x_t) + noise.
type System struct {
	Step, Observe model.Model
	// Initial is the distribution of the state one step before the first observation.
	Initial *dist.Law
	// Process is the distribution of what is added at each step, or nil for nothing. Noise is that of the observations' error.
	// Either may have one variable, which then serves each state or output independently.
	Process, Noise *dist.Law
	// Observations has a column for each output of Observe and a point for each time. NaN is a missing observation.
	Observations model.Block
	// Data has the covariates of both models, a row for each time. It may be nil if they have none.
	Data *table.Table
}

func (f *filter) validate() (err error) {
	if f.Step == nil || f.Observe == nil || f.Initial == nil || f.Noise == nil {
		return errors.New("a filter needs both models, the initial distribution and the noise")
	}
	step, observe := f.Step.Signature(), f.Observe.Signature()
	p, q := len(step.Inputs), len(observe.Outputs)
	switch {
	case len(step.Outputs) != p:
		return fmt.Errorf("%v must return the next state, a value for each input", step)
	case len(observe.Inputs) != p:
		return fmt.Errorf("%v must take the state, which has %s", observe, report.FormatCount(p, "value"))
	case len(f.Observations) != q:
		return fmt.Errorf("y has %s, but %s has %s", report.FormatCount(len(f.Observations), "column"), observe.Name, report.FormatCount(q, "output"))
	case len(f.Observations[0]) == 0:
		return errors.New("y has no observations")
	case f.n < 2:
		return fmt.Errorf("n is %d; it must be at least 2", f.n)
	case len(f.Noise.Random()) < f.Noise.Dim():
		return fmt.Errorf("noise has the sd %s; it must be positive", report.FormatNumbers(f.Noise.SD()))
	}
	times := len(f.Observations[0])
	for _, column := range f.Observations {
		if at := slices.IndexFunc(column, func(y float64) bool { return math.IsInf(y, 0) }); at >= 0 {
			return fmt.Errorf("the observation at index %d is infinite", at)
		}
	}
	if f.Initial, err = f.Initial.Arrange(f.pool, step); err != nil {
		return err
	}
	if f.Observe, err = reorderInputs(step.Inputs, f.Observe); err != nil {
		return err
	}
	if f.Process, err = f.broadcastDistribution("process", f.Process, step); err != nil {
		return err
	}
	if f.Noise, err = f.broadcastDistribution("noise", f.Noise, model.Signature{Name: observe.Name, Inputs: observe.Outputs}); err != nil {
		return err
	}
	f.observationModel = observation.NewAdditive(f.Noise)
	if f.stepCovariates, err = f.readCovariates(step); err != nil {
		return err
	}
	if f.observeCovariates, err = f.readCovariates(observe); err != nil {
		return err
	}
	return cmp.Or(num.CheckSize(f.n, max(p, q)), num.CheckSize(times, p), model.CheckBudget(f.Step, f.n*times), model.CheckBudget(f.Observe, f.n*times))
}

// reorderInputs returns m with its inputs in the order of the names, if it has just those. Otherwise they go by position.
func reorderInputs(names []string, m model.Model) (model.Model, error) {
	signature := m.Signature()
	b := tape.NewBuilder(len(names), len(signature.Covariates))
	x, moved, unmatched := b.Inputs(), "", ""
	for j, name := range signature.Inputs {
		if at := slices.Index(names, name); at < 0 {
			unmatched = name
		} else if at != j {
			x[j], moved = b.Inputs()[at], name
		}
	}
	switch {
	case moved == "":
		return m, nil
	case unmatched != "":
		return nil, fmt.Errorf("%v has %s out of its position in the state (%s), and %s is no name there", signature, moved, report.JoinWords(names, "and"), unmatched)
	}
	signature.Inputs = names
	return b.Compile(signature, b.Call(m, x, b.Covariates()))
}

func (f *filter) broadcastDistribution(name string, distribution *dist.Law, to model.Signature) (*dist.Law, error) {
	switch {
	case distribution == nil || len(distribution.Random()) == 0 && vec.MaxAbs(distribution.Mean()) == 0:
		return nil, nil
	case distribution.Dim() == 1 && distribution.Names() == nil:
		return dist.Independent(dist.Diagonal, slices.Repeat(distribution.Marginals(), len(to.Inputs))...), nil
	case distribution.Dim() != len(to.Inputs):
		return nil, fmt.Errorf("%s has %s, for %s", name, report.FormatCount(distribution.Dim(), "value"), report.JoinWords(to.Inputs, "and"))
	}
	return distribution.Arrange(f.pool, to)
}

func (f *filter) readCovariates(signature model.Signature) (model.Block, error) {
	if len(signature.Covariates) > 0 && f.Data.Len() != len(f.Observations[0]) {
		return nil, fmt.Errorf("%s needs %s at each time: give y as a table that has them", signature.Name, report.JoinWords(signature.Covariates, "and"))
	}
	return problem.ReadCovariates(signature, f.Data)
}
