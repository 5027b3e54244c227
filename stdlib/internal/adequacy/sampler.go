package adequacy

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// sampler draws one z from each unit's posterior, by randomize-then-optimize (Bardsley, Solonen, Haario and Laine, 2014).
//
// With the gradients J, weights w and predictions g0 at the mode z0, it solves z - z0 + J' w (g(z) - g0) = t for a normal t
// whose covariance is the information at the mode. These proposals are exact for a linear model, follow a curved
// ridge, and have a known density, so a Metropolis-Hastings test corrects them.
type sampler struct {
	*batch
	mode, current, trial *state
	// gradients has the log posterior's at the mode, and shifts the right-hand sides t, for each unit.
	gradients, shifts []float64
	// matrix, step and residual are scratch space for one unit.
	matrix         model.Block
	step, residual []float64
}

// samplePosterior returns the draws. start has a guess of each unit's z, or is nil.
func (b *batch) samplePosterior(start []float64) ([]float64, error) {
	n := len(b.units) * b.dim
	s := &sampler{
		batch: b, mode: b.newState(), current: b.newState(), trial: b.newState(), gradients: make([]float64, n), shifts: make([]float64, n),
		matrix: newRows(b.dim, b.dim), step: make([]float64, b.dim), residual: make([]float64, b.dim),
	}
	if err := s.findModes(start); err != nil {
		return nil, err
	}
	isMixed, err := s.runIndependenceSteps()
	if err == nil && !isMixed {
		err = s.runLocalSteps()
	}
	return s.current.z, err
}

// solve overwrites x with (I + J' w K)^-1 x for unit i, where K holds the gradients of at. It returns the log of the
// determinant's magnitude. It is Gaussian elimination with partial pivoting, without a library's cost for each call.
func (s *sampler) solve(x []float64, at *state, i int) (logDet float64) {
	m := s.matrix
	for a, row := range m {
		clear(row)
		row[a] = 1
		for j := s.starts[i]; j < s.starts[i+1]; j++ {
			vec.RowAxpy(row, s.mode.weights[j]*s.mode.rows[j][1+a], at.rows[j][1:])
		}
	}
	for a := range m {
		pivot := a
		for c := a + 1; c < len(m); c++ {
			if math.Abs(m[c][a]) > math.Abs(m[pivot][a]) {
				pivot = c
			}
		}
		m[a], m[pivot], x[a], x[pivot] = m[pivot], m[a], x[pivot], x[a]
		logDet += math.Log(math.Abs(m[a][a]))
		for c := a + 1; c < len(m); c++ {
			ratio := m[c][a] / m[a][a]
			vec.RowAxpy(m[c][a:], -ratio, m[a][a:])
			x[c] -= ratio * x[a]
		}
	}
	for a := len(m) - 1; a >= 0; a-- {
		x[a] = (x[a] - vec.RowDot(m[a][a+1:], x[a+1:])) / m[a][a]
	}
	return logDet
}

// computeNewtonStep sets unit i's gradient at the mode, and step. It returns the squared Newton decrement and ln det.
func (s *sampler) computeNewtonStep(i int) (decrement, logDet float64) {
	gradient := s.getZ(s.gradients, i)
	clear(gradient)
	vec.RowAxpy(gradient, -1, s.getZ(s.mode.z, i))
	for j := s.starts[i]; j < s.starts[i+1]; j++ {
		vec.RowAxpy(gradient, s.mode.scores[j], s.mode.rows[j][1:])
	}
	copy(s.step, gradient)
	logDet = s.solve(s.step, s.mode, i)
	return vec.RowDot(s.step, gradient), logDet
}

// findModes runs Fisher scoring from the better of start and 0. A step is shortened after a loss, and lengthened while
// the gain is nearly linear, since far from the mode the Fisher weights can overstate the curvature a hundredfold.
func (s *sampler) findModes(start []float64) error {
	const maxIterations, maxDecrement, minGain = 40, 1e-3, 1e-5
	copy(s.trial.z, start)
	if err := s.evaluate(s.mode, true); err != nil {
		return err
	}
	lengths, linearGains := slices.Repeat([]float64{1}, len(s.units)), slices.Repeat([]float64{math.Inf(1)}, len(s.units))
	for iteration, isActive := 0, true; isActive && iteration < maxIterations; iteration++ {
		if err := s.evaluate(s.trial, true); err != nil {
			return err
		}
		isActive = false
		for i := range s.units {
			gain := s.trial.logPosterior[i] - s.mode.logPosterior[i]
			if gain > 0 {
				s.copyUnit(s.mode, s.trial, i)
			}
			switch {
			case iteration == 0 || math.IsInf(gain, 1):
			case gain > 0.75*linearGains[i]:
				lengths[i] *= 4
			case gain > 0:
				lengths[i] = min(1, 2*lengths[i])
			default:
				lengths[i] /= 4
			}
			z := s.getZ(s.trial.z, i)
			copy(z, s.getZ(s.mode.z, i))
			if decrement, _ := s.computeNewtonStep(i); math.IsInf(s.mode.logPosterior[i], -1) {
				s.drawNormals(z) // search for a point where the model has a value
				lengths[i], isActive = 1, true
			} else if decrement > maxDecrement && lengths[i]*decrement > minGain {
				// The trust region keeps a step from jumping over the mode, onto a plateau of the likelihood.
				length := min(lengths[i], max(1, linalg.Norm(z)/2)/linalg.Norm(s.step))
				vec.RowAxpy(z, length, s.step)
				lengths[i], linearGains[i], isActive = min(lengths[i], 4*length), length*decrement, true
			}
		}
	}
	return nil
}

func (s *sampler) drawNormals(dst []float64) {
	for a := range dst {
		dst[a] = s.random.NormFloat64()
	}
}

// drawShift sets unit i's shift to a normal vector whose covariance is the information at the mode, and step to the
// inverse of that matrix times it. It returns the log density of the shift, up to a constant.
func (s *sampler) drawShift(i int) (logDensity float64) {
	shift := s.getZ(s.shifts, i)
	s.drawNormals(shift)
	for j := s.starts[i]; j < s.starts[i+1]; j++ {
		vec.RowAxpy(shift, math.Sqrt(s.mode.weights[j])*s.random.NormFloat64(), s.mode.rows[j][1:])
	}
	copy(s.step, shift)
	s.solve(s.step, s.mode, i)
	return -vec.RowDot(s.step, shift) / 2
}

// propose sets trial to a proposal for each unit, and logWeights to the log of its posterior over its proposal density.
// That is -Inf if Newton's method does not converge.
func (s *sampler) propose(logWeights []float64) error {
	const maxIterations, maxSquaredError = 10, 1e-3
	logDensities := make([]float64, len(s.units))
	for i := range s.units {
		z := s.getZ(s.trial.z, i)
		copy(z, s.getZ(s.mode.z, i))
		logDensities[i], logWeights[i] = s.drawShift(i), math.NaN()
		vec.RowAxpy(z, 1, s.step)
	}
	for iteration, isActive := 1, true; isActive; iteration++ {
		if err := s.evaluate(s.trial, true); err != nil {
			return err
		}
		isActive = false
		for i := range s.units {
			if !math.IsNaN(logWeights[i]) {
				continue
			}
			z := s.getZ(s.trial.z, i)
			for a, x := range z {
				s.residual[a] = s.getZ(s.shifts, i)[a] + s.getZ(s.gradients, i)[a] + s.getZ(s.mode.z, i)[a] - x
			}
			for j := s.starts[i]; j < s.starts[i+1]; j++ {
				vec.RowAxpy(s.residual, s.mode.weights[j]*(s.mode.rows[j][0]-s.trial.rows[j][0]), s.mode.rows[j][1:])
			}
			copy(s.step, s.residual)
			logDet := s.solve(s.step, s.trial, i)
			switch squaredError := math.Abs(vec.RowDot(s.step, s.residual)); {
			case squaredError < maxSquaredError:
				logWeights[i] = s.trial.logPosterior[i] - logDensities[i] - logDet
			case iteration == maxIterations || !num.IsFinite(squaredError):
				logWeights[i] = math.Inf(-1)
				copy(z, s.getZ(s.mode.z, i))
			default:
				vec.RowAxpy(z, 1, s.step)
				isActive = true
			}
		}
	}
	return nil
}

// runIndependenceSteps moves current from the mode by independence proposals. The distance of such a chain from its
// target falls by about the rejection rate at each step; isMixed reports whether that has become negligible.
func (s *sampler) runIndependenceSteps() (isMixed bool, err error) {
	const maxSteps, maxDistance = 5, 0.01
	logWeights, proposed, hasMoved := make([]float64, len(s.units)), make([]float64, len(s.units)), make([]bool, len(s.units))
	for i := range s.units {
		decrement, logDet := s.computeNewtonStep(i)
		logWeights[i] = s.mode.logPosterior[i] + decrement/2 - logDet
		s.copyUnit(s.current, s.mode, i)
	}
	distance := 1.0
	for step := 0; step < maxSteps && distance > maxDistance; step++ {
		if err := s.propose(proposed); err != nil {
			return false, err
		}
		rejectionRate := 0.0
		for i, logWeight := range proposed {
			if !num.IsFinite(logWeight) {
				rejectionRate++
				continue
			}
			rejectionRate -= math.Expm1(-math.Abs(logWeight - logWeights[i]))
			if !hasMoved[i] || s.random.Float64() < math.Exp(logWeight-logWeights[i]) { // the mode itself is no typical draw
				s.copyUnit(s.current, s.trial, i)
				logWeights[i], hasMoved[i] = logWeight, true
			}
		}
		distance *= rejectionRate / float64(len(s.units))
	}
	return distance <= maxDistance && !s.ObservationModels.Traits().IsNonGaussian, nil
}

// runLocalSteps alternates random-walk proposals with draws from the prior, which reach the heavy tails and other modes
// that the independence proposals miss.
func (s *sampler) runLocalSteps() error {
	const stepCount, optimalScale = 24, 2.38
	for step := range stepCount {
		isPriorDraw := step%3 == 0
		for i := range s.units {
			z := s.getZ(s.trial.z, i)
			if isPriorDraw {
				s.drawNormals(z)
				continue
			}
			s.drawShift(i)
			copy(z, s.getZ(s.current.z, i))
			vec.RowAxpy(z, optimalScale/math.Sqrt(float64(s.dim)), s.step)
		}
		if err := s.evaluate(s.trial, false); err != nil {
			return err
		}
		for i := range s.units {
			logRatio, from, to := s.trial.logPosterior[i]-s.current.logPosterior[i], s.getZ(s.current.z, i), s.getZ(s.trial.z, i)
			if isPriorDraw {
				logRatio += (vec.RowDot(to, to) - vec.RowDot(from, from)) / 2
			}
			if s.random.Float64() < math.Exp(logRatio) {
				s.copyUnit(s.current, s.trial, i)
			}
		}
	}
	return nil
}
