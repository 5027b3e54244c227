package vec

import (
	"math"
	"math/big"
)

// oracle computes reference values from series in math/big. Its value is the precision in bits.
type oracle uint

func (o oracle) newFloat(x float64) *big.Float  { return new(big.Float).SetPrec(uint(o)).SetFloat64(x) }
func (o oracle) add(a, b *big.Float) *big.Float { return o.newFloat(0).Add(a, b) }
func (o oracle) sub(a, b *big.Float) *big.Float { return o.newFloat(0).Sub(a, b) }
func (o oracle) mul(a, b *big.Float) *big.Float { return o.newFloat(0).Mul(a, b) }
func (o oracle) div(a, b *big.Float) *big.Float { return o.newFloat(0).Quo(a, b) }
func (o oracle) sqrt(a *big.Float) *big.Float   { return o.newFloat(0).Sqrt(a) }

func roundToFloat64(x *big.Float) float64 { f, _ := x.Float64(); return f }

// sumSeries sums the terms from first, where term k is the previous one times x * ratio(k).
func (o oracle) sumSeries(first, x *big.Float, ratio func(k float64) (numerator, denominator float64)) *big.Float {
	sum, term := o.newFloat(0).Set(first), o.newFloat(0).Set(first)
	for k := 1.0; term.Sign() != 0 && term.MantExp(nil) > sum.MantExp(nil)-int(o); k++ {
		numerator, denominator := ratio(k)
		term.Quo(term.Mul(term.Mul(term, x), big.NewFloat(numerator)), big.NewFloat(denominator))
		sum.Add(sum, term)
	}
	return sum
}

func (o oracle) expm1(x *big.Float) *big.Float {
	halvings := max(x.MantExp(nil)+4, 0)
	reduced := o.newFloat(0).SetMantExp(x, -halvings)
	e := o.sumSeries(reduced, reduced, func(k float64) (float64, float64) { return 1, k + 1 })
	for range halvings {
		e = o.mul(e, o.add(e, o.newFloat(2)))
	}
	return e
}

func (o oracle) exp(x *big.Float) *big.Float {
	if x.Sign() < 0 {
		return o.div(o.newFloat(1), o.exp(o.newFloat(0).Neg(x)))
	}
	return o.add(o.expm1(x), o.newFloat(1))
}

// log corrects a float64 estimate by the series of atanh.
func (o oracle) log(x *big.Float) *big.Float {
	mantissa := new(big.Float)
	exponent := x.MantExp(mantissa)
	guess := o.newFloat(math.Log(roundToFloat64(mantissa)) + float64(exponent)*math.Ln2)
	if math.Abs(roundToFloat64(guess)) < 1e-3 {
		guess = o.newFloat(0)
	}
	e := o.exp(guess)
	s := o.div(o.sub(x, e), o.add(x, e))
	return o.add(guess, o.sumSeries(o.add(s, s), o.mul(s, s), func(k float64) (float64, float64) { return 2*k - 1, 2*k + 1 }))
}

// atan is Euler's series, after two halvings of the angle.
func (o oracle) atan(x *big.Float) *big.Float {
	for range 2 {
		x = o.div(x, o.add(o.newFloat(1), o.sqrt(o.add(o.newFloat(1), o.mul(x, x)))))
	}
	ratio := o.div(x, o.add(o.newFloat(1), o.mul(x, x)))
	return o.sumSeries(o.mul(ratio, o.newFloat(4)), o.mul(ratio, x), func(k float64) (float64, float64) { return 2 * k, 2*k + 1 })
}

func (o oracle) pi() *big.Float { return o.mul(o.atan(o.newFloat(1)), o.newFloat(4)) }

// sinCos needs pi to the oracle's precision plus the bits of x's integer part.
func (o oracle) sinCos(x, pi *big.Float) (sin, cos *big.Float) {
	wide := oracle(pi.Prec())
	turn := wide.add(pi, pi)
	turns, _ := wide.div(x, turn).Int(nil)
	r := o.newFloat(0).Set(wide.sub(x, wide.mul(turn, wide.newFloat(0).SetInt(turns))))
	square := o.mul(r, r)
	return o.sumSeries(r, square, func(k float64) (float64, float64) { return -1, 2 * k * (2*k + 1) }),
		o.sumSeries(o.newFloat(1), square, func(k float64) (float64, float64) { return -1, 2 * k * (2*k - 1) })
}

func (o oracle) density(x, pi *big.Float) *big.Float {
	return o.div(o.exp(o.mul(o.mul(x, x), o.newFloat(-0.5))), o.sqrt(o.add(pi, pi)))
}

// central is the normal probability between 0 and x.
func (o oracle) central(x, pi *big.Float) *big.Float {
	return o.mul(o.density(x, pi), o.sumSeries(x, o.mul(x, x), func(k float64) (float64, float64) { return 1, 2*k + 1 }))
}

// cdf takes the lower tail from Laplace's continued fraction.
func (o oracle) cdf(x, pi *big.Float) *big.Float {
	if roundToFloat64(x) > -6 {
		return o.add(o.central(x, pi), o.newFloat(0.5))
	}
	fraction := o.newFloat(0).Neg(x)
	for k := 60.0; k > 0; k-- {
		fraction = o.sub(o.div(o.newFloat(k), fraction), x)
	}
	return o.div(o.density(x, pi), fraction)
}

// computeULPError returns the distance from actual to expected in units in the last place.
func computeULPError(actual float64, expected *big.Float) float64 {
	rounded := roundToFloat64(expected)
	if actual == rounded && (actual == 0 || math.IsInf(actual, 0)) {
		return 0
	}
	if math.IsNaN(actual) || math.IsInf(actual, 0) || expected.Sign() == 0 {
		return math.Inf(1)
	}
	gap := new(big.Float).Sub(expected, big.NewFloat(actual))
	return math.Abs(roundToFloat64(gap.SetMantExp(gap, -max(expected.MantExp(nil)-53, -1074))))
}
