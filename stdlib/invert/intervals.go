package invert

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// computeEstimates sets the estimates of r, with their standard errors and 95% intervals. The intervals are Student and
// chi-square ones, which are exact for a balanced linear design with known noise, and for a regression.
func (est *estimator) computeEstimates(r *Result, f *fit) (err error) {
	maximum := f.selectMaximizer()
	local, err := est.computeLaplace(maximum, f.laplace.modes)
	if err == nil {
		r.dofs, err = est.computeDegreesOfFreedom(maximum, local)
	}
	if err != nil {
		return err
	}
	r.estimates = est.listEstimates(f.theta)
	atMaximum, original := est.listEstimates(maximum), est.toOriginalBasis(f.theta)
	errors := est.propagateErrors(f, false, est.evaluateSmoothQuantities)
	for j, q := range est.quantities {
		e, index, se := &r.estimates[j], est.findParameterIndex(q), errors[j]
		dof := r.dofs[index]
		switch e.IsAtBound = f.isAtBound[index]; {
		case q.Kind == problem.SDParameter:
			if e.IsAtBound, e.SE = e.Value == 0, se/(2*atMaximum[j].Value); e.IsAtBound {
				se = est.computeExpectedVarianceSE(local, q.Input, index)
			}
			if f.constrained {
				e.SE, se = math.NaN(), math.NaN()
			}
			e.Low, e.High = computeSDInterval(e.Value, se, dof)
		case q.Kind == problem.CorrelationParameter:
			if e.IsAtBound = !(math.Abs(e.Value) < 1-1e-14); !e.IsAtBound && !f.constrained {
				e.setInterval(dist.Range{Lo: -1, Hi: 1}, 2*math.Atanh(e.Value), se, est.findCorrelationDof(q, r.dofs))
			}
		case e.IsAtBound:
		case q.Kind != problem.NoiseParameter:
			if est.basis == nil {
				se = math.Sqrt(f.cov.At(index, index))
			}
			e.setInterval(est.Ranges[q.element], original.values[q.element], se, dof)
		case est.noiseLayout.parameters[q.Index].IsScale && est.noiseLayout.parameters[q.Index].Range == dist.PositiveRange():
			e.SE = atMaximum[j].Value * se
			e.Low, e.High = computeSDInterval(e.Value, 2*atMaximum[j].Value*e.SE, dof)
		default:
			e.setInterval(est.noiseLayout.parameters[q.Index].Range, f.theta.noise[q.Index], se, degreesOfFreedom{count: math.Inf(1)})
		}
	}
	return nil
}

// setInterval sets the standard error and a Student interval from those of center, the unconstrained value in limits.
func (e *Estimate) setInterval(limits dist.Range, center, se float64, dof degreesOfFreedom) {
	halfWidth := dof.criticalValue() * se
	e.SE, e.Low, e.High = se*limits.Derivative(center), limits.Constrain(center-halfWidth), limits.Constrain(center+halfWidth)
}

// evaluateSmoothQuantities returns each quantity on the scale on which its estimate is nearest to normal: an sd as a
// variance, a correlation as twice Fisher's z, and the others unconstrained.
func (est *estimator) evaluateSmoothQuantities(theta *parameters) []float64 {
	values, original := make([]float64, len(est.quantities)), est.toOriginalBasis(theta)
	for j, q := range est.quantities {
		switch q.Kind {
		case problem.SDParameter:
			values[j] = vec.Dot(original.factorRow(q.Input), original.factorRow(q.Input))
		case problem.CorrelationParameter:
			values[j] = 2 * math.Atanh(est.evaluateQuantity(q, original))
		case problem.NoiseParameter:
			values[j] = original.noise[q.Index]
		default:
			values[j] = original.values[q.element]
		}
	}
	return values
}

// propagateErrors returns the standard error of each value of the function evaluate, by the delta method. The differences
// follow the columns of a lower triangular root of the covariance, last first, so that only the final ones move a mean.
// If evaluate runs a costly model, as isCostly says, they are forward differences whose step exceeds a solver's error.
func (est *estimator) propagateErrors(f *fit, isCostly bool, evaluate func(theta *parameters) []float64) []float64 {
	steps := [2]float64{-1e-3, 1e-3} // in standard errors
	if isCostly {
		steps = [2]float64{0, 0.1}
	}
	center, root, atCenter := est.toVector(f.selectMaximizer()), f.factorCovariance(), evaluate(f.selectMaximizer())
	n, errors := len(center), make([]float64, len(atCenter))
	if root == nil {
		vec.Fill(errors, math.NaN())
		return errors
	}
	columns := make([]float64, n*n)
	for k := range n {
		linalg.UpdateRInPlace(columns, mat.Col(nil, k, root))
	}
	for k := n - 1; k >= 0; k-- {
		sides := [2][]float64{atCenter, atCenter}
		for side, length := range steps {
			if x := slices.Clone(center); length != 0 {
				vec.Axpy(x, length, columns[k*n:(k+1)*n])
				sides[side] = evaluate(est.fromVector(x))
			}
		}
		for j := range errors {
			errors[j] = math.Hypot(errors[j], (sides[1][j]-sides[0][j])/(steps[1]-steps[0]))
		}
	}
	return errors
}

// computeExpectedVarianceSE returns the standard error of the variance of input from the expected information, which
// stays finite at a variance of 0. index is the position in the parameter vector of the parameter that controls it.
func (est *estimator) computeExpectedVarianceSE(l laplaceApproximation, input, index int) float64 {
	first := len(est.meanIndices)
	entries := est.covParameters[index-first].cov
	weight := entries[slices.IndexFunc(entries, func(e sparseEntry) bool { return e.row == input && e.col == input })].weight
	if est.basis != nil {
		weight *= vec.Dot(est.basis.RawRowView(input), est.basis.RawRowView(input))
	}
	return weight * mat.Norm(l.factorPseudoInverse(first, est.parameterCount()).RowView(index-first), 2)
}

// findCorrelationDof returns the degrees of freedom of a correlation: the fewer of those of its two variances.
func (est *estimator) findCorrelationDof(q quantity, dofs []degreesOfFreedom) degreesOfFreedom {
	fewest := degreesOfFreedom{count: float64(len(est.Units))}
	for a, d := range est.covParameters {
		if i, dof := d.factor[0].row, dofs[len(est.meanIndices)+a]; est.isDiagonal(d) && (i == q.Input || i == q.Other) && dof.count < fewest.count {
			fewest = dof
		}
	}
	return fewest
}

// computeSDInterval returns a 95% interval for sd. It treats the variance plus the noise variance implied by varianceSE
// as a scaled chi-square.
func computeSDInterval(sd, varianceSE float64, dof degreesOfFreedom) (low, high float64) {
	total := max(sd*sd, varianceSE*math.Sqrt(dof.count/2))
	dof.count = 2 * (total / varianceSE) * (total / varianceSE)
	if !num.IsFinite(dof.count) {
		return math.NaN(), math.NaN()
	}
	distribution, limits := distuv.ChiSquared{K: dof.residualDof()}, []float64{0.975, 0.025}
	for i, p := range limits {
		limits[i] = math.Sqrt(max(0, sd*sd+total*(dof.count/distribution.Quantile(p)-1)))
	}
	return limits[0], limits[1]
}

// factorCovariance returns R such that R R' is the covariance of the parameters, or nil if that is not finite.
func (f *fit) factorCovariance() *mat.Dense {
	n := len(f.isAtBound)
	scales, equilibrated := make([]float64, n), mat.NewSymDense(n, nil)
	for i := range n {
		scales[i] = math.Sqrt(f.cov.At(i, i))
		for j := range i + 1 {
			if scales[i]*scales[j] != 0 {
				equilibrated.SetSym(i, j, f.cov.At(i, j)/scales[i]/scales[j])
			}
		}
	}
	values, root, err := linalg.Eigen(parallel.Pool{}, equilibrated)
	if err != nil {
		return nil
	}
	root.Apply(func(i, j int, x float64) float64 { return scales[i] * x * math.Sqrt(max(0, values[j])) }, root)
	return root
}

// addMargin sets the margin of r, and its 95% interval by the delta method on the log scale.
func (est *estimator) addMargin(r *Result, f *fit, j *marginEvaluator) (err error) {
	if !est.hasMargin() {
		return nil
	}
	if j.sense == Fisher && est.isSingular(f) && !f.constrained {
		r.Margin = 0
		return nil
	}
	if r.Margin, err = j.computeMargin(f.theta); err != nil || r.Boundary || f.constrained {
		return err
	}
	se := est.propagateErrors(f, est.isCostly, func(theta *parameters) []float64 {
		margin, failure := j.computeMargin(theta)
		err = cmp.Or(err, failure)
		return []float64{math.Log(margin)}
	})[0]
	r.MarginCI = []float64{r.Margin * math.Exp(-dist.Z95*se), r.Margin * math.Exp(dist.Z95*se)}
	return err
}

// hasMargin reports whether the linearized margin is defined: some input is random, and none is nested.
func (est *estimator) hasMargin() bool { return est.r > 0 && !est.Source.HasNestedInputs() }
