package vec

import (
	"flag"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

var samples = flag.Int("samples", 250, "random arguments in each range of the accuracy tests")

type sampler func(*rand.Rand) float64

func sampleUniform(lo, hi float64) sampler {
	return func(r *rand.Rand) float64 { return lo + (hi-lo)*r.Float64() }
}

// sampleBinades draws the binary exponent uniformly from lo to hi.
func sampleBinades(lo, hi int) sampler {
	return func(r *rand.Rand) float64 { return math.Ldexp(1+r.Float64(), lo+r.IntN(hi-lo+1)) }
}

func (s sampler) signed() sampler {
	return func(r *rand.Rand) float64 { return math.Copysign(s(r), r.Float64()-0.5) }
}

func (s sampler) plus(x float64) sampler { return func(r *rand.Rand) float64 { return x + s(r) } }

func sampleCount() int {
	if testing.Short() {
		return *samples / 10
	}
	return *samples
}

// The instruction sets agree bit for bit (TestSetsAgree), so testing one covers all.
func TestAccuracy(t *testing.T) {
	const o = oracle(192)
	one, pi := o.newFloat(1), oracle(1400).pi()
	quarterTurns := func(r *rand.Rand) float64 { return math.Floor(sampleBinades(0, 50)(r)) * (math.Pi / 2) }
	hardestAngle := func(*rand.Rand) float64 { return 6381956970095103 * 0x1p797 }
	angles := []sampler{sampleUniform(-7, 7), sampleBinades(-1074, 1023).signed(), sampleBinades(0, 40).signed(), quarterTurns, hardestAngle}
	positive := []sampler{sampleUniform(0, 3), sampleBinades(-1074, 1023), sampleBinades(-1074, -1020), sampleBinades(-53, -2).signed().plus(1)}
	exponents := []sampler{sampleUniform(-2, 2), sampleUniform(-750, 712), sampleUniform(709, 711), sampleUniform(-746, -706), sampleBinades(-1074, 4).signed()}
	sines := []sampler{sampleUniform(-1, 1), sampleBinades(-1074, -1).signed(), sampleBinades(-53, -2).plus(-1), sampleUniform(0.999, 1)}
	cosine := func(x *big.Float) *big.Float { return o.sqrt(o.sub(one, o.mul(x, x))) }
	sinh := func(x *big.Float) *big.Float {
		return o.div(o.sub(o.expm1(x), o.expm1(o.sub(o.newFloat(0), x))), o.newFloat(2))
	}
	cosh := func(x *big.Float) *big.Float { return o.div(o.add(o.exp(x), o.div(one, o.exp(x))), o.newFloat(2)) }
	for _, c := range []struct {
		name     string
		kernel   func(dst, a []float64)
		ranges   []sampler
		expected func(x *big.Float) *big.Float
	}{
		{"Exp", Exp, exponents, o.exp},
		{"Expm1", Expm1, exponents, o.expm1},
		{"Sinh", Sinh, exponents, sinh},
		{"Cosh", Cosh, exponents, cosh},
		{"Tanh", Tanh, exponents, func(x *big.Float) *big.Float { return o.div(sinh(x), cosh(x)) }},
		{"Log", Log, positive, o.log},
		{"Log10", Log10, positive, func(x *big.Float) *big.Float { return o.div(o.log(x), o.log(o.newFloat(10))) }},
		{"Log1p", Log1p, append(sines, positive...), func(x *big.Float) *big.Float { return o.log(oracle(1200).add(x, one)) }},
		{"Sin", Sin, angles, func(x *big.Float) *big.Float { sin, _ := o.sinCos(x, pi); return sin }},
		{"Cos", Cos, angles, func(x *big.Float) *big.Float { _, cos := o.sinCos(x, pi); return cos }},
		{"Tan", Tan, angles, func(x *big.Float) *big.Float { return o.div(o.sinCos(x, pi)) }},
		{"Atan", Atan, angles[:3], o.atan},
		{"Asin", Asin, sines, func(x *big.Float) *big.Float { return o.atan(o.div(x, cosine(x))) }},
		{"Acos", Acos, sines, func(x *big.Float) *big.Float { return o.mul(o.atan(o.div(cosine(x), o.add(one, x))), o.newFloat(2)) }},
		{"Erf", Erf, []sampler{sampleUniform(-7, 7), sampleUniform(0.5, 1.5), sampleBinades(-1074, 0).signed()}, func(x *big.Float) *big.Float {
			return o.mul(o.central(o.mul(x, o.sqrt(o.newFloat(2))), pi), o.newFloat(2))
		}},
		{"NormalCDF", NormalCDF, []sampler{sampleUniform(-4, 9), sampleUniform(-40, 0), sampleBinades(-70, 0).signed()}, func(x *big.Float) *big.Float {
			return o.cdf(x, pi)
		}},
		{"NormalQuantile", NormalQuantile, []sampler{sampleUniform(0, 1), sampleBinades(-1074, -2), sampleBinades(-1074, -990), sampleBinades(-16, -2),
			sampleBinades(-53, -3).signed().plus(0.5), sampleUniform(1-1e-3, 1)}, func(p *big.Float) *big.Float {
			x := o.newFloat(normalQuantileScalar(roundToFloat64(p))) // a Newton step squares its error
			return o.sub(x, o.div(o.sub(o.cdf(x, pi), p), o.density(x, pi)))
		}},
	} {
		random, worst, worstAt := rand.New(rand.NewPCG(1, 2)), 0.0, 0.0
		x, y := make([]float64, sampleCount()), make([]float64, sampleCount())
		for _, draw := range c.ranges {
			for i := range x {
				x[i] = draw(random)
			}
			c.kernel(y, x)
			for i := range x {
				if e := computeULPError(y[i], c.expected(o.newFloat(x[i]))); e > worst {
					worst, worstAt = e, x[i]
				}
			}
		}
		if t.Logf("%s: %.2f ulp", c.name, worst); worst > 4 {
			t.Errorf("%s(%v) has an error of %.3g ulp; expected at most 4", c.name, worstAt, worst)
		}
	}
}

func TestPowAccuracy(t *testing.T) {
	const o = oracle(192)
	random, worst := rand.New(rand.NewPCG(3, 4)), 0.0
	for _, base := range []sampler{sampleUniform(0, 3), sampleUniform(1.3, 1.5), sampleBinades(-1074, 1023), sampleBinades(-1074, -1023), sampleBinades(-52, -2).signed().plus(1)} {
		for _, logOfResult := range []sampler{sampleUniform(-2, 2), sampleUniform(-750, 712)} {
			for range sampleCount() {
				x := base(random)
				y := logOfResult(random) / logScalar(x)
				e := computeULPError(powScalar(x, y), o.exp(o.mul(o.log(o.newFloat(x)), o.newFloat(y))))
				if worst = max(worst, e); e >= 1 {
					t.Errorf("Pow(%v, %v) has an error of %.3g ulp; expected less than 1", x, y, e)
				}
			}
		}
	}
	t.Logf("Pow: %.2f ulp", worst)
}

func TestPowIsExactWhenRepresentable(t *testing.T) {
	check := func(x, y, expected float64) {
		if actual := powScalar(x, y); actual != expected {
			t.Fatalf("Pow(%v, %v) = %v; expected %v", x, y, actual, expected)
		}
	}
	for base := 2.0; base < 3000; base++ {
		for n, power := 0.0, 1.0; power < 1<<53; n, power = n+1, power*base {
			check(base, n, power)
			check(-base/8, n, math.Ldexp(power, -3*int(n))*(1-2*math.Mod(n, 2)))
			check(base*base, n/2, power)
		}
	}
	for n := -1074; n < 1024; n++ {
		check(2, float64(n), math.Ldexp(1, n))
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 400 * sampleCount() {
		x := sampleBinades(-1074, 1023).signed()(random)
		check(x, 1, x)
	}
}

func TestSpecialArgumentsAreExact(t *testing.T) {
	for i, c := range [][2]float64{
		{expScalar(0), 1}, {expScalar(1), math.E}, {logScalar(1), 0}, {logScalar(math.E), 1}, {logScalar(2), math.Ln2}, {cosScalar(0), 1}, {cosScalar(math.Pi), -1},
		{sinScalar(math.Pi / 2), 1}, {atanScalar(1), math.Pi / 4}, {asinScalar(1), math.Pi / 2}, {acosScalar(-1), math.Pi}, {acosScalar(1), 0},
		{coshScalar(0), 1}, {tanhScalar(30), 1}, {normalCDFScalar(0), 0.5}, {normalQuantileScalar(0.5), 0},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d is %v; expected %v", i, c[0], c[1])
		}
	}
	for n := -307; n <= 308; n++ {
		if actual := log10Scalar(math.Pow10(n)); actual != float64(n) {
			t.Errorf("Log10(1e%d) = %v", n, actual)
		}
	}
}
