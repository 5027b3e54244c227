package sensitivity

import (
	"fmt"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// maxFusedOperations limits the operations copied into a fused tape, before common subexpressions merge.
const maxFusedOperations = 1 << 19

// fusedTape is a fused tape, cached by the model, with a pool of scratch space from earlier analyses.
type fusedTape struct {
	*tape.Program
	scratchPool sync.Pool
}

// fuseTape inlines the model once for each evaluation into one tape, where common subexpressions merge, so that a
// change of one argument recomputes only what depends on it. It does nothing if sampleCount is too small to repay that.
func (d *design) fuseTape(t parallel.Pool, sampleCount, block int) error {
	program, traced := d.model.(*tape.Program)
	if !traced || d.corr != nil || program.Traits().Expensive || sampleCount < 2048 || (program.Len()+len(d.fixed))*d.pairCount > maxFusedOperations {
		return nil
	}
	key := fmt.Append(nil, d.pairCount, d.evaluationCount, block, d.random)
	for j := range d.fixed {
		if _, random := slices.BinarySearch(d.random, j); !random {
			key = d.fixed[j:j+1].AppendKey(key, 0)
		}
	}
	var err error
	d.fused, err = tape.CacheVariant(program, string(key), func() (*fusedTape, error) {
		copies, err := d.buildFusedTape(t, program)
		return &fusedTape{Program: copies}, err
	})
	return err
}

func (d *design) buildFusedTape(t parallel.Pool, program *tape.Program) (*tape.Program, error) {
	b := tape.NewBuilder(2*d.p, 0)
	samples, arguments := b.Inputs(), make([]tape.Node, len(d.fixed))
	for j, column := range d.fixed {
		arguments[j] = b.Const(column[0])
	}
	var outputs []tape.Node
	call := b.NewIncrementalInliner(program)
	for evaluation := range d.pairCount {
		if err := t.Context().Err(); err != nil {
			return nil, err
		}
		for j, position := range d.random {
			fromB := evaluation == indexB || evaluation == d.resampledIndex(j) || evaluation >= d.frozenIndex(0) && evaluation != d.frozenIndex(j)
			arguments[position] = samples[j+d.p*indicator(fromB)]
		}
		outputs = append(outputs, call(arguments)...)
	}
	return b.Compile(model.Signature{Inputs: make([]string, 2*d.p), Outputs: make([]string, len(outputs))}, outputs)
}

// scratch holds the large buffers of one worker.
type scratch struct {
	// samples is the columns of A and then of B; y has a column for each evaluation and output.
	samples, y model.Block
	points     *stream.Points
	fused      model.Evaluator
}

func (d *design) acquireScratch(block int) *scratch {
	if d.fused != nil {
		if spare, ok := d.fused.scratchPool.Get().(*scratch); ok {
			return spare
		}
	}
	s := &scratch{samples: model.NewBlock(2*d.p, block), y: model.NewBlock(d.evaluationCount*d.outputs, block)}
	if d.fused != nil {
		s.fused = d.fused.NewEvaluator()
	}
	return s
}

// recycleScratch keeps s for the next analysis. Otherwise garbage collection occupies a core during short analyses.
func (d *design) recycleScratch(s *scratch) {
	if d.fused != nil && d.fused.Traits().BlackBox == "" {
		d.fused.scratchPool.Put(s)
	}
}
