package linalg

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

// ComputePrincipalComponents returns the columns of U S and of V in a = U S V', by decreasing singular value. It
// decomposes the smaller Gram matrix, so it omits those below 1e-7 of the largest. There is at least one.
func ComputePrincipalComponents(pool parallel.Pool, a *mat.Dense) (scores, loadings [][]float64, err error) {
	const minVarianceFraction = 1e-14
	var tall mat.Matrix = a
	rows, cols := a.Dims()
	if cols > rows {
		tall = a.T()
	}
	gram, err := Mul(pool, tall.T(), tall)
	if err != nil {
		return nil, nil, err
	}
	values, vectors, err := Eigen(pool, mat.NewSymDense(min(rows, cols), mat.DenseCopyOf(gram).RawMatrix().Data))
	if err != nil {
		return nil, nil, err
	}
	projected, err := Mul(pool, tall, vectors)
	if err != nil {
		return nil, nil, err
	}
	order := make([]int, len(values))
	floats.Argsort(values, order)
	for rank, c := range slices.Backward(order) {
		if len(scores) > 0 && !(values[rank] > minVarianceFraction*values[len(values)-1]) {
			break
		}
		score, loading := mat.Col(nil, c, projected), mat.Col(nil, c, vectors)
		if cols > rows {
			norm := Norm(score)
			floats.Scale(1/cmp.Or(norm, 1), score)
			floats.Scale(norm, loading)
			score, loading = loading, score
		}
		scores, loadings = append(scores, score), append(loadings, loading)
	}
	return scores, loadings, nil
}
