package mcmc

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// fitToDraws shrinks a mode towards the mean and covariance of a chain's draws, by James-Stein factors.
func (s mode) fitToDraws(draws []float64) mode {
	p := len(s.center)
	n, whitened := len(draws)/p, make([]float64, len(draws))
	for i := range n {
		s.factor.Whiten(whitened[i*p:(i+1)*p], draws[i*p:], s.center)
	}
	columns, mean, sd, autocorrelation := model.NewBlock(p, n), make([]float64, p), make([]float64, p), 0.0
	vec.Deinterleave(columns, whitened, n)
	for j, column := range columns {
		mean[j] = vec.Sum(column) / float64(n)
		vec.Affine(column, column, 1, -mean[j])
		if sd[j] = math.Sqrt(vec.Dot(column, column) / float64(n)); !(sd[j] > 1e-12 && sd[j] < 1e100) {
			return s
		}
		vec.Affine(column, column, 1/sd[j]/math.Sqrt(float64(n)), 0)
		autocorrelation += vec.Dot(column[1:], column) / float64(p)
	}
	// noise is the variance of an estimated correlation.
	noise := (1 + max(autocorrelation, 0)) / (1 - max(autocorrelation, 0)) / float64(n)
	// computeShrinkage is the James-Stein factor: the fraction of a sum of count squared estimates that is not noise.
	computeShrinkage := func(squares float64, count int) float64 {
		return min(0.999, max(0, 1-noise*float64(count)/(squares+1e-300)))
	}

	from := s.center
	s.center = make([]float64, p)
	s.factor.Unwhiten(s.center, from, computeShrinkage(vec.Dot(mean, mean), p), mean)
	vec.Log(sd, sd)
	vec.Affine(sd, sd, computeShrinkage(vec.Dot(sd, sd), p), 0)
	vec.Exp(sd, sd)
	if s.factor = s.factor.ScaleAxes(sd); p == 1 || p > maxDenseDim {
		return s
	}
	corr, squares := mat.NewSymDense(p, nil), 0.0
	for i := range p {
		for j := range i {
			corr.SetSym(i, j, vec.Dot(columns[i], columns[j]))
			squares += corr.At(i, j) * corr.At(i, j)
		}
	}
	shrinkage := computeShrinkage(squares, p*(p-1)/2)
	if shrinkage < 0.1 { // almost all noise; a diagonal factor then stays diagonal, and cheap
		return s
	}
	corr.ScaleSym(shrinkage, corr)
	for i := range p {
		corr.SetSym(i, i, 1)
	}
	s.factor = s.factor.ComposeCovariance(corr)
	return s
}
