package vec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mathext"
)

// kernelCase is a kernel and its scalar reference function.
type kernelCase struct {
	name      string
	arity     int
	run       func(s instructionSet, dst []float64, x [3][]float64)
	reference func(a, b, c float64) float64
	exact     bool // the reference is bit-exact
}

func newUnaryCase(name string, kernel func(instructionSet, []float64, []float64), f func(float64) float64, exact bool) kernelCase {
	return kernelCase{name, 1, func(s instructionSet, dst []float64, x [3][]float64) { kernel(s, dst, x[0]) },
		func(a, _, _ float64) float64 { return f(a) }, exact}
}

func newBinaryCase(name string, kernel func(s instructionSet, dst, a, b []float64), f func(a, b float64) float64) kernelCase {
	return kernelCase{name, 2, func(s instructionSet, dst []float64, x [3][]float64) { kernel(s, dst, x[0], x[1]) },
		func(a, b, _ float64) float64 { return f(a, b) }, name != "Pow"}
}

func newTernaryCase(name string, kernel func(s instructionSet, dst, a, b, c []float64), f func(a, b, c float64) float64) kernelCase {
	return kernelCase{name, 3, func(s instructionSet, dst []float64, x [3][]float64) { kernel(s, dst, x[0], x[1], x[2]) }, f, true}
}

func selectOrNaN(condition bool, a, b, then, otherwise float64) float64 {
	switch {
	case math.IsNaN(a) || math.IsNaN(b):
		return math.NaN()
	case condition:
		return then
	}
	return otherwise
}

func listKernelCases() []kernelCase {
	return []kernelCase{
		newUnaryCase("Copy", instructionSet.copy, func(a float64) float64 { return a }, true),
		newUnaryCase("Neg", instructionSet.neg, func(a float64) float64 { return -a }, true),
		newUnaryCase("Sign", instructionSet.sign, func(a float64) float64 { return selectOrNaN(a == 0, a, 0, 0, math.Copysign(1, a)) }, true),
		newUnaryCase("Abs", instructionSet.abs, math.Abs, true),
		newUnaryCase("Floor", instructionSet.floor, math.Floor, true),
		newUnaryCase("Ceil", instructionSet.ceil, math.Ceil, true),
		newUnaryCase("Sqrt", instructionSet.sqrt, math.Sqrt, true),
		newUnaryCase("Exp", instructionSet.exp, math.Exp, false),
		newUnaryCase("Expm1", instructionSet.expm1, math.Expm1, false),
		newUnaryCase("Log", instructionSet.log, func(a float64) float64 { return math.Log2(a) * math.Ln2 }, false),
		newUnaryCase("Log1p", instructionSet.log1p, math.Log1p, false),
		newUnaryCase("Log10", instructionSet.log10, func(a float64) float64 { return math.Log2(a) * math.Ln2 / math.Ln10 }, false),
		newUnaryCase("Sin", instructionSet.sin, math.Sin, false),
		newUnaryCase("Cos", instructionSet.cos, math.Cos, false),
		newUnaryCase("Tan", instructionSet.tan, math.Tan, false),
		newUnaryCase("Asin", instructionSet.asin, math.Asin, false),
		newUnaryCase("Acos", instructionSet.acos, math.Acos, false),
		newUnaryCase("Atan", instructionSet.atan, math.Atan, false),
		newUnaryCase("Sinh", instructionSet.sinh, math.Sinh, false),
		newUnaryCase("Cosh", instructionSet.cosh, math.Cosh, false),
		newUnaryCase("Tanh", instructionSet.tanh, math.Tanh, false),
		newUnaryCase("Erf", instructionSet.erf, math.Erf, false),
		newUnaryCase("NormalCDF", instructionSet.normalCDF, func(a float64) float64 { return math.Erfc(-a/math.Sqrt2) / 2 }, false),
		newUnaryCase("NormalQuantile", instructionSet.normalQuantile, func(p float64) float64 {
			if !(p >= 0 && p <= 1) {
				return math.NaN()
			} else if p == 5e-324 { // package math's logarithm is inaccurate for subnormals
				return -38.4674056171443
			}
			return mathext.NormalQuantile(p)
		}, false),
		newBinaryCase("Add", instructionSet.add, func(a, b float64) float64 { return a + b }),
		newBinaryCase("Sub", instructionSet.sub, func(a, b float64) float64 { return a - b }),
		newBinaryCase("Mul", instructionSet.mul, func(a, b float64) float64 { return a * b }),
		newBinaryCase("Div", instructionSet.div, func(a, b float64) float64 { return a / b }),
		newBinaryCase("Min", instructionSet.min, func(a, b float64) float64 { return min(a, b) }),
		newBinaryCase("Max", instructionSet.max, func(a, b float64) float64 { return max(a, b) }),
		newBinaryCase("Less", instructionSet.less, func(a, b float64) float64 { return selectOrNaN(a < b, a, b, 1, 0) }),
		newBinaryCase("LessEqual", instructionSet.lessEqual, func(a, b float64) float64 { return selectOrNaN(a <= b, a, b, 1, 0) }),
		newBinaryCase("Equal", instructionSet.equal, func(a, b float64) float64 { return selectOrNaN(a == b, a, b, 1, 0) }),
		newBinaryCase("Pow", instructionSet.pow, func(a, b float64) float64 {
			if a == 5e-324 && math.Abs(b) < 2 {
				return math.Exp2(-1074 * b)
			}
			return math.Pow(a, b)
		}),
		newTernaryCase("Select", instructionSet.choose, func(a, b, c float64) float64 { return selectOrNaN(a != 0, a, 0, b, c) }),
		newTernaryCase("MulAdd", instructionSet.mulAdd, func(a, b, c float64) float64 { return float64(a*b) + c }),
		newTernaryCase("MulSub", instructionSet.mulSub, func(a, b, c float64) float64 { return float64(a*b) - c }),
		newTernaryCase("MulMul", instructionSet.mulMul, func(a, b, c float64) float64 { return a * b * c }),
		newTernaryCase("AddMul", instructionSet.addMul, func(a, b, c float64) float64 { return (a + b) * c }),
		newTernaryCase("SubMul", instructionSet.subMul, func(a, b, c float64) float64 { return (a - b) * c }),
	}
}

// forEachInstructionSet runs test on every instruction set that this processor supports.
func forEachInstructionSet(t *testing.T, test func(t *testing.T, s instructionSet)) {
	for s := portable; s <= active; s++ {
		if hasNEON && s != portable && s != neon {
			continue
		}
		t.Run(s.String(), func(t *testing.T) { test(t, s) })
	}
}

func isIdentical(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

func listSpecialValues() []float64 {
	values := []float64{math.NaN()}
	for _, x := range []float64{0, 5e-324, 0x1p-1022, 1e-20, 0.3, 0.5, 1, 2, 2.5, 3, 30, 705, 800, 1e10, 1<<53 - 1, 1e300, math.MaxFloat64, math.Inf(1)} {
		values = append(values, x, -x)
	}
	return values
}

func TestSpecialValues(t *testing.T) {
	values := listSpecialValues()
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for _, k := range listKernelCases() {
			var x [3][]float64
			for i := range int(math.Pow(float64(len(values)), float64(k.arity))) {
				for j := range x {
					x[j], i = append(x[j], values[i%len(values)]), i/len(values)
				}
			}
			dst := make([]float64, len(x[0]))
			k.run(s, dst, x)
			for i, actual := range dst {
				expected := k.reference(x[0][i], x[1][i], x[2][i])
				isClose := !k.exact && expected != 0 && math.Abs(actual/expected-1) < 1e-12 // the accuracy of package math
				if !isIdentical(actual, expected) && !isClose {
					t.Errorf("%s%v = %v; expected %v", k.name, []float64{x[0][i], x[1][i], x[2][i]}[:k.arity], actual, expected)
				}
			}
		}
	})
}

// Every length, broadcast pattern and aliasing must give the bits of the portable set at length 1, and write only dst.
func TestSetsAgree(t *testing.T) {
	const guard, sentinel = 9, 12345.0
	values, lengths := listSpecialValues(), []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 71, 256}
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		random := rand.New(rand.NewPCG(7, 8))
		draws := []sampler{sampleUniform(0, 1), sampleUniform(0, 1), sampleUniform(-40, 40), sampleBinades(-1074, 1023).signed(), func(r *rand.Rand) float64 {
			if r.IntN(12) == 0 {
				return values[r.IntN(len(values))]
			}
			return r.Float64()
		}}
		check := func(k kernelCase, n, pattern, alias int) {
			buffer := slices.Repeat([]float64{sentinel}, n+2*guard)
			dst, expected, draw := buffer[guard:guard+n], slices.Clone(buffer), draws[random.IntN(len(draws))]
			var x [3][]float64
			for j := range x {
				switch x[j] = make([]float64, n+random.IntN(2)); {
				case pattern>>j&1 == 1:
					x[j] = []float64{0}
				case j == alias:
					x[j] = dst
				}
				for i := range x[j] {
					x[j][i] = draw(random)
				}
			}
			for i := range n {
				k.run(portable, expected[guard+i:][:1], [3][]float64{sliceFrom(x[0], i), sliceFrom(x[1], i), sliceFrom(x[2], i)})
			}
			if k.run(s, dst, x); !slices.EqualFunc(buffer, expected, isIdentical) {
				t.Fatalf("%s at length %d, pattern %b, alias %d:\n  actual %v\nexpected %v", k.name, n, pattern, alias, buffer, expected)
			}
		}
		for _, k := range listKernelCases() {
			for _, n := range lengths {
				for pattern := range 1 << k.arity {
					for round := range max(sampleCount()/20, 4) {
						check(k, n, pattern, round%(k.arity+1)-1)
					}
				}
			}
		}
	})
}

func TestShortOperandPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("an operand of length 5 was read for 9 elements")
		}
	}()
	Add(make([]float64, 9), make([]float64, 9), make([]float64, 5, 9))
}

func TestScalarOperands(t *testing.T) {
	dst, table := make([]float64, 11), []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 1 << 51, 1<<52 - 1}
	for _, mask := range []uint64{0, 0xabcdef0123456} {
		words := make([]uint64, len(table))
		Xor(words, table, mask|0x7ff<<52) // as floats, these are infinite or NaN
		XorUnit(dst, table, mask)
		for i, actual := range dst {
			if expected := table[i] ^ mask | 0x7ff<<52; words[i] != expected {
				t.Errorf("Xor gave %x; expected %x", words[i], expected)
			}
			if expected := (float64(table[i]^mask) + 0.5) / (1 << 52); actual != expected {
				t.Errorf("XorUnit gave %v; expected %v", actual, expected)
			}
		}
	}
	a := make([]float64, len(dst))
	allocations := testing.AllocsPerRun(3, func() {
		Fill(a, 3)
		Affine(dst, a, 2, 1)
		Axpy(dst, -4, a)
		Mod(dst, dst, []float64{3})
	})
	if allocations > 0 || !slices.Equal(dst, slices.Repeat([]float64{1}, len(dst))) {
		t.Errorf("(3*2 + 1 - 4*3) mod 3 gave %v with %v allocations", dst, allocations)
	}
}

func TestScalarKernels(t *testing.T) {
	const euler = 0.57721566490153286061
	actual := make([]float64, 12)
	Digamma(actual[:3], []float64{1, 0.5, -0.5})
	Lgamma(actual[3:6], []float64{0.5, 5, -0.5})
	Atan2(actual[6:9], []float64{1}, []float64{1, 0, -1})
	Mod(actual[9:], []float64{7, -7, 7.5}, []float64{3, 3, -2})
	for i, expected := range []float64{-euler, -euler - 2*math.Ln2, 2 - euler - 2*math.Ln2, math.Log(math.SqrtPi), math.Log(24),
		math.Log(2 * math.SqrtPi), math.Pi / 4, math.Pi / 2, 3 * math.Pi / 4, 1, 2, -0.5} {
		if !(math.Abs(actual[i]-expected) < 4e-15) {
			t.Errorf("case %d is %v; expected %v", i, actual[i], expected)
		}
	}
}

func BenchmarkElementwise(b *testing.B) {
	for _, k := range listKernelCases() {
		for _, n := range []int{1, 13, 256} {
			b.Run(fmt.Sprintf("%s/%d", k.name, n), func(b *testing.B) {
				dst, x := Make(n), [3][]float64{Make(n), Make(n), Make(n)}
				var g Generator
				for _, operand := range x {
					g.Uniform(operand)
				}
				for b.Loop() {
					k.run(active, dst, x)
				}
				if expected := k.reference(x[0][n-1], x[1][n-1], x[2][n-1]); !(math.Abs(dst[n-1]-expected) <= 1e-12*math.Abs(expected)) {
					b.Fatalf("the result is %v; expected %v", dst[n-1], expected)
				}
			})
		}
	}
}

func TestPolygammaMatchesClosedForms(t *testing.T) {
	const zeta2, zeta3 = math.Pi * math.Pi / 6, 1.2020569031595942854
	for _, c := range []struct{ x, order, expected float64 }{
		{1, 1, zeta2}, {2, 1, zeta2 - 1}, {0.5, 1, 3 * zeta2}, {-0.5, 1, 3*zeta2 + 4}, {-1.5, 1, 3*zeta2 + 4 + 4.0/9},
		{1, 2, -2 * zeta3}, {-0.5, 2, 16 - 14*zeta3}, {1e12, 1, 1e-12 + 0.5e-24}, {-1e-30, 1, 1e60},
		{-1e12 - 0.5, 1, 6*zeta2 - 1e-12}, {-3, 1, math.Inf(1)}, {math.Inf(1), 1, 0},
	} {
		actual := []float64{0}
		if Polygamma(actual, []float64{c.x}, []float64{c.order}); actual[0] != c.expected && !(math.Abs(actual[0]/c.expected-1) < 1e-14) {
			t.Errorf("Polygamma(%v) of order %v is %v; expected %v", c.x, c.order, actual[0], c.expected)
		}
	}
}
