package tape

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// maxRegisterValues bounds the values in one evaluator's registers; a model with many registers uses shorter blocks.
	maxRegisterValues = 1 << 21
	// cancelCheckInterval is the number of instructions between two checks of the context.
	cancelCheckInterval = 4096
	// allPoints is the key in runner.causes for the failure of a shared call.
	allPoints = -1
)

// NewEvaluator returns scratch space for one goroutine. Its registers are allocated on first use.
func (p *Program) NewEvaluator() model.Evaluator {
	e := &evaluator{program: p, valueRunner: runner{code: p.code}}
	e.lastRunner = &e.valueRunner
	return e
}

type evaluator struct {
	program                     *Program
	jacobianCode                *jacobianCode
	valueRunner, jacobianRunner runner
	lastRunner                  *runner
	// The finite-difference fallback.
	guardRunner runner
	guardValues model.Block
	fallback    model.Evaluator
}

func (e *evaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	e.lastRunner = &e.valueRunner
	return e.valueRunner.run(ctx, x, d, y, nil)
}

func (e *evaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	err := e.runJacobianCode(ctx, x, d, y, jacobian)
	if err == nil && e.program.guards != nil {
		err = e.patchGuardedPoints(ctx, x, d, len(y[0]), jacobian)
	}
	if err == nil && e.program.mayBeIndeterminate && !jacobian.Finite() {
		err = e.patchIndeterminate(ctx, x, d, y, jacobian)
	}
	return err
}

func (e *evaluator) runJacobianCode(ctx context.Context, x, d, y, jacobian model.Block) (err error) {
	if e.jacobianCode == nil {
		if e.jacobianCode, err = e.program.getJacobianCode(ctx); err != nil {
			return err
		}
		e.jacobianRunner.code = e.jacobianCode.code
	}
	if e.lastRunner = &e.jacobianRunner; e.jacobianCode.seedCount == 0 {
		return e.jacobianRunner.run(ctx, x, d, y, jacobian)
	}
	seeds, sweepColumns := make([]float64, e.jacobianCode.seedCount), make(model.Block, len(jacobian)/e.jacobianCode.seedCount)
	d = slices.Concat(d, model.BroadcastPoint(seeds))
	for sweep := 0; sweep < len(seeds) && err == nil; sweep++ {
		for i := range sweepColumns {
			sweepColumns[i] = jacobian[jacobianIndex(e.jacobianCode.reverse, len(x), sweep, i)]
		}
		seeds[sweep] = 1
		err = e.jacobianRunner.run(ctx, x, d, y, sweepColumns)
		seeds[sweep] = 0
	}
	return err
}

func (e *evaluator) Cause(i int) error {
	if cause, ok := e.lastRunner.causes[i]; ok {
		return cause
	}
	return e.lastRunner.causes[allPoints]
}

// runner executes code, with a frame for each pattern of shared arguments that it has seen.
type runner struct {
	code    *code
	pattern []byte
	current *frame
	frames  map[string]*frame
	causes  map[int]error
	// nativeFrames is indexed as code.native is.
	nativeFrames [nativeWidthCount]*nativeFrame
}

// frame is a plan and the columns that it executes on.
type frame struct {
	*plan
	pattern     string
	slots       model.Block
	registers   model.Block // the tail of slots
	callees     []model.Evaluator
	callColumns model.Block // the arguments and results of the current call
}

func (r *runner) getFrame(x, d model.Block) *frame {
	r.pattern = r.pattern[:0]
	for _, block := range [...]model.Block{x, d} {
		for _, column := range block {
			var shared byte
			if len(column) == 1 {
				shared = 1
			}
			r.pattern = append(r.pattern, shared)
		}
	}
	if r.current != nil && r.current.pattern == string(r.pattern) {
		return r.current
	}
	if r.current = r.frames[string(r.pattern)]; r.current != nil {
		return r.current
	}
	f := &frame{pattern: string(r.pattern)}
	f.plan = r.code.getPlan(f.pattern)
	externalCount := len(x) + len(d) + len(r.code.outputs)
	f.slots = slices.Concat(make(model.Block, externalCount), model.BroadcastPoint(slices.Clone(f.sharedValues)), make(model.Block, f.registerCount))
	f.registers, f.callees = f.slots[externalCount+len(f.sharedValues):], make([]model.Evaluator, len(f.callSteps))
	if r.frames == nil {
		r.frames = map[string]*frame{}
	}
	r.frames[f.pattern], r.current = f, f
	return f
}

func (r *runner) run(ctx context.Context, x, d, y, jacobian model.Block) error {
	model.CountOperations(ctx, len(r.code.order)*len(y[0]))
	n := len(y[0])
	r.causes = nil
	if f := r.getNativeFrame(n, x, d); f != nil {
		return r.runNative(ctx, f, x, d, y, jacobian)
	}
	f := r.getFrame(x, d)
	blockSize := n
	if !f.expensive && (n > 2*model.BlockSize || n*len(f.registers) > maxRegisterValues) {
		blockSize = max(8, maxRegisterValues/max(len(f.registers), 1)&^7)
		if !f.containsODE { // a solver shares one integration among the points of a call that differ only in their times
			blockSize = min(blockSize, model.BlockSize)
		}
	}
	for lo := 0; lo < n; lo += blockSize {
		hi := min(lo+blockSize, n)
		f.bindSlots(lo, hi, x, d, y, jacobian)
		if lo == 0 {
			if err := r.execute(ctx, f, f.once, allPoints); err != nil {
				return err
			}
		}
		if err := r.execute(ctx, f, f.perPoint, lo); err != nil {
			return err
		}
	}
	return nil
}

// bindSlots points the slots at points lo to hi-1 of the caller's columns, and resizes the registers.
func (f *frame) bindSlots(lo, hi int, blocks ...model.Block) {
	index := 0
	for _, block := range blocks {
		for _, column := range block {
			if len(column) > 1 {
				column = column[lo:hi]
			}
			f.slots[index] = column
			index++
		}
	}
	switch n := hi - lo; {
	case len(f.registers) == 0 || len(f.registers[0]) == n:
	case cap(f.registers[0]) < n:
		copy(f.registers, model.NewBlock(len(f.registers), n))
	default:
		f.registers.Resize(n)
	}
}

func (r *runner) execute(ctx context.Context, f *frame, code []instruction, first int) error {
	slots := f.slots
	for len(code) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := code[:min(len(code), cancelCheckInterval)]
		for i := range chunk {
			switch in := &chunk[i]; {
			case in.kernel == nil:
				if err := r.executeCall(ctx, f, int(in.a), first); err != nil {
					return err
				}
			case in.kernel.binary != nil:
				in.kernel.binary(slots[in.dst], slots[in.a], slots[in.b])
			case in.kernel.ternary != nil:
				in.kernel.ternary(slots[in.dst], slots[in.a], slots[in.b], slots[in.c])
			default:
				in.kernel.unary(slots[in.dst], slots[in.a])
			}
		}
		code = code[len(chunk):]
	}
	return nil
}

// executeCall evaluates a called model on the block that starts at point first, and records its failures' causes.
func (r *runner) executeCall(ctx context.Context, f *frame, stepIndex, first int) error {
	step := &f.callSteps[stepIndex]
	if f.callees[stepIndex] == nil {
		f.callees[stepIndex] = model.NewPartialEvaluator(step.model, step.isUsed)
	}
	f.callColumns = f.callColumns[:0]
	for _, slots := range [...][]slot{step.in, step.out} {
		for _, s := range slots {
			f.callColumns = append(f.callColumns, f.slots[s])
		}
	}
	callee, in, out := f.callees[stepIndex], f.callColumns[:len(step.in)], f.callColumns[len(step.in):]
	err := step.evaluate(ctx, callee, in, out)
	if y := out[:step.outputs]; err == nil && !y.Finite() {
		r.recordCauses(callee, first, len(y[0]))
	}
	return err
}

// evaluate runs callee on the arguments in. It computes the Jacobian too if out has columns for it.
func (c *call) evaluate(ctx context.Context, callee model.Evaluator, in, out model.Block) error {
	x, d, y := in[:c.inputs], in[c.inputs:], out[:c.outputs]
	if len(out) > len(y) {
		return callee.Jacobian(ctx, x, d, y, out[len(y):])
	}
	return callee.Eval(ctx, x, d, y)
}

// recordCauses records the causes of callee's failures on the n points that start at point first.
func (r *runner) recordCauses(callee model.Evaluator, first, n int) {
	if r.causes == nil {
		r.causes = map[int]error{}
	}
	for i := range n {
		if cause := callee.Cause(i); cause != nil && r.causes[first+i] == nil {
			r.causes[first+i] = cause
		}
	}
}
