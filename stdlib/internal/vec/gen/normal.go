package main

import "math"

// normalTail is the probability that a standard normal exceeds a >= 0. The square in its exponent is in double-double.
func normalTail(a *node) *node {
	a = minPD(number(40), a)
	t := div(a, add(a, number(5)))
	ratio := div(fma(tailPolynomial(t), t, number(0.5)), add(a, number(1)))
	power := twoProduct(mul(a, number(-0.5)), a)
	k, r := reduceExp(power.hi, power.lo)
	return scale(fma(ratio, smallExpm1(r), ratio), k)
}

func normalCDF(x *node) *node {
	tail := normalTail(abs(x))
	return whereSign(x, tail, sub(number(1), tail))
}

func erf(x *node) *node {
	magnitude := abs(x)
	tail := fnma(normalTail(mul(magnitude, number(math.Sqrt2))), number(2), number(1))
	return or(where(less(magnitude, number(1)), fma(erfPolynomial(mul(magnitude, magnitude)), magnitude, magnitude), tail), signOf(x))
}

// normalQuantile covers all but 2.3e-4 of each tail with one polynomial, in the variable that Giles (2011) uses.
func normalQuantile(p *node) graph {
	product := mul(fnma(p, p, p), number(4))
	w := neg(log(product, nil))
	return newGraph(mul(fma(quantilePolynomial(w), w, number(math.Sqrt2*math.SqrtPi)), sub(p, number(0.5))), notAtLeast(product, number(9.12e-4)))
}
