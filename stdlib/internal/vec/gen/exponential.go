package main

import "math"

const (
	// ln2Hi has 42 bits, so its product with an exponent is exact.
	ln2Hi, ln2Lo = 0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45
	expm1Limit   = 700
)

func nearestMultiple(x *node, of float64) *node {
	return sub(fma(x, number(1/of), number(roundingBias)), number(roundingBias))
}

// reduceExp returns an integer k and a small r with e^(x + low) = 2^k e^r.
func reduceExp(x, low *node) (k, r *node) {
	k = nearestMultiple(x, math.Ln2)
	r = fnma(k, number(ln2Hi), x)
	if low == nil {
		return k, fnma(k, number(ln2Lo), r)
	}
	return k, add(r, fnma(k, number(ln2Lo), low))
}

func smallExpm1(r *node) *node { return fma(mul(r, r), expPolynomial(r), r) }

func exp(x *node) *node {
	k, r := reduceExp(minPD(number(710), maxPD(number(-746), x)), nil)
	return scale(fma(fma(expPolynomial(r), r, number(1)), r, number(1)), k)
}

// expm1 is valid up to expm1Limit.
func expm1(x *node) *node {
	k, r := reduceExp(maxPD(number(-40), x), nil)
	power := exp2Integer(k)
	return or(fma(power, smallExpm1(r), sub(power, number(1))), signOf(x))
}

func sinh(x *node) graph {
	magnitude := abs(x)
	e := expm1(magnitude)
	return newGraph(or(mul(add(e, div(e, add(e, number(1)))), number(0.5)), signOf(x)), notAtMost(magnitude, number(expm1Limit)))
}

func cosh(x *node) graph {
	magnitude := abs(x)
	e := exp(magnitude)
	return newGraph(fma(e, number(0.5), div(number(0.5), e)), notAtMost(magnitude, number(expm1Limit)))
}

func tanh(x *node) *node {
	e := expm1(mul(minPD(number(20), abs(x)), number(2)))
	return or(div(e, add(e, number(2))), signOf(x))
}

func notNormal(x *node) []condition {
	return []condition{notAtLeast(x, number(0x1p-1022)), notAtMost(x, number(math.MaxFloat64))}
}

// reduceLog returns k and f with x = 2^k (1 + f), and 1 + f within a factor sqrt(2) of 1. x is positive and normal.
func reduceLog(x *node) (k, f *node) {
	start := math.Float64bits(math.Sqrt2 / 2)
	moved := addWords(x, word(math.Float64bits(1)-start))
	k = sub(or(shiftRight(moved, 52), number(0x1p52)), number(0x1p52+1023))
	return k, sub(addWords(and(moved, word(1<<52-1)), word(start)), number(1))
}

// log is ln x + low. With u = f / (1 + f/2), ln(1 + f) = 2 atanh(u/2), and u = f - u f/2.
func log(x, low *node) *node {
	k, f := reduceLog(x)
	half := mul(f, number(0.5))
	u := div(f, add(half, number(1)))
	square := mul(u, u)
	small := mul(k, number(ln2Lo))
	if low != nil {
		small = add(small, low)
	}
	return fma(k, number(ln2Hi), add(fma(fms(logPolynomial(square), square, half), u, small), f))
}

func log1p(x *node) graph {
	sum := add(x, number(1))
	correction := div(sub(x, sub(sum, number(1))), sum)
	return newGraph(or(log(sum, correction), signOf(x)), notNormal(sum)...)
}

// doubleDouble is the unevaluated sum hi + lo.
type doubleDouble struct{ hi, lo *node }

// fastTwoSum is Dekker's error-free sum. a must be zero or at least as large as b in magnitude.
func fastTwoSum(a, b *node) doubleDouble {
	sum := add(a, b)
	return doubleDouble{sum, sum.scheduleNext(sub(b, sub(sum, a)))}
}

// twoProduct is the error-free product, by a fused multiply-add.
func twoProduct(a, b *node) doubleDouble {
	product := mul(a, b)
	return doubleDouble{product, product.scheduleNext(fms(a, b, product))}
}

// extendedLog is ln(2^k (1 + f)) to about 64 bits: the terms u and u^3/12 of the series are in double-double.
func extendedLog(k, f *node) doubleDouble {
	half := mul(f, number(0.5))
	inverse := div(number(1), add(half, number(1)))
	u := mul(f, inverse)
	uLow := u.scheduleNext(mul(fnma(u, half, sub(f, u)), inverse))
	square := twoProduct(u, u)
	// The derivative of the series, 1 / (1 - u^2/4), propagates uLow into the sum.
	low := uLow.scheduleNext(fma(k, number(ln2Lo), mul(uLow, polynomial(square.hi, 1, 1.0/4, 1.0/16))))
	cube := twoProduct(square.hi, u)
	factor := fastTwoSum(number(1.0/12), fma(extendedLogPolynomial(square.hi), square.hi, number(0x1.5555555555555p-58)))
	term := twoProduct(cube.hi, factor.hi)
	low = fma(cube.lo.scheduleNext(fma(square.lo, u, cube.lo)), factor.hi, add(low, fma(cube.hi, factor.lo, term.lo)))
	first := fastTwoSum(mul(k, number(ln2Hi)), u)
	low = term.lo.scheduleNext(add(low, first.lo))
	second := fastTwoSum(first.hi, term.hi)
	return doubleDouble{second.hi, second.lo.scheduleNext(add(low, second.lo))}
}

// log10 is exact at the powers of ten.
func log10(x *node) *node {
	const hi, lo = 0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57 // 1 / ln 10
	l := extendedLog(reduceLog(x))
	return fma(l.hi, number(hi), fma(l.lo, number(hi), mul(l.hi, number(lo))))
}

// pow is within half an ulp before its last rounding, so a result that can be represented is exact.
func pow(x, y *node) graph {
	result, outOfRange := expOfProduct(extendedLog(reduceLog(x)), y)
	return newGraph(result, append(notNormal(x), outOfRange)...)
}

// subnormalPow is pow for a subnormal x.
func subnormalPow(x, y *node) graph {
	k, f := reduceLog(mul(x, number(0x1p54)))
	return newGraph(expOfProduct(extendedLog(sub(k, number(54)), f), y))
}

// expOfProduct is e^(l y), unless that is far beyond overflow or underflow.
func expOfProduct(l doubleDouble, y *node) (result *node, outOfRange condition) {
	power := twoProduct(l.hi, y)
	low := power.lo.scheduleNext(fma(l.lo, y, power.lo))
	k := nearestMultiple(power.hi, math.Ln2)
	r := fastTwoSum(fnma(k, number(ln2Hi), power.hi), fnma(k, number(ln2Lo), low))
	lead := fastTwoSum(number(1), r.hi)
	rest := fma(mul(r.hi, r.hi), expPolynomial(r.hi), fma(r.lo, lead.hi, lead.lo))
	return scale(add(rest, lead.hi), k), notAtMost(abs(power.hi), number(1300))
}
