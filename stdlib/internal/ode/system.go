package ode

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// system is the states and their sensitivities as one vector z: the states, then a sensitivity column for each parameter.
// All its tapes take a prefix of a lane's variables as covariates.
type system struct {
	*solution
	layout
	// parameters lists the operands that have a sensitivity column. An output time has none: that derivative is the rate.
	parameters []int
	size       int // of z

	rates       *tape.Program // z' at a point
	probedRates *tape.Program // the variables from startRates to noiseSum
	// denseStep attempts an explicit step. plainStep leaves out the corrections, which only the dense output needs.
	denseStep, plainStep *tape.Program
	// resolution measures how well a step resolves the time-dependent terms. It is nil if there are none.
	resolution *tape.Program
	guardTapes
	implicit *implicitTapes // compiled when a lane first proves stiff
}

// span is a range of variable indices.
type span struct{ start, end int }

// sliceOf returns the elements of values that belong to s.
func sliceOf[S ~[]E, E any](values S, s span) S { return values[s.start:s.end:s.end] }

// layout holds the indices of a lane's variables.
type layout struct {
	// The point, which is all that the rates depend on. time is measured from t0.
	z, args, modes, infusions span
	time, t0, pointEnd        int
	// The inputs of a step. See recordErrorScale for the error control's variables.
	stepSize, stopTime, tolerance, floorFraction int
	peaks, roundings, probes, floors             span
	persistentEnd                                int
	// The outputs of probedRates.
	startRates, noises, nextProbes span
	noiseSum, startEnd             int
	// The outputs of an attempted step. startRates, endRates and corrections define its dense output.
	nextZ, nextPeaks, nextRoundings, endRates, corrections span
	errorNorm, stepFactor, stiffness, variableCount        int
}

func newSystemLayout(s *solution, withSensitivities bool) *system {
	sys := &system{solution: s}
	for _, operand := range s.Inputs {
		if withSensitivities && (operand < s.firstTimeOperand() || operand >= s.initialTimeOperand()) {
			sys.parameters = append(sys.parameters, operand)
		}
	}
	sys.size = s.stateCount * (1 + len(sys.parameters))
	l, next := &sys.layout, 0
	many := func(count int) span { next += count; return span{next - count, next} }
	one, each := func() int { return many(1).start }, func() span { return many(sys.size) }
	l.z, l.time, l.t0, l.args, l.modes = each(), one(), one(), many(s.argCount), many(len(s.guards))
	l.infusions = many(len(s.infusedStates) * (1 + len(sys.parameters)))
	l.stepSize, l.stopTime, l.tolerance, l.floorFraction = one(), one(), one(), one()
	l.peaks, l.roundings, l.probes, l.floors = each(), each(), each(), each()
	l.startRates, l.noises, l.nextProbes, l.noiseSum = each(), each(), each(), one()
	l.nextZ, l.nextPeaks, l.nextRoundings, l.endRates = each(), each(), each(), each()
	l.errorNorm, l.stepFactor, l.stiffness = one(), one(), one()
	l.corrections = many(sys.size * len(s.pair.denseWeights))
	l.pointEnd, l.persistentEnd, l.startEnd, l.variableCount = l.infusions.end, l.floors.end, l.nextZ.start, next
	return sys
}

func newSystem(s *solution, withSensitivities bool) (_ *system, err error) {
	sys := newSystemLayout(s, withSensitivities)
	if err := num.CheckSize(sys.variableCount, minLaneCount); err != nil {
		return nil, err
	}
	if sys.rates, err = sys.compileRates(); err != nil {
		return nil, err
	}
	if sys.probedRates, err = sys.compile(sys.probes.end, recorder.recordProbedRates); err != nil {
		return nil, err
	}
	b := tape.NewBuilder(0, sys.startEnd)
	attempt := recorder{b, sys, b.Covariates()}.recordExplicitStep()
	if sys.denseStep, err = compileTape(b, attempt); err != nil {
		return nil, err
	}
	if sys.plainStep, err = compileTape(b, attempt[:sys.corrections.start-sys.startEnd]); err != nil {
		return nil, err
	}
	if sys.resolution, err = sys.compile(sys.stopTime, recorder.recordResolution); err != nil {
		return nil, err
	}
	if err := sys.compileGuardTapes(); err != nil {
		return nil, err
	}
	return sys, nil
}

// recorder records one of a system's tapes.
type recorder struct {
	*tape.Builder
	*system
	variables []tape.Node
}

// compile returns the tape that record writes on the first variableCount variables, or nil if it has no outputs.
func (sys *system) compile(variableCount int, record func(recorder) []tape.Node) (*tape.Program, error) {
	b := tape.NewBuilder(0, variableCount)
	outputs := record(recorder{b, sys, b.Covariates()})
	if len(outputs) == 0 {
		return nil, b.Err()
	}
	return compileTape(b, outputs)
}

// findInputVariables returns the variables by which the rates are differentiated: the states, the args that are
// parameters and, if withTime is set, the time.
func (sys *system) findInputVariables(withTime bool) (indices []int) {
	for i := range sys.stateCount {
		indices = append(indices, i)
	}
	for _, operand := range sys.parameters {
		if operand >= sys.stateCount && operand < sys.firstTimeOperand() {
			indices = append(indices, sys.args.start+operand-sys.stateCount)
		}
	}
	if withTime {
		indices = append(indices, sys.time)
	}
	return indices
}

// compileDifferentiable returns a tape whose inputs are findInputVariables(withTime) and whose covariates are the point.
// record receives the outputs of the locked dynamics.
func (sys *system) compileDifferentiable(withTime bool, record func(r recorder, values []tape.Node) []tape.Node) (*tape.Program, error) {
	indices := sys.findInputVariables(withTime)
	b := tape.NewBuilder(len(indices), sys.pointEnd)
	r := recorder{b, sys, b.Covariates()}
	for j, input := range b.Inputs() {
		r.variables[indices[j]] = input
	}
	return compileTape(b, record(r, r.callLocked(r.variables)))
}

// compileTangents is compileDifferentiable for a tape that takes only the point.
func (sys *system) compileTangents(withTime bool, record func(r recorder, values []tape.Node) []tape.Node) (*tape.Program, error) {
	program, err := sys.compileDifferentiable(withTime, record)
	if err != nil {
		return nil, err
	}
	return sys.compile(sys.pointEnd, func(r recorder) []tape.Node {
		var inputs []tape.Node
		for _, index := range sys.findInputVariables(withTime) {
			inputs = append(inputs, r.variables[index])
		}
		return r.Call(program, inputs, r.variables)
	})
}

// callLocked returns the outputs of the locked dynamics at a point.
func (r recorder) callLocked(point []tape.Node) []tape.Node {
	return r.Call(r.locked, nil, slices.Concat(point[:r.stateCount], point[r.time:r.modes.end]))
}

// makeDirections returns, for each parameter, the derivative of the inputs with respect to it.
func (r recorder) makeDirections() (directions [][]tape.Node) {
	n, indices := r.stateCount, r.findInputVariables(false)
	for c, operand := range r.parameters {
		direction := slices.Concat(r.variables[(c+1)*n:(c+2)*n], slices.Repeat([]tape.Node{r.Const(0)}, len(r.Inputs())-n))
		if j := slices.Index(indices[n:], r.args.start+operand-n); j >= 0 {
			direction[n+j] = r.Const(1)
		}
		directions = append(directions, direction)
	}
	return directions
}

// addInfusions adds the infusion rates to the rates of as many columns of z as are given.
func (r recorder) addInfusions(rates []tape.Node) []tape.Node {
	rates = slices.Clone(rates)
	for c := range len(rates) / r.stateCount {
		for k, state := range r.infusedStates {
			i := c*r.stateCount + state
			rates[i] = r.Apply(tape.Add, rates[i], r.variables[r.infusions.start+c*len(r.infusedStates)+k])
		}
	}
	return rates
}

// compileRates returns the tape of z': f, and (df/dy) s + df/dp for each sensitivity column s.
func (sys *system) compileRates() (*tape.Program, error) {
	if len(sys.parameters) == 0 {
		return sys.compile(sys.pointEnd, func(r recorder) []tape.Node { return r.addInfusions(r.callLocked(r.variables)[:sys.stateCount]) })
	}
	return sys.compileTangents(false, func(r recorder, values []tape.Node) []tape.Node {
		f := values[:sys.stateCount]
		return r.addInfusions(slices.Concat(f, slices.Concat(r.Tangents(f, r.makeDirections())...)))
	})
}

// callRates returns z' at the given z and time, with the rest of the lane's point.
func (r recorder) callRates(z []tape.Node, time tape.Node) []tape.Node {
	return r.Call(r.rates, nil, slices.Concat(z, []tape.Node{time}, r.variables[r.t0:r.pointEnd]))
}

// recordProbedRates records z' and its rounding noise, measured by perturbing z by 4 to 8 and the time by 1 unit in the
// last place. A rate that is a difference of large terms cannot be known better, so the error control allows for it.
// The noise is the smaller of this probe and the last step's, since one probe can straddle a jump or a singularity.
func (r recorder) recordProbedRates() []tape.Node {
	z, time := sliceOf(r.variables, r.z), r.variables[r.time]
	perturbed := make([]tape.Node, len(z))
	for i := range z {
		// Multiples of the golden ratio give neighboring states different perturbations, so that their differences change.
		_, fraction := math.Modf(float64(i+1) * math.Phi)
		perturbed[i] = r.scale(1+math.Copysign(4+8*math.Abs(fraction-0.5), fraction-0.5)*num.Epsilon, z[i])
	}
	clockTime := time
	if r.hasOpaqueForcing {
		clockTime = r.Apply(tape.Add, time, r.Apply(tape.Abs, r.variables[r.t0]))
	}
	rates, probes := r.callRates(z, time), r.callRates(perturbed, r.Apply(tape.Add, time, r.scale(num.Epsilon, clockTime)))
	sum, noises := r.Const(0), make([]tape.Node, len(z))
	for i, rate := range rates {
		probes[i] = r.Apply(tape.Abs, r.Apply(tape.Sub, probes[i], rate))
		noises[i], sum = r.Apply(tape.Min, probes[i], r.variables[r.probes.start+i]), r.Apply(tape.Add, sum, probes[i])
	}
	return slices.Concat(rates, noises, probes, []tape.Node{sum})
}

func (r recorder) scale(factor float64, n tape.Node) tape.Node {
	return r.Apply(tape.Mul, n, r.Const(factor))
}
