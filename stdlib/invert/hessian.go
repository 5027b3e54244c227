package invert

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// computeLinearInformation is computeObservedInformation for a linear Gaussian model without relative parameters. The
// means and the factor have a closed form, so only the noise parameters cost a difference of gradients each.
func (c *optimizer) computeLinearInformation(v []float64) (*mat.SymDense, error) {
	const step = 0.01 // in standard errors
	n, theta := c.parameterCount(), c.parametersAt(v)
	sums, err := c.sumOverBatches(1, n*n, func(w *worker, b *batch, sums []float64) error {
		mode, err := w.runBatchedLevenbergMarquardt(b, theta, w.allocZeros(c.r, 1))
		if err == nil {
			w.addLinearInformation(theta, mode, mat.NewSymDense(n, sums))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var scaled mat.Dense
	scaled.Product(c.preconditioner.T(), mat.NewSymDense(n, sums), c.preconditioner)
	information := mat.NewSymDense(n, mat.DenseCopyOf(&scaled).RawMatrix().Data)
	for i := n - c.noiseCount; i < n; i++ {
		var gradients [2][]float64
		for side := range gradients {
			shifted := slices.Clone(v)
			shifted[i] += float64(2*side-1) * step
			if _, gradients[side], err = c.evaluateScaled(shifted, c.rule); err != nil {
				return nil, err
			}
		}
		for j := range i + 1 {
			information.SetSym(i, j, (gradients[0][j]-gradients[1][j])/(2*step))
		}
	}
	return information, nil
}

// addLinearInformation accumulates the negative Hessian in the means and the covariance parameters. With s the gradient in
// the mean, M its information and L the factor, the gradient in L is s z' - G, where z = L' s and G = M L. A change dC of
// the covariance changes s by -M dC s and M by -M dC M, and K = L' M L collects the remaining products.
func (w *worker) addLinearInformation(theta *parameters, mode conditionalMode, information *mat.SymDense) {
	est, z, first := w.est, mode.z.cells, len(w.est.meanIndices)
	complement, gain := w.computeGain(theta, mode)
	score, m := w.multiply(complement, mode.score), w.computeMeanInformation(mode, complement, gain)
	score.addProduct(gain, mode.z)
	s, g := score.cells, w.multiply(m, theta.factor)
	k := w.multiply(theta.factor.transpose(), g)
	for a, i := range est.meanIndices {
		for b, j := range est.meanIndices[:a+1] {
			addToEntry(information, a, b, vec.Sum(m.at(i, j)))
		}
	}
	sumEntryPair := func(i, c, j, d int) (sum float64) {
		mij, gid, gjc, kcd := m.at(i, j), g.at(i, d), g.at(j, c), k.at(c, d)
		for lane, si := range s[i] {
			sj, zc, zd, residual := s[j][lane], z[c][lane], z[d][lane], -kcd[lane]
			if c == d {
				residual++
			}
			sum += mij[lane]*zc*zd + gid[lane]*sj*zc + gjc[lane]*si*zd - gid[lane]*gjc[lane] + (mij[lane]-si*sj)*residual
		}
		return sum
	}
	for a, parameter := range est.covParameters {
		for _, e := range parameter.factor {
			for b, j := range est.meanIndices {
				addToEntry(information, first+a, b, e.weight*(vec.Dot(m.at(j, e.row), z[e.col])+vec.Dot(g.at(j, e.col), s[e.row])))
			}
			for b, other := range est.covParameters[:a+1] {
				for _, f := range other.factor {
					addToEntry(information, first+a, first+b, e.weight*f.weight*sumEntryPair(e.row, e.col, f.row, f.col))
				}
			}
		}
	}
}
