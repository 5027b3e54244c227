package main

import "math"

// pi/2 as a sum of three float64 values, enough for Cody-Waite reduction of an angle up to angleLimit.
const (
	halfPiHi, halfPiMid, halfPiLo = 0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110
	angleLimit                    = 0x1p36
)

// angle is a reduced argument: a multiple of pi/2, counted in the low bits of quadrant, and a remainder within pi/4.
type angle struct{ reducedSin, reducedCos, quadrant, odd *node }

func newAngle(reduced, quadrant *node) angle {
	square := mul(reduced, reduced)
	return angle{
		reducedSin: fma(mul(sinPolynomial(square), square), reduced, reduced),
		reducedCos: fma(fma(cosPolynomial(square), square, number(-0.5)), square, number(1)),
		quadrant:   quadrant,
		odd:        shiftLeft(quadrant, 63),
	}
}

func (a angle) sin() *node {
	return xor(whereSign(a.odd, a.reducedCos, a.reducedSin), signOf(shiftLeft(a.quadrant, 62)))
}

func (a angle) cos() *node {
	return xor(whereSign(a.odd, a.reducedSin, a.reducedCos), signOf(shiftLeft(addWords(a.quadrant, word(1)), 62)))
}

func (a angle) tan() *node {
	return xor(div(whereSign(a.odd, a.reducedCos, a.reducedSin), whereSign(a.odd, a.reducedSin, a.reducedCos)), a.odd)
}

func buildTrigonometric(x *node, isOdd bool, f func(angle) *node) graph {
	magnitude := abs(x)
	quadrant := fma(magnitude, number(2/math.Pi), number(roundingBias))
	k, reduced := sub(quadrant, number(roundingBias)), magnitude
	for _, part := range []float64{halfPiHi, halfPiMid, halfPiLo} {
		reduced = fnma(k, number(part), reduced)
	}
	result := f(newAngle(reduced, quadrant))
	if isOdd {
		result = xor(result, signOf(x))
	}
	return newGraph(result, notAtMost(magnitude, number(angleLimit)))
}

// atanRatio is atan(y/x), for nonnegative y and x.
func atanRatio(y, x *node) *node {
	swapped := lessEqual(x, y)
	r := div(where(swapped, x, y), where(swapped, y, x))
	square := mul(r, r)
	correction := mul(atanPolynomial(square), square)
	return where(swapped, sub(sub(number(halfPiHi), r), fms(correction, r, number(halfPiMid))), fma(correction, r, r))
}

func atan(x *node) *node { return or(atanRatio(abs(x), number(1)), signOf(x)) }

func asin(x *node) *node { return or(atanRatio(abs(x), sqrt(fnma(x, x, number(1)))), signOf(x)) }

func acos(x *node) *node {
	acute := atanRatio(sqrt(fnma(x, x, number(1))), abs(x))
	return whereSign(x, sub(number(2*halfPiHi), sub(acute, number(2*halfPiMid))), acute)
}
