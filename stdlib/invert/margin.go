package invert

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// marginEvaluator computes the linearized well-posedness margin at any parameters, and holds its threshold minMargin.
// Each goroutine needs its own copy.
type marginEvaluator struct {
	est           *estimator
	pool          parallel.Pool
	sense         Sense
	minMargin     float64
	linearization *information.Linearization // at the last mean
}

// computeMargin returns the margin at theta, or 0 where the model's Jacobian is not finite.
func (j *marginEvaluator) computeMargin(theta *parameters) (float64, error) {
	est := j.est
	linearization, err := j.linearization.Relinearize(j.pool, theta.means())
	if errors.As(err, new(*model.Failure)) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if j.linearization = linearization; est.noiseCount > 0 {
		tangents := slices.Clone(linearization.Tangents)
		for i, tangent := range tangents {
			if tangents[i].W, err = est.NewWhitenerAt(tangent.Unit, tangent.Values, theta.noise); err != nil {
				return 0, err
			}
		}
		if linearization, err = information.New(j.pool, est.Problem, linearization.Mean, tangents); err != nil {
			return 0, err
		}
	}
	factor := mat.NewDense(est.r, est.r, nil)
	for a, i := range est.Random {
		factor.SetRow(a, theta.factorRow(i))
	}
	if j.sense == Sobol {
		return linearization.ComputeSobolMargin(j.pool, factor)
	}
	return linearization.ComputeFisherMargin(j.pool, factor, information.DefaultC)
}

// isHomogeneous reports whether the margin is proportional to the estimated factor, as it is if no random input is held.
func (j *marginEvaluator) isHomogeneous() bool { return len(j.est.freeSDZ) == j.est.r }

// findScale returns the factor on the estimated sds that gives theta the margin targetMargin, or NaN if there is none.
func (j *marginEvaluator) findScale(theta *parameters, targetMargin float64) (float64, error) {
	if j.isHomogeneous() {
		margin, err := j.computeMargin(theta)
		if margin == 0 {
			return math.NaN(), err
		}
		return targetMargin / margin, err
	}
	var failure error
	logRatio := func(logScale float64) float64 {
		other := j.est.cloneParameters(theta)
		j.est.scaleFactor(other, math.Exp(logScale))
		margin, err := j.computeMargin(other)
		failure = cmp.Or(failure, err)
		return math.Log(max(margin, 1e-300) / targetMargin)
	}
	// Where one variance is far above another the numerical rank drops and the margin jumps, so the bracket stays near theta.
	below := logRatio(0) < 0
	for inner, outer := 0.0, 0.5; outer < 9 && failure == nil; inner, outer = outer, outer+0.5 {
		if below && logRatio(outer) >= 0 {
			return math.Exp(optimize.FindRoot(logRatio, inner, outer, 1e-12)), failure
		} else if !below && logRatio(-outer) < 0 {
			return math.Exp(optimize.FindRoot(logRatio, -outer, -inner, 1e-12)), failure
		}
	}
	return math.NaN(), failure
}

// scaleToMargin returns a copy of theta whose estimated sds are scaled to give the margin targetMargin.
func (j *marginEvaluator) scaleToMargin(theta *parameters, targetMargin float64) (*parameters, error) {
	scale, err := j.findScale(theta, targetMargin)
	if err == nil && math.IsNaN(scale) {
		err = fmt.Errorf("no sd of the estimated inputs gives a %s margin of %v, so the constraint cannot be met", j.sense.title(), j.minMargin)
	}
	theta = j.est.cloneParameters(theta)
	j.est.scaleFactor(theta, scale)
	return theta, err
}
