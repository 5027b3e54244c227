package linalg

import "context"

// MaxJacobiRows is the maximum row count for OrthogonalizeRows.
const MaxJacobiRows = 12

// OrthogonalizeRows applies one-sided Jacobi rotations to the rows of the row-major matrix a, in place, until their
// first lead entries are orthogonal. Those are then the right singular vectors times the singular values, largest
// first. It is SVD without the scaling and allocation, so squares of the entries must not overflow.
func OrthogonalizeRows(a []float64, width, lead int) error {
	if len(a) <= width {
		return nil
	}
	var storage [MaxJacobiRows]spectralPair
	pairs := storage[:len(a)/width]
	for i := range pairs {
		pairs[i].vector = a[i*width : (i+1)*width]
	}
	if err := orthogonalizeJacobi(context.Background(), pairs, lead); err != nil {
		return err
	}
	// The pairs are sorted; permute the rows that they point to into the same order.
	for i := range pairs {
		target := a[i*width : (i+1)*width]
		for j := i + 1; j < len(pairs); j++ {
			if &pairs[j].vector[0] == &target[0] {
				for k, x := range pairs[i].vector {
					target[k], pairs[i].vector[k] = x, target[k]
				}
				pairs[j].vector = pairs[i].vector
				break
			}
		}
	}
	return nil
}
