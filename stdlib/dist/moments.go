package dist

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Cov returns the covariance of the variables, not of their latent Gaussians: in closed form for a lognormal pair, and
// otherwise by Mehler's formula. An entry for correlated variables is NaN if either has no finite variance.
func (l *Law) Cov() *mat.SymDense {
	n, variance := l.Dim(), l.Variance()
	cov := mat.NewSymDense(n, linalg.Diagonal(variance).RawMatrix().Data)
	if l.corr == nil {
		return cov
	}
	expansions := make([]quadrature.HermiteSeries, n)
	for i, marginal := range l.marginals {
		if link := LinkOf(marginal); link.IsIdentity() {
			expansions[i] = quadrature.HermiteSeries{link.SD}
		} else {
			expansions[i] = quadrature.ExpandHermite(func(z float64) float64 { return transformScore(marginal, z) })
		}
		for j, other := range l.marginals[:i] {
			a, isLognormal := marginal.(lognormal)
			b, otherIsLognormal := other.(lognormal)
			switch rho := l.corr.At(i, j); {
			case rho == 0:
			case !num.IsFinite(variance[i]) || !num.IsFinite(variance[j]):
				cov.SetSym(i, j, math.NaN())
			case isLognormal && otherIsLognormal:
				cov.SetSym(i, j, a.Mean()*b.Mean()*math.Expm1(rho*a.log.sd*b.log.sd))
			default:
				cov.SetSym(i, j, expansions[i].Covariance(expansions[j], rho))
			}
		}
	}
	return cov
}

// Entropy returns the differential entropy of the random variables, in nats.
func (l *Law) Entropy() float64 {
	entropy := vec.Sum(l.mapMarginals(Marginal.Entropy))
	if l.factor != nil {
		entropy += linalg.LogDet(l.factor) / 2
	}
	return entropy
}

// Mean returns the mean of each variable.
func (l *Law) Mean() []float64 { return l.mapMarginals(Marginal.Mean) }

// Variance returns the variance of each variable.
func (l *Law) Variance() []float64 { return l.mapMarginals(Marginal.Variance) }

// SD returns the standard deviation of each variable.
func (l *Law) SD() []float64 { return l.mapMarginals(computeSD) }

func computeSD(m Marginal) float64 {
	if n, ok := m.(normal); ok {
		return n.sd // its square may underflow
	}
	return math.Sqrt(m.Variance())
}

// Quantile returns the p-quantile of each variable.
func (l *Law) Quantile(p float64) []float64 {
	return l.mapMarginals(func(m Marginal) float64 { return m.Quantile(p) })
}

// Quantiles evaluates Quantile at each of levels. It returns one column per variable.
func (l *Law) Quantiles(pool parallel.Pool, levels []float64) (model.Block, error) {
	if err := num.CheckSize(len(levels), l.Dim()); err != nil {
		return nil, err
	}
	const blockSize = model.BlockSize
	columns := model.NewBlock(l.Dim(), len(levels))
	return columns, pool.ForEach((len(levels)*l.Dim()+blockSize-1)/blockSize, func(_, task int) error {
		for index := task * blockSize; index < min((task+1)*blockSize, len(levels)*l.Dim()); index++ {
			j, i := index/len(levels), index%len(levels)
			columns[j][i] = l.marginals[j].Quantile(levels[i])
		}
		return nil
	})
}

func (l *Law) mapMarginals(f func(Marginal) float64) []float64 {
	values := make([]float64, l.Dim())
	for j, marginal := range l.marginals {
		values[j] = f(marginal)
	}
	return values
}
