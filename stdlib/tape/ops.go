package tape

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Op is an operation on numbers. A boolean is 1 or 0, or NaN if a NaN was compared.
type Op uint8

// The operations. Select(c, a, b) is a if c is not 0, else b.
const (
	opConst Op = iota
	opArgument
	opCall
	opResult

	Add
	Sub
	Mul
	Div
	Pow
	Mod
	Min
	Max
	Atan2
	Less
	LessEqual
	Equal
	Select
	Neg
	Abs
	Sign
	Floor
	Ceil
	Sqrt
	Exp
	Expm1
	Log
	Log1p
	Log10
	Sin
	Cos
	Tan
	Asin
	Acos
	Atan
	Sinh
	Cosh
	Tanh
	Erf
	Lgamma
	NormalCDF
	// IsTrue(c) is the boolean c with NaN replaced by 0, as in the comparisons of IEEE 754.
	IsTrue
	opDigamma
	// opPolygamma(x, n) is derivative n of the digamma function, for a constant n >= 1.
	opPolygamma
	// opLimit(c, formula, limit) evaluates as Select. It occurs in derivatives, where limit is the value of formula at a
	// removable singularity, c = 0. It is differentiated as formula even there, since limit has only the right value.
	opLimit
	opCount
)

// kernel holds an operation's vector function, in the field for its arity.
type kernel struct {
	unary   func(dst, a []float64)
	binary  func(dst, a, b []float64)
	ternary func(dst, a, b, c []float64)
}

// derivativeRule records the partial derivative of y = op(u, v) with respect to one operand.
type derivativeRule func(b *Builder, y, u, v Node) Node

// definition describes an operation. One without partials is piecewise constant, or selects an operand.
type definition struct {
	name string
	kernel
	partials [2]derivativeRule
	// singular is true if a partial derivative can be infinite where the value is finite.
	singular bool
}

func defineUnary(name string, run func(dst, a []float64), rule derivativeRule) definition {
	return definition{name: name, kernel: kernel{unary: run}, partials: [2]derivativeRule{rule}}
}

func defineBinary(name string, run func(dst, a, b []float64), first, second derivativeRule) definition {
	return definition{name: name, kernel: kernel{binary: run}, partials: [2]derivativeRule{first, second}}
}

func markSingular(d definition) definition { d.singular = true; return d }

// definitions is filled by init, since the derivative rules call Builder.Apply, which reads it. It is then read-only.
var definitions [opCount]definition

func init() {
	constant := func(c float64) derivativeRule { return func(b *Builder, _, _, _ Node) Node { return b.Const(c) } }
	applied := func(op Op) derivativeRule { return func(b *Builder, _, u, _ Node) Node { return b.Apply(op, u) } }
	negated := func(rule derivativeRule) derivativeRule {
		return func(b *Builder, y, u, v Node) Node { return b.Apply(Neg, rule(b, y, u, v)) }
	}
	gaussian := func(height, rate float64) derivativeRule {
		return func(b *Builder, _, u, _ Node) Node {
			return b.scale(height, b.Apply(Exp, b.scale(-rate, b.square(u))))
		}
	}
	arcsine := func(b *Builder, _, u, _ Node) Node {
		return b.divideConst(1, b.Apply(Sqrt, b.Apply(Mul, b.Apply(Sub, b.Const(1), u), b.plusOne(u))))
	}
	overSquaredRadius := func(b *Builder, numerator, u, v Node) Node {
		return b.Apply(Div, numerator, b.Apply(Add, b.square(u), b.square(v)))
	}
	definitions = [opCount]definition{
		Add: defineBinary("add", vec.Add, constant(1), constant(1)),
		Sub: defineBinary("sub", vec.Sub, constant(1), constant(-1)),
		Mul: defineBinary("mul", vec.Mul,
			func(_ *Builder, _, _, v Node) Node { return v },
			func(_ *Builder, _, u, _ Node) Node { return u }),
		Div: defineBinary("div", vec.Div,
			func(b *Builder, _, _, v Node) Node { return b.divideConst(1, v) },
			negated(func(b *Builder, y, _, v Node) Node { return b.Apply(Mul, y, b.divideConst(1, v)) })),
		Pow: markSingular(defineBinary("pow", vec.Pow, differentiatePowBase, func(b *Builder, y, u, _ Node) Node {
			return b.Apply(opLimit, y, b.Apply(Mul, y, b.Apply(Log, u)), b.Const(0))
		})),
		Mod: defineBinary("mod", vec.Mod, constant(1),
			func(b *Builder, y, u, v Node) Node { return b.Apply(Div, b.Apply(Sub, y, u), v) }),
		Min: defineBinary("min", vec.Min, nil, nil),
		Max: defineBinary("max", vec.Max, nil, nil),
		Atan2: defineBinary("atan2", vec.Atan2,
			func(b *Builder, _, u, v Node) Node { return overSquaredRadius(b, v, u, v) },
			negated(func(b *Builder, _, u, v Node) Node { return overSquaredRadius(b, u, u, v) })),
		Less:      defineBinary("less", vec.Less, nil, nil),
		LessEqual: defineBinary("lessequal", vec.LessEqual, nil, nil),
		Equal:     defineBinary("equal", vec.Equal, nil, nil),
		Select:    {name: "select", kernel: kernel{ternary: vec.Select}},
		Neg:       defineUnary("neg", vec.Neg, constant(-1)),
		Abs:       defineUnary("abs", vec.Abs, applied(Sign)),
		Sign:      defineUnary("sign", vec.Sign, nil),
		Floor:     defineUnary("floor", vec.Floor, nil),
		Ceil:      defineUnary("ceil", vec.Ceil, nil),
		Sqrt:      markSingular(defineUnary("sqrt", vec.Sqrt, func(b *Builder, y, _, _ Node) Node { return b.divideConst(0.5, y) })),
		Exp:       defineUnary("exp", vec.Exp, applied(Exp)),
		Expm1:     defineUnary("expm1", vec.Expm1, applied(Exp)),
		Log:       defineUnary("log", vec.Log, func(b *Builder, _, u, _ Node) Node { return b.divideConst(1, u) }),
		Log1p:     defineUnary("log1p", vec.Log1p, func(b *Builder, _, u, _ Node) Node { return b.divideConst(1, b.plusOne(u)) }),
		Log10:     defineUnary("log10", vec.Log10, func(b *Builder, _, u, _ Node) Node { return b.divideConst(1/math.Ln10, u) }),
		Sin:       defineUnary("sin", vec.Sin, applied(Cos)),
		Cos:       defineUnary("cos", vec.Cos, negated(applied(Sin))),
		Tan:       defineUnary("tan", vec.Tan, func(b *Builder, y, _, _ Node) Node { return b.plusOne(b.square(y)) }),
		Asin:      markSingular(defineUnary("asin", vec.Asin, arcsine)),
		Acos:      markSingular(defineUnary("acos", vec.Acos, negated(arcsine))),
		Atan:      defineUnary("atan", vec.Atan, func(b *Builder, _, u, _ Node) Node { return b.divideConst(1, b.plusOne(b.square(u))) }),
		Sinh:      defineUnary("sinh", vec.Sinh, applied(Cosh)),
		Cosh:      defineUnary("cosh", vec.Cosh, applied(Sinh)),
		Tanh:      defineUnary("tanh", vec.Tanh, differentiateTanh),
		Erf:       defineUnary("erf", vec.Erf, gaussian(2/math.SqrtPi, 1)),
		Lgamma:    defineUnary("lgamma", vec.Lgamma, applied(opDigamma)),
		NormalCDF: defineUnary("normalcdf", vec.NormalCDF, gaussian(1/(math.Sqrt2*math.SqrtPi), 0.5)),
		IsTrue:    defineUnary("istrue", replaceNaNByZero, nil),
		opDigamma: defineUnary("digamma", vec.Digamma, func(b *Builder, _, u, _ Node) Node { return b.Apply(opPolygamma, u, b.Const(1)) }),
		opPolygamma: defineBinary("polygamma", vec.Polygamma,
			func(b *Builder, _, u, v Node) Node { return b.Apply(opPolygamma, u, b.plusOne(v)) }, nil),
		opLimit: {name: "limit", kernel: kernel{ternary: vec.Select}, partials: [2]derivativeRule{nil, constant(1)}},
	}
}

func replaceNaNByZero(dst, a []float64) {
	if vec.Copy(dst, a); vec.Finite(dst) {
		return
	}
	for i, x := range dst {
		if math.IsNaN(x) {
			dst[i] = 0
		}
	}
}

// differentiatePowBase records v u^(v-1). For a constant v it reuses the power y, and gives the limit at u = 0.
func differentiatePowBase(b *Builder, y, u, v Node) Node {
	if c, ok := b.Value(v); ok {
		op := opLimit
		if c > 2 { // the second derivative at u = 0 is 0, which Select gives exactly
			op = Select
		}
		return b.Apply(op, u, b.Apply(Mul, v, b.Apply(Div, y, u)), b.Const(c*math.Pow(0, c-1)))
	}
	return b.Apply(opLimit, v, b.Apply(Mul, v, b.Apply(Pow, u, b.Apply(Sub, v, b.Const(1)))), b.Const(0))
}

// differentiateTanh records 4e/(1+e)^2 with e = exp(-2|u|), which avoids the cancellation in 1 - y^2.
func differentiateTanh(b *Builder, _, u, _ Node) Node {
	e := b.Apply(Exp, b.Apply(Min, b.scale(-2, u), b.scale(2, u))) // Abs would zero every higher derivative at u = 0
	return b.Apply(Div, b.scale(4, e), b.square(b.plusOne(e)))
}

func (b *Builder) plus(u, v Node) Node                { return b.Apply(Add, u, v) }
func (b *Builder) minus(u, v Node) Node               { return b.Apply(Sub, u, v) }
func (b *Builder) log(u Node) Node                    { return b.Apply(Log, u) }
func (b *Builder) square(u Node) Node                 { return b.Apply(Mul, u, u) }
func (b *Builder) plusOne(u Node) Node                { return b.Apply(Add, u, b.Const(1)) }
func (b *Builder) scale(c float64, u Node) Node       { return b.Apply(Mul, b.Const(c), u) }
func (b *Builder) divideConst(c float64, u Node) Node { return b.Apply(Div, b.Const(c), u) }

func (op Op) String() string { return definitions[op].name }

// Arity is the number of operands.
func (op Op) Arity() int {
	switch k := &definitions[op].kernel; {
	case k.unary != nil:
		return 1
	case k.binary != nil:
		return 2
	case k.ternary != nil:
		return 3
	}
	return 0
}

// Run applies the operation's kernel to Arity operands, each as long as dst or of length 1.
func (op Op) Run(dst []float64, operands ...[]float64) {
	var all [3][]float64
	copy(all[:], operands)
	definitions[op].run(dst, all[0], all[1], all[2])
}

func (k *kernel) run(dst, a, b, c []float64) {
	switch {
	case k.binary != nil:
		k.binary(dst, a, b)
	case k.unary != nil:
		k.unary(dst, a)
	default:
		k.ternary(dst, a, b, c)
	}
}

// Value applies the operation to numbers, with the same bits as its kernel.
func (op Op) Value(operands ...float64) float64 {
	switch op { // these are correctly rounded, so the scalar instruction matches the kernel
	case Add:
		return operands[0] + operands[1]
	case Sub:
		return operands[0] - operands[1]
	case Mul:
		return operands[0] * operands[1]
	case Div:
		return operands[0] / operands[1]
	case Neg:
		return -operands[0]
	}
	scratch := new([4]float64)
	copy(scratch[1:], operands)
	definitions[op].run(scratch[0:1], scratch[1:2], scratch[2:3], scratch[3:4])
	return scratch[0]
}
