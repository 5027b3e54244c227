package invert

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/report"
)

// Comparison is the likelihood-ratio test of a fit against one with more parameters.
type Comparison struct {
	// Statistic is twice the larger fit's gain in log-likelihood, and DOF its number of extra parameters.
	Statistic float64 `json:"statistic"`
	DOF       int     `json:"dof"`
	// PValue is NaN if the fits cannot be nested: they have as many parameters, or the larger has the lower likelihood.
	PValue float64 `json:"p_value"`
	// BoundaryCount is the number of extra parameters that the smaller fit holds at the boundary of their range.
	BoundaryCount int `json:"boundary_count"`
	// AIC and BIC have a value for each fit, in the order given.
	AIC []float64 `json:"aic"`
	BIC []float64 `json:"bic"`

	fits        [2]*Result
	largerIndex int
}

// Compare tests the fit with fewer parameters, which must be a special case of the other, against it.
//
// If k of the extra parameters are variances that the smaller fit sets to 0, the statistic's null distribution is a mixture
// of chi-squares with DOF - k to DOF degrees of freedom. The weights are binomial (Self and Liang, 1987; Stram and Lee,
// 1994): exact for k = 1, and otherwise if the estimates of those variances are uncorrelated.
func Compare(first, second *Result) (*Comparison, error) {
	c := &Comparison{AIC: []float64{first.AIC, second.AIC}, BIC: []float64{first.BIC, second.BIC}, fits: [2]*Result{first, second}, largerIndex: 1}
	for i, r := range c.fits {
		if err := r.checkComparable(); err != nil {
			return nil, fmt.Errorf("the %s fit %w", [...]string{"first", "second"}[i], err)
		}
	}
	if !slices.Equal(first.listSortedObservations(), second.listSortedObservations()) {
		return nil, fmt.Errorf("the fits have different observations (%d and %d of them), so their likelihoods cannot be compared; "+
			"fit the same rows with the same censoring, and use lognormal_noise rather than a column of logarithms", first.ObservationCount, second.ObservationCount)
	}
	if first.ParameterCount > second.ParameterCount {
		c.largerIndex = 0
	}
	smaller, larger := c.fits[1-c.largerIndex], c.fits[c.largerIndex]
	c.Statistic, c.DOF, c.PValue = 2*(larger.Loglik-smaller.Loglik), larger.ParameterCount-smaller.ParameterCount, math.NaN()
	// A deficit of this size can be the error of the two integrals.
	const maxDeficit = 0.1
	if c.DOF == 0 || c.Statistic < -maxDeficit {
		return c, nil
	}
	c.Statistic, c.BoundaryCount = max(c.Statistic, 0), min(countBoundaryParameters(smaller, larger), c.DOF)
	c.PValue = computeMixtureSurvival(c.Statistic, c.DOF, c.BoundaryCount)
	return c, nil
}

func (r *Result) checkComparable() error {
	switch {
	case r.Method == Bayes:
		return errors.New(`is a posterior; expected a maximum of the likelihood, as from method="ml"`)
	case !r.Converged:
		return fmt.Errorf("has not converged: %s", r.Reason)
	case r.Active:
		return errors.New("has an active constraint, so it is no maximum of the likelihood; compare its field free")
	case r.Method == ECME && r.isApproximate():
		return errors.New(`has the likelihood of a linearized model; use method="ml"`)
	}
	return nil
}

// listSortedObservations returns each observation's value and censored side, in an order that depends on nothing else.
func (r *Result) listSortedObservations() (list [][2]float64) {
	p := r.est.Source
	for _, unit := range p.Units {
		for _, o := range unit.Observations {
			list = append(list, [2]float64{p.Observed[o.Output][o.Row], float64(p.GetCensoredSide(o))})
		}
	}
	slices.SortFunc(list, func(a, b [2]float64) int { return slices.Compare(a[:], b[:]) })
	return list
}

// countBoundaryParameters counts the estimated variances and noise components that larger has and smaller lacks.
func countBoundaryParameters(smaller, larger *Result) int {
	countVariances := func(r *Result) (count int) {
		for _, d := range r.est.covParameters {
			if r.est.isDiagonal(d) {
				count++
			}
		}
		return count
	}
	countComponents := func(r *Result) (count int) {
		for _, noise := range r.est.Source.Noise.Outputs {
			count += noise.CountComponents()
		}
		return count
	}
	newInputs := min(len(larger.est.Source.Random)-len(smaller.est.Source.Random), countVariances(larger)-countVariances(smaller))
	newComponents := min(countComponents(larger)-countComponents(smaller), larger.est.noiseCount-smaller.est.noiseCount)
	return max(newInputs, 0) + max(newComponents, 0)
}

// computeMixtureSurvival returns the probability that the binomial mixture of chi-squares is at least statistic.
func computeMixtureSurvival(statistic float64, dof, boundaryCount int) (probability float64) {
	// A smaller statistic is an estimate on the boundary, which the optimizer has reached to within its tolerance.
	const minStatistic = 1e-6
	if statistic < minStatistic {
		return 1
	}
	for atBound := 0; atBound <= boundaryCount && atBound < dof; atBound++ {
		weight := distuv.Binomial{N: float64(boundaryCount), P: 0.5}.Prob(float64(atBound))
		probability += weight * distuv.ChiSquared{K: float64(dof - atBound)}.Survival(statistic)
	}
	return probability
}

// Report states the test and lists both fits.
func (c *Comparison) Report() *report.Report {
	const level = 0.05
	names := [...]string{"first", "second"}
	larger, smaller := names[c.largerIndex], names[1-c.largerIndex]
	test := fmt.Sprintf("statistic %s on %s, p = %s", report.FormatNumber(c.Statistic), report.FormatCount(c.DOF, "extra parameter"), report.FormatDigits(c.PValue, 2))
	var out *report.Report
	switch {
	case math.IsNaN(c.PValue):
		out = report.New(report.Warning, "Neither fit is a special case of the other, so there is no test. The %s has the lower AIC.", names[slices.Index(c.AIC, slices.Min(c.AIC))])
	case c.PValue < level:
		out = report.New(report.Neutral, "The %s fit is significantly better than the %s: %s.", larger, smaller, test)
	default:
		out = report.New(report.Neutral, "The %s fit is not significantly better than the %s: %s.", larger, smaller, test)
	}
	t := out.AddTable("fit", "parameters", "log-likelihood", "AIC", "BIC")
	for i, r := range c.fits {
		t.AddRow(names[i], fmt.Sprint(r.ParameterCount), formatEstimate(r.Loglik, 0.1), formatEstimate(r.AIC, 0.1), formatEstimate(r.BIC, 0.1))
	}
	if c.BoundaryCount > 0 {
		out.AddParagraphf("The %s fit has %s at the boundary of its range, so p is that of a mixture of chi-square distributions.", smaller, report.FormatCount(c.BoundaryCount, "extra parameter"))
	}
	if !math.IsNaN(c.PValue) {
		out.AddParagraphf("The test assumes that the %s fit is a special case of the %s.", smaller, larger)
	}
	if c.fits[c.largerIndex].FitRejected {
		out.AddParagraphf("The observations reject even the %s fit.", larger)
	}
	return out
}
