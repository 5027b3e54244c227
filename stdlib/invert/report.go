package invert

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Report gives the estimate, its warnings, and the verdict at the estimate.
func (r *Result) Report() *report.Report {
	out := r.addDiagnosis(r.buildHeadline())
	warnings := r.listWarnings()
	for _, warning := range warnings {
		out.AddParagraphf("%s", warning)
	}
	if out.Tone == report.Good && (warnings != nil || len(r.Outliers) > 0 || r.MarginalResiduals == nil || r.Check == nil || r.Check.Verdict != posed.WellPosed || r.Active) {
		out.Tone = report.Warning
	}
	r.addEstimates(out)
	r.addInputSummary(out)
	if r.Free != nil {
		r.addUnconstrainedComparison(out)
	}
	r.addVerdict(out)
	if r.sample != nil {
		out.Add(report.List{Heading: "Prior", Items: r.sample.prior.descriptions})
	}
	var criteria string
	if r.fit != nil {
		criteria = fmt.Sprintf("; AIC %s, BIC %s", formatEstimate(r.AIC, 0.1), formatEstimate(r.BIC, 0.1))
	}
	if r.Emulator != nil {
		out.AddParagraphf("%s", r.Emulator.DescribeDesign())
	}
	out.AddParagraphf("Log-likelihood %s%s%s. %s", formatEstimate(r.Loglik, 0.1), r.describeIntegration(), criteria, r.est.Source.Summary())
	return out
}

func (r *Result) buildHeadline() *report.Report {
	var names []string
	for i := range r.Names {
		if slices.ContainsFunc(r.estimates, func(e Estimate) bool { return e.Kind != problem.NoiseParameter && e.Input == i }) {
			names = append(names, r.est.InputName(i))
		}
	}
	subject := "the distribution of " + report.JoinWords(names, "and")
	if names == nil {
		subject = "the noise"
	}
	if r.sample != nil {
		return r.sample.Headline("Posterior of " + subject)
	}
	methodName := map[Method]string{ML: "maximum likelihood", Laplace: "the Laplace approximation", Bayes: "maximum likelihood, as the start for Bayes,", ECME: "ECME", SEM: "stochastic EM", SAEM: "SAEM"}[r.Method]
	switch {
	case !r.Converged:
		out := report.New(report.Bad, "The fit has not converged: %s.", r.Reason)
		out.AddParagraphf("This is where the search for %s by %s stopped. Do not rely on these figures.", subject, methodName)
		return out
	case r.isApproximate() && r.Method == ECME:
		return report.New(report.Warning, "An approximate estimate of %s, by ECME on the linearised model.", subject)
	case r.isApproximate():
		return report.New(report.Warning, "An approximate estimate of %s, by %s.", subject, methodName)
	case slices.ContainsFunc(r.estimates, r.isAtOtherBound):
		return report.New(report.Warning, "Estimate of %s, by %s: a parameter is at the boundary of its range.", subject, methodName)
	case r.Boundary:
		return report.New(report.Warning, "Estimate of %s, by %s: a variance is at its boundary, 0.", subject, methodName)
	}
	return report.New(report.Good, "Estimate of %s, by %s.", subject, methodName)
}

func (r *Result) isApproximate() bool {
	noise := r.est.noiseLayout
	isNonlinear := !r.est.Latent.Traits().Linear || noise.DependsOnPrediction
	return r.Method == ECME && isNonlinear || r.Method == Laplace && r.est.r > 0 && (isNonlinear || noise.IsNonGaussian)
}

// isAtOtherBound reports whether e is at a bound that is not a variance of 0.
func (r *Result) isAtOtherBound(e Estimate) bool {
	return e.IsAtBound && (e.Kind <= problem.ShapeParameter || e.Kind == problem.NoiseParameter && !r.isVanishedNoise(e))
}

func (r *Result) isVanishedNoise(e Estimate) bool {
	return e.IsAtBound && e.Kind == problem.NoiseParameter && r.est.noiseLayout.parameters[e.Index].IsScale && r.est.noiseLayout.parameters[e.Index].Range == dist.PositiveRange()
}

func (r *Result) listWarnings() (warnings []string) {
	est := r.est
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if r.unidentified != nil {
		warnf("Part of this answer comes from the prior alone: %v.", r.unidentified)
	}
	if r.isApproximate() && r.Method == ECME {
		warnf(`ECME is biased unless the model is nearly linear over the range of X; method="ml" is not.`)
	} else if r.isApproximate() {
		warnf(`The Laplace approximation is biased unless each group's observations make its X nearly Gaussian; method="ml" is not.`)
	}
	if est.isLawInexact(r.theta) {
		warnf("A correlation is too near 1 or -1 for the fields law and cov to represent it. Subtract an origin from the covariate, such as its mean.")
	}
	if r.Failed > 0 {
		warnf("%s failed under the fitted distribution, and the likelihood gives such inputs no weight.", report.FormatCount(r.Failed, "trial evaluation"))
	}
	if r.alternative != nil {
		mean, sd := est.computeInputMoments(r.alternative.theta)
		warnf("Another distribution fits about as well, with mean %s and sd %s. The data cannot choose between the two, and this answer covers only one.",
			report.FormatNumbers(mean), report.FormatNumbers(sd))
	}
	if warnings = append(warnings, r.listModelErrorWarnings()...); r.fit == nil {
		return warnings
	}
	for a, d := range est.covParameters {
		switch i := d.factor[0].row; {
		case !r.fit.isAtBound[len(est.meanIndices)+a] || !est.isDiagonal(d):
		case r.fit.constrained && r.opts.Constraint == Fisher:
			warnf("The data would put the sd of %s at 0. It is kept just above, where the margin is defined.", r.Names[i])
		case r.SD[i] == 0 && r.mayHideVariability():
			warnf("The sd of %s is fitted as 0, but the emulator's error could hide its variability. Give the emulator more runs.", r.Names[i])
		case r.SD[i] == 0 && est.LinkAt(i).NestedBy != "" && est.Family != dist.Scale:
			warnf("The sd of %s is 0: the data show no variability between its levels beyond what the noise explains.", r.Names[i])
		case len(d.factor) > 1:
			warnf("The data show no variability in any input beyond what the noise explains.")
		case r.SD[i] == 0:
			warnf("The sd of %s is 0: the data show no variability in it beyond what the noise explains. If it is one fixed value, declare it as unknown(start).", r.Names[i])
		default:
			warnf("The covariance is singular: %s is fitted as an exact combination of the inputs before it. The data may not support the full family.", r.Names[i])
		}
	}
	for _, e := range r.estimates {
		switch {
		case r.isAtOtherBound(e):
			warnf("%s, at %s, is at the boundary of its range or hardly affects the likelihood there, so it has no standard error.", e.Name, report.FormatNumber(e.Value))
		case !r.isVanishedNoise(e):
		case len(est.ObservationModels.Outputs[est.noiseLayout.findOutput(e.Index)].Parameters()) > 1:
			warnf("The %s falls to 0: the rest of the model explains all of the scatter.", e.Name)
		default:
			warnf("The noise of %s falls to 0: the variability of the inputs explains all of its scatter.", est.OutputLabel(est.noiseLayout.findOutput(e.Index)))
		}
	}
	return warnings
}

func formatEstimate(x, se float64) string {
	switch {
	case math.IsNaN(x):
		return "-"
	case se > 0 && num.IsFinite(se):
		return mcmc.FormatEstimate(x, se)
	}
	return report.FormatNumber(x)
}

func (r *Result) addEstimates(out *report.Report) {
	est := r.est
	if r.sample != nil {
		out.Add(r.sample.Table())
	} else {
		t := out.AddTable("", "estimate", "se", "2.5%", "97.5%")
		for _, e := range r.estimates {
			t.AddRow(e.Name, formatEstimate(e.Value, e.SE), formatEstimate(e.SE, 0), formatEstimate(e.Low, e.SE), formatEstimate(e.High, e.SE))
		}
	}
	var held []string
	for i := range r.Names {
		isOwn := func(p problem.Parameter) bool { return p.Input == i && p.Kind <= problem.SDParameter }
		if !slices.ContainsFunc(est.quantities, func(q quantity) bool { return isOwn(q.Parameter) }) {
			held = append(held, fmt.Sprintf("%s at %v", est.InputName(i), est.Law.Marginals()[est.Free[i]]))
			continue
		}
		for _, parameter := range est.held {
			if parameter.Kind == problem.MeanParameter && est.SD[i] > 0 {
				parameter.Name = "mean " + parameter.Name
			}
			if isOwn(parameter) {
				held = append(held, fmt.Sprintf("%s at %s", parameter.Name, report.FormatNumber(parameter.Value)))
			}
		}
	}
	if held != nil {
		out.AddParagraphf("Held: %s.", strings.Join(held, "; "))
	}
}

// addInputSummary describes the random inputs in the user's units if any is not normal, and gives the shrinkage.
func (r *Result) addInputSummary(out *report.Report) {
	est, formatPercent := r.est.Source, func(x float64) string {
		if !num.IsFinite(x) {
			return "-"
		}
		return fmt.Sprintf("%.0f%%", 100*x)
	}
	var shrinkage, families []string
	var t *report.Table
	for _, i := range est.Random {
		link, marginal := est.LinkAt(i), r.Law.Marginals()[est.Free[i]]
		if r.Shrinkage != nil && num.IsFinite(r.Shrinkage[i]) {
			shrinkage = append(shrinkage, est.InputName(i)+" "+formatPercent(max(0, r.Shrinkage[i])))
		}
		if link.IsIdentity() {
			continue
		}
		if t == nil {
			t = out.AddTable("in your units", "typical (median)", "CV", "5% of X", "95% of X")
		}
		cv := "-"
		if link.Exp {
			cv = report.FormatDigits(100*math.Sqrt(math.Expm1(r.SD[i]*r.SD[i])), 3) + "%"
		} else {
			families = append(families, fmt.Sprintf("%s is %v", est.InputName(i), marginal))
		}
		t.AddRow(est.InputName(i), report.FormatNumber(marginal.Quantile(0.5)), cv, report.FormatNumber(marginal.Quantile(0.05)), report.FormatNumber(marginal.Quantile(0.95)))
	}
	if families != nil {
		out.AddParagraphf("%s.", report.JoinWords(families, "and"))
	}
	if shrinkage != nil {
		out.AddParagraphf("Shrinkage: %s.", strings.Join(shrinkage, ", "))
	}
}

func (r *Result) addUnconstrainedComparison(out *report.Report) {
	rule := fmt.Sprintf("a %s margin of at least %s", r.opts.Constraint.title(), report.FormatNumber(r.opts.Margin))
	switch {
	case r.Active:
		out.AddParagraphf("The constraint, %s, is active: that margin was assumed, not found. Without it:", rule)
	case r.sample != nil:
		out.AddParagraphf("The constraint, %s, changes little. Without it:", rule)
	default:
		out.AddParagraphf("The constraint, %s, is not active: the free fit meets it.", rule)
		return
	}
	t := out.AddTable("", "free", "constrained")
	for j, e := range r.estimates {
		var se float64
		if e.Kind == problem.MeanParameter {
			se = e.SE
		}
		t.AddRow(e.Name, formatEstimate(r.Free.estimates[j].Value, se), formatEstimate(e.Value, se))
	}
	t.AddRow("margin", report.FormatNumber(r.Free.Margin), report.FormatNumber(r.Margin))
	t.AddRow("log-likelihood", formatEstimate(r.Free.Loglik, 0.1), formatEstimate(r.Loglik, 0.1))
}

func (r *Result) addVerdict(out *report.Report) {
	if r.FitRejected {
		out.AddParagraphf("The verdict is undecided, since the observations reject the fit.")
		return
	}
	verdict := fmt.Sprintf("There is no verdict at the estimate: %v.", r.checkError)
	if r.Check != nil {
		where := "At the estimate"
		if r.est.held != nil {
			where += ", but with no input held,"
		}
		switch r.Check.Verdict {
		case posed.WellPosed:
			verdict = fmt.Sprintf("%s the problem is %s.", where, r.Check.Verdict)
		case posed.Undecided:
			verdict = where + " the verdict is undecided; the field check says why."
		default:
			verdict = fmt.Sprintf("%s the problem is %s; the field check says what to change.", where, r.Check.Verdict)
		}
		if fisher := r.Check.Fisher; fisher.Method == posed.Exact && num.IsFinite(fisher.Margin) {
			verdict += fmt.Sprintf(" The true model's Fisher margin is %s.", report.FormatDigits(fisher.Margin, 3))
		}
	}
	if !r.est.hasMargin() || r.Fitted == nil {
		out.AddParagraphf("%s", verdict)
		return
	}
	text := fmt.Sprintf("%s The linearised %s margin is %s", verdict, r.opts.Constraint.title(), report.FormatNumber(r.Margin))
	if low, high := r.MarginCI[0], r.MarginCI[1]; high > 1e4*low && r.sample == nil {
		text += ", but these data hardly fix it"
	} else if !math.IsNaN(low) {
		text += fmt.Sprintf(" (95%% interval %s to %s)", report.FormatDigits(low, 3), report.FormatDigits(high, 3))
		if r.sample == nil && low < 1 && high > 1 {
			text += ", so these data do not settle the verdict"
		}
	}
	if text += "."; r.sample != nil {
		text += fmt.Sprintf(" The posterior probability that it is above %s is %.2f", report.FormatNumber(r.opts.Margin), r.Probability)
		if r.Free != nil {
			text += ", without the constraint"
		}
		text += "."
	}
	out.AddParagraphf("%s", text)
}

func (r *Result) describeIntegration() string {
	switch {
	case r.sample != nil:
		return " at the posterior mean"
	case r.isApproximate() && r.Method == ECME:
		return " for the linearised model"
	case r.fit == nil || r.isApproximate():
		return " by the Laplace approximation"
	case r.fit.rule.name != "":
		return " by " + r.fit.rule.name
	}
	return ""
}
