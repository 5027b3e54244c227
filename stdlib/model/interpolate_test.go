package model_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func TestStencilReproducesPolynomials(t *testing.T) {
	for _, c := range []struct {
		points    []float64
		curvature float64
	}{{[]float64{0, 1, 2, 3, 4}, 3}, {[]float64{0, 2, 4}, 3}, {[]float64{0, 4}, 0}, {[]float64{0, 1e-6, 1, 1.001, 4}, 0}} {
		axis := testutil.Must(model.NewAxis("t", c.points, []string{"y"}))
		polynomial := func(x float64) float64 { return 1 - 2*x + c.curvature*x*x }
		var series []float64
		for _, point := range c.points {
			series = append(series, polynomial(point))
		}
		for _, position := range floats.Span(make([]float64, 41), 0, 4) {
			stencil := axis.ComputeStencil(position)
			testutil.AssertClose(t, "interpolant", stencil.Apply(series), polynomial(position), 1e-12)
			if norm := floats.Norm(stencil.Weights[:], 1); norm > 1.5 {
				t.Errorf("on %v the weights at %v have norm %v; expected at most 1.5", c.points, position, norm)
			}
		}
	}
}

func TestInvalidAxisIsRejected(t *testing.T) {
	for expected, points := range map[string][]float64{"at least 2": {1}, "t[2] is 2": {1, 2, 2}, "t[0] is NaN": {math.NaN(), 1}} {
		_, err := model.NewAxis("t", points, []string{"y"})
		testutil.AssertErrorContains(t, err, expected)
	}
}

// newQuadraticSeries returns the series u = a*t² + c and v = a*b*t on t = 0, 1, ... 5, which fails for a < 0.
func newQuadraticSeries(evaluationCount *int) model.Model {
	axis := testutil.Must(model.NewAxis("t", []float64{0, 1, 2, 3, 4, 5}, []string{"u", "v"}))
	signature := model.Signature{Name: "g", Inputs: []string{"a", "b"}, Covariates: []string{"c"}, Outputs: axis.ListOutputs(), Axis: axis}
	return model.Func(signature, "a test", func(_ context.Context, x, d, y []float64) error {
		if *evaluationCount++; x[0] < 0 {
			return errors.New("a is negative")
		}
		for i, time := range axis.Points {
			y[i], y[6+i] = x[0]*time*time+d[0], x[0]*x[1]*time
		}
		return nil
	})
}

func TestInterpolatedPointsShareEvaluations(t *testing.T) {
	evaluationCount := 0
	m := model.InterpolateSeries(newQuadraticSeries(&evaluationCount), nil)
	points, d := mat.NewDense(4, 2, []float64{2, 3, 2, 3, 2, 3, 2, 3}), model.Block{{10, 20, 10, 10}, {0.5, 2, 4.5, 5}}
	y := testutil.Must(model.EvaluateRows(parallel.Pool{}, m, points, d))
	testutil.AssertAllClose(t, "values", y.RawMatrix().Data, []float64{10.5, 3, 28, 12, 50.5, 27, 60, 30}, 1e-12)
	if evaluationCount != 2 {
		t.Errorf("the source was evaluated %d times; expected once for each value of c", evaluationCount)
	}
	jacobians := testutil.Must(model.EvaluateJacobians(parallel.Pool{}, m, points, d))
	testutil.AssertAllClose(t, "Jacobian at t = 4.5", jacobians.RawRowView(2), []float64{20.25, 0, 13.5, 9}, 1e-7)
}

func TestInterpolatedReportsFailuresAndExtrapolation(t *testing.T) {
	m := model.InterpolateSeries(newQuadraticSeries(new(int)), nil)
	_, err := model.EvaluatePoint(t.Context(), m, []float64{-1, 1}, []float64{0, 1.5})
	testutil.AssertErrorContains(t, err, "a is negative")
	_, err = model.EvaluatePoint(t.Context(), m, []float64{1, 1}, []float64{0, 5.01})
	testutil.AssertErrorContains(t, err, "t is 5.01; expected a value within the axis, from 0 to 5")
}
