package posed

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

const (
	// conditioningTolerance is the factor by which a sampled inflation's interval may pass maxConditioning, itself a
	// rule of thumb, before the finding is Undecided.
	conditioningTolerance = 1.5
	// An eigenvalue's lower limit is at least minEigenvalueFraction of its estimate. A standard error that grows by
	// over unresolvedSEFactor at the lower limits rests on information that is indistinguishable from 0.
	minEigenvalueFraction, unresolvedSEFactor = 1e-3, 10
	// The information on unknown inputs and the noise is averaged over up to maxNuisanceNodes inputs, and over fewer
	// where that would linearize more than maxNuisanceUnits units in all.
	maxNuisanceNodes, maxNuisanceUnits = 16, 4096
)

// studyPrecision is the expected error of every estimated parameter.
type studyPrecision struct {
	information.Precision
	parameters []problem.Parameter
	// method is Linear or Exact. isUntrusted is true if it is Linear only because the model could not be sampled.
	method      string
	isUntrusted bool
	// isInflationUndecided is true if sampling could not compare Inflation with maxConditioning.
	isInflationUndecided bool
	// isConstrained is true if some mean or covariance entry of the checker's problem is held.
	isConstrained bool
	// shrinkage has an element for each random input.
	shrinkage []float64
}

// ComputeStandardErrors returns the se column of Check's Parameters, without the other checks.
func ComputeStandardErrors(ctx context.Context, p *problem.Problem, o Options) ([]float64, error) {
	return runCheck(ctx, p, o, func(s *checker) ([]float64, error) {
		s, _, err := s.identify()
		if err != nil {
			return nil, err
		}
		precision, err := s.getPrecision()
		if err != nil {
			return nil, err
		}
		return precision.SE, nil
	})
}

// getPrecision computes the precision, once. It samples the true model where the linearization is not trusted.
func (s *checker) getPrecision() (*studyPrecision, error) {
	if s.precision != nil {
		return s.precision, nil
	}
	parameterMap, err := information.NewParameterMap(s.pool, s.parameterization, information.NewLayout(s.problem, false))
	if err != nil {
		return nil, err
	}
	layout := parameterMap.Layout
	result := &studyPrecision{parameters: parameterMap.Parameters, method: Linear, isConstrained: parameterMap.FreeCount() > 0 && parameterMap.FreeCount() < layout.Size()}
	mustSample, err := s.mustSamplePrecision()
	if err == nil && mustSample {
		err = s.samplePrecision(result, parameterMap)
	}
	if result.isUntrusted = errors.As(err, new(budgetError)); result.isUntrusted || err == nil && !mustSample {
		err = s.computeLinearPrecision(result, parameterMap)
	}
	if err != nil {
		return nil, err
	}
	s.precision = result
	return result, nil
}

func (s *checker) mustSamplePrecision() (bool, error) {
	if s.usesClosedForm() || len(s.problem.Random) == 0 {
		return false, nil
	}
	taylor, err := s.getTaylorError()
	return s.Method == Exact || !taylor.isTrusted(), err
}

func (s *checker) computeLinearPrecision(result *studyPrecision, parameterMap *information.ParameterMap) error {
	spectrum, err := s.getSpectrum()
	if err != nil {
		return err
	}
	layout := parameterMap.Layout
	total, err := spectrum.ComputeInformation(s.pool, layout, 0, len(s.linearization.Tangents))
	if err != nil {
		return err
	}
	// The closed form of the inflation serves any size, but estimates exactly the random inputs' mean and covariance.
	hasClosedForm := layout.Means > 0 && (layout.Covariances == 0 || parameterMap.FreeCount() == 0 || !result.isConstrained && layout.Size() == layout.RandomSize())
	result.Precision, err = parameterMap.ComputePrecision(s.pool, total, s.countUnits(), s.linearization.EigenvalueTolerance(), !hasClosedForm)
	if result.shrinkage = s.computeShrinkage(total); err == nil && hasClosedForm {
		result.Inflation, err = spectrum.ComputeInflation(s.pool)
	}
	return err
}

func (s *checker) countUnits() float64 { return float64(s.linearization.UnitCount()) }

// computeShrinkage returns, for each random input, 1 less the sd of its conditional mean over its sd. The information
// on the mean of z is the covariance of z's conditional mean. A nested input has the average over its levels.
func (s *checker) computeShrinkage(total *mat.Dense) []float64 {
	p, owners := s.problem, s.parameterization.Owners
	retained, counts := make([]float64, len(p.Mean)), make([]float64, len(p.Mean))
	for a, i := range p.Random {
		row := p.Factor.RawRowView(a)
		for j, weight := range row {
			if weight != 0 {
				retained[owners[i]] += weight * vec.RowDot(row, total.RawRowView(j)) / (p.SD[i] * p.SD[i])
			}
		}
		counts[owners[i]] += s.countUnits()
	}
	shrinkage := []float64{}
	for _, i := range s.parameterization.Source.Random {
		shrinkage = append(shrinkage, 1-math.Sqrt(min(max(retained[i]/counts[i], 0), 1)))
	}
	return shrinkage
}

func (s *checker) samplePrecision(result *studyPrecision, parameterMap *information.ParameterMap) error {
	if s.problem.Latent.Traits().Expensive && s.Method != Exact && s.estimators[0] == nil {
		return budgetError{errors.New("a program is sampled only for its Fisher verdict")}
	}
	if _, err := s.getEstimator(0); err != nil {
		return err
	}
	linear, err := s.averageLinearInformation(parameterMap.Layout)
	if err != nil {
		return err
	}
	return s.refineEstimate(func(e *fisherEstimator) (isFinal bool, err error) {
		limits, err := e.estimateInformationLimits()
		if err != nil {
			return false, err
		}
		var precisions [len(limits)]information.Precision
		for k, sampled := range limits {
			sampled.Scale(s.countUnits(), sampled)
			total, err := replaceRandomBlock(linear, sampled)
			if err != nil {
				return false, err
			}
			if precisions[k], err = parameterMap.ComputePrecision(s.pool, total, s.countUnits(), s.linearization.EigenvalueTolerance(), true); err != nil {
				return false, err
			}
		}
		worst, best := precisions[lowerLimit], precisions[upperLimit]
		result.Precision, result.method, result.shrinkage = precisions[pointEstimate], Exact, s.computeShrinkage(limits[pointEstimate])
		for i, se := range result.SE {
			if worst.SE[i] > unresolvedSEFactor*se {
				result.SE[i] = math.Inf(1)
			}
		}
		if result.isInflationUndecided = best.Inflation < maxConditioning/conditioningTolerance; result.Inflation <= maxConditioning {
			result.isInflationUndecided = worst.Inflation > maxConditioning*conditioningTolerance
		}
		return !result.isInflationUndecided, nil
	})
}

// The indices of the matrices of estimateInformationLimits.
const (
	lowerLimit = iota
	pointEstimate
	upperLimit
)

// estimateInformationLimits returns the information per unit under the problem's own noise, and the same matrix with
// each eigenvalue at the limits of its confidence interval.
func (e *fisherEstimator) estimateInformationLimits() (limits [3]*mat.Dense, err error) {
	var observed informationEstimate
	if noise := e.getStatedNoise(); noise != nil {
		observed, err = e.estimateObserved(noise)
	} else {
		observed, err = e.getObserved()
	}
	if err != nil {
		return limits, err
	}
	// Noise cannot add information. That bound corrects chains that did not cross between narrow, distant modes.
	ceiling, err := mapEigenvalues(e.signal.fine.computeMean(), func(value float64, v mat.Vector) float64 {
		_, se := e.signal.fine.computeAlong(v)
		return max(value, 0) + significance*se
	})
	if err != nil {
		return limits, err
	}
	capped, err := computeMatrixMinimum(observed.fine.computeMean(), ceiling)
	for k := 0; k < len(limits) && err == nil; k++ {
		limits[k], err = mapEigenvalues(capped, func(value float64, v mat.Vector) float64 {
			mean, se := observed.fine.computeAlong(v)
			coarse, _ := observed.coarse.computeAlong(v)
			halfWidth := significance*se + math.Abs(coarse-mean)
			if value = max(value, 0); mean > value { // the error of a capped value is relative
				halfWidth *= value / mean
			}
			estimate := max(value, halfWidth/significance)
			return []float64{max(value-halfWidth, minEigenvalueFraction*estimate), estimate, value + halfWidth}[k]
		})
	}
	return limits, err
}

// averageLinearInformation returns the information of the model linearized at inputs drawn from their distribution,
// averaged over the draws. It is 0 if the layout has only the random inputs.
func (s *checker) averageLinearInformation(layout information.Layout) (*mat.Dense, error) {
	p, units, sum := s.problem, problem.CollectUnits(s.linearization.Tangents), mat.NewDense(layout.Size(), layout.Size(), nil)
	if layout.Size() == layout.RandomSize() {
		return sum, nil
	}
	nodeCount := maxNuisanceNodes
	for nodeCount > 2 && nodeCount*len(units) > maxNuisanceUnits {
		nodeCount /= 2
	}
	z := model.NewBlock(len(p.Random), nodeCount)
	if err := stream.NormalNodes(s.ctx, z, s.Seed.Split(precisionStage)); err != nil {
		return nil, err
	}
	computeAt := func(linearization *information.Linearization) (*mat.Dense, error) {
		spectrum, err := linearization.ComputeSpectrum(s.pool, p.Factor)
		if err != nil {
			return nil, err
		}
		return spectrum.ComputeInformation(s.pool, layout, 0, len(units))
	}
	count := 0.0
	for node := range nodeCount {
		u, point := slices.Clone(p.Mean), z.Point(nil, node)
		for a, i := range p.Random {
			u[i] += vec.RowDot(p.Factor.RawRowView(a), point)
		}
		linearization, err := information.LinearizeUnits(s.pool, p, units, u)
		if err != nil { // the model has no derivative at this node
			continue
		}
		term, err := computeAt(linearization)
		if err != nil {
			return nil, err
		}
		sum.Add(sum, term)
		count++
	}
	if count == 0 {
		return computeAt(s.linearization)
	}
	sum.Scale(1/count, sum)
	return sum, s.ctx.Err()
}
