// Package ode makes the solution of an initial value problem into a model.
//
// Every point of a block is a lane with its own step size. A lane starts with an explicit Dormand-Prince pair, and
// moves to Radau IIA if it proves stiff. The right-hand side's branches are held fixed during a step, and each switch is
// located as a root. Derivatives come from the forward sensitivity equations, with jump conditions at switches and
// events. Each solution is repeated at tighter step tolerances until two agree, which bounds the global error.
package ode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Options describes the problem y' = f(y; t, args...).
//
// Its operands are, in order: the initial states, f's args, the output times, the initial time, and the inputs and then
// the covariates of Events.
type Options struct {
	// TimeCount is the number of output times. The model's outputs are the states at the first, then at the second, and so on.
	TimeCount int
	// Tolerance is the relative accuracy of each state; 0 means 1e-8.
	Tolerance float64
	// AbsoluteTolerances is nil, or holds the absolute error that each state may have in addition.
	AbsoluteTolerances []float64
	// MaxStep limits the step size. 0 means no limit, or 1/512 of the span if f depends on time through a black box.
	MaxStep float64
	// StartsAtZero promises that the initial time is 0, which saves the arithmetic of a shifted clock.
	StartsAtZero bool
	// Events is nil, or computes the event table: one column after another, in the order of EventColumns.
	Events *tape.Program
	// Inputs lists, in ascending order, the operands that are the model's inputs. The others are its covariates.
	Inputs []int
}

// solution is the model that New returns.
type solution struct {
	Options
	*dynamics
	pair            *explicitPair
	signature       model.Signature
	traits          model.Traits
	argumentIndices []int // each operand's index among the inputs and then the covariates
	infusedStates   []int // the states that an event may infuse, in ascending order

	mutex   sync.Mutex
	systems [2]*system // without and with sensitivities
}

// New returns the solution as a model. f has an input and an output for each state, and the covariates t and args.
func New(f model.Model, options Options) (model.Model, error) {
	names, s := f.Signature(), &solution{Options: options}
	if s.Tolerance == 0 {
		s.Tolerance = 1e-8
	}
	if err := s.validate(names); err != nil {
		return nil, err
	}
	var err error
	if program, ok := f.(*tape.Program); ok {
		if f, err = program.ExposeSwitches(); err != nil {
			return nil, err
		}
	}
	if s.dynamics, err = newDynamics(f, !s.StartsAtZero); err != nil {
		return nil, err
	}
	s.pair = s.selectPair()
	operands := slices.Concat(names.Inputs, names.Covariates[1:], model.ElementNames("times", s.TimeCount), []string{"t0"})
	if s.Events != nil {
		operands = slices.Concat(operands, s.Events.Signature().Inputs, s.Events.Signature().Covariates)
		if s.infusedStates, err = inspectEvents(s.Events, s.stateCount); err != nil {
			return nil, err
		}
	}
	s.signature = model.Signature{Name: "ode(" + names.Name + ")", Outputs: model.NumberedNames("y", s.stateCount*s.TimeCount)}
	for i, name := range operands {
		if index, isInput := slices.BinarySearch(s.Inputs, i); isInput {
			s.argumentIndices, s.signature.Inputs = append(s.argumentIndices, index), append(s.signature.Inputs, name)
		} else {
			s.argumentIndices, s.signature.Covariates = append(s.argumentIndices, len(s.Inputs)+i-index), append(s.signature.Covariates, name)
		}
	}
	if len(s.signature.Inputs) != len(s.Inputs) || !slices.IsSorted(s.Inputs) {
		return nil, fmt.Errorf("the inputs are %v; expected distinct operands from 0 to %d, in ascending order", s.Inputs, len(operands)-1)
	}
	return s.selectDerivatives()
}

func (o Options) validate(names model.Signature) error {
	stateCount := len(names.Inputs)
	switch {
	case len(names.Covariates) == 0:
		return fmt.Errorf("%s must take the time as its first covariate, as in model f(y[2]; t, k), or func(y, d []float64) []float64 with the time in d[0]", names.Name)
	case len(names.Outputs) != stateCount:
		return fmt.Errorf("%s has %s but returns %s", names.Name, report.FormatCount(stateCount, "state"), report.FormatCount(len(names.Outputs), "derivative"))
	case o.TimeCount < 1:
		return errors.New("times is empty; expected at least one time")
	case !(o.Tolerance >= 1e-13 && o.Tolerance <= 0.1):
		return fmt.Errorf("tol is %v; expected a number from 1e-13 to 0.1", o.Tolerance)
	case o.AbsoluteTolerances != nil && len(o.AbsoluteTolerances) != stateCount:
		return fmt.Errorf("atol has %s; expected one, or one for each of %s", report.FormatCount(len(o.AbsoluteTolerances), "value"), report.FormatCount(stateCount, "state"))
	}
	for i, tolerance := range o.AbsoluteTolerances {
		if !num.IsFinite(tolerance) || tolerance < 0 {
			return fmt.Errorf("atol[%d] is %v; expected a finite number that is not negative", i, tolerance)
		}
	}
	return nil
}

// selectDerivatives returns s, or a black box around it if f has no exact derivatives with respect to what the inputs
// move. Differences of whole solutions then replace the sensitivity equations.
func (s *solution) selectDerivatives() (model.Model, error) {
	differentiable, err := newSystemLayout(s, true).compileDifferentiable(false, func(r recorder, values []tape.Node) []tape.Node { return values[:s.stateCount] })
	if err != nil {
		return nil, err
	}
	s.traits = differentiable.Traits()
	s.traits.Linear, s.traits.ContainsODE, s.traits.Precision = false, true, max(s.traits.Precision, s.Tolerance)
	if s.traits.BlackBox == "" && differentiable.HasStepCheck() { // no jump condition applies inside it
		s.traits.BlackBox = "the right-hand side has an iteration that can jump with a state or an input"
	}
	if s.traits.BlackBox == "" {
		return s, nil
	}
	traits := s.traits
	traits.Precision = max(traits.Precision, min(maxGlobalError*s.Tolerance, 1e-3))
	return model.BlackBox(s.signature, traits, func() model.Runner { return s.NewEvaluator() }), nil
}

// The indices of the operands.
func (s *solution) firstTimeOperand() int   { return s.stateCount + s.argCount }
func (s *solution) initialTimeOperand() int { return s.firstTimeOperand() + s.TimeCount }
func (s *solution) firstEventOperand() int  { return s.initialTimeOperand() + 1 }

func (s *solution) Signature() model.Signature { return s.signature }
func (s *solution) Traits() model.Traits       { return s.traits }

func (s *solution) NewEvaluator() model.Evaluator {
	return s.NewPartialEvaluator(slices.Repeat([]bool{true}, len(s.signature.Outputs)))
}

// NewPartialEvaluator verifies the accuracy of the used outputs only. A state that is not read may then decay below its
// error floor, and need not be followed until it underflows.
func (s *solution) NewPartialEvaluator(isUsed []bool) model.Evaluator {
	e := &evaluator{solution: s, usedStates: make([][]int, s.TimeCount)}
	for k, used := range isUsed {
		if used {
			e.usedStates[k/s.stateCount] = append(e.usedStates[k/s.stateCount], k%s.stateCount)
		}
	}
	return e
}

// getSystem compiles the system without (variant 0) or with (variant 1) sensitivities on first use.
func (s *solution) getSystem(variant int) (_ *system, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.systems[variant] == nil {
		s.systems[variant], err = newSystem(s, variant == 1)
	}
	return s.systems[variant], err
}

type evaluator struct {
	*solution
	usedStates [][]int // for each output time
	solvers    [2]*solver
	causes     map[int]error
}

func (e *evaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *evaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	variant := min(len(jacobian), 1)
	if e.solvers[variant] == nil {
		sys, err := e.getSystem(variant)
		if err != nil {
			return err
		}
		e.solvers[variant] = newSolver(sys, e.usedStates)
	}
	e.causes = map[int]error{}
	arguments, operands := slices.Concat(x, d), make(model.Block, len(e.argumentIndices))
	for i, index := range e.argumentIndices {
		operands[i] = arguments[index]
	}
	return e.solvers[variant].solve(ctx, job{operands, y, jacobian, e.causes})
}

func (e *evaluator) Cause(i int) error { return e.causes[i] }
