package vec

// maxInlineLength is the length up to which an inlined loop is faster than a kernel call.
const maxInlineLength = 8

// RowDot is Dot for rows that are often short. It is inlined.
func RowDot(a, b []float64) float64 { return rowDot(a, b, Dot) }

// RowAxpy is Axpy for rows that are often short, without broadcasting. It is inlined.
func RowAxpy(dst []float64, scale float64, a []float64) { rowAxpy(dst, scale, a, Axpy) }

// The kernels are parameters because a direct call would exceed the compiler's inlining budget.

func rowDot(a, b []float64, kernel func(a, b []float64) float64) (sum float64) {
	if len(a) > maxInlineLength {
		return kernel(a, b)
	}
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

func rowAxpy(dst []float64, scale float64, a []float64, kernel func(dst []float64, scale float64, a []float64)) {
	if len(dst) > maxInlineLength {
		kernel(dst, scale, a)
		return
	}
	for i := range dst {
		dst[i] += scale * a[i]
	}
}

// Combine sets dst to the weighted sum of the columns. A column of weight 0 is not read.
func Combine(dst []float64, columns [][]float64, weights []float64) {
	clear(dst)
	for j, column := range columns {
		if weights[j] != 0 {
			Axpy(dst, weights[j], column)
		}
	}
}
