package mcmc

import (
	"math"
	"slices"
)

// addWideComponents adds a mode for each wide component under a narrow maximum, as in a spike-and-slab mixture. It may
// hold most of the mass, yet every optimization from it ends at the spike, and a walk at the spike's scale stays there.
func (s *modeSearch) addWideComponents(e *evaluator) {
	if !e.canEvaluateFar() || e.dim > maxRandomSearchDim {
		return
	}
	for _, k := range s.listMajorModes() {
		for _, component := range s.findWideComponents(e, s.modes[k]) {
			if e.err == nil && len(s.modes) < maxModes && component.logMass() > s.modes[0].logMass()+math.Log(minMassFraction/10) {
				s.modes = append(s.modes, component)
			}
		}
	}
	slices.SortStableFunc(s.modes, compareByMassDescending)
}

// findWideComponents returns spike widened along each axis that has a wide component, and along all of those at once.
func (s *modeSearch) findWideComponents(e *evaluator, spike mode) (components []mode) {
	z := make([]float64, e.dim)
	// widened takes a distance along each axis, which is 0 for those that keep their width.
	widened := func(distances []float64, axes int) mode {
		widths := make([]float64, e.dim)
		for j, distance := range distances {
			widths[j] = max(1, math.Abs(distance))
		}
		spike.factor.Unwhiten(z, spike.center, 1/math.Sqrt(float64(axes)), distances)
		return mode{center: spike.center, logp: e.logDensity(z) + 0.5, factor: spike.factor.ScaleAxes(widths), isWide: true}
	}
	all := make([]float64, e.dim)
	for j := range all {
		for _, side := range []float64{-1, 1} {
			distance := e.findWideScale(spike, j, side)
			if math.Abs(distance) > math.Abs(all[j]) && !s.explainsDensity(e, spike.factor.StepAlongAxis(z, spike.center, j, distance)) {
				all[j] = distance
			}
		}
		if all[j] != 0 {
			one := make([]float64, e.dim)
			one[j] = all[j]
			components = append(components, widened(one, 1))
		}
	}
	if len(components) > 1 {
		components = slices.Insert(components, 0, widened(all, len(components)))
	}
	return components
}

// findWideScale doubles the distance from spike along an axis, and returns the distance at which the mass per doubling
// is greatest. It returns 0 if that mass only decreases, as in the tail of a single component, or never does.
func (e *evaluator) findWideScale(spike mode, axis int, side float64) (distance float64) {
	const nearest, farthest, lowest, widestLog = 8, 1 << 24, -100, 30
	z, maxLogMass := make([]float64, e.dim), logZero()
	for r := float64(nearest); r <= farthest; r *= 2 {
		for j, x := range spike.factor.StepAlongAxis(z, spike.center, axis, side*r) {
			if e.isLog(j) && math.Abs(x-spike.center[j]) > widestLog {
				return 0
			}
		}
		level := e.logDensity(z) - spike.logp
		mass := level + math.Log(r)
		if mass > maxLogMass && r > nearest {
			distance = side * r
		}
		if maxLogMass = max(maxLogMass, mass); level < lowest || distance != 0 && mass < maxLogMass-1 {
			return distance
		}
	}
	return 0
}
