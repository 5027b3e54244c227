package ode

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// dynamics is the right-hand side with discontinuity locking: each comparison, floor, abs, min and max that depends on
// the time or a state reads a mode variable instead, so that it is smooth while the modes are held.
type dynamics struct {
	stateCount, argCount int
	stateNames           []string
	// locked takes, as covariates, the states, the time since t0, t0, the args and the modes. It returns the rates, the
	// value of each guard, and then the hysteresis of each.
	locked *tape.Program
	guards []guard
	// hasOpaqueForcing is true if the time enters a call, whose narrow features no interval bound shows.
	hasOpaqueForcing bool
}

// guard is a smooth function whose value determines a mode.
type guard struct {
	op             tape.Op // the mode is value < 0 for Less, value <= 0 for LessEqual, and floor(value) for Floor
	dependsOnState bool
	isKink         bool // the rates are continuous where the mode changes
}

// computeMode returns the mode that belongs to a value of the guard.
func (g guard) computeMode(value float64) float64 {
	switch {
	case g.op == tape.Floor || math.IsNaN(value):
		return math.Floor(value)
	case value < 0 || value == 0 && g.op == tape.LessEqual:
		return 1
	}
	return 0
}

// guardHysteresis is the rounding error of a guard on a state, relative to the operands of its comparison. Its mode
// changes only beyond that, so that two states that are equal but for rounding do not switch at every step.
const guardHysteresis = 4 * num.Epsilon

func newDynamics(f model.Model, shiftClock bool) (*dynamics, error) {
	names := f.Signature()
	d := &dynamics{stateCount: len(names.Inputs), argCount: len(names.Covariates) - 1, stateNames: names.Inputs}
	// The first recording finds the number of modes, which a Builder must know from the start.
	l := d.recordLocked(f, shiftClock, -1)
	if len(l.guards) < len(l.modes) {
		l = d.recordLocked(f, shiftClock, len(l.guards))
	}
	d.guards, d.hasOpaqueForcing = l.guards, l.hasOpaqueForcing
	var err error
	d.locked, err = compileTape(l.Builder, slices.Concat(l.rates, l.values, l.hystereses))
	return d, err
}

// dependence is a set of the variables with which a node varies while the modes are held.
type dependence uint8

const (
	onTime dependence = 1 << iota
	onState
)

// locker rewrites a right-hand side with its modes locked.
type locker struct {
	*tape.Builder
	clock                     clock
	dependences               []dependence // by node, extended on demand
	modes                     []tape.Node
	guardIndices              map[guardKey]int
	guards                    []guard
	rates, values, hystereses []tape.Node
	hasOpaqueForcing          bool
}

type guardKey struct {
	op    tape.Op
	value tape.Node
}

// recordLocked records f with modeCount modes or, if that is negative, with as many as it can need.
func (d *dynamics) recordLocked(f model.Model, shiftClock bool, modeCount int) *locker {
	if program, ok := f.(*tape.Program); modeCount < 0 && ok {
		modeCount = 2 * program.CountOperations(tape.Less, tape.LessEqual, tape.Sign, tape.Floor, tape.Ceil, tape.Mod, tape.Abs, tape.Min, tape.Max, tape.Atan2)
	}
	n := d.stateCount
	b := tape.NewBuilder(0, n+2+d.argCount+max(modeCount, 0))
	arguments := b.Covariates()
	time, t0, args := arguments[n], arguments[n+1], arguments[n+2:n+2+d.argCount]
	l := &locker{Builder: b, modes: arguments[n+2+d.argCount:], guardIndices: map[guardKey]int{}}
	l.dependences = append(slices.Repeat([]dependence{onState}, n), onTime)
	outputs := b.Call(f, arguments[:n], slices.Concat([]tape.Node{time}, args))
	order, copies := b.LiveNodes(outputs), make([]tape.Node, b.Len())
	l.clock = clock{Builder: b, isConstant: func(node tape.Node) bool { return l.findDependence(node) == 0 }, splits: map[tape.Node]split{}}
	for _, node := range order {
		op, operands := b.Operation(node)
		operands = slices.Clone(operands)
		var varies dependence
		for i, operand := range operands {
			operands[i], varies = copies[operand], varies|l.findDependence(copies[operand])
		}
		switch {
		case node == time && shiftClock:
			copies[node] = l.clock.join(split{t0, time})
		case varies != 0 && op.Arity() > 0:
			copies[node] = l.lockOperation(op, operands)
		default:
			copies[node] = b.Reapply(node, operands)
			l.hasOpaqueForcing = l.hasOpaqueForcing || varies&onTime != 0
		}
	}
	for _, output := range outputs {
		l.rates = append(l.rates, copies[output])
	}
	return l
}

func (l *locker) findDependence(node tape.Node) dependence {
	for len(l.dependences) <= int(node) {
		var union dependence
		_, operands := l.Operation(tape.Node(len(l.dependences)))
		for _, operand := range operands {
			union |= l.dependences[operand]
		}
		l.dependences = append(l.dependences, union)
	}
	return l.dependences[node]
}

// lockOperation records op, with its discontinuity, if it has one, expressed by a mode.
func (l *locker) lockOperation(op tape.Op, operands []tape.Node) tape.Node {
	u, v, zero := operands[0], operands[len(operands)-1], l.Const(0)
	switch op {
	case tape.Less, tape.LessEqual:
		return l.lockComparison(op, u, v, false)
	case tape.Sign:
		return l.Apply(tape.Sub, l.lockComparison(tape.Less, zero, u, false), l.lockComparison(tape.Less, u, zero, false))
	case tape.Abs:
		return l.Apply(tape.Select, l.lockComparison(tape.Less, u, zero, true), l.Apply(tape.Neg, u), u)
	case tape.Min:
		return l.Apply(tape.Select, l.lockComparison(tape.Less, u, v, true), u, v)
	case tape.Max:
		return l.Apply(tape.Select, l.lockComparison(tape.Less, u, v, true), v, u)
	case tape.Floor:
		return l.lockFloor(u)
	case tape.Ceil:
		return l.Apply(tape.Neg, l.lockFloor(l.Apply(tape.Neg, u)))
	case tape.Mod:
		u = l.clock.reduceModulo(u, v)
		return l.Apply(tape.Sub, u, l.Apply(tape.Mul, v, l.lockFloor(l.Apply(tape.Div, u, v))))
	case tape.Atan2: // continued smoothly across its branch cut, the negative v axis
		turns := l.Apply(tape.Sub, l.Apply(tape.Less, u, zero), l.lockComparison(tape.Less, u, zero, false))
		return l.Apply(tape.Add, l.Apply(op, u, v), l.Apply(tape.Select, l.Apply(tape.Less, v, zero), l.Apply(tape.Mul, turns, l.Const(2*math.Pi)), zero))
	}
	return l.clock.apply(op, operands...)
}

func (l *locker) lockComparison(op tape.Op, u, v tape.Node, isKink bool) tape.Node {
	magnitude := l.Apply(tape.Min, l.Apply(tape.Abs, u), l.Apply(tape.Abs, v))
	return l.addGuard(op, l.clock.apply(tape.Sub, u, v), magnitude, isKink)
}

func (l *locker) lockFloor(u tape.Node) tape.Node {
	return l.addGuard(tape.Floor, u, l.Apply(tape.Abs, u), false)
}

// addGuard returns the mode of a guard. magnitude is the size of the terms that cancel where it switches.
func (l *locker) addGuard(op tape.Op, value, magnitude tape.Node, isKink bool) tape.Node {
	index, exists := l.guardIndices[guardKey{op, value}]
	if !exists {
		g, hysteresis := guard{op, l.findDependence(value)&onState != 0, true}, l.Const(0)
		if g.dependsOnState {
			hysteresis = l.Apply(tape.Mul, magnitude, l.Const(guardHysteresis))
		}
		index, l.guardIndices[guardKey{op, value}] = len(l.guards), len(l.guards)
		l.guards, l.values, l.hystereses = append(l.guards, g), append(l.values, value), append(l.hystereses, hysteresis)
	}
	l.guards[index].isKink = l.guards[index].isKink && isKink
	return l.modes[index]
}

// compileTape compiles outputs under an anonymous signature.
func compileTape(b *tape.Builder, outputs []tape.Node) (*tape.Program, error) {
	return b.Compile(model.Signature{
		Name: "ode", Inputs: make([]string, len(b.Inputs())), Covariates: make([]string, len(b.Covariates())), Outputs: make([]string, len(outputs)),
	}, outputs)
}
