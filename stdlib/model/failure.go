package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

// Failure is one evaluation that failed or was not finite.
type Failure struct {
	Signature          Signature
	Inputs, Covariates []float64
	Cause              error // nil if the outputs were simply not finite
}

func (f *Failure) Error() string {
	names, values := slices.Concat(f.Signature.Inputs, f.Signature.Covariates), slices.Concat(f.Inputs, f.Covariates)
	pairs := make([]string, len(values))
	for j, x := range values {
		pairs[j] = names[j] + " = " + report.FormatDigits(x, 6)
		if label, isCode := f.Signature.Text.Decode(x); isCode {
			pairs[j] = fmt.Sprintf("%s = %q", names[j], label)
		}
	}
	if len(pairs) > 20 {
		pairs = append(pairs[:20], "...")
	}
	if f.Cause == nil {
		return fmt.Sprintf("%s is not finite at %s", f.Signature.Name, strings.Join(pairs, ", "))
	}
	return fmt.Sprintf("%s failed at %s: %v", f.Signature.Name, strings.Join(pairs, ", "), f.Cause)
}

func (f *Failure) Unwrap() error { return f.Cause }

// FailureCounter counts evaluations and failures, and keeps the first failure. Give each task its own, and merge them
// in task order.
type FailureCounter struct {
	Evaluations, Failed int
	First               *Failure
}

// AddBlock counts the block that e has just evaluated, and returns the number of its points that failed.
func (c *FailureCounter) AddBlock(m Model, e Evaluator, x, d, y Block) (failed int) {
	c.Evaluations += len(y[0])
	if y.Finite() {
		return 0
	}
	for i := range y[0] {
		if y.FiniteAt(i) {
			continue
		}
		if failed++; c.First == nil {
			c.First = &Failure{m.Signature(), x.Point(nil, i), d.Point(nil, i), e.Cause(i)}
		}
	}
	c.Failed += failed
	return failed
}

// Merge adds the counts of a later task.
func (c *FailureCounter) Merge(later FailureCounter) {
	c.Evaluations += later.Evaluations
	c.Failed += later.Failed
	if c.First == nil {
		c.First = later.First
	}
}

// Err returns an error that wraps the first failure if more than 0.1% of the evaluations failed; with drop, only if all did.
func (c *FailureCounter) Err(drop bool) error {
	if c.Failed*1000 <= c.Evaluations || drop && c.Failed < c.Evaluations {
		return nil
	}
	return fmt.Errorf("%d of %d model evaluations failed (%s%%; the limit is 0.1%%): %w",
		c.Failed, c.Evaluations, report.FormatDigits(100*float64(c.Failed)/float64(c.Evaluations), 2), c.First)
}
