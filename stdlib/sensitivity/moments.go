package sensitivity

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// moments accumulates samples of the outputs. Sums, products and maximum deviations are standardized.
type moments struct {
	model.FailureCounter
	sums, maxDeviation []float64
	products           []float64 // the lower triangle, row after row
	exceedances        []float64 // the number of samples beyond the thresholds
	windows            []quantileWindow
}

func (p *propagator) newMoments() *moments {
	q := p.outputs
	return &moments{
		sums: make([]float64, q), maxDeviation: make([]float64, q), products: make([]float64, q*(q+1)/2),
		exceedances: make([]float64, max(len(p.Above), len(p.Below))), windows: slices.Clone(p.bounds),
	}
}

func (p *propagator) mergeMoments(seg segment, part *moments) error {
	total := p.total
	total.Merge(part.FailureCounter)
	p.counts[seg.replicate] += float64(part.Evaluations - part.Failed)
	for k, sum := range part.sums {
		p.sums[k][seg.replicate] += sum
	}
	vec.Add(total.sums, total.sums, part.sums)
	vec.Max(total.maxDeviation, total.maxDeviation, part.maxDeviation)
	vec.Add(total.products, total.products, part.products)
	for k, count := range part.exceedances {
		total.exceedances[k] += count
	}
	for i, w := range part.windows {
		total.windows[i].merge(w)
	}
	return checkFailureRate(total.FailureCounter, p.N, p.Drop)
}

func (p *propagator) newMomentWorker() func(segment) (*moments, error) {
	samples, runner := sampleSource{blockSampler: p.blockSampler}, p.newEvaluator()
	x, y, scratch := model.NewBlock(p.distribution.Dim(), p.block), model.NewBlock(p.outputs, p.block), vec.Make(p.block)
	draws := model.NewBlock(len(p.draws), p.block)
	return func(seg segment) (*moments, error) {
		part := p.newMoments()
		return part, samples.forEachBlock(seg, func(lo, count int) error {
			x.Resize(count)
			y.Resize(count)
			if draws.Resize(count); p.draws != nil {
				p.fillDraws(draws, seg.replicate, lo)
				copy(runner.arguments, draws)
			}
			if p.Method == MonteCarlo {
				p.distribution.Draw(&samples.generator, x)
			} else {
				samples.points.Fill(x, lo)
				p.distribution.FromUniform(x)
			}
			failed, err := runner.evaluate(p.pool, x, y, &part.FailureCounter)
			if err != nil {
				return err
			}
			if p.stored != nil {
				for k, column := range slices.Concat(draws, x, y) {
					copy(p.stored[k][p.countBefore(seg.replicate, len(p.stored[k]))+lo:], column)
				}
			}
			if failed > 0 {
				dropFailed(y)
			}
			if p.ensureInitialized(y) && failed < count {
				p.addBlock(part, y, scratch[:count-failed])
			}
			return nil
		})
	}
}

// addBlock accumulates a block of finite outputs into part, and overwrites y.
func (p *propagator) addBlock(part *moments, y model.Block, scratch []float64) {
	for k := range p.Above {
		vec.Less(scratch, p.Above[k:k+1], y[k])
		part.exceedances[k] += vec.Sum(scratch)
	}
	for k := range p.Below {
		vec.Less(scratch, y[k], p.Below[k:k+1])
		part.exceedances[k] += vec.Sum(scratch)
	}
	for i := range part.windows {
		part.windows[i].add(y[i/len(p.Levels)])
	}
	products := part.products
	for k, column := range y {
		p.standardize(column, column, k)
		part.sums[k] += vec.Sum(column)
		part.maxDeviation[k] = max(part.maxDeviation[k], vec.MaxAbs(column))
		for l, other := range y[:k+1] {
			products[l] += vec.Dot(column, other)
		}
		products = products[k+1:]
	}
}

// dropFailed compacts y to the points at which every column is finite.
func dropFailed(y model.Block) {
	count := 0
	for i := range y[0] {
		if y.FiniteAt(i) {
			for _, column := range y {
				column[count] = column[i]
			}
			count++
		}
	}
	y.Resize(count)
}
