package optimize

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// checkIdentifiability returns an error that names the parameters which can change at s.X without changing the residuals:
// those in the null space of the Jacobian with unit-norm columns, to within the accuracy of the derivatives.
func (e *regressionEstimator) checkIdentifiability(s *LeastSquaresSolution) error {
	const minTolerance, maxTolerance = 1e-12, 1e-3
	tolerance := max(minTolerance, 10*e.Traits.Precision)
	columns := table.Gather(model.BlockFromMatrix(s.R), e.freeIndices)
	for a, j := range e.freeIndices {
		// Scaled to unit norm, a derivative that has all but vanished would look independent.
		if isFlat, err := e.isOnPlateau(s, j); err != nil {
			return err
		} else if isFlat {
			clear(columns[a])
		} else if e.differences != nil {
			tolerance = max(tolerance, 30*e.differences.estimateRelativeError(j, s.X))
		}
	}
	tolerance = min(tolerance, maxTolerance)
	dependence, err := linalg.ComputeDependence(e.pool, columns, tolerance)
	if err != nil {
		return err
	}
	return e.describeDependence(table.Gather(e.freeIndices, dependence.FindDependentColumns(tolerance)), s.X)
}

// describeDependence returns the error for the unidentifiable parameters at the given indices of x, or nil if there are none.
func (e *regressionEstimator) describeDependence(indices []int, x []float64) error {
	const maxListedValues = 12
	var values []string
	for _, j := range indices[:min(len(indices), maxListedValues)] {
		values = append(values, e.Names[j]+" = "+report.FormatNumber(x[j]))
	}
	names := report.JoinWords(table.Gather(e.Names, indices), "and")
	switch len(indices) {
	case 0:
		return nil
	case 1:
		j := indices[0]
		for _, bound := range []float64{e.Lo[j], e.Hi[j]} {
			if math.Abs(x[j]-bound) < 1e-9*math.Abs(e.start[j]-bound) {
				return fmt.Errorf("%s reaches its bound of %s, where the model's derivative cannot identify it; fix it there, "+
					"with equal bounds", names, report.FormatNumber(bound))
			}
		}
		return fmt.Errorf("the data cannot identify %s: at %s it has no effect on the fit; remove it, add observations "+
			"that depend on it, or try another start=", names, values[0])
	}
	return fmt.Errorf("the data cannot separate %s: at %s, they can change together with no effect on the fit; fix one, "+
		"merge them, add observations that distinguish them, or try another start=", names, strings.Join(values, ", "))
}

// isOnPlateau reports whether parameter j has diverged to where it has no effect. Its value times its derivative is then
// tiny, but so it is for a parameter that is merely near 0. Only for the latter does the linearization hold over a step
// that is long enough to change the residuals detectably.
func (e *regressionEstimator) isOnPlateau(s *LeastSquaresSolution, j int) (bool, error) {
	detectableChange := max(1e-6*linalg.Norm(s.Residuals), e.EstimateResolution())
	step := detectableChange / linalg.Norm(s.Jacobian[j])
	if !(math.Abs(s.X[j]) < step) || math.IsInf(step, 1) {
		return math.IsInf(step, 1), nil
	}
	shifted, remainder := slices.Clone(s.X), make([]float64, len(s.Residuals))
	shifted[j] = e.shiftInward(j, s.X[j], step)
	if err := e.evaluate(shifted, remainder, nil); err != nil {
		return false, err
	}
	vec.Sub(remainder, remainder, s.Residuals)
	vec.Axpy(remainder, math.Copysign(step, s.X[j]-shifted[j]), s.Jacobian[j])
	return !(linalg.Norm(remainder) < detectableChange/4), nil
}

// EstimateResolution returns the norm of the smallest change in the residuals that clearly exceeds their numerical error.
func (r Regression) EstimateResolution() float64 {
	return max(1e3*num.Epsilon, 30*r.Traits.Precision) * r.ObservationNorm
}
