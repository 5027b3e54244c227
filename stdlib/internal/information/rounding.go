package information

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// removeRounding removes from an external program's Jacobian the singular directions that rounding of its printed output
// could explain, first in the stacked matrix and then in each unit. They would otherwise increase the rank.
func removeRounding(pool parallel.Pool, p *problem.Problem, tangents []problem.Linearization) error {
	if !slices.ContainsFunc(tangents, func(tangent problem.Linearization) bool { return tangent.JacobianErrors != nil }) {
		return nil
	}
	isAmbiguous, err := truncateJacobian(pool, tangents)
	if isAmbiguous {
		return fmt.Errorf("%s prints too few digits to tell the effects of its inputs apart; make it print more", p.Latent.Signature().Name)
	}
	for i := 0; err == nil && len(tangents) > 1 && i < len(tangents); i++ {
		_, err = truncateJacobian(pool, tangents[i:i+1])
	}
	return err
}

// truncateJacobian scales the entries to error bounds of at most 1, and subtracts the singular components within the norm
// of such errors. isAmbiguous is true if that norm is over 1/10 of the largest singular value.
func truncateJacobian(pool parallel.Pool, tangents []problem.Linearization) (isAmbiguous bool, err error) {
	var rows, bounds [][]float64
	for _, tangent := range tangents {
		for k, errors := range tangent.JacobianErrors {
			if errors != nil {
				rows, bounds = append(rows, tangent.H.RawRowView(k)), append(bounds, errors)
			}
		}
	}
	if len(rows) < 2 || len(rows[0]) < 2 {
		return false, nil
	}
	// Scaling rows and columns keeps the rank; the rows' steps are alike, so the first gives the columns' scales.
	columns, sizes := bounds[0], make([]float64, len(rows))
	scaled := mat.NewDense(len(rows), len(columns), nil)
	for i, row := range rows {
		for j, bound := range bounds[i] {
			sizes[i] = max(sizes[i], bound/columns[j])
		}
		for j, derivative := range row {
			scaled.Set(i, j, derivative/(sizes[i]*columns[j]))
		}
	}
	u, values, v, err := linalg.SVD(pool, scaled)
	if err != nil {
		return false, err
	}
	// The difference of two roundings has an sd of 0.41, and this is 1.5 times the norm of a matrix of those.
	noiseNorm := 0.62 * (math.Sqrt(float64(len(rows))) + math.Sqrt(float64(len(columns))))
	for a, value := range values {
		if value > noiseNorm || value <= 1e-12*values[0] {
			continue
		}
		isAmbiguous = values[0] < 10*noiseNorm
		for i, row := range rows {
			for j := range row {
				row[j] -= u.At(i, a) * value * v.At(j, a) * sizes[i] * columns[j]
			}
		}
	}
	return isAmbiguous, nil
}
