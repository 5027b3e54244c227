package optimize

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// FactorPseudoInverse returns P such that P P' is a generalized inverse of the positive semidefinite matrix information.
// The matrix is first equilibrated to a unit diagonal, so that its rank does not depend on units. Directions in its null
// space get zero columns, which come last.
func FactorPseudoInverse(information mat.Symmetric) *mat.Dense {
	const minEigenvalue = 1e-13
	n := information.SymmetricDim()
	scales, equilibrated, root := make([]float64, n), mat.NewSymDense(n, nil), mat.NewDense(n, n, nil)
	for i := range n {
		if x := 1 / math.Sqrt(information.At(i, i)); num.IsFinite(x) {
			scales[i] = x
		}
		for j := range i + 1 {
			equilibrated.SetSym(i, j, information.At(i, j)*scales[i]*scales[j])
		}
	}
	values, vectors, err := linalg.Eigen(parallel.Pool{}, equilibrated)
	for j := 0; err == nil && j < n && values[j] > minEigenvalue; j++ {
		for i, scale := range scales {
			root.Set(i, j, scale*vectors.At(i, j)/math.Sqrt(values[j]))
		}
	}
	return root
}

// ComputeGaussNewtonStep returns one undamped Gauss-Newton (Fisher scoring) ascent step from the normal equations
// information step = score, and the squared Newton decrement score' step, which is twice the predicted gain.
// It is for callers that accumulate the normal equations and choose the step length themselves.
func ComputeGaussNewtonStep(information mat.Symmetric, score []float64) (step []float64, squaredDecrement float64) {
	root := FactorPseudoInverse(information)
	var whitened, product mat.VecDense
	whitened.MulVec(root.T(), mat.NewVecDense(len(score), score))
	product.MulVec(root, &whitened)
	return product.RawVector().Data, mat.Dot(&whitened, &whitened)
}
