// Package model defines the interface through which every method evaluates the forward model g and its Jacobian.
package model

import (
	"context"
	"fmt"
	"strings"
)

// Model is a function g(x, d) of p inputs and c known covariates, with q outputs. It is immutable.
type Model interface {
	Signature() Signature
	Traits() Traits
	// NewEvaluator returns scratch space for one goroutine.
	NewEvaluator() Evaluator
}

// Evaluator evaluates a model on blocks of any length n, which is the length of y's columns.
// A column of x or d has n values, or one value that all points share; sharing saves work.
//
// A failed evaluation leaves NaN in its outputs. An error aborts the whole call: a canceled context, an exhausted
// budget or a panic.
type Evaluator interface {
	// Eval fills the q columns of y.
	Eval(ctx context.Context, x, d, y Block) error
	// Jacobian fills y and the q*p columns of jacobian: column k*p+j is the derivative of output k with respect to input j.
	Jacobian(ctx context.Context, x, d, y, jacobian Block) error
	// Cause returns the reason that point i of the last block failed, or nil if none is known.
	Cause(i int) error
}

// Signature names a model and its variables. The elements of a vector input are x[0], x[1] and so on.
type Signature struct {
	Name                        string
	Inputs, Covariates, Outputs []string
	// Positional is true if the user never named the inputs, so that a distribution is matched to them in order.
	Positional bool
	// Text encodes the covariates that are text. It is nil if there are none.
	Text *TextCoding
	// Axis, if HasAxis, says that the outputs are series.
	Axis *Axis
}

func (s Signature) String() string {
	arguments := strings.Join(s.Inputs, ", ")
	if len(s.Covariates) > 0 {
		arguments += "; " + strings.Join(s.Covariates, ", ")
	}
	if s.HasAxis() {
		return fmt.Sprintf("%s(%s) -> %v", s.Name, arguments, s.Axis)
	}
	return fmt.Sprintf("%s(%s) -> %s", s.Name, arguments, strings.Join(s.Outputs, ", "))
}

// NumberedNames returns the default names of n variables: the stem alone for one, else stem0, stem1 and so on.
func NumberedNames(stem string, n int) []string {
	if n == 1 {
		return []string{stem}
	}
	return formatNames(stem+"%d", n)
}

// ElementNames returns the names name[0] to name[n-1].
func ElementNames(name string, n int) []string {
	return formatNames(strings.ReplaceAll(name, "%", "%%")+"[%d]", n)
}

func formatNames(pattern string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(pattern, i)
	}
	return names
}

// Traits is what a method may assume about a model.
type Traits struct {
	// BlackBox is the reason that derivatives come from finite differences. It is empty if they are exact.
	BlackBox string
	// Linear is true if the outputs are known to be affine in the inputs, for any covariates.
	Linear bool
	// Expensive is true if an evaluation starts a process or a request, so that methods should use few.
	Expensive bool
	// Precision is the relative error of the outputs, or 0 if that is only rounding.
	Precision float64
	// ContainsODE is true if an evaluation integrates an ODE, which can be very slow far from plausible inputs.
	ContainsODE bool
}

// DescribeDerivatives returns a phrase for a report: how the model is differentiated, and why.
func (t Traits) DescribeDerivatives() string {
	if t.BlackBox == "" {
		return "exact derivatives"
	}
	return "finite differences (a black box: " + t.BlackBox + ")"
}

// Budgeted is a model with a limit on its number of evaluations.
type Budgeted interface {
	// CheckBudget returns an error if that many more evaluations would exceed the budget.
	CheckBudget(evaluations int) error
}

// CheckBudget returns an error if that many more evaluations would exceed the budget of m. Methods call it in advance.
func CheckBudget(m Model, evaluations int) error {
	if budgeted, ok := m.(Budgeted); ok {
		return budgeted.CheckBudget(evaluations)
	}
	return nil
}
