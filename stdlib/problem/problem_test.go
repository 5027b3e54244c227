package problem_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestWhiteningDeletesMissingObservationsBeforeFactoring(t *testing.T) {
	sigma := mat.NewDense(3, 3, []float64{4, 1, 0.5, 1, 2, -0.7, 0.5, -0.7, 9})
	p := testutil.Must(problem.New(t.Context(), problem.Spec{
		Model: testutil.Must(model.NewMatrix(mat.NewDense(3, 1, []float64{1, 2, 3}))),
		Law:   dist.Of(testutil.Must(dist.Normal(0, 1))),
		Noise: problem.Noise{Law: testutil.Must(dist.Gaussian(parallel.Pool{}, make([]float64, 3), sigma))},
		Data:  testutil.Must(table.New(table.Column{Name: "g", Labels: []string{"a", "a"}}, table.Column{Name: "y0", Numbers: []float64{1, math.NaN()}})),
		Group: "g",
	}))
	stacked := mat.NewDense(5, 5, nil)
	stacked.Slice(0, 3, 0, 3).(*mat.Dense).Copy(sigma)
	stacked.Slice(3, 5, 3, 5).(*mat.Dense).Copy(sigma.Slice(1, 3, 1, 3))
	whitener := testutil.Must(p.NewWhitener(p.Units[0], nil))
	w := testutil.Must(whitener.Multiply(parallel.Pool{}, linalg.Identity(5)))
	var white mat.Dense
	if white.Product(w, stacked, w.T()); !mat.EqualApprox(&white, linalg.Identity(5), 1e-14) {
		t.Errorf("W Sigma W' is\n%v", mat.Formatted(&white))
	}
	if actual, expected := whitener.LogDet(), -math.Log(mat.Det(stacked))/2; math.Abs(actual-expected) > 1e-13 {
		t.Errorf("ln det W is %v; expected %v", actual, expected)
	}
	start := []float64{1, -2, 3, 0.5, 4}
	product, expectedProduct := make([]float64, 5), mat.NewVecDense(5, nil)
	whitener.MultiplyCovariance(product, start)
	expectedProduct.MulVec(stacked, mat.NewVecDense(5, start))
	testutil.AssertAllClose(t, "Sigma x", product, expectedProduct.RawVector().Data, 1e-14)
	point := slices.Clone(start)
	var expected mat.VecDense
	expected.MulVec(w, mat.NewVecDense(5, start))
	if whitener.Whiten(model.BroadcastPoint(point)); !floats.EqualApprox(point, expected.RawVector().Data, 1e-14) {
		t.Errorf("Whiten gives %v; expected %v", point, expected.RawVector().Data)
	}
	if whitener.Unwhiten(model.BroadcastPoint(point)); !floats.EqualApprox(point, start, 1e-14) {
		t.Errorf("Colour gives back %v", point)
	}
}

func TestLinearizationUsesLatentCoordinates(t *testing.T) {
	b := tape.NewBuilder(4, 1) // a*d + b*c + e
	x := b.Inputs()
	sum := b.Apply(tape.Add, b.Apply(tape.Mul, x[0], b.Covariates()[0]), b.Apply(tape.Mul, x[1], x[2]))
	g := testutil.Must(b.Compile(model.Signature{Name: "g", Inputs: []string{"a", "b", "c", "e"}, Covariates: []string{"flow_rate"}, Outputs: []string{"y"}},
		[]tape.Node{b.Apply(tape.Add, sum, x[3])}))
	distribution := testutil.Must(dist.Joint(parallel.Pool{}, []string{"e", "c", "b", "a"}, []*dist.Law{
		dist.Of(dist.Point{Value: 7, Unknown: true}), dist.Of(dist.Point{Value: 5}),
		dist.Of(testutil.Must(dist.Uniform(0, 2))), dist.Of(testutil.Must(dist.Lognormal(1, 0.5))),
	}, nil))
	p := testutil.Must(problem.New(t.Context(), problem.Spec{
		Model: g, Law: distribution, Noise: problem.Noise{Share: []float64{0.1}},
		Data: testutil.Must(table.New(table.Column{Name: "Flow Rate", Numbers: []float64{2, 3, 2}})),
	}))
	if expected := []string{"log a", "probit b", "e"}; !slices.Equal(p.Labels(), expected) || !slices.Equal(p.Random, []int{0, 1}) {
		t.Fatalf("the Gaussians are %v, of which %v vary", p.Labels(), p.Random)
	}
	linearizations := testutil.Must(p.Linearize(parallel.Pool{}, testutil.Must(p.FindDistinctUnits()), p.Mean))
	if len(linearizations) != 2 || linearizations[0].Count != 2 {
		t.Fatalf("rows 2, 3, 2 gave %d distinct units", len(linearizations))
	}
	first, value := linearizations[0], 2*math.E+5+7
	actual := slices.Concat(first.H.RawRowView(0), first.Values, first.W.SD)
	if expected := []float64{2 * math.E, 5 * 2 / math.Sqrt(2*math.Pi), 1, value, 0.1 * value}; !floats.EqualApprox(actual, expected, 1e-14) {
		t.Errorf("the derivatives, the value and the noise are %v; expected %v", actual, expected)
	}
}
