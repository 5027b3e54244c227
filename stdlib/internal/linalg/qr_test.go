package linalg

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func newRandomColumns(rowCount, columnCount int) [][]float64 {
	rng := rand.New(rand.NewPCG(uint64(rowCount), uint64(columnCount)))
	columns := makeColumns(columnCount, rowCount)
	for _, column := range columns {
		for i := range column {
			column[i] = rng.NormFloat64()
		}
	}
	return columns
}

func joinColumns(columns [][]float64) *mat.Dense {
	return mat.DenseCopyOf(mat.NewDense(len(columns), len(columns[0]), slices.Concat(columns...)).T())
}

func computeGram(a *mat.Dense) []float64 {
	var gram mat.Dense
	gram.Mul(a.T(), a)
	return gram.RawMatrix().Data
}

func TestQRFormsReproduceTheGramMatrix(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {3, 5}, {40, 7}, {1025, 3}, {5000, 11}} {
		n, p := shape[0], shape[1]
		columns := newRandomColumns(n, p)
		a := joinColumns(columns)
		expected, tolerance := computeGram(a), 1e-13*float64(n)

		r := testutil.Must(ComputeR(parallel.NewPool(t.Context(), 1), columns))
		testutil.AssertAllClose(t, "Householder R'R", computeGram(r), expected, tolerance)
		if !mat.Equal(r, testutil.Must(ComputeR(parallel.NewPool(t.Context(), 3), columns))) {
			t.Errorf("R of a %d x %d matrix depends on the worker count", n, p)
		}

		r = mat.NewDense(p, p, nil)
		for i := range n {
			UpdateRInPlace(r.RawMatrix().Data, mat.Row(nil, i, a))
		}
		testutil.AssertAllClose(t, "Givens R'R", computeGram(r), expected, tolerance)

		var basis GramSchmidt
		r = mat.NewDense(p, p, nil)
		for j, column := range columns {
			coefficients, rank := make([]float64, p), len(basis.Q)
			coefficients[rank] = basis.AppendInPlace(slices.Clone(column), coefficients, 1e-10)
			r.SetCol(j, coefficients)
		}
		testutil.AssertAllClose(t, "Gram-Schmidt R'R", computeGram(r), expected, tolerance)

		pivoted := testutil.Must(PivotedQRInPlace(t.Context(), columns, p, 1e-8))
		testutil.AssertAllClose(t, "pivoted R'R", computeGram(pivoted.R), expected, tolerance)
		if len(basis.Q) != min(n, p) || len(pivoted.Q) != min(n, p) {
			t.Errorf("the ranks are %d and %d; expected %d", len(basis.Q), len(pivoted.Q), min(n, p))
		}
	}
}

// The Gram matrix of the Läuchli matrix rounds to a singular one, and the second diagonal entry of R is epsilon*sqrt(2).
func TestQRIsAccurateOnTheLauchliMatrix(t *testing.T) {
	const epsilon = 1e-10
	for _, scale := range []float64{1e-200, 1, 1e200} {
		columns := [][]float64{{scale, scale * epsilon, 0, 0}, {scale, 0, scale * epsilon, 0}, {scale, 0, 0, scale * epsilon}}
		r := testutil.Must(ComputeR(parallel.NewPool(t.Context(), 1), columns))
		testutil.AssertClose(t, "the scaled R[1, 1]", math.Abs(r.At(1, 1))/scale/epsilon, math.Sqrt2, 1e-14)

		basis := GramSchmidt{Reorthogonalize: true}
		for _, column := range columns {
			basis.AppendInPlace(column, nil, 1e-14)
		}
		testutil.AssertAllClose(t, "Q'Q", computeGram(joinColumns(basis.Q)), Identity(3).RawMatrix().Data, 1e-15)
	}
}

func TestPivotedQRTruncatesAtMaxRank(t *testing.T) {
	columns := newRandomColumns(30, 5)
	a := joinColumns(columns)
	qr := testutil.Must(PivotedQRInPlace(t.Context(), columns, 2, 1e-8))
	var residual mat.Dense
	residual.Mul(joinColumns(qr.Q), qr.R)
	residual.Sub(a, &residual)
	testutil.AssertClose(t, "the rank", float64(len(qr.Q)), 2, 0)
	testutil.AssertClose(t, "ResidualSquares", qr.ResidualSquares, vec.Dot(residual.RawMatrix().Data, residual.RawMatrix().Data), 1e-12)
}

func TestQRStopsWhenCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ComputeR(parallel.NewPool(ctx, 1), newRandomColumns(9, 2)); !errors.Is(err, context.Canceled) {
		t.Errorf("ComputeR returned %v; expected context.Canceled", err)
	}
	if _, err := PivotedQRInPlace(ctx, newRandomColumns(9, 2), 2, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("PivotedQRInPlace returned %v; expected context.Canceled", err)
	}
}
