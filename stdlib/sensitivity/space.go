package sensitivity

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Sampling holds the options common to Propagate and Analyze.
type Sampling struct {
	stream.Settings
	// N is the sample size; 0 selects a default, which is small for an expensive model.
	N int
	// Covariates is the distribution of the model's covariates, independent of its inputs. dist.Fixed gives them values.
	Covariates *dist.Law
	// Drop excludes any number of failed evaluations. Without it, more than 0.1% is an error.
	Drop bool
}

// argumentSpace describes a model's arguments (inputs, then covariates), each of which is random or fixed.
type argumentSpace struct {
	model           model.Model
	inputs, outputs int
	names           []string
	// distribution is that of the arguments whose indices are in random.
	distribution *dist.Law
	random       []int
	// fixed has a broadcast column for each argument, which is unused for a random one.
	fixed model.Block
}

func newArgumentSpace(t parallel.Pool, m model.Model, inputs, covariates *dist.Law) (*argumentSpace, error) {
	if m == nil || inputs == nil {
		return nil, errors.New("the model or the distribution is nil")
	}
	signature := m.Signature()
	joint, err := inputs.Arrange(t, signature)
	if err != nil {
		return nil, err
	}
	s := &argumentSpace{model: m, inputs: len(signature.Inputs), outputs: len(signature.Outputs), names: slices.Concat(joint.Names(), signature.Covariates)}
	if covariates != nil || len(signature.Covariates) > 0 {
		if covariates, err = arrangeCovariates(t, signature, covariates); err != nil {
			return nil, err
		}
		if joint, err = dist.Joint(t, []string{"x", "d"}, []*dist.Law{joint, covariates}, nil); err != nil {
			return nil, err
		}
	}
	values := make([]float64, joint.Dim())
	for j, marginal := range joint.Marginals() {
		values[j] = dist.LinkOf(marginal).Mean
	}
	s.random, s.fixed = joint.Random(), model.BroadcastPoint(values)
	s.distribution, err = joint.Select(t, s.random)
	return s, err
}

func arrangeCovariates(t parallel.Pool, s model.Signature, distribution *dist.Law) (*dist.Law, error) {
	switch names := report.JoinWords(s.Covariates, "and"); {
	case distribution == nil:
		return nil, fmt.Errorf("%s needs a value or a distribution for %s; give it with d=", s.Name, names)
	case len(s.Covariates) == 0:
		return nil, fmt.Errorf("d is given, but %s has no covariates", s.Name)
	case distribution.Dim() != len(s.Covariates):
		return nil, fmt.Errorf("%s has %s (%s), but d has %d", s.Name, report.FormatCount(len(s.Covariates), "covariate"), names, distribution.Dim())
	}
	for _, name := range distribution.Names() {
		if !slices.Contains(s.Covariates, name) && !slices.Contains(s.Covariates, name+"[0]") {
			return nil, fmt.Errorf("d names %s, which is not a covariate of %s%s", name, s.Name, report.SuggestOrList(name, s.Covariates))
		}
	}
	return distribution.Arrange(t, model.Signature{Name: s.Name, Inputs: s.Covariates})
}

// chooseSampleSize returns n if it is set, and otherwise the default for the kind of model.
func (s *argumentSpace) chooseSampleSize(n, cheapDefault, expensiveDefault int) int {
	switch {
	case n != 0:
		return n
	case s.model.Traits().Expensive:
		return expensiveDefault
	}
	return cheapDefault
}

// spaceEvaluator evaluates the model at values of its random arguments, for one worker.
type spaceEvaluator struct {
	*argumentSpace
	evaluator model.Evaluator
	arguments model.Block
}

func (s *argumentSpace) newEvaluator() *spaceEvaluator {
	return &spaceEvaluator{s, s.model.NewEvaluator(), slices.Clone(s.fixed)}
}

// evaluate fills y, given a column for each random argument, and returns the number of failed evaluations.
func (r *spaceEvaluator) evaluate(t parallel.Pool, points, y model.Block, counter *model.FailureCounter) (failed int, err error) {
	for i, j := range r.random {
		r.arguments[j] = points[i]
	}
	x, d := r.arguments[:r.inputs], r.arguments[r.inputs:]
	if err := r.evaluator.Eval(t.Context(), x, d, y); err != nil {
		return 0, err
	}
	return counter.AddBlock(r.model, r.evaluator, x, d, y), nil
}

// checkFailureRate returns an error once more than 0.1% of the planned evaluations have failed, or all if drop is set.
func checkFailureRate(counter model.FailureCounter, planned int, drop bool) error {
	if counter.Failed*1000 <= planned || drop && counter.Failed < planned {
		return nil
	}
	if counter.Failed == counter.Evaluations {
		return counter.Err(false)
	}
	return fmt.Errorf(`%w; failed="drop" excludes them`, counter.Err(false))
}
