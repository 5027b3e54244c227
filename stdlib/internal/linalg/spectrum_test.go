package linalg

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/gonum"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

var trials = flag.Int("trials", 1000, "random matrices to decompose")

// newOrthonormal returns the first cols columns of a product of three Householder reflections.
func newOrthonormal(rows, cols int) *mat.Dense {
	q := mat.NewDense(rows, cols, nil)
	for j := range cols {
		q.Set(j, j, 1)
	}
	for k := range 3 {
		v := mat.VecDenseCopyOf(newRandomMatrix(rows, cols+3).ColView(k))
		var image mat.VecDense
		image.MulVec(q.T(), v)
		q.RankOne(q, -2/mat.Dot(v, v), v, &image)
	}
	return q
}

// listSpectra returns named lists of n values in [0, 1], largest first.
func listSpectra(n int) map[string][]float64 {
	all := map[string][]float64{}
	for name, f := range map[string]func(fraction float64) float64{
		"even":      func(fraction float64) float64 { return 1 - fraction },
		"graded":    func(fraction float64) float64 { return math.Pow(1e-20, fraction) },
		"equal":     func(float64) float64 { return 1 },
		"half rank": func(fraction float64) float64 { return max(1-2*fraction, 0) },
		"zero":      func(float64) float64 { return 0 },
	} {
		for i := range n {
			all[name] = append(all[name], f(float64(i)/float64(n)))
		}
	}
	return all
}

// computeCompensatedGram returns q'q by compensated summation, since a naive sum down a tall column has a larger error
// than the decomposition.
func computeCompensatedGram(q *mat.Dense) *mat.Dense {
	rows, cols := q.Dims()
	columns, terms, product := mat.DenseCopyOf(q.T()), make([]float64, rows), mat.NewDense(cols, cols, nil)
	product.Apply(func(i, j int, _ float64) float64 {
		return floats.SumCompensated(floats.MulTo(terms, columns.RawRowView(i), columns.RawRowView(j)))
	}, product)
	return product
}

func checkSVD(t *testing.T, name string, a mat.Matrix, expected []float64) {
	t.Helper()
	n, largest := len(expected), expected[0]
	tolerance := 2e-15 * math.Sqrt(float64(n)+4)
	actual := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) {
		values, err := SingularValues(pool, a)
		return mat.NewDense(1, n, values), err
	})
	assertMatrixClose(t, name+": SingularValues", actual, mat.NewDense(1, n, expected), tolerance*largest)
	u, values, v, err := SVD(parallel.Pool{}, a)
	if err != nil {
		t.Fatal(name, err)
	}
	assertMatrixClose(t, name+": SVD's values", Diagonal(values), Diagonal(expected), 2*tolerance*largest)
	assertMatrixClose(t, name+": U S V'", multiplyWithGonum(u, Diagonal(values), v.T()), a, 2*tolerance*largest)
	assertMatrixClose(t, name+": U'U", computeCompensatedGram(u), Identity(n), 2*tolerance)
	assertMatrixClose(t, name+": V'V", computeCompensatedGram(v), Identity(n), 2*tolerance)
}

func TestKnownSingularValues(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {5, 1}, {2, 2}, {3, 3}, {11, 3}, {9, 8}, {17, 17}, {70, 41}, {105, 103}, {300, 270}, {14000, 33}, {66000, 2}} {
		m, n := size[0], size[1]
		if shouldSkip(10 * m * n * n) {
			continue
		}
		left, right := newOrthonormal(m, n), newOrthonormal(n, n)
		for name, expected := range listSpectra(n) {
			a := multiplyWithGonum(left, Diagonal(expected), right)
			if checkSVD(t, fmt.Sprint(name, size), a, expected); m < 100 {
				checkSVD(t, fmt.Sprint(name, size, " transposed"), a.T(), expected)
			}
		}
	}
}

func TestSingularValuesOfDegenerateMatrices(t *testing.T) {
	for _, scale := range []float64{1, 1e300, 1e-300} {
		for _, n := range []int{2, 3, 30} {
			expected := make([]float64, n)
			expected[0] = scale * float64(n)
			checkSVD(t, fmt.Sprint("all ", scale), mat.NewDense(n, n, slices.Repeat([]float64{scale}, n*n)), expected)
		}
	}
	checkSVD(t, "zero rows", mat.NewDense(3, 3, []float64{1, 2, 2, 0, 0, 0, 0, 0, 0}), []float64{3, 0, 0})
	checkSVD(t, "a zero column", mat.NewDense(3, 2, []float64{0, 3, 0, 0, 0, 4}), []float64{5, 0})
	checkSVD(t, "a shift", mat.NewDense(3, 3, []float64{0, 2, 0, 0, 0, 1, 0, 0, 0}), []float64{2, 1, 0})
	// Column scales far apart must not lose the small value, which is the determinant over the large one.
	graded := mat.NewDense(2, 2, []float64{3e60, 1e-60, 4e60, 2e-60})
	_, jacobi, _, _ := SVD(parallel.Pool{}, graded)
	reduced, _ := SingularValues(parallel.Pool{}, graded)
	if math.Abs(jacobi[1]/4e-61-1) > 1e-14 || math.Abs(reduced[1]/4e-61-1) > 1e-14 {
		t.Errorf("the small singular values are %v and %v; expected 4e-61", jacobi[1], reduced[1])
	}
}

// With equal rows, as in an intercept column, the rounding errors of a column sum all have the same sign.
func TestSingularValuesOfManyEqualRows(t *testing.T) {
	for _, size := range [][2]int{{4000, 5}, {70001, 5}, {300000, 8}, {20000, 20}} {
		m, n := size[0], size[1]
		expected := mat.NewDense(1, n, nil)
		expected.Set(0, 0, 0.1*math.Sqrt(float64(m*n)))
		actual := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) {
			values, err := SingularValues(pool, mat.NewDense(m, n, slices.Repeat([]float64{0.1}, m*n)))
			return mat.NewDense(1, n, values), err
		})
		assertMatrixClose(t, fmt.Sprint(size), actual, expected, 50*num.Epsilon*expected.At(0, 0))
	}
}

// The reference is LAPACK's zero-shift QR iteration, which has high relative accuracy too.
func TestBisectionHasHighRelativeAccuracy(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for trial := range 60 {
		n, logScaleSD := 32+trial, []float64{0, 1, 4}[trial%3]
		entries := make([]float64, 2*n)
		for i := range entries[:2*n-1] { // integers give pivots and values of exactly 0
			if entries[i] = random.NormFloat64() * math.Pow(2, logScaleSD*random.NormFloat64()); trial%2 == 0 {
				entries[i] = math.Round(2 * entries[i])
			}
		}
		expected := slices.Clone(entries)
		gonum.Implementation{}.Dbdsqr(blas.Upper, n, 1, 0, 0, expected[:n], expected[n:], make([]float64, n), 1, nil, 1, nil, 1, make([]float64, 4*n))
		floats.Scale(0x1p380, entries)
		if err := bisectSingularValues(parallel.NewPool(t.Context(), 3), entries[:n], entries[n:]); err != nil {
			t.Fatal(err)
		}
		for i, actual := range entries[:n] {
			if actual *= 0x1p-380; !(math.Abs(actual-expected[i]) <= 1e-13*expected[i]) {
				t.Fatalf("trial %d: value %d is %v; expected %v", trial, i, actual, expected[i])
			}
		}
	}
}

// Small integers with widely different scales give many ties, zeros and exact linear dependences.
func TestDecompositionsOfRandomDegenerateMatrices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range *trials {
		n := 1 + random.IntN(6)
		if trial%100 == 0 {
			n += maxPlainJacobiColumns
		}
		a := mat.NewDense(n+random.IntN(3), n, nil)
		logScaleSD, units := []float64{0, 3, 30}[trial%3], newRandomMatrix(2, n+trial%50+2)
		a.Apply(func(i, j int, _ float64) float64 {
			return math.Round(random.NormFloat64()/float64(1+trial%4)) * math.Pow(10, logScaleSD*(units.At(0, i)*float64(trial%2)+units.At(1, j))/4)
		}, a)
		name := fmt.Sprint("trial ", trial)
		_, values, _, err := SVD(parallel.Pool{}, a)
		if err != nil {
			t.Fatal(name, err)
		}
		checkSVD(t, name, a, values)
		for i, x := range values {
			values[i] = x * x
		}
		checkEigen(t, name, multiplyWithGonum(a.T(), a), values)
	}
}

func checkEigen(t *testing.T, name string, dense *mat.Dense, expected []float64) {
	t.Helper()
	n := len(expected)
	a, tolerance, largest := mat.NewSymDense(n, dense.RawMatrix().Data), 2e-15*math.Sqrt(float64(n)+4), max(expected[0], -expected[n-1])
	values, vectors, err := Eigen(parallel.Pool{}, a)
	if err != nil {
		t.Fatal(name, err)
	}
	assertMatrixClose(t, name+": the values", Diagonal(values), Diagonal(expected), tolerance*largest)
	if valuesOnly, err := Eigenvalues(parallel.Pool{}, a); err != nil || !slices.Equal(valuesOnly, values) {
		t.Errorf("%s: without vectors the values are %v, %v", name, valuesOnly, err)
	}
	assertMatrixClose(t, name+": V D V'", multiplyWithGonum(vectors, Diagonal(values), vectors.T()), a, tolerance*largest)
	assertMatrixClose(t, name+": V'V", multiplyWithGonum(vectors.T(), vectors), Identity(n), tolerance)
}

func TestKnownEigenvalues(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 9, 30, 110} {
		q := newOrthonormal(n, n)
		for name, expected := range listSpectra(n) {
			for _, change := range []func(float64) float64{
				func(x float64) float64 { return x * 1e-290 },
				func(x float64) float64 { return (x - 0.5) * 1e290 },
			} {
				changed := make([]float64, n)
				for i, x := range expected {
					changed[i] = change(x)
				}
				checkEigen(t, fmt.Sprint(name, n), multiplyWithGonum(q, Diagonal(changed), q.T()), changed)
			}
		}
		path, cosines := mat.NewDense(n, n, nil), make([]float64, n)
		for i := range n {
			if cosines[i] = 2 * math.Sin(math.Pi*float64(n-1-2*i)/float64(2*n+2)); i > 0 {
				path.Set(i-1, i, 1)
			}
		}
		checkEigen(t, fmt.Sprint("a zero diagonal of ", n), path, cosines)
	}
	if values, _, _ := Eigen(parallel.Pool{}, mat.NewSymDense(2, []float64{2, 1, 1, 2})); !slices.Equal(values, []float64{3, 1}) {
		t.Errorf("the eigenvalues are %v; expected exactly 3 and 1", values)
	}
}
