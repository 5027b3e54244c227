package linalg

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func newPool(n int) parallel.Pool { return parallel.NewPool(context.Background(), n) }

// newRandomMatrix returns standard normal entries as a submatrix, so that the stride differs from the width.
func newRandomMatrix(rows, cols int) *mat.Dense {
	random, wide := rand.New(rand.NewPCG(uint64(rows), uint64(cols))), mat.NewDense(rows, cols+1, nil)
	for i := range wide.RawMatrix().Data {
		wide.RawMatrix().Data[i] = random.NormFloat64()
	}
	return wide.Slice(0, rows, 1, cols+1).(*mat.Dense)
}

// listLayouts returns a in row-major and in column-major storage.
func listLayouts(a *mat.Dense) []mat.Matrix { return []mat.Matrix{a, mat.DenseCopyOf(a.T()).T()} }

func multiplyWithGonum(factors ...mat.Matrix) *mat.Dense {
	product := num.AsDense(factors[0])
	for _, factor := range factors[1:] {
		var next mat.Dense
		next.Mul(product, num.AsDense(factor))
		product = &next
	}
	return product
}

// assertMatrixClose fails if an entry differs by more than tolerance, which callers set to some tens of ulp of the terms.
func assertMatrixClose(t *testing.T, label string, actual, expected mat.Matrix, tolerance float64) {
	t.Helper()
	var difference mat.Dense
	difference.Sub(actual, expected)
	for _, x := range difference.RawMatrix().Data {
		if !(math.Abs(x) <= tolerance) {
			t.Fatalf("%s has an error of %.3g; expected at most %.3g", label, x, tolerance)
		}
	}
}

// runSerialAndParallel returns the result of f, which must be identical with one worker and with five.
func runSerialAndParallel(t *testing.T, f func(parallel.Pool) (*mat.Dense, error)) *mat.Dense {
	t.Helper()
	serial, err := f(parallel.Pool{})
	if err != nil {
		t.Fatal(err)
	}
	if concurrent, err := f(newPool(5)); err != nil || !mat.Equal(serial, concurrent) {
		t.Fatalf("the result with five workers differs from that with one (error %v)", err)
	}
	return serial
}

func shouldSkip(multiplications int) bool { return testing.Short() && multiplications > 2e7 }

func TestMul(t *testing.T) {
	for _, size := range [][3]int{{1, 1, 1}, {2, 3, 2}, {9, 8, 8}, {1, 700, 1}, {300, 7, 3}, {3, 300, 50}, {8, 256, 24},
		{9, 257, 25}, {600, 1, 5}, {2000, 300, 2}, {530, 40, 251}, {70, 530, 490}} {
		if shouldSkip(size[0] * size[1] * size[2]) {
			continue
		}
		a, b := newRandomMatrix(size[0], size[1]), newRandomMatrix(size[1], size[2])
		expected := multiplyWithGonum(a, b)
		for _, left := range listLayouts(a) {
			for _, right := range listLayouts(b) {
				actual := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) { return Mul(pool, left, right) })
				assertMatrixClose(t, fmt.Sprint("the product of size ", size), actual, expected, 1e-15*float64(size[1]))
			}
		}
	}
}

// newMinMatrix returns the matrix with entries min(i, j) + 1, whose Cholesky factor is a triangle of ones.
func newMinMatrix(n int) *mat.SymDense {
	a := mat.NewSymDense(n, nil)
	for i := range n {
		for j := i; j < n; j++ {
			a.SetSym(i, j, float64(i+1))
		}
	}
	return a
}

// newPositiveDefinite returns a well-conditioned matrix with NaN in the triangle that a SymDense does not use.
func newPositiveDefinite(n int) *mat.SymDense {
	data := mat.DenseCopyOf(newRandomMatrix(n, n))
	for i := range n {
		if data.Set(i, i, 4*math.Sqrt(float64(n))); i > 0 {
			data.Set(i, i-1, math.NaN())
		}
	}
	return mat.NewSymDense(n, data.RawMatrix().Data)
}

func TestCholeskyAndSolves(t *testing.T) {
	for _, n := range []int{1, 2, 5, 12, 13, 24, 25, 49, 192, 193, 265, 731} {
		if shouldSkip(n * n * n) {
			continue
		}
		a := newPositiveDefinite(n)
		lower := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) { return Cholesky(pool, a) })
		assertMatrixClose(t, fmt.Sprint("L L' at size ", n), multiplyWithGonum(lower, lower.T()), a, 2e-14*math.Sqrt(float64(n)))
		assertMatrixClose(t, "the upper half", mat.NewTriDense(n, mat.Lower, lower.RawMatrix().Data), lower, 0)
		sides := []*mat.Dense{newRandomMatrix(n, 1), newRandomMatrix(n, 4), newRandomMatrix(n, 5), newRandomMatrix(n, 101), Identity(n)}
		for i, side := range sides {
			b := listLayouts(side)[(i+n)%2]
			x := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) { return SolveLower(pool, lower, b) })
			assertMatrixClose(t, fmt.Sprint("L x at size ", n, ", side ", i), multiplyWithGonum(lower, x), b, 1e-13)
			x = runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) { return SolveLowerT(pool, lower, b) })
			assertMatrixClose(t, fmt.Sprint("L' x at size ", n, ", side ", i), multiplyWithGonum(lower.T(), x), b, 1e-13)
		}
		for _, k := range []int{0, n / 2, n - 1} {
			singular := newMinMatrix(n)
			singular.SetSym(k, k, float64(k))
			if _, err := Cholesky(newPool(2), singular); !errors.Is(err, ErrNotPositiveDefinite) {
				t.Errorf("a zero pivot at %d of %d gave %v", k, n, err)
			}
		}
	}
}

func TestSolveAndDet(t *testing.T) {
	for _, n := range []int{1, 2, 3, 8, 9, 13, 40, 300, 611} {
		if shouldSkip(n * n * n) {
			continue
		}
		// The singular values lie between 1 and 2, and reversing the rows forces a row exchange at every step.
		values, expected := make([]float64, n), 1.0
		for i := range values {
			values[i] = 1 + float64(i)/float64(n)
			expected *= values[i]
		}
		a := multiplyWithGonum(newOrthonormal(n, n), Diagonal(values))
		asView(a).reverseRows()
		if n/2%2 == 0 { // each of the three reflections and the n/2 exchanges changes the sign
			expected = -expected
		}
		if actual, err := Det(newPool(2), a); err != nil || !(math.Abs(actual/expected-1) < 1e-12) {
			t.Errorf("size %d: the determinant is %v (%v); expected %v", n, actual, err, expected)
		}
		for _, b := range []*mat.Dense{newRandomMatrix(n, 1), newRandomMatrix(n, 30), Identity(n)} {
			x := runSerialAndParallel(t, func(pool parallel.Pool) (*mat.Dense, error) { return Solve(pool, a, b) })
			assertMatrixClose(t, fmt.Sprint("A x at size ", n), multiplyWithGonum(a, x), b, 1e-13)
		}
		if a.SetRow(0, a.RawRowView(n-1)); n == 1 {
			a.Zero()
		}
		if _, err := Solve(newPool(2), a, newRandomMatrix(n, 1)); !errors.Is(err, ErrSingular) {
			t.Errorf("size %d: two equal rows gave %v", n, err)
		}
	}
}

func TestInvalidInputIsRejected(t *testing.T) {
	canceledCtx, cancel := context.WithCancel(context.Background())
	cancel()
	serial, canceled, big := parallel.Pool{}, parallel.NewPool(canceledCtx, 2), newRandomMatrix(60, 60)
	infinite := mat.NewSymDense(2, []float64{1, math.Inf(1), 0, 1})
	errorOf := func(_ any, err error) error { return err }
	svd := func(a mat.Matrix) error { _, _, _, err := SVD(parallel.Pool{}, a); return err }
	eigen := func(a mat.Symmetric) error { _, _, err := Eigen(parallel.Pool{}, a); return err }
	for expected, errs := range map[string][]error{
		"[0, 1] is +Inf": {errorOf(Cholesky(serial, infinite)), errorOf(SingularValues(serial, infinite)), svd(infinite), eigen(infinite)},
		"empty":          {errorOf(Cholesky(serial, &mat.SymDense{})), errorOf(SingularValues(serial, &mat.Dense{})), svd(&mat.Dense{}), eigen(&mat.SymDense{})},
		"2 x 3":          {errorOf(Mul(serial, newRandomMatrix(2, 3), newRandomMatrix(2, 3))), errorOf(SolveLower(serial, newRandomMatrix(2, 3), newRandomMatrix(2, 1))), errorOf(SolveLowerT(serial, big, newRandomMatrix(2, 3)))},
		"singular":       {errorOf(SolveLower(serial, Diagonal([]float64{1, 0}), newRandomMatrix(2, 1)))},
		"limit":          {errorOf(Mul(serial, newRandomMatrix(20000, 1), newRandomMatrix(1, 20000)))},
		"canceled":       {errorOf(Mul(canceled, big, big)), errorOf(Cholesky(canceled, newMinMatrix(60))), errorOf(SolveLower(canceled, big, big)), errorOf(SingularValues(canceled, big))},
	} {
		for i, err := range errs {
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("case %d of %q gave %v", i, expected, err)
			}
		}
	}
}

func TestSmallOperationsAllocateOnlyTheResult(t *testing.T) {
	a, b := newMinMatrix(2), Identity(2)
	for name, f := range map[string]func() (*mat.Dense, error){
		"Mul":         func() (*mat.Dense, error) { return Mul(parallel.Pool{}, b, b) },
		"Cholesky":    func() (*mat.Dense, error) { return Cholesky(parallel.Pool{}, a) },
		"SolveLowerT": func() (*mat.Dense, error) { return SolveLowerT(parallel.Pool{}, b, b) },
	} {
		if count := testing.AllocsPerRun(5, func() { _, _ = f() }); count > 2 {
			t.Errorf("%s allocates %v times", name, count)
		}
	}
}

func BenchmarkAlgebra(b *testing.B) {
	for _, n := range []int{2, 11, 400, 2000} {
		pool, a, size := newPool(0), newMinMatrix(n), float64(n)
		dense := num.AsDense(a)
		ones, err := Cholesky(pool, a)
		if err != nil {
			b.Fatal(err)
		}
		run := func(name string, expected float64, f func() (float64, error)) {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					if actual, err := f(); err != nil || !(math.Abs(actual/expected-1) < 1e-9) {
						b.Fatalf("the result is %v, %v; expected %v", actual, err, expected)
					}
				}
			})
		}
		lastEntry := func(m *mat.Dense, err error) (float64, error) { return m.At(n-1, n-1), err }
		largest := 1 / (2 * math.Sin(math.Pi/(4*size+2))) // singular value of the triangle of ones
		run("Mul", size, func() (float64, error) { return lastEntry(Mul(pool, ones, ones.T())) })
		run("Cholesky", 1, func() (float64, error) { return lastEntry(Cholesky(pool, a)) })
		run("SolveLower", 1, func() (float64, error) { return lastEntry(SolveLower(pool, ones, dense)) })
		run("SolveLowerT", size, func() (float64, error) { return lastEntry(SolveLowerT(pool, ones, dense)) })
		run("SingularValues", largest, func() (float64, error) { values, err := SingularValues(pool, ones); return values[0], err })
		run("Solve", 1, func() (float64, error) { return lastEntry(Solve(pool, dense, dense)) })
		if n <= 400 {
			run("SVD", largest, func() (float64, error) { _, values, _, err := SVD(parallel.Pool{}, ones); return values[0], err })
			run("Eigen", largest*largest, func() (float64, error) { values, _, err := Eigen(parallel.Pool{}, a); return values[0], err })
		}
	}
}
