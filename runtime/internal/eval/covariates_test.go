package eval

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// compiledScript is a script that defines the model g and the table data, with g compiled for data.
type compiledScript struct {
	env        *value.Env
	source     *Model
	compiled   model.Model
	data       *table.Table
	covariates model.Block
}

func compileScript(t testing.TB, script string) compiledScript {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, machine := compiledScript{env: &value.Env{Context: t.Context(), Session: &value.Session{Workers: 1}}}, New(nil)
	statements, err := lang.Parse(&lang.Source{Name: "test", Text: script})
	check(err)
	_, err = machine.Run(s.env, statements)
	check(err)
	g, _ := machine.Get("g")
	data, _ := machine.Get("data")
	s.source, s.data = g.(*Model), data.(*table.Table)
	s.compiled, err = s.source.Model(s.env, value.UseWith(nil, s.data))
	check(err)
	s.covariates, err = problem.ReadCovariates(s.compiled.Signature(), s.data)
	check(err)
	return s
}

// interpret runs the body on numbers, and returns its first output or NaN if it fails.
func (s compiledScript) interpret(x []float64, row int) float64 {
	arguments := []any{x[0], x[1]}
	for _, name := range s.compiled.Signature().Covariates {
		cell, _ := value.IndexField(s.data, &value.FieldSelector{Name: name}, []any{float64(row)})
		arguments = append(arguments, cell)
	}
	result, _ := s.source.Call(s.env, value.Args{Values: arguments})
	if a, ok := value.ArrayOf(result); ok && a.Len() > 0 {
		return a.Numbers[0]
	}
	return math.NaN()
}

func (s compiledScript) estimateSlope(x []float64, j, row int, step float64) float64 {
	above, below := slices.Clone(x), slices.Clone(x)
	above[j], below[j] = x[j]+step, x[j]-step
	return (s.interpret(above, row) - s.interpret(below, row)) / (2 * step)
}

// assertMatchesInterpreter compares the compiled model on all rows at once with the interpreter's values and central differences.
func (s compiledScript) assertMatchesInterpreter(t *testing.T) {
	t.Helper()
	const step = 1e-5
	x, rowCount, finiteCount := []float64{1.3, 0.4}, s.data.Len(), 0
	y, jacobian := model.NewBlock(1, rowCount), model.NewBlock(len(x), rowCount)
	if err := s.compiled.NewEvaluator().Jacobian(t.Context(), model.BroadcastPoint(x), s.covariates, y, jacobian); err != nil {
		t.Fatal(err)
	}
	for row := range rowCount {
		expected := s.interpret(x, row)
		if math.IsNaN(expected) && math.IsNaN(y[0][row]) {
			continue
		}
		if finiteCount++; !(math.Abs(y[0][row]-expected) <= 1e-7*math.Abs(expected)) {
			t.Errorf("row %d: value is %v; expected %v", row, y[0][row], expected)
		}
		for j := range x {
			slope := s.estimateSlope(x, j, row, step)
			tolerance := 1e-5 * (1 + math.Abs(slope))
			isSmooth := math.Abs(s.estimateSlope(x, j, row, step/2)-slope) <= tolerance // a generated program may be chaotic
			if isSmooth && !(math.Abs(jacobian[j][row]-slope) <= 2*tolerance) {
				t.Errorf("row %d: derivative %d is %v; expected %v", row, j, jacobian[j][row], slope)
			}
		}
	}
	if finiteCount == 0 {
		t.Error("every row failed")
	}
}

const studyScript = `
doses = table(ID=[2, 1, 2, 3, 2, 1], name=["b", "a", "b", "c", "b", "a"], TIME=[0, 1, 4, 2, 9, 6], AMT=[10, 20, 30, 40, 50, 60], route=["iv", "po", "po", "iv", "iv", "iv"])
subjects = table(ID=[3, 1, 2], WT=[70, 55, 82], sex=["m", "f", "m"])
data = table(ID=[1, 2, 2, 3, 7, 1], name=["a", "b", "b", "c", "z", "a"], other=["a", "a", "b", "y", "z", "q"], t=[5, 3, 12, 1, 4, 8], n=[0, 1, 2, 3, 2, 5])
v = [2, 3, 5, 7, 11]
m = [[1, 2, 3], [4, 5, 6], [7, 8, 10]]
model decay(y[1]; t, k) = -k * y[0]
model dosed(y[1]; t, k, name, n) { own = doses[doses.name == name]; return interp(t, own.TIME, own.AMT) - (n > 1 ? k : 2 * k) * y[0] }
model balance(x; a, label) = x^3 - (label == "a" ? a : 2 * a)
model g(a, k; ID, name, other, t, n) { %s }`

func TestCovariateExpressionsCompileToOneTape(t *testing.T) {
	for _, body := range []string{
		`return a * sum(doses[doses.ID == ID].AMT)`,
		`return a * sum(doses.AMT[name == doses.name]) + len(doses[doses.name != name])`,
		`own = doses[doses.ID == ID and doses.TIME < t]; return a * sum(own.AMT * exp(-k * (t - own.TIME)))`,
		`own = doses[doses.route == "iv" and doses.ID == ID]; return a * sum(own.AMT) + k * prod(own.TIME + k)`,
		`own = doses[doses.ID == ID]; past = own[own.TIME < t]; return a * past.AMT[len(past) - 1]`,
		`own = doses[doses.ID == ID]; return sum(own.route == "iv" ? a * own.AMT : k) + max(own.TIME) * min(k * own.AMT)`,
		`own = doses[doses.ID == ID]; return any(own.AMT > 45) and not all(own.TIME > 0) ? a : k * mean(own.AMT)`,
		`d = doses; d.TIME = d.TIME + k; own = d[d.ID == ID]; own.x = a * own.TIME; return sum(own[["x", "AMT"]].x)`,
		`return a * subjects[subjects.ID == ID].WT^k`,
		`s = subjects[subjects.ID == ID]; if s.sex == "m" { a *= s.WT }; return a * k`,
		`return sum(subjects[subjects.ID == ID].WT * doses[doses.ID == ID].AMT) * a`,
		`return name == "b" ? a : name == other ? k : a * k`,
		`label = n > 1 ? "b" : other; return a * sum(doses.name == label)`,
		`return a * v[n] + m[ID - 1, n] + sum(k * m[:, ID - 1]) + subjects[ID - 1].WT`,
		`return [a, k, a * k, 4][n] * v[floor(a + n)]`,
		`return subjects.sex[n] == "m" ? a : k`,
		`w = v; w[n] = a; return dot(w, w) + k * sum(v[1:n])`,
		`return sum(v[v > a * n]) * k`,
		`return ode(dosed, [a], t, args=[k, name, n], tol=1e-11)`,
		`return find_root(balance, 1, args=[a * k, other]) * t`,
		`own = doses[doses.ID == ID]; return interp(t - a, own.TIME, k * own.AMT)`,
		`own = doses[doses.name == name]; return ode(decay, [1], t, args=[k], tol=1e-12, events=table(time=own.TIME + k, amount=a * own.AMT, state=0))`,
	} {
		t.Run(body, func(t *testing.T) {
			s := compileScript(t, fmt.Sprintf(studyScript, body))
			if _, isTape := s.compiled.(*tape.Program); !isTape || s.compiled.Traits().BlackBox != "" {
				t.Errorf("compiled to %T with %s", s.compiled, s.compiled.Traits().DescribeDerivatives())
			}
			s.assertMatchesInterpreter(t)
		})
	}
}

func TestOtherCovariateExpressionsAreSpecialized(t *testing.T) {
	for body, expectedKey := range map[string]string{
		`return sum(a * ones(n)) * t + k`:                              "n",
		`return a * svdvals([[n, 1], [ID, 2]])[0] * t^k`:               "ID n",
		`assert ID != 3; return a * k * t`:                             "ID",
		`return a * sum(sort(doses[doses.name == name].AMT) * k) + t`:  "name",
		`return a * len(name + other) + k * n`:                         "name other",
		`w = zeros(n + 1); if n == 1 { w = ones(t) }; return a + w[0]`: "n",
	} {
		t.Run(body, func(t *testing.T) {
			s := compileScript(t, fmt.Sprintf(studyScript, body))
			specialized, ok := s.compiled.(*value.Specialization)
			if !ok {
				t.Fatalf("compiled to %T with %s", s.compiled, s.compiled.Traits().DescribeDerivatives())
			}
			if key := strings.Join(table.Gather(specialized.Signature().Covariates, specialized.KeyColumns), " "); key != expectedKey {
				t.Errorf("specialized on %q; expected %q", key, expectedKey)
			}
			s.assertMatchesInterpreter(t)
		})
	}
}

const populationScript = `
rows = 0..(20 * %d - 1)
doses = table(ID=mod(rows, %[1]d), TIME=rows / 100, AMT=rows + 2)
data = table(ID=[0, 7, 9], t=[3, 50, 100])
model g(a, k; ID, t) {
    own = doses[doses.ID == ID and doses.TIME + k < t]
    return a * sum(own.AMT * exp(-k * (t - own.TIME)))
}`

func TestSelectionCostIsLogarithmicInSubjectCount(t *testing.T) {
	small, large := compileScript(t, fmt.Sprintf(populationScript, 10)), compileScript(t, fmt.Sprintf(populationScript, 1000))
	if few, many := small.compiled.(*tape.Program).Len(), large.compiled.(*tape.Program).Len(); many > few+100 {
		t.Errorf("an evaluation takes %d operations for 10 subjects and %d for 1,000", few, many)
	}
	large.assertMatchesInterpreter(t)
}

func BenchmarkCompileSelection(b *testing.B) {
	for _, subjectCount := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(subjectCount), func(b *testing.B) {
			for b.Loop() {
				compileScript(b, fmt.Sprintf(populationScript, subjectCount))
			}
		})
	}
}
