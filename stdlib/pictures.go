package stdlib

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/plot"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func pictureBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "plot(what=, x=, y=, by=, log=, file=, kind=, title=, figure=)",
			Doc: "Draws a result, a distribution, a table or vectors in the terminal, or in a .png, .svg or .pdf file. For a table, x, y " +
				"and by name columns, and y may name several. plot(x, y) draws one vector against another, and plot(g, x) a " +
				`model of one input. log is "x", "y" or "xy". kind is "points", "line", "bars" or "histogram". figure picks ` +
				"some of a result's figures, counted from 0.",
			Example: "t = table(Q=[500, 1000, 2000], level=[51.5, 52.3, 53.4])\n" + `plot(t, x="Q", y="level", kind="line")`,
		}, drawPlot),
	}
}

// The maximum numbers of figures that are drawn for one value. With figure=, the terminal has the limit for a file.
const maxTerminalFigures, maxFileFigures = 4, 40

func drawPlot(c *value.Call) (value.Nothing, error) {
	path := c.Path("file")
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	switch {
	case !c.Has("file"):
	case !slices.Contains([]string{"png", "svg", "pdf"}, format):
		c.Reject("file", "file must end in .png, .svg or .pdf")
	case c.Painter == nil:
		c.Reject("file", "picture files are not available: the host has not set Options.Painter")
	}
	figures, err := buildPlotFigures(c)
	if err != nil {
		return value.Nothing{}, err
	}
	figures, maxFigures := applyPlotOptions(c, figures), maxFileFigures
	if !slices.ContainsFunc(figures, hasFiniteValue) {
		return value.Nothing{}, errors.New("there is nothing to draw: no value is finite")
	}
	if path == "" && !c.Has("figure") {
		maxFigures = maxTerminalFigures
	}
	shown := figures[:min(len(figures), maxFigures)]
	if path != "" {
		c.Check("file", table.Replace(path, func(w *bufio.Writer) error { return c.Painter.Paint(w, format, shown) }))
	} else {
		var screen report.Screen
		if c.Screen != nil {
			screen = c.Screen()
		}
		for _, figure := range shown {
			fmt.Fprint(c.Stdout, plot.RenderText(figure, screen), "\n\n")
		}
	}
	if len(shown) < len(figures) {
		fmt.Fprintf(c.Stderr, "%d of %d figures are drawn; figure=%[1]d..%[3]d draws the others\n", len(shown), len(figures), len(figures)-1)
	}
	return value.Nothing{}, nil
}

func hasFiniteValue(figure report.Figure) bool {
	return slices.ContainsFunc(figure.Series, func(s report.Series) bool {
		if s.Style == report.Histogram {
			return slices.ContainsFunc(s.X, num.IsFinite)
		}
		return slices.ContainsFunc(s.Y, num.IsFinite) || slices.ContainsFunc(s.Low, num.IsFinite)
	})
}

// buildPlotFigures returns the figures for plot's arguments.
func buildPlotFigures(c *value.Call) ([]report.Figure, error) {
	choice := plot.Choice{Kind: c.Choice("kind", "points", "line", "bars", "histogram")}
	if labels, _ := value.Texts(c.Any("what")); len(labels) > 0 && (c.Has("x") || c.Has("y")) {
		return buildVectorFigures(c, choice)
	}
	switch what := c.Any("what").(type) {
	case *table.Table:
		choice.X, choice.Y, choice.By = c.Text("x"), c.Texts("y"), c.Text("by")
		return plot.Table(what, choice)
	case nil, []float64, *mat.Dense:
		return buildVectorFigures(c, choice)
	case model.Model, value.Modeler:
		// An emulator has figures of its own, unless x asks for its curve.
		if _, hasFigures := what.(report.FigureProvider); !hasFigures || c.Has("x") {
			return buildModelFigures(c, choice)
		}
	}
	figures, err := collectFigures(c, c.Any("what"))
	if err == nil && len(figures) == 0 {
		if _, isResult := c.Any("what").(report.Reporter); isResult {
			c.Reject("what", "this has no figure; plot one of its fields, or a check or a solution made from it")
		}
		c.RejectKind("what", "a result, a distribution, a table, a vector, a matrix or a model")
	}
	rejectPlotOptions(c, "a result chooses its own axes; to choose them, plot a table", "x", "y", "by", "kind")
	return figures, err
}

func rejectPlotOptions(c *value.Call, reason string, names ...string) {
	if i := slices.IndexFunc(names, c.Has); i >= 0 {
		c.Reject(names[i], "%s does not apply: %s", names[i], reason)
	}
}

// collectFigures returns the figures of a result or a list of results, and none for other values.
func collectFigures(c *value.Call, v any) (figures []report.Figure, err error) {
	if result, ok := v.(report.FigureProvider); ok {
		return result.Figures(c.Context)
	}
	list, _ := v.(value.List)
	for _, item := range list {
		more, err := collectFigures(c, item)
		if err != nil {
			return nil, err
		}
		figures = append(figures, more...)
	}
	return figures, nil
}

// buildVectorFigures implements plot(y), plot(x, y) and plot(x=, y=), where y may be a matrix with one series per column.
func buildVectorFigures(c *value.Call, choice plot.Choice) ([]report.Figure, error) {
	xName, yName := "x", "y"
	switch {
	case !c.Has("what") && !c.Has("y") && c.Has("x"):
		yName = "x"
	case !c.Has("what") && !c.Has("y"):
		return nil, errors.New("give a result, a distribution, a table or vectors to draw")
	case !c.Has("what"):
	case c.Has("x") && c.Has("y"):
		c.Reject("y", "there is a vector too many; write plot(x, y), with the series as the columns of y")
	case c.Has("y"):
		xName = "what"
	case c.Has("x") && !c.ByName("x"):
		xName, yName = "what", "x"
	default:
		yName = "what"
	}
	ys := convertToTable(c.Array(yName).Value())
	if ys.Len() == 0 {
		c.Reject(yName, "there is nothing to draw: it holds no numbers")
	}
	columns := slices.Clone(ys.Columns())
	if len(columns) == 1 {
		columns[0].Name = "y"
	}
	for _, column := range columns {
		choice.Y = append(choice.Y, column.Name)
	}
	addColumn := func(name, argument string) string {
		column, err := value.ColumnOf(name, c.Any(argument), 1)
		c.Check(argument, err)
		columns = append(columns, column)
		return name
	}
	if c.Has(xName) && xName != yName {
		choice.X = addColumn("x", xName)
	} else if choice.Kind != "histogram" {
		choice.X, columns = "index", append(columns, table.Column{Name: "index", Numbers: num.Arange(ys.Len())})
	}
	if c.Has("by") {
		choice.By = addColumn("group", "by")
	}
	t, err := table.New(columns...)
	if err != nil {
		return nil, err
	}
	return plot.Table(t, choice)
}

func buildModelFigures(c *value.Call, choice plot.Choice) ([]report.Figure, error) {
	rejectPlotOptions(c, "a model is drawn against its input", "y", "by")
	if !c.Has("x") {
		return nil, errors.New("a model needs the values of its input, as in plot(g, linspace(0, 1, 100))")
	}
	x := c.FiniteVector("x")
	m := c.Model("what", value.UseAt(x[:1], nil))
	signature := m.Signature()
	if len(signature.Inputs) != 1 || len(signature.Covariates) > 0 {
		c.Reject("what", "only a model of one input can be drawn; fix the others in a model of its own")
	}
	values, err := model.EvaluateRows(c.NewPool(), m, mat.NewDense(len(x), 1, x), nil)
	if err != nil {
		return nil, err
	}
	var figures []report.Figure
	for j, output := range signature.Outputs {
		t, _ := table.New(table.Column{Name: "x", Numbers: x}, table.Column{Name: "y", Numbers: mat.Col(nil, j, values)})
		figure, err := plot.Table(t, plot.Choice{Kind: cmp.Or(choice.Kind, "line")})
		if err != nil {
			return nil, err
		}
		figure[0].XLabel, figure[0].YLabel = signature.Inputs[0], output
		figures = append(figures, figure[0])
	}
	return figures, nil
}

// applyPlotOptions applies the arguments figure, title and log to a copy of the figures.
func applyPlotOptions(c *value.Call, all []report.Figure) []report.Figure {
	figures := slices.Clone(all)
	if c.Has("figure") {
		figures = nil
		for _, i := range c.FiniteVector("figure") {
			if i != float64(int(i)) || i < 0 || int(i) >= len(all) {
				c.Reject("figure", "there is no figure %s; they count from 0 to %d", report.FormatNumber(i), len(all)-1)
			}
			figures = append(figures, all[int(i)])
		}
	}
	figures[0].Title = cmp.Or(c.Text("title"), figures[0].Title)
	if !c.Has("log") {
		return figures
	}
	axes := ""
	if on, isBool := c.Any("log").(bool); !isBool {
		axes = c.Choice("log", "x", "y", "xy", "")
	} else if on {
		axes = "y"
	}
	for i := range figures {
		f := &figures[i]
		f.LogX, f.LogY = strings.Contains(axes, "x") && f.Categories == nil, strings.Contains(axes, "y")
		omittedCount := 0
		for _, s := range f.Series {
			for k, x := range s.X {
				if f.LogX && x <= 0 || f.LogY && k < len(s.Y) && s.Y[k] <= 0 && num.IsFinite(s.Y[k]) {
					omittedCount++
				}
			}
		}
		if omittedCount > 0 {
			fmt.Fprintf(c.Stderr, "warning: a log scale leaves out %s at or below 0\n", report.FormatCount(omittedCount, "value"))
		}
	}
	return figures
}
