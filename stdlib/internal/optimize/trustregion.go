package optimize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// linearization is the first-order model r + J step of the residuals, reduced by J = QR to Q'r + R step.
type linearization struct {
	columns     model.Block // of R
	columnNorms []float64
	offset      []float64 // Q'r
	isAtBound   []bool
	// reducibleNorm is the norm of the part of the residuals that a Gauss-Newton step would remove.
	reducibleNorm float64
}

// newLinearization takes the triangular QR factor of [J r] at x.
func newLinearization(factor *mat.Dense, x, lo, hi []float64) (linearization, error) {
	p := len(x)
	columns := model.BlockFromMatrix(factor)
	columns.Resize(p)
	l := linearization{columns: columns[:p], offset: columns[p], columnNorms: make([]float64, p), isAtBound: make([]bool, p)}
	for j, column := range l.columns {
		l.columnNorms[j] = linalg.Norm(column)
		gradient := vec.Dot(column, l.offset)
		l.isAtBound[j] = x[j] <= lo[j] && gradient > 0 || x[j] >= hi[j] && gradient < 0 || lo[j] == hi[j]
	}
	svd, err := l.computeSVD(l.columnNorms, l.isAtBound)
	for i, value := range svd.values {
		if value > 1e3*num.Epsilon*svd.values[0] {
			l.reducibleNorm = math.Hypot(l.reducibleNorm, svd.offset[i])
		}
	}
	return l, err
}

// predictDecrease returns the fraction of the sum of squares, residualNorm^2, that step removes to first order.
func (l linearization) predictDecrease(step []float64, residualNorm float64) (fraction float64) {
	change := make([]float64, len(l.offset))
	for j, column := range l.columns {
		vec.Axpy(change, step[j], column)
	}
	for i, c := range change {
		fraction -= c / residualNorm * (2*l.offset[i] + c) / residualNorm
	}
	return fraction
}

// scaledSVD is a linearization in the singular vectors of its scaled free columns.
type scaledSVD struct {
	freeIndices    []int
	values, offset []float64 // singular values, and Q'r in the left singular vectors
	rightVectors   *mat.Dense
}

// computeSVD decomposes the nonzero columns that are not fixed, each divided by its scale.
func (l linearization) computeSVD(scale []float64, isFixed []bool) (svd scaledSVD, err error) {
	var scaled model.Block
	for j, column := range l.columns {
		if !isFixed[j] && l.columnNorms[j] > 0 {
			svd.freeIndices, scaled = append(svd.freeIndices, j), append(scaled, make([]float64, len(column)))
			vec.Div(scaled[len(scaled)-1], column, scale[j:j+1])
		}
	}
	if svd.freeIndices == nil {
		return svd, nil
	}
	var leftVectors *mat.Dense
	if leftVectors, svd.values, svd.rightVectors, err = linalg.SVD(parallel.Pool{}, model.BlockToMatrix(scaled)); err != nil {
		return svd, err
	}
	for _, u := range model.BlockFromMatrix(leftVectors) {
		svd.offset = append(svd.offset, vec.Dot(u, l.offset))
	}
	return svd, nil
}

// computeDampedStep solves the trust-region subproblem to within 5% of radius, and returns the step in the right
// singular vectors. The damping comes from Newton's method on 1/|step|, which converges monotonically from 0.
func (s scaledSVD) computeDampedStep(radius float64) (step []float64, damping float64) {
	step = make([]float64, len(s.values))
	for range 50 {
		var derivative float64
		for i, value := range s.values {
			if step[i] = 0; value > num.Epsilon*s.values[0] && value > 1e-150 {
				step[i] = -s.offset[i] / (value + damping/value)
				derivative += step[i] / radius * step[i] / radius / (value*value + damping)
			}
		}
		relativeNorm := linalg.Norm(step) / radius
		if relativeNorm <= 1.05 {
			break
		}
		damping += (relativeNorm - 1) * relativeNorm * relativeNorm / derivative
	}
	return step, damping
}

// trustRegionSolver computes bound-constrained steps from one point x, for a sequence of radii.
type trustRegionSolver struct {
	linearization    linearization
	scale, x, lo, hi []float64
	isFixed          []bool // the active set for which svd was computed
	svd              scaledSVD
	damping          float64 // of the last step
}

// computeStep returns a step within radius and the bounds, and writes x + step to target.
func (s *trustRegionSolver) computeStep(radius float64, target []float64) (step []float64, err error) {
	step = make([]float64, len(s.x))
	for isFixed := slices.Clone(s.linearization.isAtBound); ; {
		if !slices.Equal(isFixed, s.isFixed) {
			if s.svd, err = s.linearization.computeSVD(s.scale, isFixed); err != nil {
				return nil, err
			}
			s.isFixed = slices.Clone(isFixed)
		}
		copy(target, s.x)
		var rotated []float64
		rotated, s.damping = s.svd.computeDampedStep(radius)
		for a, j := range s.svd.freeIndices {
			change := vec.Dot(s.svd.rightVectors.RawRowView(a), rotated) / s.scale[j]
			if num.IsFinite(change) {
				target[j] = min(max(s.x[j]+change, s.lo[j]), s.hi[j])
			}
			// A parameter that would leave its bound joins the active set, and the step is recomputed without it.
			isFixed[j] = change < 0 && s.x[j] <= s.lo[j] || change > 0 && s.x[j] >= s.hi[j]
		}
		if slices.Equal(isFixed, s.isFixed) {
			vec.Sub(step, target, s.x)
			return step, nil
		}
	}
}

// computeCorrection returns the step, with the last step's damping, that cancels remainder: the residuals at the end
// of the last step minus their first-order prediction.
func (s *trustRegionSolver) computeCorrection(jacobian model.Block, remainder []float64) []float64 {
	rotated, correction := make([]float64, len(s.svd.values)), make([]float64, len(s.x))
	for a, j := range s.svd.freeIndices {
		vec.Axpy(rotated, -vec.Dot(jacobian[j], remainder)/s.scale[j], s.svd.rightVectors.RawRowView(a))
	}
	for i, value := range s.svd.values {
		rotated[i] /= value*value + s.damping
	}
	for a, j := range s.svd.freeIndices {
		correction[j] = vec.Dot(s.svd.rightVectors.RawRowView(a), rotated) / s.scale[j]
	}
	return correction
}
