package calibrate

import (
	"errors"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// NormalApproximation returns the normal distribution of the parameters that has the estimate's mean and covariance.
func (r *Result) NormalApproximation(pool parallel.Pool) (*dist.Law, error) {
	if !r.Converged || r.Cov == nil || num.CheckFinite(r.Cov) != nil {
		return nil, errors.New(`the calibration has no trustworthy covariance; calibrate with method="bayes"`)
	}
	parts := make([]*dist.Law, len(r.Coef))
	for j, coefficient := range r.Coef {
		marginal, err := dist.Normal(coefficient, r.SE[j])
		if err != nil {
			return nil, err
		}
		parts[j] = dist.Of(marginal)
	}
	return dist.Joint(pool, r.Names, parts, linalg.Correlation(r.Cov))
}
