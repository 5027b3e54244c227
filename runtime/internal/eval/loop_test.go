package eval

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestLoopsCompileToOneTape(t *testing.T) {
	for body, isRecorded := range map[string]bool{
		`s = 0; for i in 1..n { s += a * k^i }; return s`:                                                                              true,
		`s = a; for i in 1..subjects[subjects.ID == ID].WT { s += k / i }; return s`:                                                   true,
		`s = a; for i in ID..n { s += k * v[i - 1] }; return s`:                                                                        true,
		`w = zeros(5); for i in 0..n - 1 { w[i] = a^i }; return dot(w, v) * k`:                                                         true,
		`x = t; while abs(x^2 - a * t) > 1e-13 { x -= (x^2 - a * t) / (2 * x) }; return x * k`:                                         true,
		`x = t; for i in 1..100 { step = (x^3 - a) / (3 * x^2); x -= step; if abs(step) < 1e-14 { break } }; return x`:                 true,
		`x = a; while true { x *= 1 + k; if x > t { return x - t } }`:                                                                  true,
		`x = a; if n > 1 { while x < t { x += k * (n - 1) } }; return x`:                                                               true,
		`x = a; if n < 2 { return k }; while x < t { x += k * (n - 1) }; return x`:                                                     true,
		`s = 0; for i in 1..n { for j in 1..i { if j == 2 { continue }; s += a * j; if s > 9 { return k } } }; return s`:               true,
		`s = 0; for row in doses[doses.ID == ID] { if row.TIME > t { break }; s += a * row.AMT * exp(-k * (t - row.TIME)) }; return s`: false,
		`for i in 0..4 { if v[i] > a * n { return k * i } }; return a`:                                                                 false,
		`if t < 4 { return k }; if log(t - 4) > a { return a }; return a * k`:                                                          false,
		`x = a; for i in 1..30 { x += sum(ones(i)) * k / 50; if x > t { break } }; return x`:                                           false,
	} {
		t.Run(body, func(t *testing.T) {
			s := compileScript(t, fmt.Sprintf(studyScript, body))
			if program, isTape := s.compiled.(*tape.Program); !isTape || program.Traits().BlackBox != "" {
				t.Fatalf("compiled to %T with %s", s.compiled, s.compiled.Traits().DescribeDerivatives())
			} else if program.CallsLoop() != isRecorded {
				t.Errorf("CallsLoop is %v; expected %v", !isRecorded, isRecorded)
			}
			s.assertMatchesInterpreter(t)
		})
	}
}

func TestMillionStepsAreNotUnrolled(t *testing.T) {
	s := compileScript(t, "data = table(); model g(x, k) { for i in 1..1e6 { x = x - k * x * 1e-6 }; return x }")
	if operationCount := s.compiled.(*tape.Program).Len(); operationCount > 1000 {
		t.Errorf("the tape has %d operations", operationCount)
	}
	y, err := model.EvaluatePoint(t.Context(), s.compiled, []float64{3, 2}, nil)
	if expected := 3 * math.Exp(1e6*math.Log1p(-2e-6)); err != nil || math.Abs(y[0]-expected) > 1e-11 {
		t.Errorf("the result is %v, %v; expected %v", y, err, expected)
	}
}

// generateBlock returns random statements on the variables x and y, with loops that all end.
func generateBlock(random *rand.Rand, depth int, isInLoop bool) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var statements []string
	for range 1 + random.IntN(3) {
		condition := fmt.Sprintf("sin(%s * %.3f + t) > %.2f", pick("x", "y", "n"), 1+random.Float64(), random.Float64()-0.3)
		switch kind := random.IntN(8); {
		case kind < 2 || depth == 0:
			statements = append(statements, pick("x += sin(y) / 3", "y = y / 2 + k", "x, y = y, x + a / 5"))
		case kind == 2:
			statements = append(statements, fmt.Sprintf("if %s { %s } else { %s }", condition, generateBlock(random, depth-1, isInLoop), generateBlock(random, depth-1, isInLoop)))
		case kind == 3:
			statements = append(statements, fmt.Sprintf("for i%d in 1..%s { %s }", depth, pick("2", "n", "20"), generateBlock(random, depth-1, true)))
		case kind == 4:
			statements = append(statements, fmt.Sprintf("c%d = 0; while c%[1]d < 4 and %s { c%[1]d += 1; %[3]s }", depth, condition, generateBlock(random, depth-1, true)))
		case isInLoop:
			statements = append(statements, fmt.Sprintf("if %s { y += 0.1; %s }", condition, pick("break", "continue", "break", "continue", "return x * y")))
		default:
			statements = append(statements, fmt.Sprintf("if %s { return x - y }", condition))
		}
	}
	return strings.Join(statements, "; ")
}

func TestRandomControlFlowMatchesInterpreter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		body := "x = a; y = k; " + generateBlock(random, 3, false) + "; return x + 2 * y"
		t.Run(body, func(t *testing.T) {
			s := compileScript(t, fmt.Sprintf(studyScript, body))
			if _, isTape := s.compiled.(*tape.Program); !isTape {
				t.Errorf("compiled to %T with %s", s.compiled, s.compiled.Traits().DescribeDerivatives())
			}
			s.assertMatchesInterpreter(t)
		})
	}
}

func TestAppendInALoopAllocatesLinearly(t *testing.T) {
	measureBytes := func(count int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		compileScript(t, fmt.Sprintf(`model g(x) = x; v = []; labels = []; data = table()
			for i in 1..%d { v = append(v, i); labels = append(labels, "a"); data = append(data, x=v[i - 1], label="b") }`, count))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := measureBytes(1000), measureBytes(10_000); many > 12*few {
		t.Errorf("1,000 appends allocate %d bytes, and 10,000 allocate %d", few, many)
	}
}
