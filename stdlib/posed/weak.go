package posed

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

const (
	// maxExplainedInputs is the largest number of random inputs for which the cause of a failure is sought.
	maxExplainedInputs = 20
	// maxNamedUnits is the largest number of units that a note lists one by one.
	maxNamedUnits = 4
	// A standard error that grows by under minReportedGrowth counts as unchanged.
	minReportedGrowth = 0.01
	// The Fisher condition concerns a parameter if at least minTestedFraction of its gradient lies in tested directions.
	minTestedFraction = 0.1
)

// weakObservations are observations that fail the Fisher condition by themselves, and without which the rest pass.
// They count in full as noise-free signal, though they can only improve the estimate.
type weakObservations struct {
	// description names them, and isKept selects the others.
	description string
	isKept      func(unit int, o problem.Observation) bool
}

// checkFisherWithCause is checkFisherWithModelError with a note on any weak observations that cause a failure.
func (s *checker) checkFisherWithCause() (*FisherResult, error) {
	r, err := s.checkFisherWithModelError()
	if err != nil || r.Verdict != IllPosed || !(r.Margin > 0) || len(s.problem.Random) > maxExplainedInputs {
		return r, err
	}
	for _, weak := range s.listWeakObservations() {
		rest, err := s.withObservations(weak.isKept)
		if err != nil {
			return nil, err
		}
		if rest == nil {
			continue
		}
		if s.isCostly() && !s.usesClosedForm() { // the model is not evaluated again
			rest.Method = Linear
		}
		without, err := rest.checkFisher()
		if err != nil {
			return nil, err
		}
		if without.Verdict == WellPosed {
			cost, err := s.describePrecisionLoss(rest)
			r.weak = &weak
			r.addNotef("The failure comes from %s, where the signal is weakest. Without those observations the margin is %s, %s.", weak.description, without.formatMargin(), cost)
			rest.releaseSamples()
			return r, err
		}
	}
	return r, nil
}

// listWeakObservations returns the candidates in order: the units with no strong direction, the outputs with no strong
// signal, and the units with some weak direction.
func (s *checker) listWeakObservations() (candidates []weakObservations) {
	minSNR := 1 / (math.Sqrt(s.C) - 1)
	addUnits := func(summarize func([]float64) float64) {
		var weak []int
		isWeak := make([]bool, len(s.linearization.Tangents))
		for i := range isWeak {
			if snr := s.spectrum.SNR(i); len(snr) > 0 && summarize(snr) <= minSNR {
				weak, isWeak[i] = append(weak, i), true
			}
		}
		if weak != nil {
			candidates = append(candidates, weakObservations{s.describeUnits(weak), func(unit int, _ problem.Observation) bool { return !isWeak[unit] }})
		}
	}
	addUnits(slices.Max)
	signals, _ := s.computeLinearSignals()
	for _, limit := range slices.Compact([]float64{math.Sqrt(minSNR), max(slices.Min(signals), math.Sqrt(minSNR))}) {
		weak := slices.DeleteFunc(repeatIndices(len(signals), 1), func(k int) bool { return signals[k] > limit })
		if len(weak) > 0 {
			description := "the output" + selectPlural(len(weak), " ", "s ") + report.JoinWords(table.Gather(s.problem.Outputs, weak), "and")
			candidates = append(candidates, weakObservations{description, func(_ int, o problem.Observation) bool { return signals[o.Output] > limit }})
		}
	}
	addUnits(slices.Min)
	return candidates
}

func selectPlural(count int, singular, plural string) string {
	if count == 1 {
		return singular
	}
	return plural
}

// selectObservations returns the linearization of the observations of tangent at indices, which may repeat.
func selectObservations(p *problem.Problem, tangent problem.Linearization, indices []int) (_ problem.Linearization, err error) {
	selected := problem.Linearization{Unit: tangent.Unit, Values: table.Gather(tangent.Values, indices), H: mat.NewDense(len(indices), len(p.Mean), nil)}
	selected.Observations = table.Gather(tangent.Observations, indices)
	for row, k := range indices {
		selected.H.SetRow(row, tangent.H.RawRowView(k))
	}
	selected.W, err = p.NewWhitener(selected.Unit, selected.Values)
	return selected, err
}

// withObservations returns a checker for the observations that isKept selects, or nil if there are none.
func (s *checker) withObservations(isKept func(unit int, o problem.Observation) bool) (*checker, error) {
	var tangents []problem.Linearization
	for i, tangent := range s.linearization.Tangents {
		indices := slices.DeleteFunc(repeatIndices(len(tangent.Observations), 1), func(k int) bool { return !isKept(i, tangent.Observations[k]) })
		if len(indices) == 0 {
			continue
		}
		selected, err := selectObservations(s.problem, tangent, indices)
		if err != nil {
			return nil, err
		}
		tangents = append(tangents, selected)
	}
	if tangents == nil {
		return nil, nil
	}
	linearization, err := information.New(s.pool, s.problem, s.linearization.Mean, tangents)
	return s.withLinearization(linearization), err
}

// describePrecisionLoss returns a clause on the standard error that grows most if only the observations of rest are kept.
func (s *checker) describePrecisionLoss(rest *checker) (string, error) {
	before, err := s.getPrecision()
	if err != nil {
		return "", err
	}
	after, err := rest.getPrecision()
	if err != nil {
		return "", err
	}
	worst, growth := -1, 1+minReportedGrowth
	for i, parameter := range before.parameters {
		if factor := after.SE[i] / before.SE[i]; parameter.Kind != problem.NoiseParameter && factor > growth {
			worst, growth = i, factor
		}
	}
	if worst < 0 {
		return "and no standard error grows by " + formatPercent(minReportedGrowth) + " or more", nil
	}
	name := s.describeParameters(before.parameters[worst : worst+1])
	if !num.IsFinite(growth) {
		return "but " + name + " can then no longer be estimated", nil
	}
	return fmt.Sprintf("but the standard error of %s grows by %s%%", name, report.FormatNumber(math.Round(100*(growth-1)))), nil
}

// describeUnits names distinct units by their groups or their covariates, or gives the covariates' ranges if there are many.
func (s *checker) describeUnits(indices []int) string {
	p, count := s.problem, 0
	var labels []string
	var rows []int
	for _, i := range indices {
		unit := s.linearization.Tangents[i].Unit
		count, labels, rows = count+unit.Count, append(labels, unit.Label), append(rows, unit.Rows...)
	}
	var clauses []string
	for j, name := range s.parameterization.Source.Latent.Signature().Covariates {
		values := slices.Compact(slices.Sorted(slices.Values(table.Gather(p.Covariates[j], rows))))
		if len(values) > maxNamedUnits {
			clauses = append(clauses, fmt.Sprintf("%s from %s to %s", name, report.FormatNumber(values[0]), report.FormatNumber(values[len(values)-1])))
		} else {
			clauses = append(clauses, name+" = "+report.FormatNumbers(values))
		}
	}
	description := report.FormatCount(count, getUnitNoun(p))
	switch {
	case p.Group != "":
		description += fmt.Sprintf(" (such as %s %s)", p.Group, report.JoinWords(labels[:min(len(labels), maxNamedUnits)], "and"))
	case clauses == nil:
		description += fmt.Sprintf(" (the first at index %d)", rows[0])
	}
	if clauses != nil {
		description += " with " + strings.Join(clauses, " and ")
	}
	return description
}

// findNoiseLimitedInputs returns the random inputs whose mean or variance keeps at most 1/C of its noise-free
// information, as indices into the problem's Mean. It is nil if only a combination of inputs fails, or if there are many.
func (s *checker) findNoiseLimitedInputs(r *FisherResult) (inputs []int, err error) {
	p := s.problem
	if r.Verdict != IllPosed || !(r.Margin > 0) || len(p.Random) > maxExplainedInputs {
		return nil, nil
	}
	observed, basis, layout := r.sampledInformation, r.signalBasis, information.NewLayout(p, false)
	layout.Unknowns, layout.Noises = 0, 0
	if observed == nil {
		signal, err := s.spectrum.ComputeRandomInformation(s.pool, layout, 0, 0, len(s.linearization.Tangents))
		if err != nil {
			return nil, err
		}
		signal.Scale(1/s.countUnits(), signal)
		if basis, err = computeInverseRoot(signal); err != nil {
			return nil, err
		}
		if observed, err = s.spectrum.ComputeRandomInformation(s.pool, layout, 1, 0, len(s.linearization.Tangents)); err != nil {
			return nil, err
		}
		observed.Scale(1/s.countUnits(), observed)
	}
	var retained mat.Dense
	retained.Product(basis.T(), observed, basis)
	inverseRoot, err := computeInverseRoot(&retained)
	if err != nil {
		return nil, err
	}
	for a, i := range p.Random {
		axis, gradients := p.Factor.RawRowView(a), mat.NewDense(2, layout.Size(), nil)
		copy(gradients.RawRowView(0), axis)
		information.AddSymmetricCoordinates(gradients.RawRowView(1)[layout.Means:], p.Family, 1, axis, axis)
		var noiseFree, noisy mat.Dense // the norm of each row is a standard error
		noiseFree.Mul(gradients, basis)
		noisy.Mul(&noiseFree, inverseRoot)
		for k := range 2 {
			se := linalg.Norm(noiseFree.RawRowView(k))
			isTested := se > minTestedFraction*linalg.Norm(gradients.RawRowView(k))
			if owner := s.parameterization.Owners[i]; isTested && !information.IsAboveOne(math.Sqrt(s.C)*se/linalg.Norm(noisy.RawRowView(k))) && !slices.Contains(inputs, owner) {
				inputs = append(inputs, owner)
			}
		}
	}
	return inputs, nil
}
