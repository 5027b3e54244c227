// Package optimize holds the local optimizers, the multistart driver with its start generators, and the finite
// differences that they need.
package optimize

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Objective returns the value at x, and fills gradient unless it is nil. A value of NaN or +Inf marks x as infeasible,
// and the line search backtracks; an error ends the minimization.
type Objective func(x, gradient []float64) (float64, error)

// Minimum is the last iterate of a local optimizer.
type Minimum struct {
	X          []float64
	Value      float64
	Iterations int
	Converged  bool
}

// Minimize runs BFGS from start, on variables that should be of order one. It has converged when the largest gradient
// entry is below tolerance, or below sqrt(tolerance) once rounding stops the line search from making progress.
// Unlike gonum's optimize it backtracks from infeasible points, and calls f in the caller's goroutine.
func Minimize(ctx context.Context, f Objective, start []float64, tolerance float64) (Minimum, error) {
	n := len(start)
	current, trial := newIterate(n), newIterate(n)
	copy(current.x, start)
	if err := current.evaluate(f); err != nil {
		return Minimum{}, err
	}
	if !current.isFinite() {
		return Minimum{}, errors.New("the objective or its gradient is not finite at the start point")
	}
	var inverseHessian *mat.SymDense // nil selects steepest descent
	direction := make([]float64, n)
	iteration := 0
	for ; iteration < 200+50*n && vec.MaxAbs(current.gradient) > tolerance; iteration++ {
		if err := ctx.Err(); err != nil {
			return Minimum{}, err
		}
		if inverseHessian == nil {
			vec.Affine(direction, current.gradient, -1/max(1, floats.Norm(current.gradient, 2)), 0)
		} else {
			mat.NewVecDense(n, direction).MulVec(inverseHessian, mat.NewVecDense(n, current.gradient))
			vec.Neg(direction, direction)
		}
		moved, err := searchWolfeStep(f, current, trial, direction)
		if err != nil {
			return Minimum{}, err
		}
		if !moved {
			if inverseHessian == nil {
				return Minimum{current.x, current.value, iteration, vec.MaxAbs(current.gradient) <= math.Sqrt(tolerance)}, nil
			}
			inverseHessian = nil
			continue
		}
		inverseHessian = updateInverseHessian(inverseHessian, current, trial)
		current, trial = trial, current
	}
	return Minimum{current.x, current.value, iteration, vec.MaxAbs(current.gradient) <= tolerance}, nil
}

// iterate is a point with the objective's value and gradient there.
type iterate struct {
	x, gradient []float64
	value       float64
}

func newIterate(n int) *iterate { return &iterate{x: make([]float64, n), gradient: make([]float64, n)} }

func (p *iterate) evaluate(f Objective) (err error) {
	p.value, err = f(p.x, p.gradient)
	return err
}

func (p *iterate) isFinite() bool { return num.IsFinite(p.value) && vec.Finite(p.gradient) }

// The constants of the Wolfe conditions that Nocedal and Wright (Numerical Optimization, 3.1) give for quasi-Newton methods.
const (
	sufficientDecrease = 1e-4
	curvatureCondition = 0.9
)

// searchWolfeStep brackets a step along direction that meets the weak Wolfe conditions, and leaves its point in trial.
func searchWolfeStep(f Objective, current, trial *iterate, direction []float64) (moved bool, err error) {
	derivative := vec.Dot(current.gradient, direction)
	if !(derivative < 0) {
		return false, nil
	}
	evaluateStep := func(step float64) error {
		floats.AddScaledTo(trial.x, current.x, step, direction)
		return trial.evaluate(f)
	}
	lower, upper, step := 0.0, math.Inf(1), 1.0
	for range 40 {
		if err := evaluateStep(step); err != nil {
			return false, err
		}
		// Near the minimum, rounding hides a decrease of the value before it hides one of the gradient.
		gradientDecreases := math.Abs(trial.value-current.value) <= 1e-14*math.Abs(current.value) &&
			vec.MaxAbs(trial.gradient) < 0.9*vec.MaxAbs(current.gradient)
		valueDecreases := trial.value < current.value && trial.value <= current.value+sufficientDecrease*step*derivative
		switch {
		case !trial.isFinite() || !valueDecreases && !gradientDecreases:
			upper = step
		case vec.Dot(trial.gradient, direction) < curvatureCondition*derivative:
			lower = step
		default:
			return true, nil
		}
		if step = 3 * lower; !math.IsInf(upper, 1) {
			step = lower + (upper-lower)/3
		}
	}
	if lower == 0 {
		return false, nil
	}
	return true, evaluateStep(lower)
}

// updateInverseHessian applies the BFGS update for the step from current to next, unless the curvature s'y along it is
// not positive. A nil inverse starts as the identity times s'y/y'y (Shanno and Phua).
func updateInverseHessian(inverse *mat.SymDense, current, next *iterate) *mat.SymDense {
	n := len(current.x)
	s := mat.NewVecDense(n, floats.SubTo(make([]float64, n), next.x, current.x))
	y := mat.NewVecDense(n, floats.SubTo(make([]float64, n), next.gradient, current.gradient))
	curvature := mat.Dot(s, y)
	if !(curvature > 1e-12*mat.Norm(s, 2)*mat.Norm(y, 2)) {
		return inverse
	}
	if inverse == nil {
		inverse = mat.NewSymDense(n, linalg.Identity(n).RawMatrix().Data)
		inverse.ScaleSym(curvature/mat.Dot(y, y), inverse)
	}
	var hy mat.VecDense
	hy.MulVec(inverse, y)
	inverse.RankTwo(inverse, -1/curvature, s, &hy)
	inverse.SymRankOne(inverse, (1+mat.Dot(y, &hy)/curvature)/curvature, s)
	return inverse
}
