package golang_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
)

var loopProgramCount = flag.Int("loop-programs", 100, "how many generated funcs with input-dependent control flow to compare with compiled Go")

// loopPrelude declares what every generated func uses.
const loopPrelude = `import ("errors"; "math"; "sort")
type particle struct { position, speed float64; bounces int }
func (p *particle) advance(dt float64) { p.position += dt * p.speed; if p.position > 1 { p.speed *= -0.8; p.position = 1; p.bounces++ } }
func (p particle) energy() float64 { return math.Tanh(p.speed*p.speed + p.position) }
func checkedRoot(x float64) (float64, error) { if x < 0 { return 0, errors.New("negative") }; return math.Sqrt(x + 0.1), nil }
func rotated(v []float64, k float64) []float64 { return []float64{v[1], math.Sin(v[2] + k), v[0]} }
func kepler(m float64) float64 {
	for e := m; ; {
		step := (e - 0.4*math.Sin(e) - m) / (1 - 0.4*math.Cos(e))
		if e -= step; math.Abs(step) < 1e-13 { return e }
	}
}
func bisect(f func(float64) float64, lo, hi float64) float64 {
	for hi-lo > 1e-14 { if middle := (lo + hi) / 2; f(middle) > 0 { hi = middle } else { lo = middle } }
	return lo
}
func wrap(x float64, n int) int { return (int(math.Floor(x))%n + n) % n }
func findKnot(x float64) int { return sort.SearchFloat64s([]float64{-1.1, -0.3, 0.45, 1.2}, x) }
`

// loopGrammar maps each placeholder to its alternatives. A number is at most about 4 in magnitude, so that every loop
// ends and no derivative is large. In a statement, @ is a number that is unique to it.
var loopGrammar = map[string][]string{
	"leaf":     {"x", "y", "a", "b", "a", "b", "0.7", "-1.3", "v[0]", "v[2]", "grid[1]", "p.speed", "p.energy()"},
	"variable": {"a", "b", "a", "b", "v[1]", "v[«index»]", "grid[«index»]", "p.position"},
	"index":    {"0", "2", "wrap(2.1*«leaf»+0.15, 3)", "(n%3+3)%3", "findKnot(«leaf»)%3"},
	"number": {
		"«leaf»", "«leaf»", "math.Sin(«number» + «number»)", "math.Tanh(«number» * «number»)", "(«number» - «leaf»)/2", "table[«index»]", "v[«index»]",
		"grid[«index»]", "math.Cos(float64(n))", "min(«number», 0.9)", "math.Atan(kepler(«number»))", "scale(«number»)",
	},
	"condition": {
		"«number» < «leaf»+0.11", "«leaf» >= 0.21", "(«condition» && «condition»)", "(«condition» || «condition»)", "!(«condition»)", "flag", "n%2 == 0",
		"math.Floor(«leaf»+0.23) == 0", "math.Log(«leaf»+0.01) < -0.5", "p.bounces > 0", "«leaf» != 0.7",
	},
	"simple": {
		"«variable» = «number»", "«variable» = «number»", "a, b = b, «number»", "n++", "n -= int(«number»*1.7 + x)", "flag = «condition»", "p.advance(math.Abs(«number»)/3)",
		"v = rotated(v, «number»)", "v, w = w, v", "grid = [3]float64{«leaf», grid[0], «leaf»}", "nudge(«number»)", "copy(w, v)",
		"if r, err := checkedRoot(«number»); err == nil { a = r }", "if «condition» { return «number» + a }",
		"{ k := «number»; b = bisect(func(r float64) float64 { return r*r*r + r - k }, -3, 3) }",
	},
	"jump": {"if «condition» { break }", "if «condition» { continue }", "if «condition» { break outer }", "if «condition» { continue outer }", "if «condition» { return b }"},
	"branch": {
		"if «condition» {«block»}", "if «condition» {«block»} else if «condition» {«block»} else {«block»}",
		"switch «index» {\ncase 0:«block»fallthrough\ncase 1:«block»default:«block»}", "switch {\ncase «condition»:«block»case «condition»:«block»}",
	},
	"loop": {
		"for s@ := 0.6 + math.Abs(«number»); s@ > 0.31; s@ *= 0.6 {«block»}", "for i@ := 0; i@ < 7 && «condition»; i@++ {«block»}",
		"for range 1 + «index» {«block»}", "for _, e@ := range table {a = math.Sin(a + e@)«block»}", "for range 6 {«block»}",
		"for s@ := 0.0; ; {if s@ += 0.5 + math.Abs(«number»); s@ > 2.37 { break }«block»}",
	},
}

var placeholderPattern = regexp.MustCompile(`«\w+»`)

type loopGenerator struct {
	*rand.Rand
	statementCount int
}

func (g *loopGenerator) expand(name string, depth, loopDepth int) string {
	switch {
	case name == "block":
		text := "\n"
		for range 1 + g.IntN(3) {
			kinds := []string{"simple", "simple", "simple"}
			if loopDepth > 0 {
				kinds = append(kinds, "jump")
			}
			if depth < 2 {
				kinds = append(kinds, "branch", "loop", "loop")
			}
			text += g.expand(kinds[g.IntN(len(kinds))], depth+1, loopDepth) + "\n"
		}
		return text
	case name == "number" && depth > 4:
		name = "leaf"
	case name == "condition" && depth > 4:
		return "a < y"
	case name == "loop":
		loopDepth++
	}
	g.statementCount++
	template := strings.ReplaceAll(loopGrammar[name][g.IntN(len(loopGrammar[name]))], "@", fmt.Sprint(g.statementCount))
	return placeholderPattern.ReplaceAllStringFunc(template, func(placeholder string) string {
		if placeholder == "«block»" {
			return g.expand("block", depth, loopDepth)
		}
		return g.expand(strings.Trim(placeholder, "«»"), max(depth, 2)+1, loopDepth)
	})
}

// generateLoopFunc returns the declaration of a func of x and y, named g followed by seed.
func generateLoopFunc(seed int) string {
	g := &loopGenerator{Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
	loop := strings.Replace(g.expand("loop", 1, 0), "{", "{ if false { continue outer };", 1)
	return fmt.Sprintf(`func g%d(x, y float64) float64 {
a, b, n, flag, p := x/2, math.Cos(y), 1, x < y, &particle{speed: y}
v, w, grid, table := []float64{x, 0.5, y}, make([]float64, 3), [3]float64{y, x}, []float64{0.3, -0.8, 1.9}
scale, nudge := func(k float64) float64 { return math.Sin(k * b) }, func(k float64) { if k > a+0.01 { a = (a + k) / 2 } }
_, _, _, _ = flag, table, scale, nudge
%s
outer: %s
%s
return a + 2*b + 0.3*v[0] - 0.2*v[1] + 0.1*w[2] + grid[0] - grid[2] + p.energy() + float64(n)
}
`, seed, g.expand("simple", 1, 0), loop, g.expand("simple", 1, 0))
}

// loopDriver evaluates a compiled func on a stencil around each test point: the point, then each input -h, +h, -2h and +2h.
const loopDriver = `
func sample(g func(x, y float64) float64) string {
	var stencils [][]float64
	for i := range 12 {
		x, y, h := 2*math.Sin(1.7*float64(i+1)), 2*math.Cos(2.9*float64(i+1)), 1e-6
		stencils = append(stencils, []float64{x, y, g(x, y), g(x-h, y), g(x+h, y), g(x-2*h, y), g(x+2*h, y), g(x, y-h), g(x, y+h), g(x, y-2*h), g(x, y+2*h)})
	}
	text, _ := json.Marshal(stencils)
	return string(text)
}
`

func TestGeneratedLoopsMatchCompilerAndDifferences(t *testing.T) {
	t.Parallel()
	const perBinary = 250
	end, derivativeCount, reasons := *firstSeed+*loopProgramCount, 0, map[string]int{}
	if testing.Short() {
		end = *firstSeed + *loopProgramCount/10
	}
	for start := *firstSeed; start < end; start += perBinary {
		source, names := "package main\nimport \"encoding/json\"\n"+loopPrelude+loopDriver, []string{}
		for seed := start; seed < min(start+perBinary, end); seed++ {
			source += generateLoopFunc(seed) + fmt.Sprintf("func run%d() string { return sample(g%[1]d) }\n", seed)
			names = append(names, fmt.Sprint("run", seed))
		}
		in := runtime.New(runtime.Options{})
		if _, err := in.EvalGo(t.Context(), loopPrelude); err != nil {
			t.Fatal(renderError(err))
		}
		for i, output := range runCompiled(t, source, names) {
			var stencils [][]float64
			if err := json.Unmarshal([]byte(output), &stencils); err != nil {
				t.Fatalf("g%d: %v", start+i, err)
			}
			declaration := strings.Replace(generateLoopFunc(start+i), fmt.Sprint("g", start+i), "g", 1)
			v, err := in.Eval(t.Context(), declaration+"problem(g, normal([0.3, 0.5], sd=1), noise=1)")
			if err != nil {
				t.Fatalf("g%d: %v", start+i, renderError(err))
			}
			m := v.(*problem.Problem).Model
			reasons[m.Traits().BlackBox]++
			if reason := m.Traits().BlackBox; reason != "" && !strings.Contains(reason, "share storage") {
				t.Errorf("g%d is a black box: %s\n%s", start+i, reason, declaration)
			} else if count, err := compareWithStencils(t, m, stencils); err != nil {
				t.Errorf("g%d: %v\n%s", start+i, err, declaration)
			} else {
				derivativeCount += count
			}
		}
		t.Logf("%d derivatives compared so far; funcs by black-box reason: %v", derivativeCount, reasons)
	}
	if expected := 20 * (end - *firstSeed); derivativeCount < expected {
		t.Errorf("only %d derivatives could be compared; expected at least %d", derivativeCount, expected)
	}
}

// compareWithStencils checks the values of m, and its derivatives wherever a stencil is smooth. It returns the number of those.
func compareWithStencils(t *testing.T, m model.Model, stencils [][]float64) (derivativeCount int, err error) {
	// A value of bisect may differ by its bracket of 1e-14, which a difference with h = 1e-6 turns into 1e-8. The other
	// operations can amplify that by about 100.
	const h, valueTolerance, derivativeTolerance = 1e-6, 1e-10, 1e-4
	x, y, jacobian := model.NewBlock(2, len(stencils)), model.NewBlock(1, len(stencils)), model.NewBlock(2, len(stencils))
	for i, stencil := range stencils {
		x[0][i], x[1][i] = stencil[0], stencil[1]
	}
	if err := m.NewEvaluator().Jacobian(t.Context(), x, nil, y, jacobian); err != nil {
		return 0, err
	}
	for i, stencil := range stencils {
		center := stencil[2]
		if !(math.Abs(y[0][i]-center) <= valueTolerance*max(1, math.Abs(center))) {
			return 0, fmt.Errorf("the value at %v is %v; expected %v", stencil[:2], y[0][i], center)
		}
		for j := range 2 {
			probes := stencil[3+4*j:]
			difference := (probes[1] - probes[0]) / (2 * h)
			tolerance := derivativeTolerance * max(1, math.Abs(difference))
			if math.Abs(probes[3]-2*center+probes[2])/h > tolerance || math.Abs((probes[3]-probes[2])/(4*h)-difference) > tolerance/4 {
				continue
			}
			if derivativeCount++; !(math.Abs(jacobian[j][i]-difference) <= tolerance) {
				return 0, fmt.Errorf("derivative %d at %v is %v; expected %v", j, stencil[:2], jacobian[j][i], difference)
			}
		}
	}
	return derivativeCount, nil
}

// TestGeneratedProgramsTrace runs the general grammar through the tracer, with a checksum in place of the log. A tape is
// used only if it agrees with the interpreter.
func TestGeneratedProgramsTrace(t *testing.T) {
	t.Parallel()
	const checksum = `
func describe(values ...any) string { return "abcdef"[:len(values)] }
func checksum(values ...any) (s float64) {
	for i, v := range values {
		switch v := v.(type) {
		case float64: if v == v { s += math.Atan(v) * float64(i+1) }
		case int: s += float64(v % 1000)
		case uint8: s += float64(v)
		case uint64: s += float64(v % 1000)
		case string: s += float64(len(v))
		case bool: if v { s++ }
		case []float64: s += checksum(v[0], v[2])
		}
	}
	return s
}
`
	toChecksum := strings.NewReplacer("fmt.Sprintln", "checksum", "fmt.Sprintf", "describe", "fmt.Sprint", "describe", `log := ""`, "log := 0.0", "float64(len(log))", "log", "(log string)", "(log float64)")
	tracedCount, programCount := 0, *loopProgramCount/4
	for seed := *firstSeed; seed < *firstSeed+programCount; seed++ {
		script := toChecksum.Replace(generateProgram(seed)) + checksum + fmt.Sprintf("func g(x float64) float64 { return x + run%d() }", seed)
		if reason := buildModel(t, script, 1).Traits().BlackBox; reason == "" {
			tracedCount++
		} else if !strings.Contains(reason, "always panics") { // and then recovers, which the tracer leaves to the interpreter
			t.Errorf("program %d is a black box: %s", seed, reason)
		}
	}
	if 2*tracedCount < programCount {
		t.Errorf("%d of %d programs were traced; expected at least half", tracedCount, programCount)
	}
}
