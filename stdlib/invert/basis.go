package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// An input's separation is the sine of the angle between its column of the whitened Jacobian and those of the later
// inputs of its block. Its fourth power governs the information on the covariance, so below maxSeparation that would
// lose half of its digits. Below minSeparation the column is a combination of the others, up to rounding error.
const maxSeparation, minSeparation = 1e-2, 1e-11

// decorrelate returns an estimator in a basis in which the Jacobian's columns are orthogonal within each block of
// correlated inputs, or est itself if they are far enough from collinear. An intercept and a slope on a covariate far
// from 0, such as a date, are not. The basis is lower triangular, so it maps the block's family, and the Cholesky
// factor of its covariance, to themselves.
func (est *estimator) decorrelate(start *parameters) (*estimator, error) {
	if est.Latent.Traits().Expensive || slices.Equal(est.blocks, listIndices(est.r)) {
		return est, nil
	}
	linearization, err := information.Linearize(est.workerPool, est.Problem, start.means())
	if err != nil {
		return est, est.ctx().Err() // the identifiability check reports the failure
	}
	basis, changed := linalg.Identity(est.p), []int{}
	for a, block := range est.blocks {
		if elements := est.listFreeBlock(block); a == block && len(elements) > 1 && orthonormalize(basis, linearization, elements) {
			changed = append(changed, elements...)
		}
	}
	if len(changed) == 0 {
		return est, nil
	}
	return est.changeBasis(basis, changed)
}

// listFreeBlock returns the elements of u in a block, or nil if the mean or the sd of any is held.
func (est *estimator) listFreeBlock(block int) (elements []int) {
	for a, i := range est.Random {
		if est.blocks[a] != block {
			continue
		}
		if !slices.Contains(est.freeSDZ, a) || !slices.Contains(est.meanIndices, i) {
			return nil
		}
		elements = append(elements, i)
	}
	return elements
}

// orthonormalize writes to basis the lower triangular matrix that makes the Jacobian's columns at elements orthonormal,
// for the average unit. It does nothing, and reports false, unless they are nearly but not exactly collinear.
func orthonormalize(basis *mat.Dense, linearization *information.Linearization, elements []int) bool {
	n := len(elements)
	triangle, row := make([]float64, n*n), make([]float64, n)
	for _, tangent := range linearization.Tangents {
		for o, sd := range tangent.W.SD {
			for m, i := range elements { // in reverse, so that the inverse of the R factor is lower triangular
				row[n-1-m] = tangent.H.At(o, i) / sd * math.Sqrt(float64(tangent.Count)/float64(linearization.UnitCount()))
			}
			linalg.UpdateRInPlace(triangle, row)
		}
	}
	factor, separation, limit := mat.NewTriDense(n, mat.Upper, triangle), 1.0, minSeparation
	for m := range n {
		separation = min(separation, math.Abs(factor.At(m, m))/floats.Norm(mat.Col(nil, m, factor), 2))
	}
	if traits := linearization.Problem.Latent.Traits(); traits.BlackBox != "" || traits.Precision > 0 {
		limit = max(linearization.RankTolerance(), 10*traits.Precision)
	}
	if !(limit < separation && separation < maxSeparation) {
		return false
	}
	var inverse mat.TriDense
	_ = inverse.InverseTri(factor) // the error only reports the large condition number
	for m, i := range elements {
		for l, j := range elements[:m+1] {
			basis.Set(i, j, inverse.At(n-1-m, n-1-l)*math.Copysign(1, factor.At(n-1-l, n-1-l)))
		}
	}
	return true
}

// changeBasis returns the estimator of v, where u = basis v. The changed elements start independent, with a signal no
// larger than the noise.
func (est *estimator) changeBasis(basis *mat.Dense, changed []int) (*estimator, error) {
	signature := est.Latent.Signature()
	signature.Inputs = slices.Clone(signature.Inputs)
	b := tape.NewBuilder(est.p, len(signature.Covariates))
	u, start := slices.Clone(b.Inputs()), est.newParameters()
	mean, sd, factor := slices.Clone(est.Mean), slices.Clone(est.SD), mat.DenseCopyOf(est.Factor)
	for _, i := range changed { // increasing within each block, so this is forward substitution
		u[i], signature.Inputs[i] = b.Apply(tape.Mul, b.Const(basis.At(i, i)), u[i]), "decorrelated "+signature.Inputs[i]
		for j, weight := range basis.RawRowView(i)[:i] {
			if weight != 0 {
				u[i] = b.Apply(tape.Add, u[i], b.Apply(tape.Mul, b.Const(weight), b.Inputs()[j]))
				mean[i] -= weight * mean[j]
			}
		}
		a := slices.Index(est.Random, i)
		mean[i], sd[i] = mean[i]/basis.At(i, i), min(1, start.sd(i)/basis.At(i, i))
		clear(factor.RawRowView(a))
		factor.Set(a, a, sd[i])
	}
	latent, err := b.Compile(signature, b.Call(est.Latent, u, b.Covariates()))
	if err != nil {
		return nil, err
	}
	other := est.withProblem(func(p *problem.Problem) {
		p.Latent, p.Mean, p.SD, p.Factor = model.WithScale(latent, sd), mean, sd, factor
	})
	other.basis = basis
	return other.compileModel()
}

// toOriginalBasis returns theta as the mean and the factor of the problem's u. Each unit's z is the same in both.
func (est *estimator) toOriginalBasis(theta *parameters) *parameters {
	if est.basis == nil {
		return theta
	}
	original := est.cloneParameters(theta)
	copy(original.means(), multiplyVector(est.basis, theta.means()))
	factorValues := func(x *parameters) *mat.Dense { return mat.NewDense(est.p, est.r, x.values[est.p:est.p+est.p*est.r]) }
	factorValues(original).Mul(est.basis, factorValues(theta))
	return original
}

// isLawInexact reports whether a correlation of theta is too near ±1 for a correlation matrix to hold it, which happens
// only after decorrelate.
func (est *estimator) isLawInexact(theta *parameters) bool {
	const minConditionalSD = 1e-5 // a dist.Law keeps the squares of these to about 1e-12
	original := est.toOriginalBasis(theta)
	return est.basis != nil && slices.ContainsFunc(est.Random, func(i int) bool {
		ratio := math.Abs(est.getDiagonalEntry(original, i)) / original.sd(i)
		return ratio > 0 && ratio < minConditionalSD
	})
}
