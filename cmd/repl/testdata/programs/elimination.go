package main

import (
	"fmt"
	"math"
)

type SingularError struct{ Column int }

func (e *SingularError) Error() string { return fmt.Sprintf("singular in column %d", e.Column) }

func solveSystem(a [][]float64, b []float64) ([]float64, error) {
	n := len(b)
	for k := 0; k < n; k++ {
		pivot := k
		for i := k + 1; i < n; i++ {
			if math.Abs(a[i][k]) > math.Abs(a[pivot][k]) {
				pivot = i
			}
		}
		if a[pivot][k] == 0 {
			return nil, &SingularError{k}
		}
		a[k], a[pivot] = a[pivot], a[k]
		b[k], b[pivot] = b[pivot], b[k]
		for i := k + 1; i < n; i++ {
			factor := a[i][k] / a[k][k]
			for j := k; j < n; j++ {
				a[i][j] -= factor * a[k][j]
			}
			b[i] -= factor * b[k]
		}
	}
	x := make([]float64, n)
	for i := n - 1; i >= 0; i-- {
		x[i] = b[i]
		for j := i + 1; j < n; j++ {
			x[i] -= a[i][j] * x[j]
		}
		x[i] /= a[i][i]
	}
	return x, nil
}

func main() {
	x, _ := solveSystem([][]float64{{2, 1, -1}, {-3, -1, 2}, {-2, 1, 2}}, []float64{8, -11, -3})
	fmt.Printf("%.3f\n", x)
	if _, err := solveSystem([][]float64{{1, 2}, {2, 4}}, []float64{1, 2}); err != nil {
		if singular, ok := err.(*SingularError); ok {
			fmt.Println("error:", err, singular.Column)
		}
	}
}
