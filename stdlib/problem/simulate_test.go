package problem_test

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// simulateTwoOutputs runs a problem whose outputs are u = d x and v = x, with x ~ N(2, 0.5^2).
func simulateTwoOutputs(t *testing.T, spec problem.Spec, n, workers int, columns ...table.Column) (*table.Table, error) {
	t.Helper()
	signature := model.Signature{Name: "g", Inputs: []string{"x"}, Covariates: []string{"d"}, Outputs: []string{"u", "v"}}
	spec.Model = model.Func(signature, "a test's function", func(_ context.Context, x, d, y []float64) error {
		y[0], y[1] = d[0]*x[0], x[0]
		return nil
	})
	x, _ := dist.Normal(2, 0.5)
	spec.Law = dist.Of(x)
	spec.Data, _ = table.New(columns...)
	p, err := problem.New(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return p.Simulate(t.Context(), n, stream.Settings{Seed: 5, Workers: workers})
}

func TestSimulatedNoiseOfEachKind(t *testing.T) {
	correlated, _ := dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{1, -0.8, -0.8, 1}))
	for _, c := range []struct {
		noise    problem.Noise
		expected [3]float64 // the variances of u and v, and their covariance
	}{
		{problem.Noise{SD: []float64{1, 0.5}}, [3]float64{3.25, 0.5, 0.75}},
		{problem.Noise{Law: correlated}, [3]float64{3.25, 1.25, -0.05}},
		{problem.Noise{Share: []float64{0.2}}, [3]float64{9 * 0.42, 0.42, 0.75}},
		{problem.Noise{Columns: []string{"d"}}, [3]float64{11.25, 9.25, 0.75}},
	} {
		const n = 20000
		data, err := simulateTwoOutputs(t, problem.Spec{Noise: c.noise}, n, 0, table.Column{Name: "d", Numbers: []float64{3}})
		if err != nil {
			t.Fatal(err)
		}
		u, v := data.Columns()[1].Numbers, data.Columns()[2].Numbers
		scales := [3]float64{c.expected[0], c.expected[1], math.Sqrt(c.expected[0] * c.expected[1])}
		for i, actual := range [3]float64{stat.Variance(u, nil), stat.Variance(v, nil), stat.Covariance(u, v, nil)} {
			if math.Abs(actual-c.expected[i]) > 4*scales[i]*math.Sqrt(2.0/n) {
				t.Errorf("%v: moment %d is %v, expected %v", c.noise, i, actual, c.expected[i])
			}
		}
	}
}

func TestSimulatedGroups(t *testing.T) {
	spec := problem.Spec{Noise: problem.Noise{SD: []float64{1e-9}}, Group: "site", Outputs: []string{"v"}}
	design := []table.Column{
		{Name: "Site", Labels: []string{"a", "b", "a", "b"}}, {Name: "d", Numbers: []float64{1, 2, 3, 4}}, {Name: "V", Numbers: []float64{0, 0, 0, math.NaN()}},
	}
	data, err := simulateTwoOutputs(t, spec, 1001, 1, design...)
	if err != nil {
		t.Fatal(err)
	}
	site, d, v := data.Columns()[0].Numbers, data.Columns()[1].Numbers, data.Columns()[2].Numbers
	if data.Len() != 2002 || len(data.Columns()) != 3 || !slices.Equal(site[:6], []float64{1, 1, 2, 2, 3, 3}) || !slices.Equal(d[:6], []float64{1, 3, 2, 4, 1, 3}) {
		t.Errorf("the design is not cycled by groups:\n%v", data.Report())
	}
	if math.Abs(v[0]-v[1]) > 1e-7 || math.Abs(v[0]-v[4]) < 1e-7 || !math.IsNaN(v[3]) {
		t.Errorf("the observations start %v; expected one X in a group, and the missing observation kept", v[:6])
	}
	if again, _ := simulateTwoOutputs(t, spec, 1001, 4, design...); !reflect.DeepEqual(again.Columns()[2].Numbers[2000:], v[2000:]) {
		t.Error("the observations depend on the workers")
	}
	if once, _ := simulateTwoOutputs(t, spec, 0, 1, design...); !slices.Equal(once.Columns()[0].Labels, []string{"a", "a", "b", "b"}) {
		t.Errorf("one pass should keep the labels:\n%v", once.Report())
	}
	if _, err := simulateTwoOutputs(t, spec, 1<<52, 1, design...); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v, expected the limit", err)
	}
}
