package linearize

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// moments decomposes W (g - Values) as shift + coefficients z + a residual uncorrelated with z.
type moments struct {
	taylor, coefficients *mat.Dense
	shift                []float64
	// residualVariance is summed over the observations; residualCov is nil unless requested.
	residualVariance float64
	residualCov      *mat.SymDense
	points           int
}

func (d Residual) computeMoments(ctx context.Context, withCov bool) (*moments, error) {
	q, n := len(d.V), float64(len(d.Z[0]))
	m := &moments{taylor: d.A, coefficients: mat.NewDense(q, len(d.Z), nil), shift: make([]float64, q), points: len(d.Z[0])}
	for k, column := range d.V {
		m.shift[k] = linalg.CenterInPlace(column)
		for j, z := range d.Z {
			m.coefficients.Set(k, j, vec.Dot(column, z)/n)
		}
	}
	d.subtractLinearTerm(m.coefficients)
	m.coefficients.Add(m.coefficients, d.A)
	if withCov {
		if err := num.CheckSize(q, q); err != nil {
			return nil, err
		}
		m.residualCov = mat.NewSymDense(q, nil)
	}
	for k, column := range d.V {
		m.residualVariance += vec.Dot(column, column) / n
		for l := 0; withCov && l <= k && ctx.Err() == nil; l++ {
			m.residualCov.SetSym(k, l, vec.Dot(column, d.V[l])/n)
		}
	}
	return m, ctx.Err()
}

// computeVariance is that of the whitened outputs, summed over the observations.
func (m *moments) computeVariance() float64 {
	size := mat.Norm(m.coefficients, 2)
	return size*size + m.residualVariance
}

// computeMSE returns the mean squared error of the linear model shift + jacobian z.
func (m *moments) computeMSE(shift []float64, jacobian *mat.Dense) float64 {
	sum := m.residualVariance + vec.SquaredDistance(shift, m.shift)
	for k := range shift {
		sum += vec.SquaredDistance(jacobian.RawRowView(k), m.coefficients.RawRowView(k))
	}
	return sum
}
