package invert

import (
	"context"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too long for -short")
	}
}

type formula func(b *tape.Builder, x, d []tape.Node) []tape.Node

func compileModel(inputs, covariates, outputs []string, f formula) model.Model {
	b := tape.NewBuilder(len(inputs), len(covariates))
	return testutil.Must(b.Compile(model.Signature{Name: "g", Inputs: inputs, Covariates: covariates, Outputs: outputs}, f(b, b.Inputs(), b.Covariates())))
}

// newUnaryModel returns the model y = f(x).
func newUnaryModel(f func(b *tape.Builder, x tape.Node) tape.Node) model.Model {
	return compileModel([]string{"x"}, nil, []string{"y"}, func(b *tape.Builder, x, _ []tape.Node) []tape.Node { return []tape.Node{f(b, x[0])} })
}

func newOpModel(op tape.Op) model.Model {
	return newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(op, x) })
}

func newIdentityModel() model.Model {
	return newUnaryModel(func(_ *tape.Builder, x tape.Node) tape.Node { return x })
}

func newSlopeModel() model.Model {
	return compileModel([]string{"x"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, x[0], d[0])}
	})
}

func newLineModel() model.Model {
	return compileModel([]string{"a", "b"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Add, x[0], b.Apply(tape.Mul, x[1], d[0]))}
	})
}

func newRiverModel() model.Model {
	return compileModel([]string{"Ks", "Zv"}, []string{"Q"}, []string{"level", "speed"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		fall := b.Apply(tape.Sqrt, b.Apply(tape.Div, b.Apply(tape.Sub, b.Const(55), x[1]), b.Const(5000)))
		flow := b.Apply(tape.Div, d[0], b.Const(300))
		depth := b.Apply(tape.Pow, b.Apply(tape.Div, flow, b.Apply(tape.Mul, x[0], fall)), b.Const(0.6))
		return []tape.Node{b.Apply(tape.Add, x[1], depth), b.Apply(tape.Div, flow, depth)}
	})
}

// newNormals takes a mean and an sd for each input. An sd of 0 makes it unknown.
func newNormals(family dist.Family, pairs ...float64) *dist.Law {
	var parts []dist.Marginal
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, dist.Link{Mean: pairs[i], SD: pairs[i+1]}.Marginal())
	}
	return dist.Independent(family, parts...)
}

func newJoint(names []string, parts ...dist.Marginal) *dist.Law {
	each := make([]*dist.Law, len(parts))
	for i, part := range parts {
		each[i] = dist.Of(part)
	}
	return testutil.Must(dist.Joint(parallel.Pool{}, names, each, nil))
}

func newColumn(name string, values ...float64) table.Column {
	return table.Column{Name: name, Numbers: values}
}

func knownNoise(values ...float64) problem.Noise { return problem.Noise{SD: values} }

func unknownNoise(values ...float64) problem.Noise { return problem.Noise{SD: values, Estimated: true} }

// newSixRowTable returns the data of most small examples.
func newSixRowTable() *table.Table {
	return testutil.Must(table.New(newColumn("d", 1, 2, 3, 1, 2, 3), newColumn("y", 0.3, 1.9, 1.1, 2.6, 0.8, 4.5)))
}

func trySolve(spec problem.Spec, opts Options) (*Result, error) {
	p, err := problem.New(context.Background(), spec)
	if err != nil {
		return nil, err
	}
	return Solve(context.Background(), p, nil, opts)
}

func solveConverged(t testing.TB, spec problem.Spec, opts Options) *Result {
	t.Helper()
	r, err := trySolve(spec, opts)
	if err != nil {
		t.Fatal(err)
	}
	if !r.Converged {
		t.Errorf("not converged: %s", r.Reason)
	}
	return r
}

// simulateData draws units of independent normal inputs, each observed in repeats rows. The model's one covariate, if it
// has one, cycles through d.
func simulateData(g model.Model, distribution *dist.Law, noise, d []float64, units, repeats int, seed stream.Seed) *table.Table {
	signature, random, n := g.Signature(), seed.Rand(), units*repeats
	x, covariates, y := model.NewBlock(distribution.Dim(), n), model.NewBlock(len(signature.Covariates), n), model.NewBlock(len(noise), n)
	group := make([]float64, n)
	for row := range n {
		for j := range x {
			if x[j][row] = x[j][row-row%repeats]; row%repeats == 0 {
				x[j][row] = distribution.Mean()[j] + distribution.SD()[j]*random.NormFloat64()
			}
		}
		if group[row] = float64(row / repeats); d != nil {
			covariates[0][row] = d[row%len(d)]
		}
	}
	if err := g.NewEvaluator().Eval(context.Background(), x, covariates, y); err != nil {
		panic(err)
	}
	columns := []table.Column{newColumn("unit", group...)}
	for k, values := range y {
		for row := range values {
			values[row] += noise[k] * random.NormFloat64()
		}
		columns = append(columns, newColumn(signature.Outputs[k], values...))
	}
	if d != nil {
		columns = append(columns, newColumn(signature.Covariates[0], covariates[0]...))
	}
	return testutil.Must(table.New(columns...))
}

func newRiverSpec(rows int, seed stream.Seed) problem.Spec {
	g := newRiverModel()
	data := simulateData(g, newNormals(dist.Diagonal, 30, 3, 50, 0.5), []float64{0.1, 0.05}, []float64{500, 1000, 2000}, rows, 1, seed)
	return problem.Spec{Model: g, Law: newNormals(dist.Diagonal, 34, 4, 49, 0.8), Noise: knownNoise(0.1, 0.05), Data: data}
}
