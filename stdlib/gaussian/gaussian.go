// Package gaussian provides the closed forms of the multivariate normal distribution: marginal, conditional and
// predictive distributions and partial correlations. It also estimates one by EM from a table with missing values.
package gaussian

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Marginal returns the joint distribution of the variables at indices, in that order.
func Marginal(pool parallel.Pool, distribution *dist.Law, indices []int) (*dist.Law, error) {
	if _, err := complementIndices(distribution, indices); err != nil {
		return nil, err
	}
	return distribution.Select(pool, indices)
}

// complementIndices validates indices against distribution, and returns the indices of the other variables.
func complementIndices(distribution *dist.Law, indices []int) (remaining []int, err error) {
	if len(indices) == 0 {
		return nil, errors.New("name at least one variable")
	}
	selected := make([]bool, distribution.Dim())
	for _, j := range indices {
		if j < 0 || j >= distribution.Dim() {
			return nil, fmt.Errorf("index %d is out of range for a distribution of %s", j, report.FormatCount(distribution.Dim(), "variable"))
		}
		if selected[j] {
			return nil, fmt.Errorf("%s is named twice", distribution.Labels()[j])
		}
		selected[j] = true
	}
	for j := range selected {
		if !selected[j] {
			remaining = append(remaining, j)
		}
	}
	return remaining, nil
}

// Conditional returns the distribution of the other variables, conditional on those at the indices given being equal
// to values. It is exact for any marginals, because it conditions the copula's latent Gaussians.
func Conditional(pool parallel.Pool, distribution *dist.Law, given []int, values []float64) (*dist.Law, error) {
	remaining, err := complementIndices(distribution, given)
	switch {
	case err != nil:
		return nil, err
	case len(values) != len(given):
		return nil, fmt.Errorf("values has %s for %s", report.FormatCount(len(values), "number"), report.FormatCount(len(given), "given variable"))
	case remaining == nil:
		return nil, errors.New("given holds every variable; expected at least one to remain")
	}
	scores, err := computeNormalScores(distribution, given, values)
	if err != nil {
		return nil, err
	}
	marginal, err := distribution.Select(pool, remaining)
	corr, _ := distribution.Corr()
	if err != nil || corr == nil {
		return marginal, err
	}
	// With the given variables first, the last rows of the Cholesky factor hold the regression coefficients on their
	// whitened scores, followed by the factor of the residual covariance.
	var ordered mat.SymDense
	ordered.SubsetSym(corr, slices.Concat(given, remaining))
	factor, err := linalg.Cholesky(pool, &ordered)
	if err != nil {
		return nil, err
	}
	g := len(given)
	linalg.ForwardSubstituteInPlace(factor, scores)
	random := marginal.Random()
	if random == nil {
		return marginal, nil
	}
	mean, root := make([]float64, len(random)), mat.NewDense(len(random), len(remaining), nil)
	for a, j := range random {
		link, row := dist.LinkOf(marginal.Marginals()[j]), factor.RawRowView(g+j)
		mean[a] = link.Mean + link.SD*vec.Dot(scores, row)
		vec.Affine(root.RawRowView(a), row[g:], link.SD, 0)
	}
	cov, err := computeGram(pool, root)
	if err != nil {
		return nil, err
	}
	return marginal.Moved(pool, random, mean, cov, distribution.Family())
}

// computeNormalScores returns the standardized latent Gaussian for each of values.
func computeNormalScores(distribution *dist.Law, given []int, values []float64) ([]float64, error) {
	scores := make([]float64, len(given))
	for i, j := range given {
		link := dist.LinkOf(distribution.Marginals()[j])
		if deviation := link.Invert(values[i]) - link.Mean; deviation != 0 {
			scores[i] = deviation / link.SD
		}
		if corr, _ := distribution.Corr(); corr == nil && link.SD > 0 && distribution.Marginals()[j].LogPDF(values[i]) > math.Inf(-1) {
			scores[i] = 0 // an independent variable does not affect the others, even at a bound of its support
		}
		if !num.IsFinite(scores[i]) {
			return nil, fmt.Errorf("%s cannot be given as %s: the value is not inside the support of %v", distribution.Labels()[j], report.FormatDigits(values[i], 7), distribution.Marginals()[j])
		}
	}
	return scores, nil
}

// computeGram returns root times its transpose.
func computeGram(pool parallel.Pool, root mat.Matrix) (*mat.SymDense, error) {
	product, err := linalg.Mul(pool, root, root.T())
	if err != nil {
		return nil, err
	}
	return num.Symmetrize(product)
}

// invertPositiveDefinite returns the inverse of a and the Cholesky factor of a.
func invertPositiveDefinite(pool parallel.Pool, a mat.Symmetric) (inverted *mat.SymDense, factor *mat.Dense, err error) {
	if factor, err = linalg.Cholesky(pool, a); err != nil {
		return nil, nil, err
	}
	root, err := linalg.SolveLower(pool, factor, linalg.Identity(a.SymmetricDim()))
	if err != nil {
		return nil, nil, err
	}
	inverted, err = computeGram(pool, root.T())
	return inverted, factor, err
}

// PartialCorrelations returns the correlation of each pair of variables once the linear effect of all the others is
// removed: -O[i, j] / sqrt(O[i, i] O[j, j]), where O is the inverse of cov. The diagonal holds 1.
func PartialCorrelations(pool parallel.Pool, cov mat.Matrix) (*mat.Dense, error) {
	n, _ := cov.Dims()
	distribution, err := dist.Gaussian(pool, make([]float64, n), cov)
	if err != nil {
		return nil, err
	}
	partial := linalg.Identity(n)
	corr, _ := distribution.Corr()
	if corr == nil {
		return partial, nil
	}
	precision, _, err := invertPositiveDefinite(pool, corr)
	if err != nil {
		return nil, err
	}
	for i := range n {
		for j := range n {
			if i != j {
				partial.Set(i, j, 0-precision.At(i, j)/math.Sqrt(precision.At(i, i)*precision.At(j, j)))
			}
		}
	}
	return partial, nil
}

// Predictive returns the posterior predictive distribution of the next observation theta + noise, where theta has a
// normal prior and the noise is normal with mean 0. data, which may be nil, has one column of earlier observations per
// variable, with NaN for a missing one. The noise is matched to the prior by name if both have names.
func Predictive(pool parallel.Pool, prior, noise *dist.Law, data model.Block) (*dist.Law, error) {
	p := prior.Dim()
	switch {
	case !prior.IsGaussian():
		return nil, errors.New("the prior must be normal; for any other, use calibrate and predict")
	case !noise.IsGaussian() || vec.MaxAbs(noise.Mean()) != 0:
		return nil, errors.New("noise must be an sd, or a normal distribution with mean 0")
	case noise.Dim() != p:
		return nil, fmt.Errorf("noise has %s, but the prior has %d", report.FormatCount(noise.Dim(), "variable"), p)
	case data != nil && len(data) != p:
		return nil, fmt.Errorf("data has %s, but the prior has %s", report.FormatCount(len(data), "column"), report.FormatCount(p, "variable"))
	}
	if err := num.CheckSize(p, p); err != nil {
		return nil, err
	}
	if prior.Names() != nil && noise.Names() != nil {
		var err error
		if noise, err = noise.Arrange(pool, model.Signature{Name: "the prior", Inputs: prior.Names()}); err != nil {
			return nil, fmt.Errorf("noise: %w", err)
		}
	}
	mean, cov, noiseCov := slices.Clone(prior.Mean()), prior.Cov(), noise.Cov()
	if data != nil {
		var err error
		if cov, err = updatePosterior(pool, mean, cov, noiseCov, data); err != nil {
			return nil, err
		}
	}
	var total mat.SymDense
	total.AddSym(cov, noiseCov)
	family := prior.Family()
	if corr, _ := noise.Corr(); corr != nil {
		family = dist.Full
	}
	return prior.Moved(pool, prior.Random(), mean, &total, family)
}

// updatePosterior performs the conjugate normal update: it overwrites the prior mean with the posterior mean, and
// returns the posterior covariance. It uses the information form, which stays accurate for a diffuse prior.
func updatePosterior(pool parallel.Pool, mean []float64, cov, noise *mat.SymDense, data model.Block) (*mat.SymDense, error) {
	patterns, err := groupByPattern(data, model.NumberedNames("column ", len(data)))
	if err != nil {
		return nil, err
	}
	precision, _, err := invertPositiveDefinite(pool, cov)
	if err != nil {
		return nil, err
	}
	score := make([]float64, len(mean))
	for _, pattern := range patterns {
		var submatrix mat.SymDense
		submatrix.SubsetSym(noise, pattern.observed)
		weight, _, err := invertPositiveDefinite(pool, &submatrix)
		if err != nil {
			return nil, err
		}
		for a, i := range pattern.observed {
			residuals := table.Gather(data[i], pattern.rows)
			vec.Sub(residuals, residuals, mean[i:i+1])
			total := vec.Sum(residuals)
			for b, j := range pattern.observed {
				if score[j] += weight.At(a, b) * total; b <= a {
					precision.SetSym(i, j, precision.At(i, j)+weight.At(a, b)*float64(len(residuals)))
				}
			}
		}
	}
	if cov, _, err = invertPositiveDefinite(pool, precision); err != nil {
		return nil, err
	}
	for i := range mean {
		mean[i] += vec.Dot(mat.Row(nil, i, cov), score)
	}
	return cov, nil
}
