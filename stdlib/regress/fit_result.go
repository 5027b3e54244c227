package regress

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Fitted is the result of Fit.
type Fitted struct {
	Estimate
	// Values and Residuals have an entry for each row, output after output. They are NaN where an observation is missing.
	Values    []float64 `json:"fitted"`
	Residuals []float64 `json:"residuals"`
	// Noise is the sd of an observation of each output: as given (NaN if it differs by row), or as estimated.
	Noise []float64 `json:"noise"`
	// AtBound is true for a parameter with an active bound. Its standard error ignores the bound.
	AtBound    []bool `json:"at_bound"`
	Iterations int    `json:"iterations"`
	Converged  bool   `json:"converged"`

	model                model.Model
	options              FitOptions
	outputNames          []string // the columns of the observations
	inexactMatches       string   // clauses that name the columns matched inexactly
	covariates, observed model.Block
	freeIndices          []int
	observationCount     int
	alternatives         []optimize.AlternativeMinimum
	isStartGuessed       bool // no start was given
	isRestarted          bool // the search from the start failed
	hasLeftLocalMinimum  bool // the search from the start ended at a significantly worse minimum
	hasUnequalNoise      bool // the outputs have separate noise estimates
}

// summarize computes the result's fields from the estimate.
func (f *Fitted) summarize(w *weightedResiduals, estimate *optimize.RegressionEstimate) error {
	f.model = model.WithScale(f.model, estimate.DifferenceScales)
	f.Coef, f.AtBound, f.Converged = estimate.X, estimate.IsAtBound, estimate.Converged
	f.Residuals, f.Values = make([]float64, len(estimate.Residuals)), make([]float64, len(estimate.Residuals))
	vec.Neg(f.Residuals, estimate.Residuals)
	if w.weights != nil {
		vec.Div(f.Residuals, f.Residuals, w.weights)
	}
	for _, i := range w.missingIndices {
		f.Residuals[i] = 0
	}
	var standardized []float64
	if f.options.SD != nil {
		standardized = estimate.Residuals
	}
	f.setResidualStatistics(f.Residuals, standardized, f.observationCount-len(f.freeIndices))
	freeRoot, factor, err := f.computeCovarianceRoot(w, estimate)
	if err != nil {
		return err
	}
	for _, i := range w.missingIndices {
		f.Residuals[i] = math.NaN()
	}
	vec.Sub(f.Values, w.observations, f.Residuals)
	root := mat.NewDense(len(f.Coef), len(f.freeIndices), nil)
	for a, j := range f.freeIndices {
		root.SetRow(j, freeRoot.RawRowView(a))
	}
	return f.setCovariance(w.pool, root, factor)
}

// computeCovarianceRoot estimates the noise, and returns the free parameters' covariance as factor^2 root root'.
func (f *Fitted) computeCovarianceRoot(w *weightedResiduals, estimate *optimize.RegressionEstimate) (root *mat.Dense, factor float64, err error) {
	inverseR, err := estimate.ComputeCovarianceRoot(w.pool)
	if err != nil {
		return nil, 0, err
	}
	jacobian := table.Gather(estimate.Jacobian, f.freeIndices)
	f.estimateNoise(jacobian, inverseR)
	if isUpweighted := w.weights != nil && f.options.SD == nil; f.Freedom == 0 || !f.hasUnequalNoise && !isUpweighted {
		return inverseR, f.noiseScale(), nil
	}
	root, err = f.computeSandwichRoot(w.pool, jacobian, inverseR, w.weights)
	return root, 1, err
}

// Variables names the model's covariates.
func (f *Fitted) Variables() []string { return f.model.Signature().Covariates }

// Predict evaluates the model at the estimate, and propagates the covariance by the delta method.
func (f *Fitted) Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*Prediction, error) {
	if err := CheckPoints(at, f.Variables()); err != nil {
		return nil, err
	}
	rowCount := 1
	if len(at) > 0 {
		rowCount = len(at[0])
	}
	if err := num.CheckSize(rowCount, len(f.outputNames), len(f.Coef)); err != nil {
		return nil, err
	}
	values, jacobian := make([]float64, rowCount*len(f.outputNames)), model.NewBlock(len(f.Coef), rowCount*len(f.outputNames))
	if err := newRowEvaluator(settings.NewPool(ctx), f.model, at, rowCount).evaluate(f.Coef, values, jacobian); err != nil {
		return nil, err
	}
	sd, outputs := propagateSD(f.root, jacobian), make([]*Prediction, len(f.outputNames))
	for k, name := range f.outputNames {
		lo, hi := k*rowCount, (k+1)*rowCount
		outputs[k] = &Prediction{
			Mean: values[lo:hi:hi], SD: sd[lo:hi:hi], ObservedSD: addNoise(sd[lo:hi], f.Noise[k]),
			Freedom: f.noiseDegreesOfFreedom(), Output: name, Variables: f.Variables(), At: at,
		}
	}
	return outputs, nil
}

// Report gives the estimates and their standard errors, and any warnings.
func (f *Fitted) Report() *report.Report {
	r := report.New(report.Neutral, "fit of %v to %s", f.model.Signature(), report.FormatCount(f.observationCount, "observation"))
	if !f.Converged {
		r.Title, r.Tone = "not converged: the "+r.Title+" stopped before reaching a minimum; try another start", report.Bad
	}
	f.addToReport(r)
	if f.hasUnequalNoise {
		r.AddParagraphf("The noise differs between %s (sd %s). The standard errors allow for that, but sd=[%[2]s] would weight them better.",
			report.JoinWords(f.outputNames, "and"), report.FormatNumbers(f.Noise))
	}
	var boundedNames []string
	for _, j := range f.freeIndices {
		if f.AtBound[j] {
			boundedNames = append(boundedNames, f.Names[j])
		}
	}
	if boundedNames != nil {
		r.AddParagraphf("A bound is active for %s; the standard errors ignore bounds.", report.JoinWords(boundedNames, "and"))
	}
	switch {
	case f.isStartGuessed:
		r.AddParagraphf("No start was given, so this is the lowest minimum found from starts around 1.")
	case f.hasLeftLocalMinimum:
		r.AddParagraphf("The start led to a worse local minimum; this one was found from another start.")
	case f.isRestarted:
		r.AddParagraphf("The search from the start failed; this minimum was found from another start.")
	}
	if warning := optimize.DescribeAlternatives(f.Names, f.alternatives); warning != "" {
		if r.AddParagraphf("%s", warning); f.Converged {
			r.Tone = report.Warning
		}
	}
	r.AddParagraphf("%s, with %s%s.", report.FormatCount(f.Iterations, "step"), f.model.Traits().DescribeDerivatives(), f.inexactMatches)
	return r
}

// Figures draws for each output the curve and its bands, or with several covariates the fit against the observations, and
// then the residuals.
func (f *Fitted) Figures(ctx context.Context) (figures []report.Figure, err error) {
	var curves []*Prediction
	if len(f.covariates) == 1 && !f.model.Traits().Expensive {
		if curves, err = f.Predict(ctx, buildGrid(f.covariates[0]), f.options.Settings); err != nil {
			return nil, err
		}
	}
	for k, name := range f.outputNames {
		var observedRows, indices []int
		for i, y := range f.observed[k] {
			if !math.IsNaN(y) {
				observedRows, indices = append(observedRows, i), append(indices, k*len(f.observed[k])+i)
			}
		}
		if observedRows == nil {
			continue
		}
		observations, values, residuals := table.Gather(f.observed[k], observedRows), table.Gather(f.Values, indices), table.Gather(f.Residuals, indices)
		if curves == nil {
			figures = append(figures, NewAgreementFigure("Fit of "+name, name, observations, values), newResidualFigure(name, "fitted "+name, values, residuals))
			continue
		}
		x := table.Gather(f.covariates[0], observedRows)
		figures = append(figures, newCurveFigure("Fit of "+name, curves[k], x, observations), newResidualFigure(name, f.Variables()[0], x, residuals))
	}
	return figures, nil
}
