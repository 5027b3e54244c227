// Package root solves f(x; args) = 0 for blocks of args, and differentiates the solution by the implicit function theorem.
package root

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// MaxUnknowns limits the size of a system, whose Jacobian is dense.
const MaxUnknowns = 2000

// maxJacobianValues bounds the Jacobian entries that one evaluator holds, and so the points that it solves at once.
const maxJacobianValues = 1 << 21

// precisionMargin is the ratio of the error that is allowed in a root to the declared precision of f.
const precisionMargin = 10

// Options describes the operands of a solution: the start, the lower bounds and the upper bounds, each with a value for
// every unknown, and then the args.
type Options struct {
	UnknownCount int
	// Operands has the value of each operand that is a constant.
	Operands []float64
	// Inputs lists, in ascending order, the indices of the other operands, which are the inputs of the solution.
	Inputs []int
}

// solution is the root of a residual as a model.
type solution struct {
	Options
	signature model.Signature
	// firstArgInput is the index in Inputs of the first arg. The root does not vary with the inputs before it.
	firstArgInput int
	// inUnknowns is f with the unknowns as inputs and the variable args as covariates. inArgs has them exchanged.
	inUnknowns, inArgs *tape.Program
}

// New returns the model whose outputs are a root of f. The inputs and the covariates of f, together, are the unknowns
// and then the args.
func New(f model.Model, options Options) (model.Model, error) {
	n, names := options.UnknownCount, f.Signature()
	variables := slices.Concat(names.Inputs, names.Covariates)
	switch {
	case n > MaxUnknowns:
		return nil, fmt.Errorf("start has %d values, which exceeds the limit of %d unknowns", n, MaxUnknowns)
	case len(names.Outputs) != n:
		return nil, fmt.Errorf("%s returns %s; expected %d, one for each unknown", names.Name, report.FormatCount(len(names.Outputs), "residual"), n)
	}
	s := &solution{Options: options, signature: model.Signature{Name: "find_root(" + names.Name + ")", Outputs: variables[:n]}}
	s.firstArgInput, _ = slices.BinarySearch(s.Inputs, 3*n)
	operandNames := slices.Concat(model.ElementNames("start", n), model.ElementNames("lo", n), model.ElementNames("hi", n), variables[n:])
	for _, operand := range s.Inputs {
		s.signature.Inputs = append(s.signature.Inputs, operandNames[operand])
	}
	argCount := len(s.Inputs) - s.firstArgInput
	var err error
	b := tape.NewBuilder(n, argCount)
	if s.inUnknowns, err = s.compileResidual(b, f, b.Inputs(), b.Covariates()); err == nil && argCount > 0 {
		b = tape.NewBuilder(argCount, n)
		s.inArgs, err = s.compileResidual(b, f, b.Covariates(), b.Inputs())
	}
	return s, err
}

func (s *solution) compileResidual(b *tape.Builder, f model.Model, unknowns, variableArgs []tape.Node) (*tape.Program, error) {
	n, names := s.UnknownCount, f.Signature()
	arguments := slices.Clone(unknowns)
	for _, x := range s.Operands[3*n:] {
		arguments = append(arguments, b.Const(x))
	}
	for j, operand := range s.Inputs[s.firstArgInput:] {
		arguments[operand-2*n] = variableArgs[j]
	}
	signature := model.Signature{
		Name: names.Name, Inputs: make([]string, len(b.Inputs())), Covariates: make([]string, len(b.Covariates())), Outputs: names.Outputs,
	}
	return b.Compile(signature, b.Call(f, arguments[:len(names.Inputs)], arguments[len(names.Inputs):]))
}

func (s *solution) Signature() model.Signature { return s.signature }

func (s *solution) Traits() model.Traits {
	traits := s.inUnknowns.Traits()
	if traits.Linear = false; traits.BlackBox == "" && s.inArgs != nil {
		traits.BlackBox = s.inArgs.Traits().BlackBox
	}
	return traits
}

func (s *solution) NewEvaluator() model.Evaluator {
	precision := precisionMargin * s.inUnknowns.Traits().Precision
	return &solver{solution: s, residual: s.inUnknowns.NewEvaluator(), precision: precision, work: make([]float64, s.UnknownCount)}
}

// solver iterates on a batch of points in lockstep, so that f is evaluated on blocks.
type solver struct {
	*solution
	residual, argResidual model.Evaluator
	precision             float64 // the relative error of a root that the error of f explains
	lanes, active         []*lane
	work                  []float64
	// The arguments and the results of f.
	unknowns, args, residuals, jacobian model.Block
	causes                              map[int]error
}

func (s *solver) Cause(i int) error { return s.causes[i] }

func (s *solver) Eval(ctx context.Context, x, d, y model.Block) error {
	return s.Jacobian(ctx, x, d, y, nil)
}

// Jacobian computes only y if jacobian is empty.
func (s *solver) Jacobian(ctx context.Context, x, _, y, jacobian model.Block) error {
	s.causes = nil
	n, pointCount := s.UnknownCount, len(y[0])
	batchSize := max(1, min(pointCount, model.BlockSize, maxJacobianValues/(n*max(n, len(x)))))
	for len(s.lanes) < batchSize {
		s.lanes = append(s.lanes, newLane(s.Operands, n))
	}
	for first := 0; first < pointCount; first += batchSize {
		lanes := s.lanes[:min(batchSize, pointCount-first)]
		for i, l := range lanes {
			for j, operand := range s.Inputs {
				l.operands[operand] = x[j][min(first+i, len(x[j])-1)]
			}
		}
		err := s.solveBatch(ctx, lanes)
		if err == nil && len(jacobian) > 0 {
			err = s.differentiateBatch(ctx, lanes, jacobian, first)
		}
		if err != nil {
			return err
		}
		for i, l := range lanes {
			s.storeResult(l, y, first+i)
		}
	}
	return nil
}

func (s *solver) storeResult(l *lane, y model.Block, point int) {
	for k, column := range y {
		if column[point] = l.x[k]; l.failure != nil {
			column[point] = math.NaN()
		}
	}
	if l.failure != nil && s.causes == nil {
		s.causes = map[int]error{}
	}
	if l.failure != nil {
		s.causes[point] = l.failure
	}
}

// solveBatch runs Newton's method on all lanes, and a global method on each lane on which that fails.
func (s *solver) solveBatch(ctx context.Context, lanes []*lane) error {
	for _, l := range lanes {
		l.restart(l.start)
		if err := l.validateOperands(); err != nil {
			l.finish(err)
		}
	}
	err := s.iterate(ctx, lanes...)
	for _, l := range lanes {
		switch {
		case err != nil || l.failure == nil || l.validateOperands() != nil:
		case s.UnknownCount == 1:
			err = s.searchBrackets(ctx, l)
		default:
			err = s.restartFromLeastSquares(ctx, l)
		}
	}
	return err
}

func (l *lane) validateOperands() error {
	for i, start := range l.start {
		if !num.IsFinite(start) {
			return fmt.Errorf("start contains %s at index %d; every value must be finite", report.FormatNumber(start), i)
		} else if !(l.lo[i] < l.hi[i]) {
			return fmt.Errorf("lo is %s and hi is %s at index %d; lo must be below hi", report.FormatNumber(l.lo[i]), report.FormatNumber(l.hi[i]), i)
		}
	}
	return nil
}

// iterate advances the lanes until each has finished.
func (s *solver) iterate(ctx context.Context, lanes ...*lane) error {
	s.active = append(s.active[:0], lanes...)
	for {
		if s.active = slices.DeleteFunc(s.active, func(l *lane) bool { return l.phase == finished }); len(s.active) == 0 {
			return nil
		}
		s.resizeBlocks(len(s.active))
		needsJacobian := false
		for i, l := range s.active {
			s.loadPoint(i, l, l.trial)
			needsJacobian = needsJacobian || l.phase != probing
		}
		var err error
		if needsJacobian {
			err = s.residual.Jacobian(ctx, s.unknowns, s.args, s.residuals, s.jacobian[:s.UnknownCount*s.UnknownCount])
		} else {
			err = s.residual.Eval(ctx, s.unknowns, s.args, s.residuals)
		}
		if err != nil {
			return err
		}
		for i, l := range s.active {
			s.advance(l, i)
		}
	}
}

// resizeBlocks gives the arguments and the results of f room for pointCount points.
func (s *solver) resizeBlocks(pointCount int) {
	n, argCount := s.UnknownCount, len(s.Inputs)-s.firstArgInput
	if s.unknowns == nil || cap(s.unknowns[0]) < pointCount {
		s.unknowns, s.args = model.NewBlock(n, pointCount), model.NewBlock(argCount, pointCount)
		s.residuals, s.jacobian = model.NewBlock(n, pointCount), model.NewBlock(n*max(n, argCount), pointCount)
	}
	if len(s.unknowns[0]) != pointCount {
		for _, block := range [...]model.Block{s.unknowns, s.args, s.residuals, s.jacobian} {
			block.Resize(pointCount)
		}
	}
}

// loadPoint sets point i of the arguments of f to unknowns and the args of l.
func (s *solver) loadPoint(i int, l *lane, unknowns []float64) {
	for k, x := range unknowns {
		s.unknowns[k][i] = x
	}
	for j, operand := range s.Inputs[s.firstArgInput:] {
		s.args[j][i] = l.operands[operand]
	}
}

// differentiateBatch sets the derivatives -(df/dx)^-1 df/dargs of the lanes, which are the points from first on.
func (s *solver) differentiateBatch(ctx context.Context, lanes []*lane, jacobian model.Block, first int) error {
	n, argCount, inputCount := s.UnknownCount, len(s.Inputs)-s.firstArgInput, len(s.Inputs)
	if argCount > 0 {
		s.resizeBlocks(len(lanes))
		for i, l := range lanes {
			s.loadPoint(i, l, l.x)
		}
		if s.argResidual == nil {
			s.argResidual = s.inArgs.NewEvaluator()
		}
		if err := s.argResidual.Jacobian(ctx, s.args, s.unknowns, s.residuals, s.jacobian[:n*argCount]); err != nil {
			return err
		}
	}
	for i, l := range lanes {
		for j := range inputCount {
			if clear(s.work); j >= s.firstArgInput {
				for k := range n {
					s.work[k] = -s.jacobian[k*argCount+j-s.firstArgInput][i]
				}
				l.factors.solveInPlace(s.work)
			}
			for k, derivative := range s.work {
				if l.failure != nil {
					derivative = math.NaN()
				}
				jacobian[k*inputCount+j][first+i] = derivative
			}
		}
	}
	return nil
}
