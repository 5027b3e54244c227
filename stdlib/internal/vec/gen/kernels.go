package main

import "math"

// A kernel is an element-wise operation. Its operands are called a, b and c.
type kernel struct {
	name  string
	arity int
	graph graph
}

func listElementwiseKernels() []kernel {
	a, b, c := input("a"), input("b"), input("c")
	zero, one, nan := number(0), number(1), number(math.NaN())
	asBoolean := func(test condition) graph { return newGraph(where(eitherNaN(a, b), nan, where(test, one, zero))) }
	// Either order alone would drop a NaN, or the sign of a zero.
	minimum := func(a, b *node) *node { return or(minPD(a, b), minPD(b, a)) }
	return []kernel{
		{"copy", 1, newGraph(a)},
		{"neg", 1, newGraph(neg(a))},
		{"abs", 1, newGraph(abs(a))},
		{"sign", 1, newGraph(where(less(zero, a), one, where(less(a, zero), number(-1), abs(a))))},
		{"floor", 1, newGraph(floor(a))},
		{"ceil", 1, newGraph(ceil(a))},
		{"sqrt", 1, newGraph(sqrt(a))},
		{"add", 2, newGraph(add(a, b))},
		{"sub", 2, newGraph(sub(a, b))},
		{"mul", 2, newGraph(mul(a, b))},
		{"div", 2, newGraph(div(a, b))},
		{"min", 2, newGraph(minimum(a, b))},
		{"max", 2, newGraph(neg(minimum(neg(a), neg(b))))},
		{"less", 2, asBoolean(less(a, b))},
		{"lessEqual", 2, asBoolean(lessEqual(a, b))},
		{"equal", 2, asBoolean(equal(a, b))},
		{"xor", 2, newGraph(xor(a, b))},
		{"xorUnit", 2, newGraph(toUnitInterval(xor(a, b)))},
		{"choose", 3, newGraph(where(eitherNaN(a, a), a, where(equal(a, zero), c, b)))},
		{"mulAdd", 3, newGraph(add(mul(a, b), c))},
		{"mulSub", 3, newGraph(sub(mul(a, b), c))},
		{"mulMul", 3, newGraph(mul(mul(a, b), c))},
		{"addMul", 3, newGraph(mul(add(a, b), c))},
		{"subMul", 3, newGraph(mul(sub(a, b), c))},
		{"exp", 1, newGraph(exp(a))},
		{"expm1", 1, newGraph(expm1(a), notAtMost(a, number(expm1Limit)))},
		{"log", 1, newGraph(log(a, nil), notNormal(a)...)},
		{"log1p", 1, log1p(a)},
		{"log10", 1, newGraph(log10(a), notNormal(a)...)},
		{"pow", 2, pow(a, b)},
		{"sinh", 1, sinh(a)},
		{"cosh", 1, cosh(a)},
		{"tanh", 1, newGraph(tanh(a))},
		{"sin", 1, buildTrigonometric(a, true, angle.sin)},
		{"cos", 1, buildTrigonometric(a, false, angle.cos)},
		{"tan", 1, buildTrigonometric(a, true, angle.tan)},
		{"atan", 1, newGraph(atan(a))},
		{"asin", 1, newGraph(asin(a))},
		{"acos", 1, newGraph(acos(a))},
		{"erf", 1, newGraph(erf(a))},
		{"normalCDF", 1, newGraph(normalCDF(a))},
		{"normalQuantile", 1, normalQuantile(a)},
	}
}

// toUnitInterval maps a word k below 2^52 to (k + 1/2) / 2^52, exactly.
func toUnitInterval(k *node) *node { return sub(or(k, number(1)), number(1-0x1p-53)) }

// reduction accumulates elements with step, and then merges the accumulators. Zero must be its identity element.
type reduction struct {
	name  string
	arity int
	step  *node
	merge func(a, b *node) *node
}

func listReductions() []reduction {
	total, a, b := input("total"), input("a"), input("b")
	difference := sub(a, b)
	return []reduction{
		{"sum", 1, add(total, a), add},
		{"dot", 2, fma(a, b, total), add},
		{"squaredDistance", 2, fma(difference, difference, total), add},
		{"maxAbs", 1, maxWord(total, abs(a)), maxWord}, // as a word, NaN is above infinity
	}
}

// xoshiro is a step of Blackman and Vigna's xoshiro256++: a uniform draw, then the next state.
func xoshiro() graph {
	s0, s1, s2, s3 := input("s0"), input("s1"), input("s2"), input("s3")
	draw := toUnitInterval(shiftRight(addWords(rotateLeft(addWords(s0, s3), 23), s0), 12))
	odd := xor(s3, s1)
	return graph{results: []*node{draw, xor(s0, odd), xor3(s2, s0, s1), xor3(shiftLeft(s1, 17), s0, s2), rotateLeft(odd, 45)}}
}

// boxMuller is the Box-Muller transform of two uniform draws into two normal ones.
func boxMuller() graph {
	radius := sqrt(mul(log(input("a"), nil), number(-2)))
	uniform := input("b")
	quadrant := fma(uniform, number(4), number(roundingBias))
	theta := newAngle(mul(fms(uniform, number(4), sub(quadrant, number(roundingBias))), number(math.Pi/2)), quadrant)
	return graph{results: []*node{mul(radius, theta.cos()), mul(radius, theta.sin())}}
}
