package adequacy

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// kalmanFilter applies the inverse of C = I + A A' to several columns X, in time linear in the number of rows. It is
// Potter's square-root filter for a constant state, and de Jong's disturbance smoother. Each row holds that of X, of
// length width, and then that of A.
type kalmanFilter struct {
	width int
	// root root' is the state's covariance, and states has its mean for each column of X.
	root, states model.Block
	// gains has the Kalman gain of each row, one after another, and variances its innovation variance.
	gains, variances []float64
	scratch          []float64
}

func newKalmanFilter(width, dim int) *kalmanFilter {
	return &kalmanFilter{width: width, root: newRows(dim, dim), states: newRows(width, dim), scratch: make([]float64, dim)}
}

// reset sets the states to 0 and root to diagonal times the identity.
func (f *kalmanFilter) reset(diagonal float64) {
	for _, state := range f.states {
		clear(state)
	}
	for a, row := range f.root {
		clear(row)
		row[a] = diagonal
	}
}

// whiten replaces X by L^-1 X, where L is the lower Cholesky factor of C.
func (f *kalmanFilter) whiten(rows model.Block) {
	f.reset(1)
	f.gains, f.variances = f.gains[:0], f.variances[:0]
	for _, row := range rows {
		loadings, projected := row[f.width:], f.scratch
		clear(projected)
		for a, loading := range loadings {
			vec.RowAxpy(projected, loading, f.root[a])
		}
		variance := 1 + vec.RowDot(projected, projected)
		sd := math.Sqrt(variance)
		for _, rootRow := range f.root {
			covariance := vec.RowDot(rootRow, projected)
			vec.RowAxpy(rootRow, -covariance/(variance+sd), projected)
			f.gains = append(f.gains, covariance/variance)
		}
		f.variances = append(f.variances, variance)
		for c, state := range f.states {
			innovation := row[c] - vec.RowDot(loadings, state)
			vec.RowAxpy(state, innovation, f.gains[len(f.gains)-len(state):])
			row[c] = innovation / sd
		}
	}
}

// smooth sets dst to C^-1 X and precisions to the diagonal of C^-1, given the rows that whiten has just processed.
func (f *kalmanFilter) smooth(rows, dst model.Block, precisions []float64) {
	f.reset(0)
	dim, adjointCovariance := len(f.root), f.root
	for j := len(rows) - 1; j >= 0; j-- {
		loadings, gain, weighted := rows[j][f.width:], f.gains[j*dim:(j+1)*dim], f.scratch
		for c, adjoint := range f.states {
			dst[j][c] = rows[j][c]/math.Sqrt(f.variances[j]) - vec.RowDot(gain, adjoint)
			vec.RowAxpy(adjoint, dst[j][c], loadings)
		}
		for a, row := range adjointCovariance {
			weighted[a] = vec.RowDot(row, gain)
		}
		precisions[j] = 1/f.variances[j] + vec.RowDot(gain, weighted)
		for a, row := range adjointCovariance {
			vec.RowAxpy(row, precisions[j]*loadings[a]-weighted[a], loadings)
			vec.RowAxpy(row, -loadings[a], weighted)
		}
	}
}
