package golang_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/traefik/yaegi/interp"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// buildModel returns the model of the script's g, with the given number of inputs.
func buildModel(tb testing.TB, script string, inputs int) model.Model {
	tb.Helper()
	v, err := runtime.New(runtime.Options{}).Eval(tb.Context(), fmt.Sprintf("import \"math\"\n%s\nproblem(g, normal(0.3 * ones(%d), sd=1), noise=1)", script, inputs))
	if err != nil {
		tb.Fatal(renderError(err))
	}
	return v.(*problem.Problem).Model
}

func TestTracedFuncsMatchPackageMath(t *testing.T) {
	t.Parallel()
	unary := func(f func(float64) float64) func(a, b float64) float64 {
		return func(a, b float64) float64 { return f(a * b) }
	}
	for formula, expected := range map[string]func(a, b float64) float64{
		"math.Abs(a*b)": unary(math.Abs), "math.Acos(a*b)": unary(math.Acos), "math.Asin(a*b)": unary(math.Asin), "math.Atan(a*b)": unary(math.Atan),
		"math.Atanh(a*b)": unary(math.Atanh), "math.Cbrt(a*b)": unary(math.Cbrt), "math.Cosh(a*b)": unary(math.Cosh), "math.Erf(a*b)": unary(math.Erf),
		"math.Erfc(a*b)": unary(math.Erfc), "math.Exp2(a*b)": unary(math.Exp2), "math.Log2(a*b)": unary(math.Log2), "math.Log10(a*b)": unary(math.Log10),
		"math.Trunc(a*b)": unary(math.Trunc), "math.Ceil(a*b)": unary(math.Ceil), "math.Tan(a*b)": unary(math.Tan), "math.Tanh(a*b)": unary(math.Tanh),
		"math.Atan2(a, b)": math.Atan2, "math.Dim(a, b)": math.Dim, "math.Hypot(a, b)": math.Hypot, "math.Mod(a, b)": math.Mod, "math.Pow(a, b)": math.Pow,
		"math.Hypot(a*1e200, b*1e200) / 1e200": math.Hypot, "math.Hypot(a*1e-200, b*1e-200) * 1e200": math.Hypot,
		"min(a, b, 1) - math.Max(a, -b)": func(a, b float64) float64 { return min(a, b, 1) - max(a, -b) },
		"func() float64 { s, c := math.Sincos(a); switch { case a > b && b >= 0: return s; case a <= -1: return c }; return b }()": func(a, b float64) float64 {
			if a > b && b >= 0 {
				return math.Sin(a)
			} else if a <= -1 {
				return math.Cos(a)
			}
			return b
		},
	} {
		m := buildModel(t, "func g(a, b float64) float64 { return "+formula+" }", 2)
		if reason := m.Traits().BlackBox; reason != "" {
			t.Errorf("%s is a black box: %s", formula, reason)
			continue
		}
		for _, x := range [][]float64{{0.7, 0.4}, {-2.3, 0.35}, {0.45, -1.7}, {-5.2, -1.5}, {3.1, 4.3}} {
			y, err := model.EvaluatePoint(t.Context(), m, x, nil)
			if exact := expected(x[0], x[1]); err != nil || math.IsNaN(y[0]) != math.IsNaN(exact) || math.Abs(y[0]-exact) > 1e-13*math.Abs(exact) {
				t.Errorf("%s at %v is %v (%v); expected %v", formula, x, y, err, exact)
			}
			if exact := expected(x[0], x[1]); !math.IsNaN(exact) {
				const h = 1e-6 // central differences are then accurate to about 1e-9
				derivative := (expected(x[0]+h, x[1]) - expected(x[0]-h, x[1])) / (2 * h)
				jacobian := model.NewBlock(2, 1)
				err := m.NewEvaluator().Jacobian(t.Context(), model.BroadcastPoint(x), nil, model.NewBlock(1, 1), jacobian)
				if err != nil || !(math.Abs(jacobian[0][0]-derivative) <= 1e-6*max(1, math.Abs(derivative))) {
					t.Errorf("the derivative of %s at %v is %v (%v); expected %v", formula, x, jacobian[0], err, derivative)
				}
			}
		}
	}
}

func TestRoundingMatchesPackageMathAtIntegerPowers(t *testing.T) {
	t.Parallel()
	for formula, expected := range map[string]func(float64) float64{
		"math.Floor(math.Cbrt(x))":    func(x float64) float64 { return math.Floor(math.Cbrt(x)) },
		"math.Ceil(math.Log2(x))":     func(x float64) float64 { return math.Ceil(math.Log2(x)) },
		"math.Trunc(math.Log10(x)+1)": func(x float64) float64 { return math.Trunc(math.Log10(x) + 1) },
		"math.Mod(math.Log2(x), 1)":   func(x float64) float64 { return math.Mod(math.Log2(x), 1) },
	} {
		m := buildModel(t, "func g(x float64) float64 { return "+formula+" }", 1)
		for k := 1.0; k <= 60; k++ {
			for _, x := range []float64{k * k * k, math.Pow(2, k), math.Pow(10, k)} {
				// A remainder keeps the error of the logarithm, a few ulp of at most 200; a wrong integer part would differ by 1.
				if y, err := model.EvaluatePoint(t.Context(), m, []float64{x}, nil); err != nil || !(math.Abs(y[0]-expected(x)) <= 1e-13) {
					t.Errorf("%s at %v is %v (%v); expected %v", formula, x, y, err, expected(x))
				}
			}
		}
	}
}

func TestBlackBoxReasons(t *testing.T) {
	t.Parallel()
	const setup = "import (\"errors\"; \"fmt\"; \"slices\"; \"sort\")\nv = [1, 2]; n = 0\ntype pair struct{ a, b float64 }\n" +
		"func (p *pair) grow() { p.a *= p.b }\nfunc dot(a, b []float64) (s float64) { for i := range a { s += a[i]*b[i] }; return }\n" +
		"func zero(a []float64) { a[0] = 0 }\nmodel twice(x) = 2 * x\n"
	for body, reason := range map[string]string{
		"p := pair{x, x}; p.grow(); return p.a":                                   "",
		"return dot(v, []float64{x, twice(x)}) + exp(x)":                          "",
		"w := slices.Clone(v); w[0] = x; zero(w[1:]); return slices.Max(w)":       "",
		"w := append([]float64(nil), v...); copy(w, v); w[0] = x; return sum(w)":  "",
		"m := map[int]float64{1: x}; f := func() { m[1] *= x }; f(); return m[1]": "",
		"n++; return x":                            "may change n",
		"zero(v); return x":                        "may change v",
		"w := v[1:]; p := &w[0]; *p = x; return x": "may change v",
		"rows := [][]float64{v}; for _, r := range rows { r[0]++ }; return x": "may change v",
		"f := zero; f(v); return x":                                              "may change v",
		"sort.Float64s(v); return x":                                             "may change v",
		"slices.Reverse(v); return x":                                            "may change v",
		"var a any = v; a.([]float64)[0] = 1; return x":                          "may change v",
		"get := func() []float64 { return v }; get()[0] = 1; return x":           "may change v",
		"fmt.Print(); return x":                                                  "may print",
		"return v[int(x*x)%2]":                                                   "",
		"return float64(float32(x))":                                             "converts to float32",
		"return math.Gamma(x)":                                                   "calls math.Gamma",
		"return float64(len(fmt.Sprint(x)))":                                     "calls fmt.Sprint",
		"return math.Float64frombits(math.Float64bits(x))":                       "calls math.Float64bits",
		"if (pair{x, 1}) == (pair{x, 1}) { return 1 }; return 0":                 "",
		"if x == 0 { return 1 }; return math.Expm1(x) / x":                       "",
		"if math.Log(x) > 0 { return 1 }; return 0":                              "",
		"for x > 1 { x /= 2 }; return x":                                         "",
		"if x > 100 { panic(errors.New(\"far\")) }; return x":                    "",
		"var w []float64; for x > 1 { x /= 2; w = append(w, x) }; return sum(w)": "length of a slice",
		"w := make([]float64, int(x*x)+1); return float64(len(w))":               "length of a slice",
		"s := \"a\"; if x > 0 { s = \"bc\" }; return float64(len(s))":            "a string",
		"return float64((int(x*x+2) << 60) % 7)":                                 "overflows an integer",
		"var f func(float64) float64; f = func(u float64) float64 { if u < 1 { return u }; return f(u / 2) }; return f(x)": "depth of a recursion",
		"w := []float64{x}; u := w; for x > 1 { x /= 2; u[0]++; if x < 9 { u = []float64{x} } }; return w[0]":              "share storage",
	} {
		actual := buildModel(t, setup+"func g(x float64) float64 { "+body+" }", 1).Traits().BlackBox
		if !strings.Contains(actual, reason) || reason == "" && actual != "" {
			t.Errorf("%s: the black-box reason is %q; expected %q", body, actual, reason)
		}
	}
}

func TestFuncOverTapeLimitIsBlackBox(t *testing.T) {
	if testing.Short() {
		t.Skip("records 5 million operations")
	}
	t.Parallel()
	const n, iterations, x = 100_000, 52, 0.7
	m := buildModel(t, fmt.Sprintf("func g(x float64) float64 { v := times(linspace(0, 1, %d).([]float64), x).([]float64); for range %d { v = sin(sin(sin(sin(v)))) }; return sum(v) }", n, iterations/4), 1)
	if reason := m.Traits().BlackBox; !strings.Contains(reason, "5 million operations") {
		t.Errorf("the black-box reason is %q; expected the operation limit", reason)
	}
	expected := 0.0
	for i := range n {
		v := x * float64(i) / (n - 1)
		for range iterations {
			v = math.Sin(v)
		}
		expected += v
	}
	// The naive sum of n terms is accurate to n ulp.
	if y, err := model.EvaluatePoint(t.Context(), m, []float64{x}, nil); err != nil || !(math.Abs(y[0]-expected) < n*0x1p-52*expected) {
		t.Errorf("the result is %v (%v); expected %v", y, err, expected)
	}
}

func TestReadOnlyColumnIsNotCopied(t *testing.T) {
	t.Parallel()
	v, err := runtime.New(runtime.Options{}).Eval(t.Context(), `t = table(a=[1, 2])
func shared() bool { a, _ := t.Numbers("a"); b, _ := t.Numbers("a"); return &a[0] == &b[0] }
shared()`)
	if v != true {
		t.Errorf("shared() = %v, %v; expected true", v, err)
	}
}

const (
	ishigamiInGo  = "func g(a, b, c float64) float64 { return math.Sin(a) + 7*math.Pow(math.Sin(b), 2) + 0.1*math.Pow(c, 4)*math.Sin(a) }"
	ishigamiModel = "model g(a, b, c) = sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)"
)

func ishigami(a, b, c float64) float64 {
	return math.Sin(a) + 7*math.Pow(math.Sin(b), 2) + 0.1*math.Pow(c, 4)*math.Sin(a)
}

func TestFuncAndModelGiveEqualTapeLengths(t *testing.T) {
	t.Parallel()
	fromGo, fromModel := buildModel(t, ishigamiInGo, 3).(*tape.Program), buildModel(t, ishigamiModel, 3).(*tape.Program)
	if fromGo.Len() != fromModel.Len() {
		t.Errorf("the func takes %d operations, and the model %d", fromGo.Len(), fromModel.Len())
	}
}

// BenchmarkIshigami measures the time per point of the Ishigami function as a model, as a traced func, as a black-box func,
// and on unmodified yaegi.
func BenchmarkIshigami(b *testing.B) {
	x, y := model.NewBlock(3, model.BlockSize), model.NewBlock(1, model.BlockSize)
	for j, column := range x {
		for i := range column {
			column[i] = math.Pi * math.Sin(float64(3*i+j))
		}
	}
	run := func(name string, block func() error) {
		b.Run(name, func(b *testing.B) {
			clear(y[0])
			for b.Loop() {
				if err := block(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*model.BlockSize), "ns/point")
			for i, actual := range y[0] {
				if expected := ishigami(x[0][i], x[1][i], x[2][i]); !(math.Abs(actual-expected) < 1e-13) {
					b.Fatalf("point %d gives %v; expected %v", i, actual, expected)
				}
			}
		})
	}
	for _, variant := range [][2]string{
		{"model", ishigamiModel}, {"traced", ishigamiInGo}, {"blackbox", strings.Replace(ishigamiInGo, "{", "{ _ = float32(a);", 1)},
	} {
		evaluator := buildModel(b, variant[1], 3).NewEvaluator()
		run(variant[0], func() error { return evaluator.Eval(b.Context(), x, nil, y) })
	}
	yaegi := interp.New(interp.Options{})
	if err := yaegi.Use(interp.Exports{"math/math": {"Sin": reflect.ValueOf(math.Sin), "Pow": reflect.ValueOf(math.Pow)}}); err != nil {
		b.Fatal(err)
	}
	if _, err := yaegi.Eval("import \"math\"\n" + ishigamiInGo); err != nil {
		b.Fatal(err)
	}
	f, err := yaegi.Eval("g")
	if err != nil {
		b.Fatal(err)
	}
	interpreted := f.Interface().(func(a, b, c float64) float64)
	run("yaegi", func() error {
		for i := range y[0] {
			y[0][i] = interpreted(x[0][i], x[1][i], x[2][i])
		}
		return nil
	})
}
