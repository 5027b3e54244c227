package invert

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// growthRowCount is the size of each group of newGrowthDesign, whose covariate d is the index within the group.
const growthRowCount = 6

// newGrowthDesign returns groups in which the column level changes at every second row.
func newGrowthDesign(groupCount int) *table.Table {
	var unit, d, level []float64
	for row := range groupCount * growthRowCount {
		unit, d, level = append(unit, float64(row/growthRowCount)), append(d, float64(row%growthRowCount)), append(level, float64(row%growthRowCount/2))
	}
	return testutil.Must(table.New(newColumn("unit", unit...), newColumn("d", d...), newColumn("level", level...)))
}

// simulateSpec returns spec with data drawn from its own distribution and noise.
func simulateSpec(spec problem.Spec, seed stream.Seed) problem.Spec {
	spec.Data = testutil.Must(testutil.Must(problem.New(context.Background(), spec)).Simulate(context.Background(), 0, stream.Settings{Seed: seed}))
	return spec
}

func newGrowthSpec(noise problem.Noise) problem.Spec {
	law := testutil.Must(dist.Gaussian(stream.Settings{}.NewPool(context.Background()), []float64{3, 1}, mat.NewDense(2, 2, []float64{4, 0.5, 0.5, 0.25})))
	return simulateSpec(problem.Spec{Model: newLineModel(), Law: law, Noise: noise, Data: newGrowthDesign(30), Group: "unit"}, 1)
}

// computeGrowthLikelihood returns the dense Gaussian log-likelihood of a growth design, in which an observation's mean is
// intercept + slope d and covariance gives that of two observations of one group.
func computeGrowthLikelihood(data *table.Table, intercept, slope float64, covariance func(d, e float64) float64) (sum float64) {
	mean, cov := make([]float64, growthRowCount), mat.NewSymDense(growthRowCount, nil)
	for i := range mean {
		mean[i] = intercept + slope*float64(i)
		for j := range i + 1 {
			cov.SetSym(i, j, covariance(float64(i), float64(j)))
		}
	}
	normal, ok := distmv.NewNormal(mean, cov, nil)
	if !ok {
		return math.Inf(-1)
	}
	for y := range slices.Chunk(testutil.Must(data.Numbers("y")), growthRowCount) {
		sum += normal.LogProb(y)
	}
	return sum
}

func indicate(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// computeFullGrowthLikelihood takes the two means, the two sds, their correlation and the noise sd.
func computeFullGrowthLikelihood(data *table.Table, x ...float64) float64 {
	return computeGrowthLikelihood(data, x[0], x[1], func(d, e float64) float64 {
		return x[2]*x[2] + x[3]*x[3]*d*e + x[4]*x[2]*x[3]*(d+e) + x[5]*x[5]*indicate(d == e)
	})
}

// assertEstimates compares the estimates and their standard errors with the maximum and the curvature of logLikelihood,
// a function of the rows of Parameters. tolerance is in standard errors.
func assertEstimates(t *testing.T, r *Result, logLikelihood func(x []float64) float64, tolerance float64) {
	t.Helper()
	values, errors := testutil.Must(r.Parameters.Numbers("value")), testutil.Must(r.Parameters.Numbers("se"))
	scaled := func(v []float64) float64 {
		x := slices.Clone(values)
		for i := range x {
			x[i] += errors[i] * v[i]
		}
		return logLikelihood(x)
	}
	origin := make([]float64, len(values))
	assertMaximum(t, scaled, slices.Repeat([]float64{0.1}, len(values)), origin, slices.Repeat([]float64{1}, len(values)), r.Loglik, tolerance)
	// The steps span several nodes of a reference quadrature, whose integrand may have a kink.
	objective := optimize.WithDifferenceStep(func(v []float64) (float64, error) { return -scaled(v), nil }, func(_, _ float64) float64 { return 0.05 })
	var inverse mat.Dense
	testutil.Must(0, inverse.Inverse(testutil.Must(optimize.ComputeHessian(objective, origin, 0.1, optimize.Central))))
	for i, e := range r.Estimates() {
		testutil.AssertClose(t, "expected se over actual se of "+e.Name, math.Sqrt(inverse.At(i, i)), 1, max(0.01, tolerance))
	}
}

func TestCorrelationHasStandardErrorAndCriteria(t *testing.T) {
	spec := newGrowthSpec(unknownNoise(0.5))
	r := solveConverged(t, spec, Options{})
	assertEstimates(t, r, func(x []float64) float64 { return computeFullGrowthLikelihood(spec.Data, x...) }, 1e-3)
	testutil.AssertClose(t, "aic", r.AIC, 12-2*r.Loglik, 1e-9)
	testutil.AssertClose(t, "bic", r.BIC, 6*math.Log(180)-2*r.Loglik, 1e-9)
	// At the maximum, the variance of the posterior means and the posterior variance sum to the estimated variance.
	for i, sd := range r.SD {
		testutil.AssertClose(t, "shrinkage", r.Shrinkage[i], 1-math.Sqrt(1-math.Pow(r.EffectsSD.At(0, i)/sd, 2)), 1e-5)
	}
}

func TestPartialHolds(t *testing.T) {
	spec := newGrowthSpec(unknownNoise(0.5))
	for _, c := range []struct {
		hold   []string
		expand func(x []float64) []float64
	}{
		{[]string{"mean a", "sd b"}, func(x []float64) []float64 { return []float64{3, x[0], x[1], 0.5, x[2], x[3]} }},
		{[]string{"sd a"}, func(x []float64) []float64 { return []float64{x[0], x[1], 2, x[2], x[3], x[4]} }},
		{[]string{"sd a", "sd b"}, func(x []float64) []float64 { return []float64{x[0], x[1], 2, 0.5, x[2], x[3]} }},
	} {
		r := solveConverged(t, spec, Options{Hold: c.hold})
		assertEstimates(t, r, func(x []float64) float64 { return computeFullGrowthLikelihood(spec.Data, c.expand(x)...) }, 1e-3)
	}
	_, err := trySolve(spec, Options{Hold: []string{"sd c"}})
	testutil.AssertErrorContains(t, err, "hold names sd c")
}

func TestBlockCovariance(t *testing.T) {
	g := compileModel([]string{"a", "c", "b"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Add, b.Apply(tape.Add, x[0], b.Apply(tape.Mul, x[2], d[0])), b.Apply(tape.Mul, x[1], b.Apply(tape.Sin, d[0])))}
	})
	spec := simulateSpec(problem.Spec{
		Model: g, Law: newNormals(dist.Diagonal, 3, 2, 0, 1, 1, 0.5), Noise: knownNoise(0.5), Data: newGrowthDesign(30), Group: "unit",
		Family: dist.Full, Blocks: [][]string{{"a", "b"}, {"c"}},
	}, 1)
	r := solveConverged(t, spec, Options{Hold: []string{"mean c"}})
	assertEstimates(t, r, func(x []float64) float64 {
		return computeGrowthLikelihood(spec.Data, x[0], x[1], func(d, e float64) float64 {
			return x[2]*x[2] + x[3]*x[3]*math.Sin(d)*math.Sin(e) + x[4]*x[4]*d*e + x[5]*x[2]*x[4]*(d+e) + 0.25*indicate(d == e)
		})
	}, 1e-3)
}

// newNestedSpec returns y = a + w + b d + noise, where w is drawn for each level and b has no variability.
func newNestedSpec(groupCount int, seed stream.Seed) problem.Spec {
	g := compileModel([]string{"a", "w", "b"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Add, b.Apply(tape.Add, x[0], x[1]), b.Apply(tape.Mul, x[2], d[0]))}
	})
	nested := testutil.Must(dist.Of(testutil.Must(dist.Normal(0, 1))).Nest("level")).Marginals()[0]
	law := dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(3, 2)), nested, dist.Point{Value: 1, Unknown: true})
	return simulateSpec(problem.Spec{Model: g, Law: law, Noise: unknownNoise(0.5), Data: newGrowthDesign(groupCount), Group: "unit"}, seed)
}

func TestNestedInput(t *testing.T) {
	spec := newNestedSpec(30, 1)
	logLikelihood := func(x []float64) float64 {
		return computeGrowthLikelihood(spec.Data, x[0], x[1], func(d, e float64) float64 {
			return x[2]*x[2] + x[3]*x[3]*indicate(int(d)/2 == int(e)/2) + x[4]*x[4]*indicate(d == e)
		})
	}
	for _, method := range []Method{ML, ECME} {
		assertEstimates(t, solveConverged(t, spec, Options{Method: method}), logLikelihood, 1e-3)
	}
	maximum, posterior := solveConverged(t, spec, Options{}), solveConverged(t, spec, Options{Method: Bayes, Draws: 500})
	for i, e := range maximum.Estimates() { // with 30 groups the posterior is near the likelihood's normal approximation
		testutil.AssertClose(t, "posterior mean of "+e.Name, posterior.Estimates()[i].Value, e.Value, 0.6*e.SE)
		testutil.AssertClose(t, "posterior sd of "+e.Name, posterior.Estimates()[i].SE, e.SE, 0.25*e.SE)
	}
}

func TestNestedCoverage(t *testing.T) {
	if os.Getenv("WELLPOSED_STUDIES") == "" {
		t.Skip("a simulation study; set WELLPOSED_STUDIES=1")
	}
	const studyCount = 400
	truth, covered := []float64{3, 1, 2, 1, 0.5}, make([]float64, 5)
	for study := range studyCount {
		for i, e := range solveConverged(t, newNestedSpec(12, stream.Seed(7).Split(study)), Options{}).Estimates() {
			covered[i] += indicate(e.Low <= truth[i] && truth[i] <= e.High) / studyCount
		}
	}
	t.Logf("coverage: %.4f", covered)
	testutil.AssertAllClose(t, "coverage", covered, slices.Repeat([]float64{0.95}, 5), 0.03)
}

func TestSerialCorrelation(t *testing.T) {
	spec := newGrowthSpec(problem.Noise{Outputs: []problem.OutputNoise{{
		Kind: problem.CorrelatedNoise, Column: "d", Coefficients: []observation.Coefficient{{Value: 1, IsEstimated: true}, {Value: 1, IsEstimated: true}},
	}}})
	spec.Law = newNormals(dist.Diagonal, 3, 2, 1, 0.5)
	assertEstimates(t, solveConverged(t, spec, Options{}), func(x []float64) float64 {
		return computeGrowthLikelihood(spec.Data, x[0], x[1], func(d, e float64) float64 {
			return x[2]*x[2] + x[3]*x[3]*d*e + x[4]*x[4]*math.Exp(-math.Abs(d-e)/x[5])
		})
	}, 1e-3)
}

func TestUnknownThatScalesAHeldInput(t *testing.T) {
	spec := newGrowthSpec(knownNoise(0.5))
	spec.Model = compileModel([]string{"a", "b", "s", "z"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Add, x[0], b.Apply(tape.Mul, b.Apply(tape.Add, x[1], b.Apply(tape.Mul, x[2], x[3])), d[0]))}
	})
	spec.Law = newNormals(dist.Diagonal, 0, 1, 0, 0, 3, 0, 0, 1)
	assertEstimates(t, solveConverged(t, spec, Options{Hold: []string{"z"}}), func(x []float64) float64 {
		return computeFullGrowthLikelihood(spec.Data, x[0], x[1], x[3], x[2], 0, 0.5)
	}, 1e-3)
}

func TestBoundedUnknown(t *testing.T) {
	spec := newGrowthSpec(knownNoise(0.5))
	solveWithin := func(lo, hi float64) *Result {
		spec.Law = dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(0, 1)), dist.Point{Value: 0.25, Unknown: true, IsBounded: true, Lo: lo, Hi: hi})
		return solveConverged(t, spec, Options{})
	}
	for _, limits := range [][2]float64{{0, 5}, {0, math.Inf(1)}, {math.Inf(-1), 5}} {
		assertEstimates(t, solveWithin(limits[0], limits[1]), func(x []float64) float64 { return computeFullGrowthLikelihood(spec.Data, x[0], x[1], x[2], 0, 0, 0.5) }, 1e-3)
	}
	r := solveWithin(0, 0.5)
	if !r.Boundary || !math.IsNaN(r.SE[1]) {
		t.Errorf("boundary is %v and se %v; expected true and NaN", r.Boundary, r.SE[1])
	}
	testutil.AssertClose(t, "slope", r.Mean[1], 0.5, 1e-6)
	assertMaximum(t, func(x []float64) float64 { return computeFullGrowthLikelihood(spec.Data, x[0], 0.5, x[1], 0, 0, 0.5) },
		[]float64{3, 2}, []float64{r.Mean[0], r.SD[0]}, []float64{r.SE[0], r.SDSE[0]}, r.Loglik, 1e-3)
}

func TestRandomSlopeOnUnixSeconds(t *testing.T) {
	const origin, day = 1.7e9, 86400
	spec := newGrowthSpec(unknownNoise(1))
	expected, seconds := solveConverged(t, spec, Options{}), slices.Clone(testutil.Must(spec.Data.Numbers("d")))
	for row := range seconds {
		seconds[row] = origin + day*seconds[row]
	}
	spec.Data = testutil.Must(table.New(testutil.Must(spec.Data.Column("unit")), testutil.Must(spec.Data.Column("y")), newColumn("d", seconds...)))
	spec.Law = newNormals(dist.Full, 0, 1, 0, 1)
	actual := solveConverged(t, spec, Options{})
	testutil.AssertClose(t, "log-likelihood", actual.Loglik, expected.Loglik, 1e-6)
	testutil.AssertClose(t, "intercept", actual.Mean[0]+origin*actual.Mean[1], expected.Mean[0], 1e-5)
	testutil.AssertAllClose(t, "slope", []float64{day * actual.Mean[1], day * actual.SE[1], day * actual.SD[1], day * actual.SDSE[1]},
		[]float64{expected.Mean[1], expected.SE[1], expected.SD[1], expected.SDSE[1]}, 1e-4)
	testutil.AssertAllClose(t, "fitted", mat.Col(nil, 0, actual.Fitted), mat.Col(nil, 0, expected.Fitted), 1e-5)
}

func TestProfileMatchesConstrainedMaximum(t *testing.T) {
	spec := newGrowthSpec(unknownNoise(0.5))
	r := solveConverged(t, spec, Options{})
	values := testutil.Must(r.Parameters.Numbers("value"))
	for i, e := range r.Estimates() {
		maximizeAt := func(held float64) float64 {
			objective := optimize.WithDifferences(func(x []float64) (float64, error) {
				return -computeFullGrowthLikelihood(spec.Data, slices.Insert(slices.Clone(x), i, held)...), nil
			})
			return -testutil.Must(optimize.Minimize(t.Context(), objective, slices.Delete(slices.Clone(values), i, i+1), 1e-6)).Value
		}
		actual, slope, err := testutil.Must(r.NewProfile(t.Context(), i)).MaximizeAt(e.Low)
		testutil.AssertClose(t, "profile of "+e.Name, testutil.Must(actual, err), maximizeAt(e.Low), 1e-3)
		testutil.AssertClose(t, "slope of "+e.Name, slope*e.SE, (maximizeAt(e.Low+0.01*e.SE)-maximizeAt(e.Low-0.01*e.SE))/0.02, 0.02)
	}
}

func TestConditionalSampleMatchesEffects(t *testing.T) {
	spec := newGrowthSpec(unknownNoise(0.5))
	r := solveConverged(t, spec, Options{})
	sample := testutil.Must(r.SampleConditional(t.Context(), spec.Data.Rows(listIndices(growthRowCount)), 512, 1))
	for i, column := range sample.Inputs {
		var mean, variance float64
		for point, weight := range sample.Weights {
			mean, variance = mean+weight*column[point], variance+weight*math.Pow(column[point]-r.Effects.At(0, i), 2)
		}
		testutil.AssertAllClose(t, "moments", []float64{mean, math.Sqrt(variance)}, []float64{r.Effects.At(0, i), r.EffectsSD.At(0, i)}, 1e-8)
	}
}

// budgetedModel returns the error of stop once it has no evaluations left.
type budgetedModel struct {
	model.Model
	remaining *int
	stop      func() error
}

type budgetedEvaluator struct {
	model.Evaluator
	budgetedModel
}

func (m budgetedModel) NewEvaluator() model.Evaluator {
	return budgetedEvaluator{m.Model.NewEvaluator(), m}
}

func (e budgetedEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	if *e.remaining -= len(y[0]); *e.remaining < 0 {
		return e.stop()
	}
	return e.Evaluator.Jacobian(ctx, x, d, y, jacobian)
}

var errBudget = errors.New("no evaluations remain")

func (m budgetedModel) CheckBudget(int) error {
	if *m.remaining <= 0 {
		return errBudget
	}
	return nil
}

func TestStoppedFitKeepsItsBestEstimate(t *testing.T) {
	spec := newRiverSpec(20, 1)
	exact, expected := spec.Model, solveConverged(t, spec, Options{})
	for _, isInterrupted := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		remaining := 1500
		stop := func() error { return errBudget }
		if isInterrupted {
			stop = func() error {
				cancel()
				return ctx.Err()
			}
		}
		spec.Model = budgetedModel{exact, &remaining, stop}
		r, err := Solve(ctx, testutil.Must(problem.New(ctx, spec)), nil, Options{Settings: stream.Settings{Workers: 1}})
		if interrupted, ok := errors.AsType[*InterruptedError](err); ok == isInterrupted && ok {
			r, err = interrupted.Partial, nil
		}
		if cancel(); err != nil || r.Converged || !strings.HasPrefix(r.Report().String(), "The fit has not converged") {
			t.Fatalf("actual %v, %v; expected a result that is not converged", r, err)
		}
		testutil.AssertClose(t, "mean", r.Mean[0], expected.Mean[0], expected.SE[0]/4)
	}
}
