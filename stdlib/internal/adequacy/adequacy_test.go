package adequacy

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// modelBody builds the output of a model of the inputs a and b and the covariate t.
type modelBody func(builder *tape.Builder, a, b, t tape.Node) tape.Node

func buildLine(builder *tape.Builder, a, b, t tape.Node) tape.Node {
	return builder.Apply(tape.Add, a, builder.Apply(tape.Mul, b, t))
}

// buildDecay returns exp(a - exp(b) t).
func buildDecay(builder *tape.Builder, a, b, t tape.Node) tape.Node {
	return builder.Apply(tape.Exp, builder.Apply(tape.Sub, a, builder.Apply(tape.Mul, builder.Apply(tape.Exp, b), t)))
}

// buildFold returns (a + t)^2 + b/100, whose posterior has two modes.
func buildFold(builder *tape.Builder, a, b, t tape.Node) tape.Node {
	sum := builder.Apply(tape.Add, a, t)
	return builder.Apply(tape.Add, builder.Apply(tape.Mul, sum, sum), builder.Apply(tape.Mul, b, builder.Const(0.01)))
}

func newNoise(kind problem.NoiseKind, values ...float64) problem.Noise {
	output := problem.OutputNoise{Kind: kind, Column: "t"}
	for _, value := range values {
		output.Coefficients = append(output.Coefficients, observation.Known(value))
	}
	return problem.Noise{Outputs: []problem.OutputNoise{output}}
}

// newSpec returns one group, observed at times, in which a and b are normal with mean 0 and sds of 0.7 and 0.5.
func newSpec(body modelBody, noise problem.Noise, times ...float64) problem.Spec {
	builder := tape.NewBuilder(2, 1)
	signature := model.Signature{Name: "g", Inputs: []string{"a", "b"}, Covariates: []string{"t"}, Outputs: []string{"y"}}
	output := body(builder, builder.Inputs()[0], builder.Inputs()[1], builder.Covariates()[0])
	return problem.Spec{
		Model: testutil.Must(builder.Compile(signature, []tape.Node{output})), Noise: noise, Group: "id",
		Law:  dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(0, 0.7)), testutil.Must(dist.Normal(0, 0.5))),
		Data: testutil.Must(table.New(table.Column{Name: "id", Numbers: make([]float64, len(times))}, table.Column{Name: "t", Numbers: times})),
	}
}

func simulateGroups(t *testing.T, spec problem.Spec, groupCount int) *table.Table {
	return testutil.Must(testutil.Must(problem.New(t.Context(), spec)).Simulate(t.Context(), groupCount, stream.Settings{Seed: 7}))
}

func diagnoseData(t *testing.T, spec problem.Spec, data *table.Table) *Diagnosis {
	spec.Data = data
	return testutil.Must(Diagnose(t.Context(), testutil.Must(problem.New(t.Context(), spec)), Options{}))
}

func TestLinearResidualsMatchDenseAlgebra(t *testing.T) {
	times := []float64{0, 1, 3, 4}
	spec := newSpec(buildLine, newNoise(problem.GaussianNoise, 0.3), times...)
	spec.Data = simulateGroups(t, spec, 3)
	p := testutil.Must(problem.New(t.Context(), spec))
	r := testutil.Must(testutil.Must(newDiagnoser(p, Options{})).computeResiduals(stream.Settings{}.NewPool(t.Context()), p.Units))

	cov, design, y := mat.NewSymDense(12, nil), mat.NewDense(12, 2, nil), mat.NewVecDense(12, p.Observed[0])
	for i := range 12 {
		design.SetRow(i, []float64{1, times[i%4]})
		for j := i - i%4; j <= i; j++ {
			cov.SetSym(i, j, 0.49+0.25*times[i%4]*times[j%4])
		}
		cov.SetSym(i, i, cov.At(i, i)+0.09)
	}
	var cholesky mat.Cholesky
	var lower mat.TriDense
	var whitened mat.VecDense
	cholesky.Factorize(cov)
	cholesky.LTo(&lower)
	testutil.Must(0, whitened.SolveVec(&lower, y))
	testutil.AssertAllClose(t, "marginal residuals", r.marginal, whitened.RawVector().Data, 1e-12)

	// The projector of restricted maximum likelihood is P = C^-1 - C^-1 X (X' C^-1 X)^-1 X' C^-1.
	var precision, information, projector mat.Dense
	var projected mat.VecDense
	testutil.Must(0, precision.Inverse(cov))
	information.Product(design.T(), &precision, design)
	testutil.Must(0, information.Inverse(&information))
	projector.Product(&precision, design, &information, design.T(), &precision)
	projector.Sub(&precision, &projector)
	projected.MulVec(&projector, y)
	for i, deleted := range r.deleted {
		testutil.AssertClose(t, "deleted residual", deleted, projected.AtVec(i)/math.Sqrt(projector.At(i, i)), 1e-10)
	}
	testutil.AssertAllClose(t, "sum of squares and dof", []float64{r.sumSquares, float64(r.dof)}, []float64{mat.Dot(y, &projected), 10}, 1e-10)
}

func TestResidualsOfCorrectModelsAreStandardNormal(t *testing.T) {
	censored := newSpec(buildDecay, newNoise(problem.CombinedNoise, 0.05, 0.1, 1), 0.2, 1, 2, 3)
	censored.CensoredBelow = []problem.Limit{{Value: 0.2}}
	for name, spec := range map[string]problem.Spec{
		"curved ridge": newSpec(buildDecay, newNoise(problem.GaussianNoise, 1e-3), 1),
		"no noise":     newSpec(buildDecay, newNoise(problem.GaussianNoise, 0), 0.5),
		"weak signal":  newSpec(buildDecay, newNoise(problem.GaussianNoise, 0.5), 0, 1),
		"lognormal":    newSpec(buildDecay, newNoise(problem.LognormalNoise, 0.3), 0, 1, 2),
		"student":      newSpec(buildLine, newNoise(problem.StudentNoise, 3, 0.2), 0, 1, 2),
		"correlated":   newSpec(buildDecay, newNoise(problem.CorrelatedNoise, 0.1, 2), 1, 0, 2, 3),
		"censored":     censored,
	} {
		t.Run(name, func(t *testing.T) {
			const groupCount = 4000
			diagnosis := diagnoseData(t, spec, simulateGroups(t, spec, groupCount))
			residuals := diagnosis.Residuals.RawMatrix().Data
			mean, sd := stat.MeanStdDev(residuals, nil)
			tolerance := 4 / math.Sqrt(float64(len(residuals))) // four standard errors
			testutil.AssertAllClose(t, "standardized mean, sd, skewness and kurtosis",
				[]float64{mean, (sd - 1) * math.Sqrt2, stat.Skew(residuals, nil) / math.Sqrt(6), stat.ExKurtosis(residuals, nil) / math.Sqrt(24)}, make([]float64, 4), tolerance)
			if diagnosis.Rejections != nil || diagnosis.Outliers != nil {
				t.Errorf("rejections are %v and outliers %v; expected none", diagnosis.Rejections, diagnosis.Outliers)
			}
		})
	}
}

func TestSamplerErrorDoesNotRejectCorrectModel(t *testing.T) {
	spec := newSpec(buildFold, newNoise(problem.GaussianNoise, 0.01), 0.4)
	if diagnosis := diagnoseData(t, spec, simulateGroups(t, spec, 4000)); diagnosis.Rejections != nil {
		t.Errorf("rejections are %v; expected none", diagnosis.Rejections)
	}
}

func TestRejectionNamesItsCause(t *testing.T) {
	times, sd := []float64{0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5}, func(x float64) problem.Noise { return newNoise(problem.GaussianNoise, x) }
	for _, c := range []struct {
		truth, assumed problem.Spec
		expected       string
	}{
		{newSpec(buildDecay, sd(0.1), times...), newSpec(buildDecay, sd(0.03), times...), "stated too small"},
		{newSpec(buildLine, sd(0.1), times...), newSpec(buildLine, sd(0.3), times...), "stated too large"},
		{newSpec(buildDecay, sd(0.1), times...), newSpec(buildLine, sd(0.2), times...), "trend"},
		{newSpec(buildLine, newNoise(problem.CorrelatedNoise, 0.2, 0.7), times...), newSpec(buildLine, sd(0.16), times...), "correlated_noise"},
	} {
		rejections := diagnoseData(t, c.assumed, simulateGroups(t, c.truth, 200)).Rejections
		if len(rejections) == 0 || !strings.Contains(rejections[0].Evidence+rejections[0].Cause, c.expected) {
			t.Errorf("rejections are %v; expected the first to mention %q", rejections, c.expected)
		}
	}
}

func TestOutliersWithinOneGroupAreAllFound(t *testing.T) {
	spec := newSpec(buildDecay, newNoise(problem.GaussianNoise, 0.02), 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5)
	data := simulateGroups(t, spec, 30)
	y := testutil.Must(data.Numbers("y"))
	y[10], y[13], y[100] = y[10]+0.6, y[13]-0.3, y[100]+0.2
	diagnosis := diagnoseData(t, spec, data)
	if !slices.Equal(diagnosis.Outliers, []int{10, 13, 100}) || len(diagnosis.Rejections) == 0 || !strings.Contains(diagnosis.Rejections[0].Evidence, "outliers") {
		t.Errorf("outliers are %v and rejections %v; expected the rows 10, 13 and 100 to reject the fit", diagnosis.Outliers, diagnosis.Rejections)
	}
}
