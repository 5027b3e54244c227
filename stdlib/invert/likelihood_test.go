package invert

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestKnownMaxima(t *testing.T) {
	linear := problem.Spec{Model: newSlopeModel(), Law: newNormals(dist.Scale, 1, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}
	curved := problem.Spec{Model: newOpModel(tape.Exp), Law: newNormals(dist.Scale, 0, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}
	for _, c := range []struct {
		name                        string
		spec                        problem.Spec
		opts                        Options
		mean, variance, loglik, tol float64
	}{
		{"linear", linear, Options{}, 0.9345682495, 0.2547067159, -10.2039053035, 1e-8},
		{"linear by ECME", linear, Options{Method: ECME}, 0.9345682495, 0.2547067159, -10.2039053035, 1e-8},
		{"Sobol constraint", linear, Options{Constraint: Sobol, Margin: 2}, 0.9514672037, 0.42, -10.3298749333, 1e-6},
		{"Fisher constraint", linear, Options{Constraint: Fisher, Margin: 2}, 0.9557157279, 0.4746445646, -10.3996706727, 1e-6},
		{"exp", curved, Options{}, 0.4134449024, 0.4348169303, -10.0194497169, 2e-4},
		{"exp by stochastic EM", curved, Options{Method: SEM}, 0.4134449024, 0.4348169303, -10.0194497169, 0.015},
		{"exp by SAEM", curved, Options{Method: SAEM}, 0.4134449024, 0.4348169303, -10.0194497169, 0.015},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := solveConverged(t, c.spec, c.opts)
			testutil.AssertClose(t, "mean", r.Mean[0], c.mean, c.tol)
			testutil.AssertClose(t, "variance", r.Cov.At(0, 0), c.variance, c.tol)
			testutil.AssertClose(t, "log-likelihood", r.Loglik, c.loglik, c.tol)
		})
	}
	r := solveConverged(t, curved, Options{})
	testutil.AssertClose(t, "se", r.SE[0], 0.3652981901, 2e-3)
	testutil.AssertClose(t, "se of the sd", r.SDSE[0], 0.31083737491, 2e-3)
	r = solveConverged(t, curved, Options{Method: ECME})
	testutil.AssertClose(t, "ECME's mean", r.Mean[0], 0.6241543091, 1e-8)
	testutil.AssertClose(t, "ECME's variance", r.Cov.At(0, 0), 0.4167729592, 1e-8)
}

// newGridLikelihood returns the log-likelihood of a one-input model on a fine grid, independently of the package's code.
func newGridLikelihood(g model.Model, y []float64, noise func(value float64) float64) func(mean, sd float64) float64 {
	const n, reach = 8000, 8
	x, values := model.NewBlock(1, n), model.NewBlock(1, n)
	for i := range n {
		x[0][i] = reach * (2*(float64(i)+0.5)/n - 1)
	}
	if err := g.NewEvaluator().Eval(context.Background(), x, nil, values); err != nil {
		panic(err)
	}
	density := func(x, sd float64) float64 { return math.Exp(-x*x/sd/sd/2) / sd / math.Sqrt(2*math.Pi) }
	given := mat.NewDense(len(y), n, nil)
	given.Apply(func(row, i int, _ float64) float64 { return density(y[row]-values[0][i], noise(values[0][i])) }, given)
	return func(mean, sd float64) (sum float64) {
		weights := make([]float64, n)
		for i := range weights {
			weights[i] = density(x[0][i]-mean, sd) * 2 * reach / n
		}
		for _, l := range multiplyVector(given, weights) {
			sum += math.Log(l)
		}
		return sum
	}
}

// assertMaximum compares a result with the maximum that BFGS finds for an independent likelihood, in standard errors.
func assertMaximum(t *testing.T, loglik func(x []float64) float64, from, actual, se []float64, value, tol float64) {
	t.Helper()
	best := testutil.Must(optimize.Minimize(context.Background(), optimize.WithDifferences(func(x []float64) (float64, error) { return -loglik(x), nil }), from, 1e-5))
	testutil.AssertClose(t, "log-likelihood", value, -best.Value, 2*tol)
	for i, x := range best.X {
		testutil.AssertClose(t, fmt.Sprint("parameter ", i), actual[i], x, tol*se[i])
	}
}

func TestNonsmoothAndMultimodalModels(t *testing.T) {
	skipIfShort(t)
	for name, c := range map[string]struct {
		g                            model.Model
		mean, sd, noise, start, wide float64
	}{
		"two modes":         {newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Mul, x, x) }), 1, 0.8, 0.2, 0.5, 1},
		"from a saddle":     {newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Mul, x, x) }), 1.5, 0.5, 0.3, 0, 1},
		"many modes":        {newOpModel(tape.Sin), 0.4, 0.8, 0.1, 0, 1},
		"a kink":            {newOpModel(tape.Abs), 1, 0.9, 0.3, 2, 1},
		"a plateau":         {newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Max, x, b.Const(0)) }), 0.3, 1, 0.1, -2, 1},
		"a jump":            {newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Add, x, b.Apply(tape.Sign, x)) }), 0.4, 1, 0.5, 1, 1},
		"saturation":        {newOpModel(tape.Tanh), 0.5, 1, 0.1, 6, 0.1},
		"far above":         {newOpModel(tape.Exp), 0.5, 0.6, 0.5, 25, 0.01},
		"far below":         {newOpModel(tape.Exp), 0.5, 0.6, 0.5, -25, 30},
		"nearly noise-free": {newOpModel(tape.Sinh), 0.5, 0.6, 0.01, -3, 1e-4},
	} {
		t.Run(name, func(t *testing.T) {
			data := simulateData(c.g, newNormals(dist.Scale, c.mean, c.sd), []float64{c.noise}, nil, 60, 1, 3)
			r := solveConverged(t, problem.Spec{Model: c.g, Law: newNormals(dist.Scale, c.start, c.wide), Noise: knownNoise(c.noise), Data: data}, Options{})
			loglik := newGridLikelihood(c.g, testutil.Must(data.Numbers("y")), func(float64) float64 { return c.noise })
			assertMaximum(t, func(x []float64) float64 { return loglik(x[0], x[1]) }, []float64{c.mean, c.sd},
				[]float64{math.Abs(r.Mean[0]), r.SD[0]}, []float64{r.SE[0], r.SDSE[0]}, r.Loglik, 0.03)
		})
	}
}

func TestProportionalNoise(t *testing.T) {
	g := newOpModel(tape.Exp)
	data := testutil.Must(table.New(newColumn("y", 7.5, 8, 9.4, 9.9, 13, 11.5, 6.7, 8.1, 9.8, 12.9, 8.5, 7.6, 8, 12.6, 8.8, 6.1)))
	r := solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Scale, 0, 1), Noise: problem.Noise{Share: []float64{0.15}}, Data: data}, Options{})
	loglik := newGridLikelihood(g, testutil.Must(data.Numbers("y")), func(value float64) float64 { return 0.15 * value })
	assertMaximum(t, func(x []float64) float64 { return loglik(x[0], x[1]) }, []float64{2, 0.2},
		[]float64{r.Mean[0], r.SD[0]}, []float64{r.SE[0], r.SDSE[0]}, r.Loglik, 0.005)
}

// With one observation of two inputs, each posterior is a thin curved ridge. Given b the model is linear in a, which
// leaves one integral for the reference.
func TestCurvedRidge(t *testing.T) {
	skipIfShort(t)
	for _, noise := range []float64{0.1, 0.01} {
		t.Run(fmt.Sprint("noise ", noise), func(t *testing.T) { assertRidgeMaximum(t, noise) })
	}
}

func assertRidgeMaximum(t *testing.T, noise float64) {
	g := compileModel([]string{"a", "b"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, x[0], b.Apply(tape.Exp, b.Apply(tape.Neg, b.Apply(tape.Mul, x[1], d[0]))))}
	})
	data := simulateData(g, newNormals(dist.Diagonal, 10, 1.5, 0.5, 0.2), []float64{noise}, []float64{0, 1, 2}, 30, 1, 5)
	r := solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Diagonal, 1, 1, 1, 1), Noise: knownNoise(noise), Data: data}, Options{})
	loglik := func(x []float64) (sum float64) {
		for row, y := range testutil.Must(data.Numbers("y")) {
			var l float64
			for z := -7.0; z < 7; z += 0.05 {
				decay := math.Exp(-(x[1] + x[3]*z) * float64(row%3))
				spread := math.Hypot(x[2]*decay, noise)
				gap := (y - x[0]*decay) / spread
				l += 0.05 * math.Exp(-(z*z+gap*gap)/2) / spread / (2 * math.Pi)
			}
			sum += math.Log(l)
		}
		return sum
	}
	assertMaximum(t, loglik, []float64{10, 0.5, 1.5, 0.2}, slices.Concat(r.Mean, r.SD), slices.Concat(r.SE, r.SDSE), r.Loglik, 0.05)
}

// Inputs that each have an output of their own give a likelihood that factors, so sampling in six dimensions can be
// checked against quadrature in one.
func TestManyRandomInputs(t *testing.T) {
	skipIfShort(t)
	const p = 6
	g := compileModel(model.NumberedNames("x", p), nil, model.NumberedNames("y", p), func(b *tape.Builder, x, _ []tape.Node) []tape.Node {
		for j := range x {
			x[j] = b.Apply(tape.Exp, x[j])
		}
		return x
	})
	distribution, noise := newNormals(dist.Diagonal, slices.Repeat([]float64{1, 0.4}, p)...), slices.Repeat([]float64{0.4}, p)
	data := simulateData(g, distribution, noise, nil, 20, 1, 1)
	r, sum := solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Diagonal, slices.Repeat([]float64{0, 1}, p)...), Noise: knownNoise(0.4), Data: data}, Options{}), 0.0
	for j, name := range model.NumberedNames("y", p) {
		one := solveConverged(t, problem.Spec{Model: newOpModel(tape.Exp), Law: newNormals(dist.Scale, 0, 1), Noise: knownNoise(0.4), Data: data}, Options{Y: []string{name}})
		testutil.AssertClose(t, "mean", r.Mean[j], one.Mean[0], 0.05*one.SE[0])
		testutil.AssertClose(t, "sd", r.SD[j], one.SD[0], 0.05*one.SDSE[0])
		testutil.AssertClose(t, "se", r.SE[j], one.SE[0], 0.03*one.SE[0])
		sum += one.Loglik
	}
	testutil.AssertClose(t, "log-likelihood", r.Loglik, sum, 0.1)
}

// A balanced one-way layout has closed forms, which must hold in any units and from any start.
func TestGroupsInAnyUnits(t *testing.T) {
	const units, repeats = 7, 4
	for _, unit := range []float64{1e-9, 1, 1e12} {
		for _, fraction := range []float64{1e-6, 0.7} {
			data := simulateData(newIdentityModel(), newNormals(dist.Scale, 50*unit, unit), []float64{fraction * unit}, nil, units, repeats, 2)
			var means []float64
			var within float64
			for group := range slices.Chunk(testutil.Must(data.Numbers("y")), repeats) {
				means, within = append(means, stat.Mean(group, nil)), within+stat.Variance(group, nil)/units
			}
			mean, total := stat.PopMeanVariance(means, nil)
			for _, method := range []Method{ML, ECME} {
				r := solveConverged(t, problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 1), Noise: unknownNoise(1), Data: data, Group: "unit"}, Options{Method: method})
				testutil.AssertClose(t, "mean", r.Mean[0], mean, 1e-6*unit)
				testutil.AssertClose(t, "noise", r.Noise[0]/math.Sqrt(within), 1, 1e-6)
				testutil.AssertClose(t, "variance", r.Cov.At(0, 0)/(total-within/repeats), 1, 1e-6)
				testutil.AssertClose(t, "se", r.SE[0]/math.Sqrt(total/units), 1, 1e-4)
				testutil.AssertClose(t, "first effect", r.Effects.At(0, 0), mean+(1-within/repeats/total)*(means[0]-mean), 1e-6*unit)
				testutil.AssertClose(t, "first residual", r.Residuals.At(0, 0), testutil.Must(data.Numbers("y"))[0]-r.Effects.At(0, 0), 1e-12*unit)
			}
		}
	}
}

func TestCorrelatedNoiseAndMissingObservations(t *testing.T) {
	h := mat.NewDense(3, 2, []float64{1, 0, 1, 2, 0.5, -1})
	g := testutil.Must(model.NewMatrix(h))
	data := simulateData(g, newNormals(dist.Diagonal, 1, 1, 2, 0.7), []float64{0.3, 0.5, 0.4}, nil, 25, 1, 4)
	testutil.Must(data.Numbers("y0"))[3], testutil.Must(data.Numbers("y1"))[3], testutil.Must(data.Numbers("y2"))[7] = math.NaN(), math.NaN(), math.NaN()
	noise := mat.NewSymDense(3, []float64{0.09, 0.06, 0, 0.06, 0.25, -0.1, 0, -0.1, 0.16})
	loglik := func(x []float64) (sum float64) {
		var cov mat.SymDense
		cov.SymOuterK(1, testutil.Must(linalg.Mul(parallel.Pool{}, h, mat.NewDense(2, 2, []float64{x[2], 0, x[3], x[4]}))))
		cov.AddSym(&cov, noise)
		whole, _ := distmv.NewNormal(multiplyVector(h, x[:2]), &cov, nil)
		for row := range data.Len() {
			var seen []int
			var y []float64
			for k, c := range data.Columns()[1:] {
				if !math.IsNaN(c.Numbers[row]) {
					seen, y = append(seen, k), append(y, c.Numbers[row])
				}
			}
			part, _ := whole.MarginalNormal(seen, nil)
			sum += part.LogProb(y)
		}
		return sum
	}
	spec := problem.Spec{Model: g, Law: newNormals(dist.Full, 0, 1, 0, 1), Noise: problem.Noise{Law: testutil.Must(dist.Gaussian(parallel.Pool{}, make([]float64, 3), noise))}, Data: data}
	for _, method := range []Method{ML, ECME} {
		r := solveConverged(t, spec, Options{Method: method})
		factor := testutil.Must(linalg.Cholesky(parallel.Pool{}, testutil.Must(num.Symmetrize(r.Cov))))
		actual := []float64{r.Mean[0], r.Mean[1], factor.At(0, 0), factor.At(1, 0), factor.At(1, 1)}
		assertMaximum(t, loglik, []float64{1, 2, 1, 0, 1}, actual, slices.Repeat([]float64{0.1}, 5), r.Loglik, 1e-4)
	}
}

// computeLineLikelihood returns the log-likelihood of y = a + b d + noise with independent a and b.
func computeLineLikelihood(data *table.Table, a, b, sdA, sdB, noise float64) (sum float64) {
	for row, y := range testutil.Must(data.Numbers("y")) {
		d := testutil.Must(data.Numbers("d"))[row]
		variance := sdA*sdA + sdB*sdB*d*d + noise*noise
		sum -= (math.Log(2*math.Pi*variance) + (y-a-b*d)*(y-a-b*d)/variance) / 2
	}
	return sum
}

func TestHoldAndUnknown(t *testing.T) {
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 1, 0.5, 2, 0.8), []float64{0.3}, []float64{0, 1, 2, 3}, 80, 1, 6)
	spec := problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 1, 0.5, 0, 1), Noise: knownNoise(0.3), Data: data}
	r := solveConverged(t, spec, Options{Hold: []string{"a"}})
	if r.Mean[0] != 1 || r.SD[0] != 0.5 || r.SE[0] != 0 {
		t.Errorf("a was not held: %v, %v, %v", r.Mean, r.SD, r.SE)
	}
	assertMaximum(t, func(x []float64) float64 { return computeLineLikelihood(data, 1, x[0], 0.5, x[1], 0.3) },
		[]float64{2, 1}, []float64{r.Mean[1], r.SD[1]}, []float64{r.SE[1], r.SDSE[1]}, r.Loglik, 1e-4)

	spec.Law, spec.Noise = newNormals(dist.Diagonal, 0, 0, 0, 1), unknownNoise(5)
	for method, tol := range map[Method]float64{ML: 1e-4, ECME: 1e-4, SEM: 0.1, SAEM: 0.2} {
		r = solveConverged(t, spec, Options{Method: method})
		assertMaximum(t, func(x []float64) float64 { return computeLineLikelihood(data, x[0], x[1], 0, x[2], x[3]) }, []float64{1, 2, 1, 0.5},
			[]float64{r.Mean[0], r.Mean[1], r.SD[1], r.Noise[0]}, []float64{r.SE[0], r.SE[1], r.SDSE[1], r.NoiseSE[0]}, r.Loglik, tol)
	}

	spec.Law = newNormals(dist.Diagonal, 0, 0, 0, 0)
	r = solveConverged(t, spec, Options{})
	a, b := stat.LinearRegression(testutil.Must(data.Numbers("d")), testutil.Must(data.Numbers("y")), nil, false)
	testutil.AssertClose(t, "intercept with nothing random", r.Mean[0], a, 1e-8)
	testutil.AssertClose(t, "slope with nothing random", r.Mean[1], b, 1e-8)
}

func TestBoundaries(t *testing.T) {
	d := []float64{1, 2, 3, 1, 2, 3, 4, 0.5}
	lowScatter := testutil.Must(table.New(newColumn("d", d...), newColumn("y", 2.1, 3.9, 6.2, 1.8, 4.1, 5.9, 8, 1.2)))
	for _, method := range []Method{ML, ECME, SEM} {
		r := solveConverged(t, problem.Spec{Model: newSlopeModel(), Law: newNormals(dist.Scale, 0, 1), Noise: knownNoise(0.7), Data: lowScatter}, Options{Method: method})
		_, expected := stat.LinearRegression(d, testutil.Must(lowScatter.Numbers("y")), nil, true)
		if testutil.AssertClose(t, "mean", r.Mean[0], expected, 1e-7); !r.Boundary || r.SD[0] != 0 || !math.IsNaN(r.SDSE[0]) || r.Margin != 0 || !(r.SDCI.At(0, 1) > 0) {
			t.Errorf("%s: boundary %v, sd %v, its se %v, margin %v", method, r.Boundary, r.SD, r.SDSE, r.Margin)
		}
	}
	// The scatter grows faster than d, so none of it is noise.
	heteroscedastic := testutil.Must(table.New(newColumn("d", d...), newColumn("y", 2.1, 3, 9, 1.9, 5, 3.5, 13, 1)))
	r := solveConverged(t, problem.Spec{Model: newSlopeModel(), Law: newNormals(dist.Scale, 0, 1), Noise: unknownNoise(1), Data: heteroscedastic}, Options{})
	if !r.Boundary || r.Noise[0] > 1e-2 || !math.IsNaN(r.NoiseSE[0]) {
		t.Errorf("boundary %v, noise %v, its se %v", r.Boundary, r.Noise, r.NoiseSE)
	}
	// Repeats that agree exactly make the likelihood unbounded.
	same := testutil.Must(table.New(newColumn("unit", 0, 0, 1, 1, 2, 2), newColumn("y", 1, 1, 3, 3, 2, 2)))
	if r, err := trySolve(problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 1), Noise: unknownNoise(1), Data: same, Group: "unit"}, Options{}); err == nil && r.Converged && !r.Boundary {
		t.Errorf("an unbounded likelihood reads as success, with noise %v", r.Noise)
	}
}

// With each input observed separately, the Fisher margin is the smallest sd over the noise, so the constraint raises each
// sd that is too small to exactly that: a nonsmooth point of the constraint.
func TestConstraintAtACorner(t *testing.T) {
	skipIfShort(t)
	g := testutil.Must(model.NewMatrix(linalg.Identity(3)))
	data := simulateData(g, newNormals(dist.Diagonal, 1, 0.3, 2, 0.01, 3, 4), []float64{1, 1, 1}, nil, 40, 1, 7)
	spec := problem.Spec{Model: g, Law: newNormals(dist.Diagonal, 0, 1, 0, 1, 0, 1), Noise: knownNoise(1), Data: data}
	r := solveConverged(t, spec, Options{Constraint: Fisher, Margin: 1.5})
	testutil.AssertClose(t, "first sd", r.SD[0], 1.5, 1e-3)
	testutil.AssertClose(t, "second sd", r.SD[1], 1.5, 1e-3)
	testutil.AssertClose(t, "third sd", r.SD[2], r.Free.SD[2], 1e-2)
	if !r.Active || r.Free.Margin >= 1.5 {
		t.Errorf("active is %v, with a free margin of %v", r.Active, r.Free.Margin)
	}
	spec.Law = newNormals(dist.Diagonal, 0, 1, 0, 1, 3, 4)
	r = solveConverged(t, spec, Options{Constraint: Fisher, Margin: 1.5, Hold: []string{"x2"}})
	testutil.AssertClose(t, "first sd beside a held input", r.SD[0], 1.5, 1e-3)
	testutil.AssertClose(t, "second sd beside a held input", r.SD[1], 1.5, 1e-3)
	if _, err := trySolve(spec, Options{Constraint: Fisher, Margin: 1.5, Hold: []string{"x0"}}); err == nil || !strings.Contains(err.Error(), "cannot be met") {
		t.Errorf("a held sd below the margin gives %v", err)
	}
}

// One observation of a + b d keeps its Fisher margin as the sd of b falls, so that sd stays at its boundary.
func TestConstraintBesideAVanishedVariance(t *testing.T) {
	data := testutil.Must(table.New(newColumn("d", 0, 0, 0, 1, 1, 1, 2, 2, 2), newColumn("y", -2, 0, 2, -0.5, 1, 2.5, 1, 2, 3)))
	spec := problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 1), Noise: knownNoise(0.5), Data: data}
	for _, margin := range []float64{1.01, 4} {
		r := solveConverged(t, spec, Options{Constraint: Fisher, Margin: margin})
		testutil.AssertClose(t, "sd of a", r.SD[0], max(r.Free.SD[0], 0.5*margin), 1e-3)
		if r.Free.SD[1] != 0 || !r.Boundary || r.Margin < margin-1e-9 {
			t.Errorf("free sd %v, boundary %v, margin %v", r.Free.SD, r.Boundary, r.Margin)
		}
	}
}

func TestVanishingNoiseIsCorrectOrRejected(t *testing.T) {
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 1, 1, 2, 0.5), []float64{0}, []float64{0, 1, 2}, 60, 1, 1)
	for _, noise := range []float64{1e-5, 1e-6, 1e-7, 1e-8, 1e-12} {
		r, err := trySolve(problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 1), Noise: knownNoise(noise), Data: data}, Options{})
		if err == nil && r.Converged {
			assertMaximum(t, func(x []float64) float64 { return computeLineLikelihood(data, x[0], x[1], x[2], x[3], noise) },
				[]float64{1, 2, 1, 0.5}, slices.Concat(r.Mean, r.SD), slices.Concat(r.SE, r.SDSE), r.Loglik, 1e-3)
		} else if noise > 1e-7 || err != nil && err.Error() != illConditionedMessage || err == nil && r.Reason != illConditionedMessage {
			t.Errorf("noise %v gives %v, %v", noise, r, err)
		}
	}
}

func TestInvalidInputsAreRejected(t *testing.T) {
	sum := testutil.Must(model.NewMatrix(mat.NewDense(1, 2, []float64{1, 2})))
	plain := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}
	for expected, c := range map[string]struct {
		spec problem.Spec
		opts Options
	}{
		"fix x0 + 2 x1":            {problem.Spec{Model: sum, Law: newNormals(dist.Scale, 0, 1, 0, 1), Noise: knownNoise(1), Data: newSixRowTable()}, Options{}},
		"noise of y is not":        {problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 1), Noise: unknownNoise(1), Data: newSixRowTable()}, Options{Method: Bayes}},
		"not finite at x":          {problem.Spec{Model: newOpModel(tape.Log), Law: newNormals(dist.Scale, -50, 1), Noise: knownNoise(1), Data: newSixRowTable()}, Options{}},
		`failed="drop"`:            {problem.Spec{Model: newOpModel(tape.Sqrt), Law: newNormals(dist.Scale, 4, 1), Noise: knownNoise(0.3), Data: newSixRowTable()}, Options{}},
		"did you mean x":           {plain, Options{Hold: []string{"X"}}},
		"nothing to estimate":      {plain, Options{Hold: []string{"x"}}},
		"margin needs constraint":  {plain, Options{Margin: 2}},
		`need method="bayes"`:      {plain, Options{Draws: 100}},
		"no column":                {plain, Options{Y: []string{"level"}}},
		"niw has 2 values":         {plain, Options{Method: Bayes, NIW: &NIW{Mean: []float64{0, 0}}}},
		"or leave a out":           {problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 0, 0, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}, Options{Method: Bayes, NIW: &NIW{Mean: []float64{5, 0}}}},
		"no part of a prior":       {plain, Options{Method: Bayes, Prior: newJoint([]string{"tau"}, testutil.Must(dist.Uniform(0, 1)))}},
		"never positive":           {plain, Options{Method: Bayes, Prior: newJoint([]string{"sd"}, testutil.Must(dist.Uniform(-2, -1)))}},
		"noise, but none is estim": {plain, Options{Method: Bayes, Prior: newJoint([]string{"noise"}, testutil.Must(dist.Uniform(0, 1)))}},
	} {
		if _, err := trySolve(c.spec, c.opts); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}

// The multistart on large data uses a subset, which here misses the only rows that inform b.
func TestRareRowsInLargeData(t *testing.T) {
	d := make([]float64, 6000)
	d[10], d[3000], d[5555] = 1, 2, 3
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 1, 0.5, 200, 0), []float64{0.3}, d, len(d), 1, 8)
	r := solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 0), Noise: knownNoise(0.3), Data: data}, Options{})
	a, b := stat.LinearRegression(d, testutil.Must(data.Numbers("y")), nil, false)
	testutil.AssertClose(t, "a", r.Mean[0], a, 1e-7)
	testutil.AssertClose(t, "b", r.Mean[1], b, 1e-6)
}
