package ode

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

const (
	maxNewtonIterations = 10
	// newtonToleranceFraction is the error allowed to the Newton iteration, as a fraction of the step tolerance.
	newtonToleranceFraction = 0.05
	// The Jacobian is reused while the iteration contracts by maxReusedContraction, and for at most maxJacobianAge steps.
	maxReusedContraction, maxJacobianAge = 0.02, 12
	// maxHeldStepFactor is the growth of the step that is given up in order to reuse the factors.
	maxHeldStepFactor = 1.3
)

// radauState is what the implicit method keeps for a lane.
type radauState struct {
	jacobian     []float64
	realLU       sparseLU[float64]
	complexLU    sparseLU[complex128]
	factoredStep float64 // 0 if the factors are out of date
	jacobianAge  int     // in accepted steps; maxJacobianAge asks for a new Jacobian
	// increments holds, for each component, the stage values less the start. After an accepted step of length
	// acceptedStep, which is otherwise 0, they predict the next.
	increments   [][3]float64
	acceptedStep float64
	noises       []float64 // the rounding error of each component in this step

	// The Newton iteration. errorRatios holds, for the states and for the sensitivities, the last estimate of the
	// remaining error over the correction.
	isIterating, hasFailed      bool
	lastCorrection, contraction float64
	errorRatios                 [2]float64
}

// reset forgets what does not hold across a discontinuity.
func (r *radauState) reset() {
	r.jacobianAge, r.acceptedStep, r.errorRatios = maxJacobianAge, 0, [2]float64{1, 1}
}

// radauWorkspace takes steps of Radau IIA in all the lanes of a set. The tapes run on all lanes and stages at once, and
// the linear algebra lane by lane. The sensitivities are solved after the states, with the same factors (a staggered
// corrector).
type radauWorkspace struct {
	*system
	*implicitTapes
	radauTableau
	jacobianEvaluator model.Evaluator
	rateEvaluators    [2]model.Evaluator // of the states, and of all of z
	// stagePoints and stageRates hold the first stage of every lane, then the second, then the third.
	jacobians, stagePoints, stageRates model.Block
	realVector, realWork               []float64
	complexVector, complexWork         []complex128
}

func newRadauWorkspace(sys *system, tapes *implicitTapes, capacity int) *radauWorkspace {
	n := sys.stateCount
	return &radauWorkspace{
		system: sys, implicitTapes: tapes, radauTableau: newRadauTableau(), jacobianEvaluator: tapes.jacobian.NewEvaluator(),
		rateEvaluators: [2]model.Evaluator{tapes.stateRates.NewEvaluator(), sys.rates.NewEvaluator()},
		jacobians:      model.NewBlock(len(tapes.pattern.entryIndex), capacity),
		stagePoints:    model.NewBlock(sys.pointEnd, 3*capacity), stageRates: model.NewBlock(sys.size, 3*capacity),
		realVector: make([]float64, n), realWork: make([]float64, n), complexVector: make([]complex128, n), complexWork: make([]complex128, n),
	}
}

func (w *radauWorkspace) newState() *radauState {
	entryCount := len(w.pattern.columns)
	return &radauState{
		jacobian: make([]float64, len(w.pattern.entryIndex)), increments: make([][3]float64, w.size), noises: make([]float64, w.size),
		realLU: sparseLU[float64]{w.pattern, make([]float64, entryCount)}, complexLU: sparseLU[complex128]{w.pattern, make([]complex128, entryCount)},
	}
}

// attemptSteps fills the variables from nextZ on, as the tape of the explicit step does.
func (w *radauWorkspace) attemptSteps(ctx context.Context, set *laneSet) error {
	if err := w.updateJacobians(ctx, set); err != nil {
		return err
	}
	v, laneCount := set.variables, len(set.lanes)
	w.stagePoints.Resize(3 * laneCount)
	w.stageRates.Resize(3 * laneCount)
	for stage, abscissa := range w.abscissas {
		for j := w.t0; j < w.pointEnd; j++ {
			copy(w.stagePoints[j][stage*laneCount:], v[j])
		}
		for i := range laneCount {
			w.stagePoints[w.time][stage*laneCount+i] = min(v[w.time][i]+abscissa*v[w.stepSize][i], v[w.stopTime][i])
		}
	}
	for i := range set.lanes {
		w.prepareStep(set, i)
	}
	for part, components := range []span{{0, w.stateCount}, {w.stateCount, w.size}} {
		if err := w.solveStages(ctx, set, part, components); err != nil {
			return err
		}
	}
	for i := range set.lanes {
		w.estimateError(set, i)
	}
	return nil
}

func (w *radauWorkspace) updateJacobians(ctx context.Context, set *laneSet) error {
	isStale := func(l *lane) bool { return l.radau.jacobianAge >= maxJacobianAge }
	if !slices.ContainsFunc(set.lanes, isStale) {
		return nil
	}
	w.jacobians.Resize(len(set.lanes))
	if err := w.jacobianEvaluator.Eval(ctx, nil, set.variables[:w.pointEnd], w.jacobians); err != nil {
		return err
	}
	for i, l := range set.lanes {
		if !isStale(l) {
			continue
		}
		for k, column := range w.jacobians {
			if l.radau.jacobian[k] = column[i]; !num.IsFinite(column[i]) { // as for a square root at 0
				l.radau.jacobian[k] = 0
			}
		}
		l.radau.jacobianAge, l.radau.factoredStep = 0, 0
	}
	return nil
}

// factorize computes the real and the complex factors for the step h. It fails if the real matrix has a negative
// determinant: a mode then grows too fast for the step, and the method would damp it.
func (w *radauWorkspace) factorize(r *radauState, h float64) (ok bool) {
	clear(r.realLU.values)
	clear(r.complexLU.values)
	for k, index := range w.pattern.entryIndex {
		r.realLU.values[index], r.complexLU.values[index] = -r.jacobian[k], complex(-r.jacobian[k], 0)
	}
	r.realLU.factorize(real(w.realMode.value)/h, w.realWork)
	r.complexLU.factorize(w.complexMode.value*complex(1/h, 0), w.complexWork)
	ok = true
	for _, diagonal := range w.pattern.diagonals {
		ok = ok != (r.realLU.values[diagonal] < 0)
	}
	if r.factoredStep = h; !ok {
		r.factoredStep = 0
	}
	return ok
}

// prepareStep updates the factors of lane i, predicts its stages, and finds how much of the rates' noise reaches them.
func (w *radauWorkspace) prepareStep(set *laneSet, i int) {
	v, r, n := set.variables, set.lanes[i].radau, w.stateCount
	h := v[w.stepSize][i]
	r.hasFailed, r.contraction = math.Abs(h-r.factoredStep) > 1e-3*h && !w.factorize(r, h), 0
	var weights [3][3]float64
	if r.acceptedStep > 0 && h < maxStepFactor*r.acceptedStep {
		for stage, abscissa := range w.abscissas {
			weights[stage] = w.computeLagrangeWeights(1 + abscissa*h/r.acceptedStep)
			weights[stage][2]--
		}
	} else {
		clear(r.increments)
	}
	for j, old := range r.increments {
		for stage, weight := range weights {
			r.increments[j][stage] = weight[0]*old[0] + weight[1]*old[1] + weight[2]*old[2]
			w.stagePoints[j][stage*len(set.lanes)+i] = v[j][i] + r.increments[j][stage]
		}
		r.noises[j] = v[w.noises.start+j][i]
	}
	for first := 0; first < w.size; first += n {
		r.realLU.solve(r.noises[first:first+n], w.realWork)
	}
	for j, noise := range r.noises {
		r.noises[j] = real(w.realMode.value)*math.Abs(noise) + 4*num.Epsilon*math.Abs(v[j][i])
	}
}

// solveStages runs the simplified Newton iteration for a range of components: part 0 is the states, and 1 the sensitivities.
func (w *radauWorkspace) solveStages(ctx context.Context, set *laneSet, part int, components span) error {
	for _, l := range set.lanes {
		l.radau.isIterating = !l.radau.hasFailed && components.end > components.start
	}
	for iteration := 0; slices.ContainsFunc(set.lanes, func(l *lane) bool { return l.radau.isIterating }); iteration++ {
		if err := w.rateEvaluators[part].Eval(ctx, nil, w.stagePoints, w.stageRates[:components.end]); err != nil {
			return err
		}
		for i, l := range set.lanes {
			r := l.radau
			if !r.isIterating {
				continue
			}
			correction, contraction := 0.0, 0.0
			for first := components.start; first < components.end; first += w.stateCount {
				correction = max(correction, w.correctStages(set, i, first))
			}
			// The first iteration is judged by the convergence rate of the step before, which is trusted less each time.
			if r.errorRatios[part] = math.Sqrt(max(r.errorRatios[part], 1e-12)); iteration > 0 {
				contraction = correction / r.lastCorrection
				r.errorRatios[part], r.contraction = min(1, contraction/max(1-contraction, 0)), max(r.contraction, contraction)
			}
			r.lastCorrection, r.isIterating = correction, !(r.errorRatios[part]*correction <= 1)
			if r.isIterating && (math.IsNaN(correction) || iteration > 1 && contraction > 0.7 || iteration == maxNewtonIterations-1) {
				r.isIterating, r.hasFailed = false, true
			}
		}
	}
	return nil
}

// correctStages takes a Newton step in the column of z that starts at component first, and returns its largest entry
// over the error allowed.
func (w *radauWorkspace) correctStages(set *laneSet, i, first int) (norm float64) {
	v, r, laneCount := set.variables, set.lanes[i].radau, len(set.lanes)
	inverseStep, tolerance := 1/v[w.stepSize][i], newtonToleranceFraction*v[w.tolerance][i]
	realMode, complexMode := &w.realMode, &w.complexMode
	for k := range w.stateCount {
		var realSum float64
		var complexSum complex128
		for stage := range 3 {
			residual := w.stageRates[first+k][stage*laneCount+i] - inverseStep*w.computeStageDerivative(stage, r.increments[first+k])
			realSum += real(realMode.left[stage]) * residual
			complexSum += complex(real(complexMode.left[stage])*residual, imag(complexMode.left[stage])*residual)
		}
		w.realVector[k], w.complexVector[k] = realSum, complexSum
	}
	r.realLU.solve(w.realVector, w.realWork)
	r.complexLU.solve(w.complexVector, w.complexWork)
	for k := range w.stateCount {
		j, sum := first+k, 0.0
		for stage := range 3 {
			change := real(realMode.right[stage])*w.realVector[k] + 2*real(complexMode.right[stage]*w.complexVector[k])
			r.increments[j][stage] += change
			w.stagePoints[j][stage*laneCount+i] = v[j][i] + r.increments[j][stage]
			sum += math.Abs(change)
		}
		norm = max(norm, sum/3/(tolerance*w.computeErrorScale(v, i, j, v[j][i]+r.increments[j][2])+r.noises[j]))
	}
	return norm
}

// estimateError completes the attempt of lane i with the embedded estimate of order 3, filtered by the real factors.
func (w *radauWorkspace) estimateError(set *laneSet, i int) {
	v, l, r := set.variables, set.lanes[i], set.lanes[i].radau
	h, isFirst := v[w.stepSize][i], r.acceptedStep == 0
	r.acceptedStep, v[w.stiffness][i] = 0, 0
	if r.hasFailed {
		v[w.errorNorm][i], v[w.stepFactor][i], r.errorRatios = math.NaN(), 0.4, [2]float64{1, 1}
		if r.jacobianAge > 0 {
			r.jacobianAge, v[w.stepFactor][i] = maxJacobianAge, 0.8
		}
		return
	}
	// The estimate goes as h^4 and the error as h^5 or better, so it is held to the tolerance to the power 4/5.
	norm, tolerance := 0.0, 0.3*math.Pow(l.stepTolerance, 0.8)
	for first := 0; first < w.size; first += w.stateCount {
		for k := range w.realVector {
			w.realVector[k] = v[w.startRates.start+first+k][i] - w.computeStartDerivative(r.increments[first+k])/h
		}
		r.realLU.solve(w.realVector, w.realWork)
		filter := 1.0
		if isFirst { // a stiff component may be off its slow manifold, which one filter does not damp
			r.realLU.solve(w.realVector, w.realWork)
			filter = real(w.realMode.value) / h
		}
		for k, estimate := range w.realVector {
			j := first + k
			end := v[j][i] + r.increments[j][2]
			norm = max(norm, filter*math.Abs(estimate)/(tolerance*w.computeErrorScale(v, i, j, end)+r.noises[j]))
			v[w.nextZ.start+j][i], v[w.nextPeaks.start+j][i] = end, max(v[w.peaks.start+j][i], math.Abs(end))
			v[w.nextRoundings.start+j][i] = v[w.roundings.start+j][i] + r.noises[j]
			w.clearCorrections(v, i, j)
			v[w.startRates.start+j][i], v[w.endRates.start+j][i] = w.computeStartDerivative(r.increments[j])/h, w.computeStageDerivative(2, r.increments[j])/h
		}
	}
	factor := min(stepSafety/math.Sqrt(math.Sqrt(norm)), maxStepFactor-2)
	if norm <= 1 {
		if r.acceptedStep, r.jacobianAge = h, r.jacobianAge+1; r.contraction > maxReusedContraction {
			r.jacobianAge = maxJacobianAge
		}
		if r.jacobianAge < maxJacobianAge && factor >= 1 && factor <= maxHeldStepFactor {
			factor = 1
		}
	}
	v[w.errorNorm][i], v[w.stepFactor][i] = norm, factor
}
