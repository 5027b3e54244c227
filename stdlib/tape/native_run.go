package tape

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// maxNativePoints is the largest block that runs as machine code. A longer one amortizes the calls of the kernels.
	maxNativePoints = 16
	// nativeWidthCount counts the widths of a slot: 1, and the multiples of vectorLanes.
	nativeWidthCount = 1 + maxNativePoints/vectorLanes
	// interpretedRunCount is the number of runs at one width before code is compiled for it.
	interpretedRunCount = 32
	// maxNativeValues bounds the nodes times the width, and so the memory and the time for which machine code, which
	// cannot be preempted, delays the garbage collector.
	maxNativeValues = 1 << 21
)

// nativeCache holds the machine code for one width.
type nativeCache struct {
	runCount atomic.Int32
	once     sync.Once
	program  *nativeProgram // nil if the code stays interpreted
}

// getNativeProgram counts a run at the width of the given index, and returns nil if that run is to be interpreted.
func (c *code) getNativeProgram(index int) *nativeProgram {
	cache, width := &c.native[index], max(1, index*vectorLanes)
	if cache.runCount.Load() < interpretedRunCount {
		cache.runCount.Add(1)
		return nil
	}
	cache.once.Do(func() {
		if !isNativeSupported() || len(c.order)*width > maxNativeValues {
			return
		}
		for _, n := range c.findCallNodes() { // such a call dominates the cost, and needs to know which columns are shared
			if traits := c.callAt(n).model.Traits(); traits.Expensive || traits.ContainsODE && width > 1 {
				return
			}
		}
		if p, err := c.compileNative(width); err == nil { // the system may refuse executable memory
			cache.program = p
		}
	})
	return cache.program
}

// nativeFrame is a nativeProgram and the buffer that it executes on.
type nativeFrame struct {
	*nativeProgram
	values      []float64
	pointCount  int // the length of the columns in callColumns
	callees     []model.Evaluator
	callColumns []model.Block // the arguments, then the results, of each call
}

func isSharedColumn(column []float64) bool { return len(column) == 1 }

// getNativeFrame returns the frame for n points, or nil if they are to be interpreted.
func (r *runner) getNativeFrame(n int, x, d model.Block) *nativeFrame {
	if n == 0 || n > maxNativePoints {
		return nil
	}
	index := 0
	if n > 1 {
		index = (n + vectorLanes - 1) / vectorLanes
	}
	f := r.nativeFrames[index]
	if f == nil {
		p := r.code.getNativeProgram(index)
		if p == nil {
			return nil
		}
		f = p.newFrame()
		r.nativeFrames[index] = f
	}
	if n > 1 && len(f.calls) > 0 && (slices.ContainsFunc(x, isSharedColumn) || slices.ContainsFunc(d, isSharedColumn)) {
		return nil // the interpreter makes a call on shared arguments once, instead of once per point
	}
	return f
}

func (p *nativeProgram) newFrame() *nativeFrame {
	// A bitwise instruction at width 1 reads two values, hence the extra one.
	f := &nativeFrame{nativeProgram: p, values: vec.Make(len(p.initialValues)*p.width + 1)}
	for s, value := range p.initialValues {
		vec.Fill(f.getSlots(slot(s), 1), value)
	}
	for _, call := range p.calls {
		f.callees = append(f.callees, model.NewPartialEvaluator(call.model, call.isUsed))
		f.callColumns = append(f.callColumns, make(model.Block, len(call.arguments)+call.resultCount))
	}
	return f
}

func (f *nativeFrame) getSlots(first slot, count int) []float64 {
	return f.values[int(first)*f.width:][:count*f.width]
}

// bindCallColumns points the columns of every call at the first n lanes of their slots.
func (f *nativeFrame) bindCallColumns(n int) {
	f.pointCount = n
	for i, call := range f.calls {
		columns := f.callColumns[i]
		for j, isConstant := range call.isConstant {
			if columns[j] = f.getSlots(call.firstArgument+slot(j), 1)[:n:n]; isConstant {
				columns[j] = columns[j][:1:1]
			}
		}
		for k := range call.resultCount {
			columns[len(call.arguments)+k] = f.getSlots(call.firstResult+slot(k), 1)[:n:n]
		}
	}
}

func (r *runner) runNative(ctx context.Context, f *nativeFrame, x, d, y, jacobian model.Block) error {
	n := len(y[0])
	if f.pointCount != n {
		f.bindCallColumns(n)
	}
	f.loadArguments(x, d, n)
	for i := range f.stages {
		if err := ctx.Err(); err != nil {
			return err
		}
		s := &f.stages[i]
		for lane := 0; lane < f.width && s.entry >= 0; lane += vectorLanes {
			callMachineCode(&f.machineCode[s.entry], &f.values[lane])
		}
		for _, b := range s.batches {
			b.kernel.run(f.getSlots(b.dst, b.count), f.getSlots(b.operands[0], b.count), f.getSlots(b.operands[1], b.count), f.getSlots(b.operands[2], b.count))
		}
		for _, index := range s.calls {
			if err := r.executeNativeCall(ctx, f, index); err != nil {
				return err
			}
		}
	}
	runtime.KeepAlive(f.nativeProgram)
	f.storeOutputs(y, f.firstOutput, n)
	f.storeOutputs(jacobian, f.firstOutput+slot(len(y)), n)
	return nil
}

func (r *runner) executeNativeCall(ctx context.Context, f *nativeFrame, index int) error {
	call, callee, columns := &f.calls[index], f.callees[index], f.callColumns[index]
	err := call.evaluate(ctx, callee, columns[:len(call.arguments)], columns[len(call.arguments):])
	if err == nil && !vec.Finite(f.getSlots(call.firstResult, call.outputs)) && !columns[len(call.arguments):][:call.outputs].Finite() {
		r.recordCauses(callee, 0, f.pointCount)
	}
	return err
}

// loadArguments copies n points to the arguments' slots. Surplus lanes repeat the last point, so that they take no
// kernel's slow path unless it does.
func (f *nativeFrame) loadArguments(x, d model.Block, n int) {
	values, width := f.values, f.width
	for _, argument := range f.arguments {
		var column []float64
		if argument.index < len(x) {
			column = x[argument.index]
		} else {
			column = d[argument.index-len(x)]
		}
		if width == 1 {
			values[argument.slot] = column[0]
			continue
		}
		lanes, last := values[int(argument.slot)*width:][:width], min(n, len(column))-1
		for i := range lanes {
			lanes[i] = column[min(i, last)]
		}
	}
}

func (f *nativeFrame) storeOutputs(columns model.Block, first slot, n int) {
	values, width := f.getSlots(first, len(columns)), f.width
	if width == 1 {
		for k, column := range columns {
			column[0] = values[k]
		}
		return
	}
	for k, column := range columns {
		copy(column, values[k*width:][:n])
	}
}
