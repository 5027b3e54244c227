package dist

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// FromNormal transforms independent standard normal columns, one per variable, into samples of the distribution, in place.
func (l *Law) FromNormal(block model.Block) {
	l.Correlate(block)
	for j, marginal := range l.marginals {
		FromScores(marginal, block[j], block[j])
	}
}

// Correlate multiplies independent standard normal columns by the copula's Cholesky factor, in place.
func (l *Law) Correlate(block model.Block) {
	for j := l.Dim() - 1; j >= 0 && l.factor != nil; j-- {
		row := l.factor.RawRowView(j)
		vec.Mul(block[j], block[j], row[j:j+1])
		for k, weight := range row[:j] {
			if weight != 0 {
				vec.Axpy(block[j], weight, block[k])
			}
		}
	}
}

// FromScores sets dst to the quantiles of m at Phi(z). dst may alias z.
func FromScores(m Marginal, dst, z []float64) {
	link := LinkOf(m)
	if vec.Affine(dst, z, link.SD, link.Mean); !link.IsIdentity() {
		link.Apply(dst, dst)
	}
}

// FromUniform is FromNormal for independent uniform columns, such as Sobol' points.
func (l *Law) FromUniform(block model.Block) {
	if l.factor == nil {
		for j, marginal := range l.marginals {
			Quantiles(marginal, block[j], block[j])
		}
		return
	}
	for _, column := range block {
		vec.NormalQuantile(column, column)
	}
	l.FromNormal(block)
}

// Draw fills block, which has one column per variable, with independent samples.
func (l *Law) Draw(g *vec.Generator, block model.Block) {
	if l.factor != nil || l.IsGaussian() {
		for _, column := range block {
			g.Normal(column)
		}
		l.FromNormal(block)
		return
	}
	for _, column := range block {
		g.Uniform(column)
	}
	l.FromUniform(block)
}

// Sample returns n > 0 independent samples, one per row. The result does not depend on the number of workers.
func (l *Law) Sample(ctx context.Context, n int, settings stream.Settings) (*mat.Dense, error) {
	p := l.Dim()
	if err := num.CheckSize(n, p); err != nil {
		return nil, err
	}
	blockSize := min(n, max(8, min(4*model.BlockSize, 1<<16/p)))
	rows, meter := vec.MakeUninitialized(n*p), settings.NewMeter("sample", n)
	defer meter.Close()
	newScratch := func() model.Block { return model.NewBlock(p, blockSize) }
	err := parallel.ForEachWithScratch(settings.NewPool(ctx), (n+blockSize-1)/blockSize, newScratch, func(block model.Block, i int) error {
		count := min(blockSize, n-i*blockSize)
		block.Resize(count)
		l.Draw(settings.Seed.Split(i).Generator(), block)
		vec.Interleave(rows[i*blockSize*p:], block, count)
		meter.Add(count)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return mat.NewDense(n, p, rows), nil
}
