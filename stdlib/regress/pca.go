package regress

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Components is a principal component analysis: A = Mean + Scores Loadings', with the largest variance first.
type Components struct {
	// Scores has a row for each of A's, and Loadings one for each column of A. Both have a column for each component,
	// whose largest loading is positive.
	Scores   *mat.Dense `json:"scores"`
	Loadings *mat.Dense `json:"loadings"`
	// Variances are those of the scores, with the divisor n - 1, and Shares are their fractions of the total.
	Variances []float64 `json:"variances"`
	Shares    []float64 `json:"shares"`
	Mean      []float64 `json:"mean"`
	Names     []string
}

// ComputePrincipalComponents centers the columns, divides each by its sd if standardize is set, and computes the SVD of the result.
func ComputePrincipalComponents(ctx context.Context, a model.Block, standardize bool, options LinearOptions) (*Components, error) {
	if err := options.resolve(a); err != nil {
		return nil, err
	}
	degreesOfFreedom := float64(len(a[0]) - 1)
	if !slices.ContainsFunc(a, func(column []float64) bool { return computeRange(column) > 0 }) {
		return nil, errors.New("all rows of A are equal; expected at least one column that varies")
	}
	pool, c := options.NewPool(ctx), &Components{Names: options.Names}
	deviations, mean := centerColumns(a)
	for j, column := range deviations {
		if standardize && computeRange(a[j]) == 0 {
			return nil, fmt.Errorf("%s is constant, so it cannot be scaled", c.Names[j])
		} else if standardize {
			vec.Div(column, column, []float64{linalg.Norm(column) / math.Sqrt(degreesOfFreedom)})
		}
	}
	compressed, err := compressRows(pool, deviations)
	if err != nil {
		return nil, err
	}
	_, values, rightVectors, err := linalg.SVD(pool, compressed)
	if err != nil {
		return nil, err
	}
	loadings, total := model.BlockFromMatrix(rightVectors), linalg.Norm(values)
	for k, loading := range loadings {
		if -slices.Min(loading) > slices.Max(loading)+1e-12 {
			vec.Neg(loading, loading)
		}
		ratio := values[k] / total
		c.Variances, c.Shares = append(c.Variances, values[k]*values[k]/degreesOfFreedom), append(c.Shares, ratio*ratio)
	}
	c.Mean, c.Loadings = mean, model.BlockToMatrix(loadings)
	c.Scores, err = linalg.Mul(pool, model.BlockToMatrix(deviations), c.Loadings)
	return c, err
}

// Report gives the leading components.
func (c *Components) Report() *report.Report {
	r := report.New(report.Neutral, "principal components of %s: the first holds %s%% of the variance", report.FormatCount(len(c.Names), "column"), report.FormatDigits(100*c.Shares[0], 3))
	shownCount := min(len(c.Variances), 6)
	header := []string{""}
	for k := range shownCount {
		header = append(header, fmt.Sprint("component ", k))
	}
	t := r.AddTable(header...)
	addRow := func(name string, values []float64) {
		cells := []string{name}
		for _, x := range values[:shownCount] {
			cells = append(cells, report.FormatNumber(x))
		}
		t.AddRow(cells...)
	}
	addRow("variance", c.Variances)
	addRow("fraction", c.Shares)
	for j, name := range c.Names[:min(len(c.Names), 20)] {
		addRow(name, c.Loadings.RawRowView(j))
	}
	if shownCount < len(c.Variances) || len(c.Names) > 20 {
		r.AddParagraphf("The fields variances and loadings hold the rest.")
	}
	return r
}

// Figures draws the scree plot, and the scores on the first two components.
func (c *Components) Figures(context.Context) ([]report.Figure, error) {
	x := num.Arange(len(c.Shares))
	figures := []report.Figure{{Title: "Scree plot", XLabel: "component", YLabel: "fraction of the variance", Series: []report.Series{
		{Name: "each", Style: report.Bars, X: x, Y: c.Shares},
		{Name: "cumulative", Style: report.Line, X: x, Y: floats.CumSum(make([]float64, len(x)), c.Shares)},
	}}}
	if len(x) > 1 {
		scores := report.Series{Style: report.Points, X: mat.Col(nil, 0, c.Scores), Y: mat.Col(nil, 1, c.Scores)}
		figures = append(figures, report.Figure{Title: "Scores", XLabel: "component 0", YLabel: "component 1", Series: []report.Series{scores}})
	}
	return figures, nil
}
