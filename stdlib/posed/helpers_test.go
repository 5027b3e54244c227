package posed

import (
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newBlackBox is a black box of p inputs and q outputs, with a covariate d if it is given one.
func newBlackBox(p, covariates, q int, f func(x, d, y []float64)) model.Model {
	names := model.Signature{Name: "g", Inputs: model.NumberedNames("x", p), Covariates: []string{"d"}[:covariates], Outputs: model.NumberedNames("y", q)}
	return model.Func(names, "a test", func(_ context.Context, x, d, y []float64) error { f(x, d, y); return nil })
}

func newScalarModel(f func(float64) float64) model.Model {
	return newBlackBox(1, 0, 1, func(x, _, y []float64) { y[0] = f(x[0]) })
}

func newMatrixModel(q, p int, entries ...float64) model.Model {
	return testutil.Must(model.NewMatrix(mat.NewDense(q, p, entries)))
}

// newNormals is the distribution of independent normals, given as mean, sd, mean, sd...
func newNormals(parameters ...float64) *dist.Law {
	var parts []dist.Marginal
	for i := 0; i < len(parameters); i += 2 {
		parts = append(parts, testutil.Must(dist.Normal(parameters[i], parameters[i+1])))
	}
	return dist.Independent(dist.Diagonal, parts...)
}

func newNoise(values ...float64) problem.Noise { return problem.Noise{SD: values} }

func newColumnTable(name string, values ...float64) *table.Table {
	return testutil.Must(table.New(table.Column{Name: name, Numbers: values}))
}

func makeGrid(n int, lo, hi float64) []float64 { return floats.Span(make([]float64, n), lo, hi) }

func newProblem(spec problem.Spec) *problem.Problem {
	return testutil.Must(problem.New(context.Background(), spec))
}

// mergeGroups puts every row in one group.
func mergeGroups(spec problem.Spec) problem.Spec {
	spec.Data, spec.Group = testutil.Must(spec.Data.With(table.Column{Name: "unit", Numbers: make([]float64, spec.Data.Len())})), "unit"
	return spec
}

// newFloodSpec is the flood model with friction Ks and bed level Zv. Its inputs and outputs are multiplied by the units.
func newFloodSpec(units [4]float64, sdScale float64, noise [2]float64, flows ...float64) problem.Spec {
	b := tape.NewBuilder(2, 1)
	scaled := func(n tape.Node, by float64) tape.Node { return b.Apply(tape.Mul, n, b.Const(by)) }
	friction, bed, flow := scaled(b.Inputs()[0], 1/units[0]), scaled(b.Inputs()[1], 1/units[1]), b.Covariates()[0]
	derivative := b.Apply(tape.Sqrt, scaled(b.Apply(tape.Sub, b.Const(55), bed), 1.0/5000))
	depth := b.Apply(tape.Pow, b.Apply(tape.Div, flow, b.Apply(tape.Mul, scaled(friction, 300), derivative)), b.Const(0.6))
	names := model.Signature{Name: "flood", Inputs: []string{"Ks", "Zv"}, Covariates: []string{"Q"}, Outputs: []string{"level", "speed"}}
	return problem.Spec{
		Model: testutil.Must(b.Compile(names, []tape.Node{scaled(b.Apply(tape.Add, bed, depth), units[2]), scaled(b.Apply(tape.Div, flow, depth), units[3]/300)})),
		Law:   newNormals(30*units[0], 3*sdScale*units[0], 50*units[1], 0.5*sdScale*units[1]),
		Noise: newNoise(noise[0]*units[2], noise[1]*units[3]), Data: newColumnTable("Q", flows...),
	}
}

func getMetricUnits() [4]float64 { return [4]float64{1, 1, 1, 1} }
