package golang_test

import (
	"cmp"
	_ "embed"
	"fmt"
	"math"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

//go:embed solvers_test.go
var solversSource string

// assertCompiled checks that the script's g(x) is no black box, and compares it and its derivative with expected.
func assertCompiled(t *testing.T, script string, points []float64, tolerance float64, expected func(x float64) (y, derivative float64)) {
	t.Helper()
	m := buildModel(t, script, 1)
	if reason := m.Traits().BlackBox; reason != "" {
		t.Fatalf("g is a black box: %s", reason)
	}
	y, jacobian := model.NewBlock(1, len(points)), model.NewBlock(1, len(points))
	if err := m.NewEvaluator().Jacobian(t.Context(), model.Block{points}, nil, y, jacobian); err != nil {
		t.Fatal(err)
	}
	for i, x := range points {
		value, derivative := expected(x)
		if !(math.Abs(y[0][i]-value) <= tolerance*max(1, math.Abs(value)) && math.Abs(jacobian[0][i]-derivative) <= tolerance*max(1, math.Abs(derivative))) {
			t.Errorf("at x = %v the value is %v and the derivative %v; expected %v and %v", x, y[0][i], jacobian[0][i], value, derivative)
		}
	}
}

// Each script computes the square root. The tolerance is for differences, which replace the chain rule in some.
func TestIterationsHaveTheRootsDerivative(t *testing.T) {
	t.Parallel()
	const newton = "for math.Abs(r*r-x) > 1e-13*x { r = (r + x/r) / 2 }"
	for name, script := range map[string]string{
		"Newton from a start that may be the root": "func g(x float64) float64 { r := x; " + newton + "; return r }",
		"bisection to a tolerance":                 "func g(x float64) float64 { lo, hi := 0.0, x+1; for hi-lo > 1e-12 { m := (lo+hi)/2; if m*m < x { lo = m } else { hi = m } }; return lo }",
		"bisection with a fixed count":             "func g(x float64) float64 { lo, hi := 0.0, 9.0; for range 45 { m := (lo+hi)/2; if m*m < x { lo = m } else { hi = m } }; return lo }",
		"secant method": `func g(x float64) float64 {
			a, b := 0.0, x+1
			for i := 0; i < 99 && math.Abs(b-a) > 1e-13; i++ { a, b = b, b-(b*b-x)*(b-a)/(b*b-a*a) }
			return b }`,
		"golden section": `func g(x float64) float64 {
			f := func(r float64) float64 { return math.Abs(r*r - x) }
			a, b := 0.0, 9.0
			for b-a > 1e-12 { if c, d := b-(b-a)/math.Phi, a+(b-a)/math.Phi; f(c) < f(d) { b = d } else { a = c } }
			return a }`,
		"conditional swap of buffers": `func g(x float64) float64 {
			r, trial := []float64{9}, []float64{0}
			for damping := 1.0; math.Abs(r[0]*r[0]-x) > 1e-13*x; {
				trial[0] = r[0] - damping*(r[0]*r[0]-x)/(2*r[0])
				if math.Abs(trial[0]*trial[0]-x) < math.Abs(r[0]*r[0]-x) { r, trial, damping = trial, r, 1 } else { damping /= 2 }
			}
			return r[0] }`,
		"goto": "func g(x float64) float64 { r := 2.0\nagain:\nif math.Abs(r*r-x) < 1e-13*x { goto done }\nr = (r + x/r) / 2\ngoto again\ndone:\nreturn r }",
		"errors": `import ("errors"; "fmt")
			var errNegative = errors.New("negative")
			func solve(x float64) ([]float64, error) {
				if x < 0 { return nil, errNegative }
				r := []float64{2}
				for i := 0; i < 50; i++ {
					next := []float64{(r[0] + x/r[0]) / 2}
					if math.Abs(next[0]-r[0]) < 1e-13 { return next, nil }
					r = next
				}
				return nil, fmt.Errorf("no convergence at %v", x)
			}
			func g(x float64) (float64, error) { r, err := solve(x); if err != nil { return 0, fmt.Errorf("solve: %w", err) }; return r[0], nil }`,
		"closure": "func build(tolerance float64) func(float64) float64 { return func(x float64) float64 { r := 2.0; for math.Abs(r*r-x) > tolerance*x { r = (r + x/r) / 2 }; return r } }\ng := build(1e-13)",
		"method value": "type solver struct{ start float64 }\nfunc (s *solver) solve(x float64) float64 { r := s.start; " + newton + "; return r }\n" +
			"g := (&solver{2}).solve",
		"interface and func variables": "type starter interface{ start() float64 }\ntype fixed float64\nfunc (f fixed) start() float64 { return float64(f) }\n" +
			"var s starter = fixed(2)\nsteps := []func(float64) float64{math.Abs}\nfunc g(x float64) float64 { r := steps[0](s.start()); " + newton + "; return r }",
		"called from a model": "func root(x, r float64) float64 { " + newton + "; return r }\nmodel g(x) = root(x, 2)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assertCompiled(t, script, []float64{0.02, 0.7, 1, 2.5, 4, 30}, 1e-7, func(x float64) (float64, float64) { return math.Sqrt(x), 0.5 / math.Sqrt(x) })
		})
	}
}

func TestClosureIsTracedAfterGarbageCollection(t *testing.T) {
	t.Parallel()
	in := runtime.New(runtime.Options{})
	if _, err := in.Eval(t.Context(), "func build(k float64) func(float64) float64 { return func(x float64) float64 { return k * x * x * x } }\n"+
		"var all []func(float64) float64\nfor k := range 200 { all = append(all, build(float64(k))) }\ng := all[7]"); err != nil {
		t.Fatal(renderError(err))
	}
	goruntime.GC()
	if v, err := in.Eval(t.Context(), "jacobian(g, [3])[0, 0]"); v != 189.0 { // differences would not be exact
		t.Errorf("the derivative is %v (%v); expected 189", v, err)
	}
}

func TestIndexingAndEqualityCompile(t *testing.T) {
	t.Parallel()
	const squares = "knots = (0..199)^2\n"
	interpolate := func(x float64) (float64, float64) { k := math.Floor(x); return k*k + (2*k+1)*(x-k), 2*k + 1 }
	for _, script := range []string{
		"func g(x float64) float64 { i := int(x); return knots[i] + (x-float64(i))*(knots[i+1]-knots[i]) }",
		"func g(x float64) float64 { i := 0; for float64(i+1) <= x { i++ }; return knots[i] + (x-float64(i))*(knots[i+1]-knots[i]) }",
		"func g(x float64) float64 { for i := range knots[1:] { if x < float64(i+1) { return knots[i] + (x-float64(i))*(knots[i+1]-knots[i]) } }; panic(\"far\") }",
		"import \"sort\"\nfunc g(x float64) float64 { i := sort.SearchFloat64s(knots, x*x) - 1; return knots[i] + (x-float64(i))*(knots[i+1]-knots[i]) }",
	} {
		assertCompiled(t, squares+script, []float64{0.25, 1.5, 17.9, 150.01}, 1e-14, interpolate)
	}
	for _, guard := range []string{"x == 0", "math.Abs(x) < 1e-9", "x*x < 1e-18", "-1e-9 < x && x < 1e-9"} {
		assertCompiled(t, "func g(x float64) float64 { if "+guard+" { return 1 }; return math.Expm1(x) / x }", []float64{0, 1}, 1e-8,
			func(x float64) (float64, float64) { return 1 + x*(math.E-2), 0.5 + x/2 })
	}
}

func TestPivotingAndBufferSwapsCompile(t *testing.T) {
	t.Parallel()
	assertCompiled(t, `func g(x float64) float64 { // the determinant, by elimination with row exchanges
		a, determinant := [][]float64{{x, 1, 0}, {1, x, 1}, {0, 1, x}}, 1.0
		for k := range a {
			p := k
			for i := k + 1; i < 3; i++ { if math.Abs(a[i][k]) > math.Abs(a[p][k]) { p = i } }
			if p != k { a[k], a[p], determinant = a[p], a[k], -determinant }
			determinant *= a[k][k]
			for _, row := range a[k+1:] { f := row[k] / a[k][k]; for j := range row { row[j] -= f * a[k][j] } }
		}
		return determinant }`, []float64{0.2, -0.7, 1.2, 3}, 1e-13, func(x float64) (float64, float64) { return x*x*x - 2*x, 3*x*x - 2 })

	// A sine is an eigenvector of the explicit scheme for the heat equation.
	const stepCount = 20_000
	eigenvalue := 2*math.Cos(math.Pi/40) - 2
	assertCompiled(t, fmt.Sprintf(`func g(x float64) float64 {
		u, next := make([]float64, 41), make([]float64, 41)
		for i := 1; i < 40; i++ { u[i] = math.Sin(math.Pi * float64(i) / 40) }
		for range %d {
			for i := 1; i < 40; i++ { next[i] = u[i] + x*(u[i-1]-2*u[i]+u[i+1]) }
			u, next = next, u
		}
		return u[20] }`, stepCount), []float64{0.001, 0.01}, 1e-10, func(x float64) (float64, float64) {
		return math.Pow(1+x*eigenvalue, stepCount), stepCount * eigenvalue * math.Pow(1+x*eigenvalue, stepCount-1)
	})
}

func TestSortCompiles(t *testing.T) {
	t.Parallel()
	for _, length := range []int{1, 2, 5, 8, 23} {
		script := fmt.Sprintf(`import "slices"
			func g(x float64) (s float64) {
				v := make([]float64, %d)
				for i := range v { v[i] = math.Sin(x * float64(i+1)) }
				slices.Sort(v)
				for rank, e := range v { s += float64(rank+1) * e }
				return s }`, length)
		assertCompiled(t, script, []float64{0.3, 1.1, 2.7, 5.9}, 1e-12, func(x float64) (y, derivative float64) {
			var frequencies []float64
			for i := range length {
				frequencies = append(frequencies, float64(i+1))
			}
			slices.SortFunc(frequencies, func(a, b float64) int { return cmp.Compare(math.Sin(a*x), math.Sin(b*x)) })
			for rank, frequency := range frequencies {
				y, derivative = y+float64(rank+1)*math.Sin(frequency*x), derivative+float64(rank+1)*frequency*math.Cos(frequency*x)
			}
			return y, derivative
		})
	}
}

func TestLengthsFromCovariatesCompile(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		"y := d[1]; for range int(d[0]) { y *= x[0] }; return y",
		"powers := []float64{1, x[0], x[0] * x[0], x[0] * x[0] * x[0]}; return d[1] * powers[int(d[0])]",
		"y := d[1]; for range make([]int, int(d[0])) { y *= x[0] }; return y",
	} {
		v, err := runtime.New(runtime.Options{}).Eval(t.Context(), "func g(x, d []float64) float64 { "+body+" }\n"+
			"problem(g, normal([2], sd=1), noise=1, data=table(n=[1, 3, 0, 3], scale=[1, 2, 3, 4]))")
		if err != nil {
			t.Fatal(renderError(err))
		}
		m, y, jacobian := v.(*problem.Problem).Model, model.NewBlock(1, 4), model.NewBlock(1, 4)
		err = m.NewEvaluator().Jacobian(t.Context(), model.Block{{2}}, model.Block{{1, 3, 0, 3}, {1, 2, 3, 4}}, y, jacobian)
		if actual, expected := fmt.Sprint(m.Traits().BlackBox, y, jacobian, err), "[[2 16 3 32]] [[1 24 0 48]] <nil>"; actual != expected {
			t.Errorf("%s: the result is %s; expected %s", body, actual, expected)
		}
	}
}

func TestMillionStepsAreNotUnrolled(t *testing.T) {
	t.Parallel()
	const script = "func g(x float64) float64 { y := 1.0; for i := 0; i < 1_000_000; i++ { y += 1e-6 * x * y }; return y }"
	if length := buildModel(t, script, 1).(*tape.Program).Len(); length > 50 {
		t.Errorf("the tape has %d operations; expected at most 50", length)
	}
	assertCompiled(t, script, []float64{0.5}, 1e6*0x1p-52, func(x float64) (float64, float64) {
		y := math.Exp(1e6 * math.Log1p(1e-6*x))
		return y, y / (1 + 1e-6*x)
	})
}

func TestLoopInUntakenBranchDoesNotRun(t *testing.T) {
	t.Parallel()
	points := append(slices.Repeat([]float64{-1.5}, 99), 2.5)
	assertCompiled(t, "func countDown(x float64) float64 { for math.Abs(x) > 1 { x-- }; return x }\nmodel g(x) = x > 0 ? countDown(x) : 3 * x", points, 1e-15,
		func(x float64) (float64, float64) {
			if x > 0 {
				return 0.5, 1
			}
			return 3 * x, 3
		})
}

func TestFailuresAffectOnlyTheirPoints(t *testing.T) {
	t.Parallel()
	for script, cause := range map[string]string{
		"func g(x float64) float64 { n := 0; for x < 8 { x *= 2; n++ }; return float64(n) }":                                         "the loop at input:3:37 never ends",
		"func g(x float64) float64 { if x < 0 { for {} }; return 2 }":                                                                "never ends",
		"func g(x float64) (float64, error) { if x < 0 { return 0, fmt.Errorf(\"%v is negative\", x) }; return 2, nil }":             "-1 is negative",
		"func at(x float64) float64 { return []float64{0, 1, 2}[int(x)] }\nmodel g(x) = x > 100 ? at(x - 200) : (x < 9 ? at(x) : 0)": "index out of range",
	} {
		evaluator, y := buildModel(t, "import \"fmt\"\n"+script, 1).NewEvaluator(), model.NewBlock(1, 2)
		if err := evaluator.Eval(t.Context(), model.Block{{2, -1}}, nil, y); err != nil || y[0][0] != 2 || !math.IsNaN(y[0][1]) {
			t.Errorf("%s: the values are %v (%v); expected 2 and NaN", script, y[0], err)
		} else if actual := fmt.Sprint(evaluator.Cause(1)); !strings.Contains(actual, cause) {
			t.Errorf("%s: the cause is %q; expected %q", script, actual, cause)
		}
	}
	m := buildModel(t, "func g(x float64) float64 { return []float64{0, 1, 2}[int(x)] }", 1)
	if _, err := model.EvaluatePoint(t.Context(), m, []float64{3}, nil); !model.IsFatal(err) || !strings.Contains(err.Error(), "index out of range") {
		t.Errorf("the error is %v; expected a fatal one for the index", err)
	}
}

func TestRightHandSidesWithBranchesAndLoops(t *testing.T) {
	t.Parallel()
	// 100 infusions of 0.01 time units in a span of 2,400, which only located switches can find.
	const rate, lag, end = 0.01, 0.25, 2400
	expected := 0.0
	for k := range 100 {
		expected += 2 / rate * -math.Expm1(-rate*0.01) * math.Exp(-rate*(end-24*float64(k)-lag-0.01))
	}
	for _, loop := range []string{
		"for _, start := range doses { if t >= start && t < start+0.01 { state.input[0] += 2 } }",
		"for k := 0; k < 100; k++ { start := 24 * float64(k); if t < start { break }; if t < start+0.01 { infuse() } }",
		"if k := int(t / 24); t >= 0 && t-doses[min(k, 99)] < 0.01 { infuse() }",
	} {
		assertCompiled(t, `doses = 24 * (0..99)
			func rates(y, d []float64) []float64 {
				t, state := d[0]-d[2], struct{ input []float64 }{make([]float64, 1)}
				infuse := func() { state.input[0] = 2 }
				`+loop+`
				return []float64{state.input[0] - d[1]*y[0]}
			}
			model g(x) = ode(rates, [0], 2400, args=[0.01, x])[0]`, []float64{lag}, 1e-7, func(float64) (float64, float64) { return expected, rate * expected })
	}
	// y' is the number of whole units in y, plus 1, so that y = 2 is reached at the time 1.5 - y(0).
	m := buildModel(t, `func rates(y, d []float64) []float64 { speed := 1.0; for u := y[0]; u >= 1; u-- { speed++ }; return []float64{speed} }
		model g(x) = ode(rates, [x], 1.4)[0]`, 1)
	jacobian := model.NewBlock(1, 1)
	if err := m.NewEvaluator().Jacobian(t.Context(), model.Block{{0.3}}, nil, model.NewBlock(1, 1), jacobian); err != nil || !(math.Abs(jacobian[0][0]-3) < 1e-3) {
		t.Errorf("the derivative across jumps in a loop is %v (%v); expected 3", jacobian[0][0], err)
	}
}

type solverCase struct {
	name     string
	compiled func(a, b float64) float64
	mean, sd [2]float64
}

var solverCases = []solverCase{
	{"solveKepler", solveKepler, [2]float64{1, 0.5}, [2]float64{0.1, 0.05}},
	{"integrateLogistic", integrateLogistic, [2]float64{1, 2}, [2]float64{0.1, 0.2}},
	{"solveFin", solveFin, [2]float64{1, 3}, [2]float64{0.1, 0.3}},
}

func TestSolversMatchCompiledGo(t *testing.T) {
	t.Parallel()
	for _, c := range solverCases {
		m := buildModel(t, solversSource[strings.Index(solversSource, "func "):]+"g = "+c.name, 2)
		if reason := m.Traits().BlackBox; reason != "" {
			t.Errorf("%s is a black box: %s", c.name, reason)
		}
		random, x, y := rand.New(rand.NewPCG(1, 2)), model.NewBlock(2, 300), model.NewBlock(1, 300)
		for j, column := range x {
			for i := range column {
				column[i] = c.mean[j] + c.sd[j]*random.NormFloat64()
			}
		}
		if err := m.NewEvaluator().Eval(t.Context(), x, nil, y); err != nil {
			t.Fatal(err)
		}
		for i, actual := range y[0] {
			if expected := c.compiled(x[0][i], x[1][i]); !(math.Abs(actual-expected) < 1e-12) {
				t.Fatalf("%s at point %d is %v; expected %v", c.name, i, actual, expected)
			}
		}
	}
}

// BenchmarkSolvers compares, on one worker, propagate through each solver in a script with the compiled solver in a loop
// that draws its own inputs.
func BenchmarkSolvers(b *testing.B) {
	const pointCount = 100_000
	for _, c := range solverCases {
		runCompiledLoop := func() (mean float64) {
			random := rand.New(rand.NewPCG(1, 2))
			for range pointCount {
				mean += c.compiled(c.mean[0]+c.sd[0]*random.NormFloat64(), c.mean[1]+c.sd[1]*random.NormFloat64()) / pointCount
			}
			return mean
		}
		in := runtime.New(runtime.Options{Workers: 1})
		if _, err := in.EvalGo(b.Context(), solversSource); err != nil {
			b.Fatal(renderError(err))
		}
		statement := fmt.Sprintf("propagate(%s, normal([%v, %v], sd=[%v, %v]), n=%d).mean", c.name, c.mean[0], c.mean[1], c.sd[0], c.sd[1], pointCount)
		expected := runCompiledLoop()
		for name, run := range map[string]func() float64{"compiled": runCompiledLoop, "script": func() float64 {
			v, err := in.Eval(b.Context(), "sum("+statement+")")
			if err != nil {
				b.Fatal(renderError(err))
			}
			return v.(float64)
		}} {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					if mean := run(); !(math.Abs(mean/expected-1) < 0.003) { // at least 6 standard errors
						b.Fatalf("the mean is %v; expected %v", mean, expected)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*pointCount), "ns/point")
			})
		}
	}
}
