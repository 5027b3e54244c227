package emulate

import (
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// estimateRotation returns new variables, as a row of coefficients for each, that are the principal axes of the
// gradients of some fitted components (their active subspace; Constantine, 2015). The principal components of a moving
// front all vary fast along one combination of the inputs, which a length scale for each input cannot express. The
// coefficients apply after the logarithm of the skewed variables. It returns nil if the runs are too few.
func estimateRotation(pool parallel.Pool, components []*componentProcess) (*mat.Dense, error) {
	s := components[0].trainingSet
	dim, n := len(s.points), min(len(s.weights), model.BlockSize)
	if dim < 2 || len(s.weights) < max(runsPerVariable, dim)*dim {
		return nil, nil
	}
	scales := make([]float64, dim)
	for j, column := range (processForm{isLog: s.isSkewed}).transformPoints(s.points) {
		scales[j] = stat.StdDev(column, nil)
	}
	points, products := s.points.Slice(0, n), mat.NewSymDense(dim, nil)
	values, gradient, workspace := make([]float64, n), model.NewBlock(dim, n), &formWorkspace{}
	for _, o := range components {
		sd := stat.StdDev(o.values, nil)
		if !(o.rmse < sd) {
			continue
		}
		workspace.evaluate(o.processForm, o.kriging, points, values, gradient)
		for j, column := range gradient {
			if vec.Affine(column, column, scales[j]*(1-o.rmse/sd)/sd, 0); s.isSkewed[j] {
				vec.Mul(column, column, points[j])
			}
			for l := range j + 1 {
				products.SetSym(j, l, products.At(j, l)+vec.Dot(column, gradient[l]))
			}
		}
	}
	_, axes, err := linalg.Eigen(pool, products)
	if err != nil {
		return nil, err
	}
	rotation := mat.DenseCopyOf(axes.T())
	rotation.Apply(func(_, j int, x float64) float64 { return x / scales[j] }, rotation)
	return rotation, nil
}
