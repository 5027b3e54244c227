package regress

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Estimate is what linear and nonlinear least squares have in common.
// Where the noise is estimated and there are no residual degrees of freedom, Sigma, SE, Cov and CoefCI are NaN.
type Estimate struct {
	Coef []float64  `json:"coef"`
	SE   []float64  `json:"se"`
	Cov  *mat.Dense `json:"cov"`
	// CoefCI has a 95% interval for each coefficient, from Student's t distribution if the noise is estimated.
	CoefCI *mat.Dense `json:"coef_ci"`
	// RSS sums the squared residuals, unweighted, and Sigma is sqrt(RSS / Freedom).
	RSS     float64 `json:"rss"`
	Sigma   float64 `json:"sigma"`
	Freedom int     `json:"dof"`
	// Chi2 sums the squares of the residuals over their sd. It is nil unless the sd was given.
	Chi2 *float64 `json:"chi2"`

	Names []string
	root  *mat.Dense // Cov = root root'
}

// setResidualStatistics sets RSS, Sigma, Freedom and Chi2. standardized holds the residuals over their sd, or is nil if
// that is not given.
func (e *Estimate) setResidualStatistics(residuals, standardized []float64, degreesOfFreedom int) {
	norm := linalg.Norm(residuals)
	e.RSS, e.Sigma, e.Freedom = norm*norm, math.NaN(), degreesOfFreedom
	if degreesOfFreedom > 0 {
		e.Sigma = norm / math.Sqrt(float64(degreesOfFreedom))
	}
	if standardized != nil {
		e.Chi2 = new(vec.Dot(standardized, standardized))
	}
}

// setCovariance sets Cov = factor^2 root root', and the standard errors and intervals.
func (e *Estimate) setCovariance(pool parallel.Pool, root *mat.Dense, factor float64) (err error) {
	e.root = &mat.Dense{}
	e.root.Scale(factor, root)
	if e.Cov, err = linalg.Mul(pool, e.root, e.root.T()); err != nil {
		return err
	}
	quantile := dist.StudentQuantile975(float64(e.noiseDegreesOfFreedom()))
	e.SE, e.CoefCI = make([]float64, len(e.Coef)), mat.NewDense(len(e.Coef), 2, nil)
	for j, coef := range e.Coef {
		e.SE[j] = linalg.Norm(e.root.RawRowView(j))
		e.CoefCI.SetRow(j, []float64{coef - quantile*e.SE[j], coef + quantile*e.SE[j]})
	}
	return nil
}

// noiseDegreesOfFreedom is that of Student's t distribution, or 0 for the normal distribution if the noise was given.
func (e *Estimate) noiseDegreesOfFreedom() int {
	if e.Chi2 != nil {
		return 0
	}
	return e.Freedom
}

// noiseScale is the factor that turns R^-1 into a square root of the covariance.
func (e *Estimate) noiseScale() float64 {
	if e.Chi2 != nil {
		return 1
	}
	return e.Sigma
}

// propagateSD returns the sd of jacobian coef at each point, for Cov = root root'. Using the square root avoids the
// cancellation in Cov.
func propagateSD(root *mat.Dense, jacobian model.Block) []float64 {
	variance, term := make([]float64, len(jacobian[0])), make([]float64, len(jacobian[0]))
	for _, weights := range model.BlockFromMatrix(root) {
		vec.Combine(term, jacobian, weights)
		vec.MulAdd(variance, term, term, variance)
	}
	vec.Sqrt(variance, variance)
	return variance
}

// addNoise returns the sd of new observations, or nil if noise is NaN.
func addNoise(sd []float64, noise float64) []float64 {
	if math.IsNaN(noise) {
		return nil
	}
	observed := make([]float64, len(sd))
	for i := range sd {
		observed[i] = math.Hypot(sd[i], noise)
	}
	return observed
}

// addToReport adds the table of coefficients and the goodness of fit.
func (e *Estimate) addToReport(r *report.Report) {
	t := r.AddTable("parameter", "estimate", "se", "95% from", "to")
	for j, name := range e.Names {
		digits := 6
		if ratio := math.Abs(e.Coef[j]) / e.SE[j]; ratio > 1e4 && ratio < 1e10 {
			digits = int(math.Log10(ratio)) + 3
		}
		t.AddRow(name, report.FormatDigits(e.Coef[j], digits), report.FormatNumber(e.SE[j]), report.FormatDigits(e.CoefCI.At(j, 0), digits), report.FormatDigits(e.CoefCI.At(j, 1), digits))
	}
	degreesOfFreedom := report.FormatCount(e.Freedom, "degree") + " of freedom"
	switch {
	case e.Chi2 != nil && e.Freedom == 0:
		r.AddParagraphf("The standard errors follow from the sd as given.")
	case e.Chi2 != nil:
		r.AddParagraphf("Chi-squared is %s on %s, with the sd as given.", report.FormatNumber(*e.Chi2), degreesOfFreedom)
		if (distuv.ChiSquared{K: float64(e.Freedom)}).Survival(min(*e.Chi2, 1e100)) < 1e-3 {
			r.AddParagraphf("That is too large for chance: the sd is too small or the model is wrong, and the intervals are too narrow.")
		}
	case e.Freedom == 0:
		r.AddParagraphf("No degrees of freedom remain to estimate the noise; give sd= for standard errors.")
	default:
		r.AddParagraphf("The residual sd is %s on %s; the sum of squares is %s.", report.FormatNumber(e.Sigma), degreesOfFreedom, report.FormatDigits(e.RSS, 6))
	}
}

// completeColumnNames extends names to n with the defaults "column 0", "column 1" and so on.
func completeColumnNames(names []string, n int) []string {
	for j := len(names); j < n; j++ {
		names = append(slices.Clip(names), fmt.Sprintf("column %d", j))
	}
	return names
}
