package posed

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
)

// taylorError is the error of the first-order Taylor expansion, relative to the signal in each direction.
type taylorError struct {
	// maxMSE is the largest relative mean squared error of a unit, and excess is the largest ratio of one to its tolerance.
	maxMSE, excess float64
	failed         int
	// relativeMarginSE is the error that it causes in the linearized Fisher margin, as a fraction of that margin.
	relativeMarginSE float64
}

const (
	// The linearization is trusted up to a relative mean squared error of maxTaylorMSE, or half of it for a unit whose
	// rank is deficient. Below negligibleMSE the model is linear.
	maxTaylorMSE, negligibleMSE = 0.01, 1e-12
	// A linearized verdict stands if its log margin exceeds taylorSafetyFactor times the root mean squared error.
	taylorSafetyFactor = 3
	// The relative error of a linearized margin is about fullRankErrorFactor times the root mean square of the squared
	// error, which weighs the tails as the information on a variance does (calibrated on margins from quadrature). Where
	// the rank is deficient, curvature reveals new directions, and it is about the root mean squared error.
	fullRankErrorFactor = 0.6
	// The error is measured on up to maxTaylorUnits units, or maxCostlyTaylorUnits, with up to maxTaylorPoints each.
	maxTaylorUnits, maxCostlyTaylorUnits, maxTaylorPoints = 2048, 4, 4096
)

// isTrusted reports whether the linearization describes the model over the inputs' range.
func (d taylorError) isTrusted() bool { return d.excess < 1 }

// isAcceptable reports whether the error is too small to change the verdict at the given linearized margin.
func (d taylorError) isAcceptable(margin float64) bool {
	return d.maxMSE < negligibleMSE || d.isTrusted() && math.Abs(math.Log(margin)) > taylorSafetyFactor*math.Sqrt(d.maxMSE)
}

// getTaylorError samples the linearization error, once.
func (s *checker) getTaylorError() (taylorError, error) {
	if s.taylor != nil {
		return *s.taylor, nil
	}
	spectrum, err := s.getSpectrum()
	if err == nil {
		err = spectrum.Decompose(s.pool)
	}
	if err != nil {
		return taylorError{}, err
	}
	p, units := s.problem, s.selectUnits(maxCostlyTaylorUnits)
	if !s.isCostly() {
		pointWork := s.cost * float64(len(s.linearization.Tangents[0].Rows))
		units = s.selectUnits(int(min(max(s.getTargetWork(0)/(pointWork*linearize.MinSampleSize), maxCostlyTaylorUnits), maxTaylorUnits)))
	}
	tangents, rows := table.Gather(s.linearization.Tangents, units), 0
	n := linearize.ChooseSampleSize(p, tangents, maxTaylorPoints, s.cost)
	for i := range tangents {
		rows += len(tangents[i].Rows)
	}
	if err := s.checkWork(rows*n, float64(rows*n)*s.cost); err != nil {
		return taylorError{}, err
	}
	settings, errors, tailFactors := s.Settings, make([]float64, len(units)), make([]float64, len(units))
	settings.Seed = s.Seed.Split(taylorErrorStage)
	failures, err := linearize.SampleResiduals(s.ctx, p, tangents, n, settings, func(_ parallel.Pool, i int, d linearize.Residual) error {
		if errors[i] = computeRelativeError(d, spectrum, units[i]); s.usesSecants {
			errors[i] = math.Inf(1)
		}
		tailFactors[i] = computeTailFactor(d)
		return nil
	})
	if err != nil {
		return taylorError{}, err
	}
	result := taylorError{failed: failures.Failed}
	for i, mse := range errors {
		tolerance, marginSE := maxTaylorMSE, fullRankErrorFactor*tailFactors[i]*mse
		if len(spectrum.SNR(units[i])) < len(p.Random) {
			tolerance, marginSE = tolerance/2, math.Sqrt(mse)
		}
		if mse >= negligibleMSE {
			result.relativeMarginSE = max(result.relativeMarginSE, marginSE)
		}
		result.maxMSE, result.excess = max(result.maxMSE, mse), max(result.excess, mse/tolerance)
	}
	s.taylor = &result
	return result, nil
}

// computeRelativeError is the mean of sum (U_j' v / a_j)^2 + |v - U U' v|^2 / min s, for the error v and the left vectors U.
func computeRelativeError(d linearize.Residual, spectrum *information.Spectrum, unit int) float64 {
	snr, outside := spectrum.SNR(unit), 0.0
	for _, column := range d.V {
		outside += vec.Dot(column, column)
	}
	if outside == 0 {
		return 0
	}
	if len(snr) == 0 {
		return math.Inf(1)
	}
	sum, along := 0.0, d.Z[0]
	for j, s := range snr {
		clear(along)
		for k, column := range d.V {
			vec.Axpy(along, vec.Dot(d.A.RawRowView(k), spectrum.Axis(unit, j))/math.Sqrt(s), column)
		}
		squares := vec.Dot(along, along)
		sum, outside = sum+squares/s, outside-squares
	}
	return (sum + max(outside, 0)/snr[len(snr)-1]) / float64(len(along))
}

// computeTailFactor returns the root mean square of the squared error over its mean. It overwrites d.Z.
func computeTailFactor(d linearize.Residual) float64 {
	squares := d.Z[0]
	clear(squares)
	for _, column := range d.V {
		vec.MulAdd(squares, column, column, squares)
	}
	return linalg.Norm(squares) * math.Sqrt(float64(len(squares))) / max(vec.Sum(squares), math.SmallestNonzeroFloat64)
}

// mustSample reports whether a secondary finding requires sampling the true model. Check does not sample a costly
// model: f stays linear, and becomes Undecided unless the linearization error is acceptable.
func (s *checker) mustSample(f *Finding) bool {
	if s.usesClosedForm() || s.canSkipSampling(f.Margin) {
		return false
	}
	if !s.skipOptionalSampling || s.Method == Exact || !s.isCostly() {
		return true
	}
	if s.taylor == nil || !s.taylor.isAcceptable(f.Margin) {
		f.Verdict = Undecided
	}
	return false
}

// canSkipSampling reports whether Brief allows a secondary finding with the given linearized margin to stay unsampled.
func (s *checker) canSkipSampling(margin float64) bool {
	return s.Brief && s.taylor != nil && s.taylor.isAcceptable(margin)
}
