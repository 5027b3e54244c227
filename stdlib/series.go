package stdlib

import (
	"fmt"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func newSeriesBuiltin() *value.Builtin {
	return value.Declare(value.Entry{
		Signature: `series(g, along, outputs="y")`,
		Doc: "The vector-valued model g, with its outputs declared to be a series along an axis. along is a table of one " +
			"increasing column, such as table(time=...). outputs names the series, or several that g returns one after another. " +
			"Data that have the axis's column are then in long format, with a row for each observation: the series is " +
			"interpolated there, and the rows share one evaluation of g.",
		Example: "times = linspace(0, 10, 21)\nmodel cool(k) = 20 + 80 * exp(-k * times)\n" +
			`fit(series(cool, along=table(time=times), outputs="T"), table(time=[0.7, 2.2, 6.1], T=[85, 61, 33]), start=[0.5])`,
	}, newSeries)
}

// unpackAxis unpacks the argument along as the axis of the named series. It returns nil if the argument is absent.
func unpackAxis(c *value.Call, series []string) *model.Axis {
	along := c.Table("along")
	if along == nil {
		return nil
	}
	if len(along.Columns()) != 1 {
		c.Reject("along", "along has %s; expected one, as in table(time=...)", report.FormatCount(len(along.Columns()), "column"))
	}
	if len(series) == 0 {
		series = []string{"y"}
	}
	points, err := along.Columns()[0].AsNumbers()
	c.Check("along", err)
	axis, err := model.NewAxis(along.Names()[0], points, series)
	c.Check("along", err)
	return axis
}

func newSeries(c *value.Call) (any, error) {
	axis := unpackAxis(c, c.Texts("outputs"))
	if source, ok := c.Any("g").(value.Modeler); ok {
		return &seriesModeler{source, axis}, nil
	}
	return attachAxis(c.Model("g", value.Use{}), axis)
}

// attachAxis returns m with its outputs declared to be the series of axis. A tape remains a tape.
func attachAxis(m model.Model, axis *model.Axis) (model.Model, error) {
	signature, err := m.Signature().WithAxis(axis)
	if err != nil {
		return nil, err
	}
	if _, isTape := m.(*tape.Program); !isTape {
		return model.WithSignature(m, signature), nil
	}
	b := tape.NewBuilder(len(signature.Inputs), len(signature.Covariates))
	return b.Compile(signature, b.Call(m, b.Inputs(), b.Covariates()))
}

// seriesModeler is a script's model or a Go function with an axis. Like its source, it is compiled on use.
type seriesModeler struct {
	source value.Modeler
	axis   *model.Axis
}

func (s *seriesModeler) Model(env *value.Env, use value.Use) (model.Model, error) {
	// A Go function on slices takes every available covariate, which must not include the axis or the observations.
	sourceUse := value.Use{X: use.X}
	isExcluded := map[string]bool{table.Fold(s.axis.Name): true}
	for _, name := range s.axis.Series {
		isExcluded[table.Fold(name)] = true
	}
	for j, name := range use.Covariates {
		if !isExcluded[table.Fold(name)] {
			sourceUse.Covariates, sourceUse.D = append(sourceUse.Covariates, name), append(sourceUse.D, use.D[j])
		}
	}
	m, err := s.source.Model(env, sourceUse)
	if err != nil {
		return nil, err
	}
	return attachAxis(m, s.axis)
}

func (s *seriesModeler) Call(env *value.Env, args value.Args) (any, error) {
	source := value.AsCallable(s.source)
	if source == nil {
		return nil, fmt.Errorf("%v cannot be called; use evaluate", s)
	}
	return source.Call(env, args)
}

func (s *seriesModeler) String() string { return "series " + s.axis.String() }
