package calibrate

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Report gives the parameters, what was assumed or estimated about the observations, and any warnings.
func (r *Result) Report() *report.Report {
	c := r.calibrator
	name := c.simulator.Signature().Name
	var page *report.Report
	if r.Method == Bayes {
		page = r.ReportOn("Bayesian calibration of " + name)
	} else {
		page = r.buildEstimateReport(name)
	}
	origin := map[bool]string{true: "estimated", false: "given"}
	fittedNoise := c.problem.Noise
	if c.isGeneral {
		fittedNoise = fittedNoise.WithParameters(c.problem.ObservationModels.Constrain(r.noisePoint)).WithKnownParameters()
	}
	for k, o := range c.outputs {
		noise := "sd " + report.FormatNumber(r.Noise[k])
		if o.noise.Traits() != (observation.Traits{}) || o.previous != nil {
			noise = fittedNoise.Outputs[k].String()
		}
		line := fmt.Sprintf("%s: %s, noise %s (%s)", o.name, report.FormatCount(len(o.y), "observation"), noise, origin[len(o.noise.Parameters()) > 0])
		if o.discrepancy != nil {
			line += fmt.Sprintf("; %s of sd %s, matern(%s), length %s (%s), lambda %s (%s)",
				map[bool]string{true: "smoothed by a process", false: "discrepancy"}[r.Method == L2], report.FormatNumber(r.Amplitude[k]), report.FormatNumber(o.discrepancy.Kernel.Nu),
				report.FormatNumbers(o.discrepancy.Kernel.Length), origin[c.Discrepancy.Length == nil], report.FormatNumber(o.lambda), origin[c.Lambda == nil])
		}
		page.AddParagraphf("%s.", line)
	}
	if r.Method == KOH || r.Method == Bayes && c.Discrepancy != nil {
		page.AddParagraphf("The parameters depend on the kernel: trust the predictions more than a physical interpretation of them.")
	}
	if c.simulator.Traits().BlackBox != "" {
		page.AddParagraphf("The Jacobian comes from %s.", c.simulator.Traits().DescribeDerivatives())
	}
	if r.Emulator != nil {
		page.AddParagraphf("%s", r.Emulator.DescribeDesign())
	}
	for _, warning := range r.warnings {
		if page.AddParagraphf("%s", warning); page.Tone != report.Bad {
			page.Tone = report.Warning
		}
	}
	return page
}

func (r *Result) buildEstimateReport(name string) *report.Report {
	subject := map[Method]string{ML: "Maximum-likelihood", KOH: "Kennedy-O'Hagan", L2: "L2"}[r.Method]
	page := report.New(report.Good, "%s calibration of %s.", subject, name)
	if !r.Converged {
		page = report.New(report.Bad, "The %s calibration of %s has not converged: %s.", subject, name, r.calibrator.nonConvergenceReason)
	}
	t := page.AddTable("", "estimate", "se", "2.5%", "97.5%")
	for j, x := range r.Coef {
		t.AddRow(r.Names[j], mcmc.FormatEstimate(x, r.SE[j]), report.FormatNumber(r.SE[j]), mcmc.FormatEstimate(r.CoefCI.At(j, 0), r.SE[j]), mcmc.FormatEstimate(r.CoefCI.At(j, 1), r.SE[j]))
		if x == r.calibrator.lo[j] || x == r.calibrator.hi[j] {
			page.AddParagraphf("%s lies on a bound; its standard error ignores the bound.", r.Names[j])
		}
	}
	for a, name := range r.calibrator.listNoiseNames() {
		parameter, x, se := r.calibrator.noiseParameters[a], r.noisePoint[a], r.noiseSE[a]
		t.AddRow(name, report.FormatNumber(parameter.Constrain(x)), report.FormatNumber(se*parameter.Derivative(x)),
			report.FormatNumber(parameter.Constrain(x-dist.Z95*se)), report.FormatNumber(parameter.Constrain(x+dist.Z95*se)))
	}
	return page
}

// Figures draws each output's observations with the predictions, and then any chains.
func (r *Result) Figures(ctx context.Context) (figures []report.Figure, err error) {
	c := r.calibrator
	settings := c.Settings
	settings.Progress = nil // it belonged to the call that created the result
	var predictions []*regress.Prediction
	for k, o := range c.outputs {
		if len(o.x) == 0 || len(o.y) == 0 || c.simulator.Traits().Expensive {
			continue
		}
		at := o.x
		isCurve := len(at) == 1 && slices.Min(at[0]) < slices.Max(at[0])
		if isCurve {
			at = model.Block{floats.Span(make([]float64, 121), slices.Min(at[0]), slices.Max(at[0]))}
		}
		if predictions == nil || !slices.EqualFunc(at, predictions[k].At, slices.Equal) {
			if predictions, err = r.Predict(ctx, at, settings); err != nil {
				return nil, err
			}
		}
		figures = append(figures, o.buildFigure("Calibrated "+c.simulator.Signature().Name, predictions[k], isCurve))
	}
	if r.Method != Bayes {
		return figures, nil
	}
	chains, err := r.Result.Figures(ctx)
	return append(figures, chains...), err
}

func (o *output) buildFigure(title string, p *regress.Prediction, isCurve bool) report.Figure {
	if !isCurve {
		return regress.NewAgreementFigure(title, o.name, o.y, p.Mean)
	}
	series := p.BuildBandSeries(p.At[0])
	if o.discrepancy != nil {
		simulatorMean := make([]float64, len(p.Mean))
		vec.Sub(simulatorMean, p.Mean, p.Discrepancy)
		series = append(series, report.Series{Name: "simulator alone", X: p.At[0], Y: simulatorMean})
	}
	series = append(series, report.Series{Name: "observations", Style: report.Points, X: o.x[0], Y: o.y})
	return report.Figure{Title: title, XLabel: p.Variables[0], YLabel: o.name, Series: series}
}
