package tape

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
)

// Density records the log density at x of a family of distributions, whose parameters are nodes too. It is -Inf
// outside the support, and NaN for invalid parameters.
type Density func(b *Builder, x Node, parameters []Node) Node

// requirePositive returns u if u > 0, and otherwise NaN.
func (b *Builder) requirePositive(u Node) Node {
	return b.Apply(Select, b.Apply(Less, b.Const(0), u), u, b.Const(math.NaN()))
}

// standardize returns (x - loc) * (1 / scale), so that many observations share one division.
func (b *Builder) standardize(x, loc, scale Node) Node {
	return b.Apply(Mul, b.minus(x, loc), b.divideConst(1, scale))
}

// xLogY returns power * ln x, and 0 where both are 0.
func (b *Builder) xLogY(power, x Node) Node {
	bothZero := b.Apply(Mul, b.Apply(Equal, power, b.Const(0)), b.Apply(Equal, x, b.Const(0)))
	return b.Apply(Select, bothZero, b.Const(0), b.Apply(Mul, power, b.log(x)))
}

// restrictSupport returns logKernel for x in [lo, hi], and -Inf outside. The caller adds the normalizing constant
// afterwards, so that its NaN for invalid parameters propagates.
func (b *Builder) restrictSupport(x, lo, hi, logKernel Node) Node {
	return b.Apply(Select, b.Apply(Mul, b.Apply(LessEqual, lo, x), b.Apply(LessEqual, x, hi)), logKernel, b.Const(math.Inf(-1)))
}

func (b *Builder) restrictToNonnegative(x, logKernel Node) Node {
	return b.restrictSupport(x, b.Const(0), b.Const(math.MaxFloat64), logKernel)
}

// NormalDensity takes the mean and the sd.
func NormalDensity(b *Builder, x Node, p []Node) Node {
	sd := b.requirePositive(p[1])
	return b.minus(b.scale(-0.5, b.square(b.standardize(x, p[0], sd))), b.plus(b.log(sd), b.Const(num.LogSqrtTwoPi)))
}

// NormalWithVarianceDensity takes the mean and the variance.
func NormalWithVarianceDensity(b *Builder, x Node, p []Node) Node {
	return NormalDensity(b, x, []Node{p[0], b.Apply(Sqrt, p[1])})
}

// LognormalDensity takes the mean and the sd of the logarithm.
func LognormalDensity(b *Builder, x Node, p []Node) Node {
	outside := b.minus(b.Const(math.Inf(-1)), b.requirePositive(p[1]))
	return b.Apply(Select, b.Apply(Less, b.Const(0), x), b.minus(NormalDensity(b, b.log(x), p), b.log(x)), outside)
}

// LognormalWithMomentsDensity takes the mean and the sd of the variable.
func LognormalWithMomentsDensity(b *Builder, x Node, p []Node) Node {
	variance := b.Apply(Log1p, b.square(b.Apply(Div, b.requirePositive(p[1]), b.requirePositive(p[0]))))
	return LognormalDensity(b, x, []Node{b.minus(b.log(p[0]), b.scale(0.5, variance)), b.Apply(Sqrt, variance)})
}

// UniformDensity takes the lower and the upper bound.
func UniformDensity(b *Builder, x Node, p []Node) Node {
	return b.minus(b.restrictSupport(x, p[0], p[1], b.Const(0)), b.log(b.requirePositive(b.minus(p[1], p[0]))))
}

// GumbelDensity takes the location and the scale.
func GumbelDensity(b *Builder, x Node, p []Node) Node {
	scale := b.requirePositive(p[1])
	minusZ := b.standardize(p[0], x, scale)
	return b.minus(b.minus(minusZ, b.Apply(Exp, minusZ)), b.log(scale))
}

// WeibullDensity takes the shape and the scale.
func WeibullDensity(b *Builder, x Node, p []Node) Node {
	shape, scale := b.requirePositive(p[0]), b.requirePositive(p[1])
	z := b.Apply(Div, x, scale)
	logKernel := b.minus(b.xLogY(b.minus(shape, b.Const(1)), z), b.Apply(Pow, z, shape))
	return b.plus(b.restrictToNonnegative(x, logKernel), b.log(b.Apply(Div, shape, scale)))
}

// GammaDensity takes the shape and the rate.
func GammaDensity(b *Builder, x Node, p []Node) Node {
	shape, rate := b.requirePositive(p[0]), b.requirePositive(p[1])
	logKernel := b.minus(b.xLogY(b.minus(shape, b.Const(1)), x), b.Apply(Mul, rate, x))
	return b.plus(b.restrictToNonnegative(x, logKernel), b.minus(b.Apply(Mul, shape, b.log(rate)), b.Apply(Lgamma, shape)))
}

// GammaWithScaleDensity takes the shape and the scale.
func GammaWithScaleDensity(b *Builder, x Node, p []Node) Node {
	return GammaDensity(b, x, []Node{p[0], b.divideConst(1, b.requirePositive(p[1]))})
}

func (b *Builder) logBeta(u, v Node) Node {
	return b.minus(b.plus(b.Apply(Lgamma, u), b.Apply(Lgamma, v)), b.Apply(Lgamma, b.plus(u, v)))
}

// BetaDensity takes the two shapes.
func BetaDensity(b *Builder, x Node, p []Node) Node {
	u, v, one := b.requirePositive(p[0]), b.requirePositive(p[1]), b.Const(1)
	logKernel := b.plus(b.xLogY(b.minus(u, one), x), b.xLogY(b.minus(v, one), b.minus(one, x)))
	return b.minus(b.restrictSupport(x, b.Const(0), one, logKernel), b.logBeta(u, v))
}

// StudentDensity takes the degrees of freedom, the location and the scale.
func StudentDensity(b *Builder, x Node, p []Node) Node {
	dof := b.requirePositive(p[0])
	width := b.Apply(Mul, b.requirePositive(p[2]), b.Apply(Sqrt, dof))
	// For large dof the log gamma terms cancel, so their asymptotic series replaces them.
	series := b.plus(b.minus(b.divideConst(0.25, dof), b.scale(0.5, b.log(dof))), b.Const(num.LogSqrtTwoPi))
	logBeta := b.Apply(Select, b.Apply(Less, dof, b.Const(1e4)), b.logBeta(b.scale(0.5, dof), b.Const(0.5)), series)
	logKernel := b.Apply(Mul, b.scale(-0.5, b.plusOne(dof)), b.Apply(Log1p, b.square(b.standardize(x, p[1], width))))
	return b.minus(logKernel, b.plus(logBeta, b.log(width)))
}
