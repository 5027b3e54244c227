package invert

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// ProfileOptions configures ProfileLikelihood.
type ProfileOptions struct {
	stream.Settings
	// Names selects rows of the fit's Parameters. nil selects all.
	Names []string
	// Level is the confidence level, 0.95 if it is 0.
	Level float64
}

// ProfileResult holds profile-likelihood intervals.
type ProfileResult struct {
	// Parameters has the columns name, value, se, low and high. An end is the limit of the parameter's range if the
	// likelihood does not fall far enough before it, and NaN if the search for it failed.
	Parameters *table.Table `json:"parameters"`
	// Points has the columns name, value and deviance, which is twice the loss of log-likelihood, for every refit.
	Points    *table.Table `json:"points"`
	Level     float64      `json:"level"`
	Converged bool         `json:"converged"`

	estimates []Estimate
	curves    [][]profilePoint
	warnings  []string
}

type profilePoint struct{ value, deviance float64 }

// ProfileLikelihood finds, for each parameter, the values at which the likelihood, maximized over the other parameters,
// has fallen by half a chi-square quantile.
func (r *Result) ProfileLikelihood(ctx context.Context, options ProfileOptions) (*ProfileResult, error) {
	result := &ProfileResult{Level: cmp.Or(options.Level, 0.95), Converged: true}
	if !(result.Level > 0 && result.Level < 1) {
		return nil, fmt.Errorf("level is %v; expected a probability between 0 and 1", result.Level)
	}
	indices, err := r.selectEstimates(options.Names)
	if err != nil {
		return nil, err
	}
	meter := options.NewMeter("profile", 2*len(indices))
	defer meter.Close()
	for _, index := range indices {
		estimate := r.estimates[index]
		curve := []profilePoint{{estimate.Value, 0}}
		for side, end := range []*float64{&estimate.Low, &estimate.High} {
			profile, err := r.NewProfile(ctx, index)
			if err != nil {
				return nil, err
			}
			search := profileSearch{Profile: profile, estimate: r.estimates[index], maximum: r.fit.selectMaximum(), sign: float64(2*side - 1)}
			if *end, err = search.findEnd(-dist.PhiInverse((1 - result.Level) / 2)); ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil {
				result.Converged, result.warnings = false, append(result.warnings, fmt.Sprintf("An end of the interval of %s is missing: %v.", estimate.Name, err))
			}
			curve = append(curve, search.points...)
			meter.Add(1)
		}
		slices.SortFunc(curve, func(a, b profilePoint) int { return cmp.Compare(a.value, b.value) })
		result.estimates, result.curves = append(result.estimates, estimate), append(result.curves, curve)
	}
	return result, result.buildTables()
}

// selectEstimates returns the indices of the named estimates, or of all.
func (r *Result) selectEstimates(names []string) (indices []int, err error) {
	var all []string
	for _, estimate := range r.estimates {
		all = append(all, estimate.Name)
	}
	if len(names) == 0 {
		return listIndices(len(all)), nil
	}
	for _, name := range names {
		if indices = append(indices, slices.Index(all, name)); indices[len(indices)-1] < 0 {
			return nil, fmt.Errorf("the fit has no parameter %q%s", name, report.SuggestOrList(name, all))
		}
	}
	return indices, nil
}

func (p *ProfileResult) buildTables() (err error) {
	// A smaller gain can be the error of the integral or of the optimizer.
	const maxGain = 0.1
	columns := []table.Column{{Name: "name"}, {Name: "value"}, {Name: "deviance"}}
	for i, curve := range p.curves {
		for _, point := range curve {
			columns[0].Labels, columns[1].Numbers = append(columns[0].Labels, p.estimates[i].Name), append(columns[1].Numbers, point.value)
			columns[2].Numbers = append(columns[2].Numbers, point.deviance)
		}
		if best := slices.MinFunc(curve, func(a, b profilePoint) int { return cmp.Compare(a.deviance, b.deviance) }); best.deviance < -maxGain {
			p.Converged = false
			p.warnings = append(p.warnings, fmt.Sprintf("The likelihood is higher where %s is %s than at the estimate; fit again from there.", p.estimates[i].Name, report.FormatNumber(best.value)))
		}
	}
	if p.Points, err = table.New(columns...); err == nil {
		p.Parameters, err = buildParameterTable(p.estimates)
	}
	return err
}

// profileSearch follows a profile from the estimate in the direction of sign. It works on the root of the deviance, which
// is nearly linear in the distance from the estimate.
type profileSearch struct {
	*Profile
	estimate      Estimate
	maximum, sign float64
	points        []profilePoint
}

// evaluate returns the root of the deviance at a distance from the estimate, and its derivative.
func (s *profileSearch) evaluate(distance float64) (root, derivative float64, err error) {
	limits := s.getRange()
	value := min(max(s.estimate.Value+s.sign*distance, limits.Lo), limits.Hi)
	logLikelihood, derivative, err := s.MaximizeAt(value)
	deviance := 2 * (s.maximum - logLikelihood)
	if err == nil && num.IsFinite(deviance) {
		s.points = append(s.points, profilePoint{value, deviance})
	}
	root = math.Sqrt(max(deviance, 0))
	return root, -s.sign * derivative / root, err
}

// findEnd returns the value at which the root of the deviance is target, by Newton's method within a bracket.
func (s *profileSearch) findEnd(target float64) (float64, error) {
	// The profile is taken to have reached a limit within minGap of the way there, or maxDistance standard errors out.
	const maxSteps, tolerance, minGap, maxDistance, maxGrowth = 40, 2e-3, 1e-3, 1e4, 3
	limit := s.getRange().Hi
	if s.sign < 0 {
		limit = s.getRange().Lo
	}
	reach := math.Abs(limit - s.estimate.Value)
	if reach <= minGap*s.scale || s.estimate.IsAtBound && s.estimate.Kind != problem.SDParameter && reach < s.scale {
		return limit, nil
	}
	farthest := min(reach*(1-minGap), maxDistance*s.scale)
	inside, outside, distance := 0.0, math.Inf(1), min(target*s.scale, reach)/2
	for range maxSteps {
		root, derivative, err := s.evaluate(distance)
		if err != nil {
			return math.NaN(), err
		}
		if root < target {
			inside = distance
		} else {
			outside = distance
		}
		next := distance + (target-root)/derivative
		switch isInBracket := next > inside && next < outside; {
		case math.Abs(root-target) < tolerance && isInBracket:
			return s.estimate.Value + s.sign*next, nil
		case root == target || outside-inside < tolerance*tolerance*inside:
			return s.estimate.Value + s.sign*distance, nil
		case inside >= farthest:
			return limit, nil
		case math.IsInf(outside, 1):
			if !isInBracket {
				next = math.Inf(1)
			}
			// Each refit starts from the last, so the steps stay short, above all toward a limit.
			next = min(next, maxGrowth*distance, (7*reach+distance)/8, farthest)
		case !isInBracket:
			next = (inside + outside) / 2
		}
		distance = next
	}
	return math.NaN(), fmt.Errorf("the search did not converge in %d refits", maxSteps)
}

// Report lists the intervals.
func (p *ProfileResult) Report() *report.Report {
	out := report.New(report.Good, "Profile-likelihood intervals at %s%%.", report.FormatNumber(100*p.Level))
	if !p.Converged {
		out = report.New(report.Bad, "The profile-likelihood intervals have not converged.")
	}
	for _, warning := range p.warnings {
		out.AddParagraphf("%s", warning)
	}
	t := out.AddTable("", "estimate", report.FormatNumber(50-50*p.Level)+"%", report.FormatNumber(50+50*p.Level)+"%")
	for _, e := range p.estimates {
		t.AddRow(e.Name, formatEstimate(e.Value, e.SE), formatEstimate(e.Low, e.SE), formatEstimate(e.High, e.SE))
	}
	return out
}

// Figures draws each profile as the signed root of the deviance, which is a straight line where the likelihood is Gaussian.
func (p *ProfileResult) Figures(context.Context) (figures []report.Figure, err error) {
	quantile := -dist.PhiInverse((1 - p.Level) / 2)
	for i, curve := range p.curves {
		var values, roots []float64
		for _, point := range curve {
			values, roots = append(values, point.value), append(roots, math.Copysign(math.Sqrt(max(point.deviance, 0)), point.value-p.estimates[i].Value))
		}
		figures = append(figures, report.Figure{
			Title: "Profile of " + p.estimates[i].Name, XLabel: p.estimates[i].Name, YLabel: "signed root of the deviance",
			Series: []report.Series{
				{Style: report.Line, X: values, Y: roots},
				{Style: report.Points, X: values, Y: roots},
				{Name: report.FormatNumber(100*p.Level) + "% limits", Style: report.HorizontalLine, Y: []float64{quantile}},
				{Style: report.HorizontalLine, Y: []float64{-quantile}},
			},
		})
	}
	return figures, nil
}
