package regress

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// readNISTRecords reads one of NIST's Statistical Reference Datasets. Without them the test is skipped.
func readNISTRecords(t *testing.T, name string) [][]string {
	file, err := os.Open(filepath.Join("../../../shared/data/nist", name+".csv"))
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("NIST's data are not in ../shared/data/nist")
	}
	records := testutil.Must(csv.NewReader(testutil.Must(file, err)).ReadAll())
	return testutil.Must(records, file.Close())
}

func parseColumn(records [][]string, column int) (values []float64) {
	for _, record := range records {
		values = append(values, testutil.Must(strconv.ParseFloat(record[column], 64)))
	}
	return values
}

type nistProblem struct {
	name, difficulty string
	linear           bool
	model            model.Model
	data             *table.Table
	parameters       [][]string // dataset, name, two starts, estimate, sd
	rss              float64
}

func loadNISTProblems(t *testing.T) (problems []nistProblem) {
	certified := readNISTRecords(t, "certified_parameters")
	for _, summary := range readNISTRecords(t, "certified_summary")[1:] {
		p := nistProblem{name: summary[0], linear: summary[1] == "linear", difficulty: summary[2], rss: testutil.Must(strconv.ParseFloat(summary[6], 64))}
		signature := model.Signature{Name: p.name, Outputs: []string{"y"}}
		for _, record := range certified {
			if record[0] == p.name {
				p.parameters, signature.Inputs = append(p.parameters, record), append(signature.Inputs, record[1])
			}
		}
		records, formula := readNISTRecords(t, p.name), summary[8]
		for j, name := range records[0] {
			values := parseColumn(records[1:], j)
			if name != "y" {
				signature.Covariates = append(signature.Covariates, name)
			} else if formula[:3] == "log" {
				tape.Log.Run(values, values)
			}
			p.data = testutil.Must(p.data.With(table.Column{Name: name, Numbers: values}))
		}
		p.model = compileFormulas(signature, formula[slices.Index([]byte(formula), '=')+1:])
		problems = append(problems, p)
	}
	return problems
}

// compileFormulas turns a formula for each output into a tape.
func compileFormulas(signature model.Signature, formulas ...string) model.Model {
	b := tape.NewBuilder(len(signature.Inputs), len(signature.Covariates))
	names, nodes := slices.Concat(signature.Inputs, signature.Covariates, []string{"pi"}), slices.Concat(b.Inputs(), b.Covariates(), []tape.Node{b.Const(math.Pi)})
	ops := map[string]tape.Op{
		"+": tape.Add, "-": tape.Sub, "*": tape.Mul, "/": tape.Div, "^": tape.Pow,
		"exp": tape.Exp, "sin": tape.Sin, "cos": tape.Cos, "atan": tape.Atan, "sqrt": tape.Sqrt,
	}
	var walk func(ast.Node) tape.Node
	walk = func(node ast.Node) tape.Node {
		switch n := node.(type) {
		case *ast.IntegerNode:
			return b.Const(float64(n.Value))
		case *ast.FloatNode:
			return b.Const(n.Value)
		case *ast.IdentifierNode:
			return nodes[slices.Index(names, n.Value)]
		case *ast.UnaryNode:
			return b.Apply(tape.Neg, walk(n.Node))
		case *ast.BinaryNode:
			return b.Apply(ops[n.Operator], walk(n.Left), walk(n.Right))
		case *ast.CallNode:
			return b.Apply(ops[n.Callee.String()], walk(n.Arguments[0]))
		}
		panic(node.String())
	}
	var outputs []tape.Node
	for _, formula := range formulas {
		outputs = append(outputs, walk(testutil.Must(parser.Parse(formula)).Node))
	}
	return testutil.Must(b.Compile(signature, outputs))
}

// countCorrectDigits returns the smallest log relative error, up to the given number of certified digits.
func countCorrectDigits(actual, expected []float64, certified float64) float64 {
	for j := range expected {
		certified = min(certified, -math.Log10(math.Abs(actual[j]/expected[j]-1)))
	}
	return certified
}

// TestNIST prints, under -v, the rows of the table in docs/regression.md.
func TestNIST(t *testing.T) {
	for _, p := range loadNISTProblems(t) {
		coef, se := parseColumn(p.parameters, 4), parseColumn(p.parameters, 5)
		if p.linear {
			testLinearNIST(t, p, coef, se)
			continue
		}
		row, seDigits := fmt.Sprintf("| %s | %s | %d |", p.name, p.difficulty, len(coef)), 11.0
		for start := 1; start <= 2; start++ {
			f, err := Fit(t.Context(), p.model, p.data, FitOptions{Start: parseColumn(p.parameters, 1+start)})
			if err != nil {
				t.Errorf("%s from start %d: %v", p.name, start, err)
				continue
			}
			correctDigits := countCorrectDigits(f.Coef, coef, 11)
			if !(correctDigits >= 6) || !f.Converged {
				t.Errorf("%s from start %d: %.1f digits, converged %v, coef %v", p.name, start, correctDigits, f.Converged, f.Coef)
			}
			row, seDigits = fmt.Sprintf("%s %.1f | %d%s |", row, correctDigits, f.Iterations, map[bool]string{true: "*"}[f.isRestarted]), min(seDigits, countCorrectDigits(f.SE, se, 11))
			// Lanczos1's residuals are 1e-13, so rounding alone moves their sum of squares in its third digit.
			if p.name != "lanczos1" && !(min(seDigits, countCorrectDigits([]float64{f.RSS}, []float64{p.rss}, 11)) >= 6) {
				t.Errorf("%s from start %d: se %v, rss %v", p.name, start, f.SE, f.RSS)
			}
		}
		t.Logf("%s %.1f |", row, seDigits)
	}
}

func testLinearNIST(t *testing.T, p nistProblem, coef, se []float64) {
	y, covariates := testutil.Must(p.data.Numbers("y")), model.Block{}
	for _, name := range p.model.Signature().Covariates {
		covariates = append(covariates, testutil.Must(p.data.Numbers(name)))
	}
	a := model.NewBlock(len(coef), len(y))
	if err := newRowEvaluator(LinearOptions{}.NewPool(t.Context()), p.model, covariates, len(y)).evaluate(coef, make([]float64, len(y)), a); err != nil {
		t.Fatal(err)
	}
	l := testutil.Must(FitLinear(t.Context(), a, y, nil, LinearOptions{}))
	correctDigits, seDigits := countCorrectDigits(l.Coef, coef, 15), countCorrectDigits(l.SE, se, 15)
	t.Logf("| %s | %d | %.1f | %.1f |", p.name, len(coef), correctDigits, seDigits)
	if expected := map[string]float64{"longley": 10, "filip": 7}[p.name]; !(correctDigits >= expected && seDigits >= expected) {
		t.Errorf("%s: %.1f digits of the coefficients and %.1f of their errors, expected %v", p.name, correctDigits, seDigits, expected)
	}
}
