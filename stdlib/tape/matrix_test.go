package tape

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

// differentiateAtPoint returns the outputs and the row-major Jacobian at point.
func differentiateAtPoint(t *testing.T, b *Builder, outputs []Node, point []float64) (y, jacobian []float64) {
	t.Helper()
	y, jacobian = make([]float64, len(outputs)), make([]float64, len(outputs)*len(point))
	e := testutil.Must(b.Compile(newNumberedSignature(len(point), len(outputs)), outputs)).NewEvaluator()
	if err := e.Jacobian(t.Context(), model.BroadcastPoint(point), nil, model.BroadcastPoint(y), model.BroadcastPoint(jacobian)); err != nil {
		t.Fatal(err)
	}
	return y, jacobian
}

func assertNear(t *testing.T, name string, actual, expected []float64) {
	t.Helper()
	for i, e := range expected {
		if !(math.Abs(actual[i]-e) <= 1e-9*(1+math.Abs(e))) {
			t.Fatalf("%s[%d] is %v, expected %v", name, i, actual[i], e)
		}
	}
}

func TestFactorizationsMatchClosedForms(t *testing.T) {
	for n := 1; n <= 6; n++ {
		point := newNormalBlock(rand.New(rand.NewPCG(uint64(n), 2)), 1, n*n)[0]
		if n > 1 {
			point[0] = 0 // needs a row exchange
		}
		a, b := mat.NewDense(n, n, point), NewBuilder(n*n, 0)
		rows := slices.Collect(slices.Chunk(b.Inputs(), n))
		var inverse, cofactors mat.Dense
		if err := inverse.Inverse(a); err != nil {
			t.Fatal(err)
		}
		cofactors.Scale(mat.Det(a), inverse.T())
		y, gradient := differentiateAtPoint(t, b, []Node{b.Determinant(rows)}, point)
		assertNear(t, "determinant", y, []float64{mat.Det(a)})
		assertNear(t, "gradient of the determinant", gradient, cofactors.RawMatrix().Data)

		unit := slices.Repeat([][]Node{{b.Const(0)}}, n)
		unit[0] = []Node{b.Const(1)}
		y, jacobian := differentiateAtPoint(t, b, slices.Concat(b.Solve(rows, unit)...), point)
		assertNear(t, "solution", y, mat.Col(nil, 0, &inverse))
		for index, derivative := range jacobian {
			assertNear(t, "derivative of the solution", []float64{derivative}, []float64{-inverse.At(index/(n*n), index/n%n) * y[index%n]})
		}

		// The diagonal of the Cholesky factor of A A' has the product |det A|.
		gram, volume := make([][]Node, n), b.Const(math.Copysign(1, mat.Det(a)))
		for i := range n * n {
			gram[i/n] = append(gram[i/n], b.LinearCombination(rows[i/n], rows[i%n]))
		}
		lower, _ := b.Cholesky(gram)
		for i, row := range lower {
			volume = b.Apply(Mul, volume, row[i])
		}
		y, gradient = differentiateAtPoint(t, b, []Node{volume}, point)
		assertNear(t, "volume", y, []float64{mat.Det(a)})
		assertNear(t, "gradient of the volume", gradient, cofactors.RawMatrix().Data)
	}
}

func TestFactorizationsOfInvalidMatrices(t *testing.T) {
	b := NewBuilder(4, 0)
	rows := slices.Collect(slices.Chunk(b.Inputs(), 2))
	lower, _ := b.Cholesky(rows)
	for _, point := range [][]float64{{1, 2, 2, 1}, {2, 1, 0.5, 2}} {
		if y, _ := differentiateAtPoint(t, b, lower[0][:1], point); !math.IsNaN(y[0]) {
			t.Errorf("the Cholesky factor of %v starts with %v, expected NaN", point, y[0])
		}
	}
	if y, _ := differentiateAtPoint(t, b, b.Solve(rows, rows)[0], []float64{0.1, 0.3, 0.7, 2.1}); !math.IsNaN(y[0]) {
		t.Errorf("a singular system has the solution %v, expected NaN", y)
	}
	for _, p := range [][]float64{{0, 2, 0, 3}, {0, 0, 2, 3}, {2, 3, 0, 0}, {1, 2, 2, 4}} {
		y, gradient := differentiateAtPoint(t, b, []Node{b.Determinant(rows)}, p)
		assertNear(t, "singular determinant and gradient", append(y, gradient...), []float64{0, p[3], -p[2], -p[1], p[0]})
	}
}

// recordRegression returns a nonlinear sum over the rows of a product, in which branches mask NaN terms.
func recordRegression(b *Builder, predictions []Node) Node {
	total := b.Const(0)
	for _, u := range predictions[1:] {
		total = b.plus(total, b.Apply(Select, b.Apply(Less, b.Const(0), u), b.Apply(Mul, u, b.Apply(Sqrt, u)), b.Const(0)))
	}
	return total
}

func TestProductMatchesExpandedTerms(t *testing.T) {
	const rowCount, columnCount = 1100, 5
	random, b := rand.New(rand.NewPCG(3, 3)), NewBuilder(columnCount, 0)
	matrix, points := newNormalBlock(random, 1, rowCount*columnCount)[0], newNormalBlock(random, columnCount, 19)
	x := b.Inputs()
	x[1] = b.Apply(Exp, x[1])
	var expanded []Node
	for row := range slices.Chunk(matrix, columnCount) {
		expanded = append(expanded, b.MultiplyConstant(row, x)...)
	}
	whole := b.MultiplyConstant(matrix, x)
	if b.getProduct(whole[0]) == nil || b.getProduct(expanded[0]) != nil {
		t.Fatal("expected one operation for the matrix, and scalar operations for a row")
	}
	// The results are forward-mode and reverse-mode Jacobians, a gradient, and a Hessian.
	var results [2][]float64
	for i, predictions := range [][]Node{whole, expanded} {
		total := []Node{recordRegression(b, predictions)}
		p := testutil.Must(b.Compile(newNumberedSignature(columnCount, 1), total))
		assertNativeMatchesKernels(t, testutil.Must(p.getJacobianCode(t.Context())).code, points)
		_, gradient, err := b.CallJacobian(t.Context(), p, b.Inputs())
		if err != nil {
			t.Fatal(err)
		}
		for _, outputs := range [][]Node{predictions, predictions[:2], total, gradient[:1], gradient} {
			y, jacobian := differentiateAtPoint(t, b, outputs, points.Point(nil, 0))
			results[i] = slices.Concat(results[i], y, jacobian)
		}
	}
	assertNear(t, "result", results[0], results[1])
}

// BenchmarkRegressionGradient differentiates a normal likelihood with 5,000 rows and 24 coefficients.
func BenchmarkRegressionGradient(bench *testing.B) {
	random, b := rand.New(rand.NewPCG(4, 4)), NewBuilder(25, 0)
	x, total := b.Inputs(), b.Const(0)
	for _, mean := range b.MultiplyConstant(newNormalBlock(random, 1, 5000*24)[0], x[1:]) {
		total = b.plus(total, NormalDensity(b, b.Const(random.NormFloat64()), []Node{mean, x[0]}))
	}
	benchmarkGradient(bench, b, total)
}
