package stream

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// NormalNodes fills columns of an even length with equally weighted nodes for an expectation under N(0, I), which are
// exact for polynomials of degree 3: antithetic pairs of scrambled Sobol' points, whitened so that their covariance is
// the identity. There must be at least as many pairs as columns.
func NormalNodes(ctx context.Context, columns [][]float64, seed Seed) error {
	half := len(columns[0]) / 2
	sobol, err := NewSobol(len(columns), half)
	if err != nil {
		return err
	}
	firstHalves := make([][]float64, len(columns))
	for j, column := range columns {
		firstHalves[j] = column[:half]
	}
	sobol.Scramble(seed, nil).Fill(firstHalves, 0)
	var qr linalg.GramSchmidt
	for _, first := range firstHalves {
		if err := ctx.Err(); err != nil {
			return err
		}
		vec.NormalQuantile(first, first)
		qr.AppendInPlace(first, nil, 0)
	}
	for j, first := range firstHalves {
		vec.Affine(first, first, math.Sqrt(float64(half)), 0)
		vec.Neg(columns[j][half:], first)
	}
	return nil
}
