package stdlib

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func emulateBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: `emulate(g, X=, runs=, d=, y=, failed="stop", seed=, by=, along=, tol=)`,
			Doc: "A fast surrogate for g: a Gaussian process for each output or, beyond 10, for their principal components, from runs " +
				"that cover the distribution X. d gives the covariates, as the table of rows at which it will be used or as a " +
				"distribution. With tol, runs is a budget, and runs are added where they most reduce the error until that is below tol " +
				"times each output's sd. If g is a problem they are added until its verdict is decided. g may also be a table " +
				"of past runs; X then names the inputs' columns, d the covariates' and y the outputs' (by default all the " +
				"rest), and by names a column for each of whose levels there is a separate emulator. along declares the outputs a " +
				"series, as for series. Every method includes its error. Fields: q2 and rmse (by leaving out each run in turn), " +
				"model_error, points (a row for each run), table (with the outputs), outliers, components, runs, failed.",
			Example: "model slow(a, b) = sin(2 * a) + b^2\nemulate(slow, uniform([0, 0], [1, 1]), runs=30)",
		}, newEmulator),
		value.Declare(value.Entry{
			Signature: "sample_design(X, n, seed=)",
			Doc: "A maximin Latin hypercube of n points from the distribution X, as a table with a column for each variable, for " +
				"runs that are made elsewhere. With their outputs added, emulate and sensitivity take it.",
			Example: "sample_design(joint(a=uniform(0, 1), b=normal(5, sd=2)), 5)",
		}, func(c *value.Call) (*table.Table, error) {
			return emulate.SampleDesign(c.Context, c.Distribution("X"), c.Count("n"), c.FixedSeedSettings())
		}),
	}
}

func newEmulator(c *value.Call) (model.Model, error) {
	runs, isTable := c.Any("g").(*table.Table)
	for _, name := range []string{"y", "by"} {
		if c.Has(name) && !isTable {
			c.Reject(name, "%s names columns, so it goes only with a table of past runs", name)
		}
	}
	if p, isProblem := c.Any("g").(*problem.Problem); isProblem {
		return emulateProblem(c, p)
	}
	if !c.Has("X") {
		c.Reject("X", "X is missing; expected the distribution of the inputs")
	}
	if isTable {
		return emulateTable(c, runs)
	}
	return emulateModel(c)
}

// emulateProblem adds runs of the model of p until the verdict on the emulator is decided.
func emulateProblem(c *value.Call, p *problem.Problem) (*emulate.Emulator, error) {
	for _, name := range []string{"X", "d", "along", "tol"} {
		if c.Has(name) {
			c.Reject(name, "%s does not go with a problem, which has its own distribution and covariates", name)
		}
	}
	options := emulate.Options{Settings: c.FixedSeedSettings(), Runs: c.Count("runs"), Rows: p.Covariates, DropFailed: shouldDropFailed(c)}
	return emulate.Substitute(c.Context, p.Model, p.Law, options, func(g model.Model) (emulate.Assessment, error) {
		spec := p.Spec
		spec.Model = g
		emulated, err := problem.New(c.Context, spec)
		if err != nil {
			return emulate.Assessment{}, err
		}
		r, err := posed.Check(c.Context, emulated, posed.Options{Settings: options.Settings, Brief: true})
		return emulate.Assessment{IsAccurate: err == nil && r.Verdict != posed.Undecided}, err
	})
}

func emulateModel(c *value.Call) (*emulate.Emulator, error) {
	distribution := c.Distribution("X")
	options := emulate.Options{Settings: c.FixedSeedSettings(), Runs: c.Count("runs"), DropFailed: shouldDropFailed(c)}
	typical := value.ComputeMedians(distribution)
	var g model.Model
	switch d := c.Any("d").(type) {
	case *dist.Law:
		g, options.CovariateDistribution = c.Model("g", newUseForDistribution(typical, d)), d
	case *table.Table, *mat.Dense:
		g, options.Rows = unpackModelAndCovariates(c, typical)
	default:
		values := c.FiniteVector("d")
		if g = c.Model("g", value.UseAt(typical, values)); values != nil {
			options.Rows = model.BroadcastPoint(values)
		}
		if values != nil && len(g.Signature().Covariates) == 1 {
			options.Rows = model.Block{values}
		}
	}
	if long, isLong := g.(*model.Interpolated); isLong && options.Rows != nil { // one run gives the whole series
		g, options.Rows = long.Source, options.Rows[:len(options.Rows)-1]
	}
	if c.Has("along") {
		var err error
		g, err = attachAxis(g, unpackAxis(c, nil))
		c.Check("along", err)
	}
	if c.Has("tol") {
		return emulate.FromModelSequentially(c.Context, g, distribution, options, emulate.NewErrorTolerance(c.Positive("tol")))
	}
	return emulate.FromModel(c.Context, g, distribution, options)
}

func emulateTable(c *value.Call, runs *table.Table) (model.Model, error) {
	for _, name := range []string{"runs", "tol"} {
		if c.Has(name) {
			c.Reject(name, "%s goes only with a model; a table's rows are its runs", name)
		}
	}
	distribution := c.Distribution("X")
	s := model.Signature{Name: "emulator", Inputs: distribution.Names(), Outputs: c.Texts("y")}
	switch d := c.Any("d").(type) {
	case *table.Table:
		s.Covariates = d.Names()
	case *dist.Law:
		s.Covariates = d.Labels()
	default:
		s.Covariates = c.Texts("d")
	}
	var levelNames []string
	if c.Has("by") {
		levelNames = []string{c.Text("by")}
	}
	s, points, values := unpackRuns(c, runs, s, distribution, levelNames)
	if c.Has("along") {
		var err error
		s, err = s.WithAxis(unpackAxis(c, emulate.ListSeriesNames(s.Outputs, c.Table("along").Len())))
		c.Check("along", err)
	}
	if levelNames == nil {
		return emulate.FromRuns(c.Context, s, points, values, distribution, c.FixedSeedSettings())
	}
	levels, err := runs.Column(levelNames[0])
	c.Check("by", err)
	return emulate.FromGroupedRuns(c.Context, s, points, values, levels, distribution, c.FixedSeedSettings())
}

// unpackRuns completes the inputs and outputs of s from the argument g, a table of runs, and returns their columns.
// The columns in excluded are neither.
func unpackRuns(c *value.Call, runs *table.Table, s model.Signature, distribution *dist.Law, excluded []string) (_ model.Signature, points, values model.Block) {
	if s.Inputs == nil {
		s.Inputs = listOtherColumns(runs, slices.Concat(s.Covariates, s.Outputs, excluded))
		if len(s.Inputs) < distribution.Dim() {
			c.Reject("X", "the distribution has %d variables, but the table has only %d columns for inputs", distribution.Dim(), len(s.Inputs))
		}
		s.Inputs = s.Inputs[:distribution.Dim()]
	}
	variables := slices.Concat(s.Inputs, s.Covariates)
	points = unpackFiniteColumns(c, "g", variables)
	if s.Outputs == nil {
		s.Outputs = listOtherColumns(runs, slices.Concat(variables, excluded))
	}
	values = make(model.Block, len(s.Outputs))
	for k, name := range s.Outputs {
		var err error
		if values[k], err = runs.Numbers(name); err != nil {
			c.Reject("g", "%w (y= names the columns that hold the outputs)", err)
		}
	}
	return s, points, values
}

// listOtherColumns returns the names of the columns of t that match none of names.
func listOtherColumns(t *table.Table, names []string) []string {
	rest := t.Names()
	for _, name := range names {
		if column, err := t.Column(name); err == nil {
			rest = slices.DeleteFunc(rest, func(other string) bool { return other == column.Name })
		}
	}
	return rest
}
