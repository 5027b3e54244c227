package tape

// ExponentialDensity takes the rate.
func ExponentialDensity(b *Builder, x Node, p []Node) Node {
	rate := b.requirePositive(p[0])
	return b.plus(b.restrictToNonnegative(x, b.Apply(Neg, b.Apply(Mul, rate, x))), b.log(rate))
}

// ExponentialWithScaleDensity takes the scale.
func ExponentialWithScaleDensity(b *Builder, x Node, p []Node) Node {
	return ExponentialDensity(b, x, []Node{b.divideConst(1, b.requirePositive(p[0]))})
}

// LoguniformDensity takes the lower and the upper bound.
func LoguniformDensity(b *Builder, x Node, p []Node) Node {
	logRatio := b.Apply(Log1p, b.Apply(Div, b.requirePositive(b.minus(p[1], p[0])), b.requirePositive(p[0])))
	return b.minus(b.restrictSupport(x, p[0], p[1], b.Apply(Neg, b.log(x))), b.log(logRatio))
}

// BetaBetweenDensity takes the two shapes, the lower bound and the upper bound.
func BetaBetweenDensity(b *Builder, x Node, p []Node) Node {
	width := b.requirePositive(b.minus(p[3], p[2]))
	return b.minus(BetaDensity(b, b.Apply(Div, b.minus(x, p[2]), width), p[:2]), b.log(width))
}
