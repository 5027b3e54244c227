package optimize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
)

// WithDifferences returns f with a gradient by central differences, for variables of order one.
func WithDifferences(f func(x []float64) (float64, error)) Objective {
	return WithDifferenceStep(f, func(x, _ float64) float64 { return 1e-5 * max(1, math.Abs(x)) })
}

// WithDifferenceStep is WithDifferences with the step along a coordinate x given by stepAt(x, f's value at the point).
// Beside a point where f is not finite, the difference is one-sided.
func WithDifferenceStep(f func(x []float64) (float64, error), stepAt func(x, value float64) float64) Objective {
	return func(x, gradient []float64) (float64, error) {
		value, err := f(x)
		if err != nil || !num.IsFinite(value) {
			return value, err
		}
		shifted := slices.Clone(x)
		for j := range gradient {
			step := stepAt(x[j], value)
			var sides [2]float64
			for k, sign := range [...]float64{-1, 1} {
				shifted[j] = x[j] + sign*step
				if sides[k], err = f(shifted); err != nil {
					return 0, err
				}
			}
			shifted[j], gradient[j] = x[j], computeDifferenceQuotient(sides[0], value, sides[1], step)
		}
		return value, nil
	}
}

// computeDifferenceQuotient returns the central difference through three values one step apart, or a one-sided
// difference if the value on the other side is not finite. It is NaN if neither side is finite.
func computeDifferenceQuotient(backward, center, forward, step float64) float64 {
	for _, difference := range [...]float64{(forward - backward) / 2, forward - center, center - backward} {
		if num.IsFinite(difference) {
			return difference / step
		}
	}
	return math.NaN()
}

// DifferenceScheme selects the points of a finite difference.
type DifferenceScheme int

// The difference schemes.
const (
	Central DifferenceScheme = iota // second order; two evaluations per coordinate
	Forward                         // first order; one evaluation per coordinate
)

// ComputeHessian returns the symmetrized finite-difference Jacobian of f's gradient at x, with the same step along every
// coordinate. A central difference becomes one-sided beside an infeasible point; an entry with no feasible side is NaN.
func ComputeHessian(f Objective, x []float64, step float64, scheme DifferenceScheme) (*mat.SymDense, error) {
	n, shifted := len(x), slices.Clone(x)
	fillGradient := func(gradient []float64, j int, shift float64) error {
		shifted[j] = x[j] + shift
		value, err := f(shifted, gradient)
		shifted[j] = x[j]
		for i := 0; i < n && !num.IsFinite(value); i++ {
			gradient[i] = math.NaN()
		}
		return err
	}
	hessian, forward := mat.NewSymDense(n, nil), make([]float64, n)
	backward, center := slices.Repeat([]float64{math.NaN()}, n), slices.Repeat([]float64{math.NaN()}, n)
	hasCenter := false
	for j := range n {
		var err error
		if scheme == Central {
			err = fillGradient(backward, j, -step)
		}
		if err == nil {
			err = fillGradient(forward, j, step)
		}
		if err == nil && !hasCenter && !num.IsFinite(backward[0]+forward[0]) {
			hasCenter, err = true, fillGradient(center, j, 0)
		}
		if err != nil {
			return nil, err
		}
		for i := range n {
			entry := computeDifferenceQuotient(backward[i], center[i], forward[i], step)
			if i != j {
				entry /= 2
			}
			hessian.SetSym(i, j, hessian.At(i, j)+entry)
		}
	}
	return hessian, nil
}
