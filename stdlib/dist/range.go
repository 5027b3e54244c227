package dist

import (
	"math"
)

// Range is an open interval, either end of which may be infinite, with an increasing bijection from the real line.
type Range struct{ Lo, Hi float64 }

// RealRange returns the whole real line, whose bijection is the identity.
func RealRange() Range { return Range{math.Inf(-1), math.Inf(1)} }

// PositiveRange returns the positive numbers, whose bijection is the exponential.
func PositiveRange() Range { return Range{0, math.Inf(1)} }

// IsBounded reports whether either end is finite.
func (r Range) IsBounded() bool { return r != RealRange() }

// IsFinite reports whether both ends are finite.
func (r Range) IsFinite() bool { return !math.IsInf(r.Hi-r.Lo, 0) }

// Constrain maps the real line onto the range: by the logistic function if it is finite, and else by an exponential.
func (r Range) Constrain(v float64) float64 {
	switch {
	case r.IsFinite() && v > 0:
		return r.Hi - (r.Hi-r.Lo)/(1+math.Exp(v))
	case r.IsFinite():
		return r.Lo + (r.Hi-r.Lo)/(1+math.Exp(-v))
	case !r.IsBounded():
		return v
	case math.IsInf(r.Hi, 1):
		return r.Lo + math.Exp(v)
	}
	return r.Hi - math.Exp(-v)
}

// Derivative returns the derivative of Constrain at v.
func (r Range) Derivative(v float64) float64 {
	switch {
	case r.IsFinite():
		return (r.Hi - r.Lo) / (2 + 2*math.Cosh(v))
	case !r.IsBounded():
		return 1
	case math.IsInf(r.Hi, 1):
		return math.Exp(v)
	}
	return math.Exp(-v)
}

// MaxLogit is the unconstrained value at which a finite range's end is reached to within rounding error.
const MaxLogit = 40

// Unconstrain is the inverse of Constrain. The ends of a finite range map to ±MaxLogit.
func (r Range) Unconstrain(x float64) float64 {
	switch {
	case r.IsFinite():
		return min(max(math.Log((x-r.Lo)/(r.Hi-x)), -MaxLogit), MaxLogit)
	case !r.IsBounded():
		return x
	case math.IsInf(r.Hi, 1):
		return math.Log(x - r.Lo)
	}
	return -math.Log(r.Hi - x)
}
