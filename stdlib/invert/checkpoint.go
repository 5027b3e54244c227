package invert

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// checkpoint holds the best estimate so far, by the Laplace approximation.
type checkpoint struct {
	theta         *parameters
	logLikelihood float64
}

// record keeps theta, which must not be modified afterwards, if it is the best so far. An estimate that isRefined comes
// from the true likelihood, so it replaces any of about the same value. A nil checkpoint ignores the call.
func (c *checkpoint) record(theta *parameters, logLikelihood float64, isRefined bool) {
	const laplaceError = 1
	if c != nil && num.IsFinite(logLikelihood) && (c.theta == nil || logLikelihood > c.logLikelihood || isRefined && logLikelihood > c.logLikelihood-laplaceError) {
		c.theta, c.logLikelihood = theta, logLikelihood
	}
}

// InterruptedError is the error of a fit whose context ended. It wraps the context's error.
type InterruptedError struct {
	// Partial is the best estimate so far, marked not converged.
	Partial *Result
	cause   error
}

func (e *InterruptedError) Error() string {
	var values []string
	for _, estimate := range e.Partial.estimates {
		values = append(values, estimate.Name+" = "+report.FormatNumber(estimate.Value))
	}
	return fmt.Sprintf("%v. The fit has not converged; its best estimate so far is %s", e.cause, strings.Join(values, ", "))
}

func (e *InterruptedError) Unwrap() error { return e.cause }

// Report returns the report of the best estimate so far.
func (e *InterruptedError) Report() *report.Report { return e.Partial.Report() }

// recoverPartialResult handles the error of a fit. If the model's budget has no room for another pass it returns the best estimate so far, and
// if the context ended it returns that in an InterruptedError. Neither evaluates the model.
func (est *estimator) recoverPartialResult(cause error, opts Options) (*Result, error) {
	isInterrupted := errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded)
	if est.checkpoint.theta == nil || !isInterrupted && model.CheckBudget(est.Latent, est.Rows*(2*est.p+1)) == nil {
		return nil, cause
	}
	r := est.newResult(est.checkpoint.theta, opts)
	r.estimates, r.Loglik, r.Reason, r.checkError = est.listEstimates(r.theta), est.checkpoint.logLikelihood, "it was interrupted", errors.New("the fit stopped early")
	if !isInterrupted {
		r.Reason = "the model's budget ran out (" + cause.Error() + ")"
	}
	if err := est.addDistribution(r); err != nil {
		return nil, cause
	}
	if r.AIC, r.BIC = math.NaN(), math.NaN(); isInterrupted {
		return nil, &InterruptedError{r, cause}
	}
	return r, nil
}
