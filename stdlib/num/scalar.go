package num

// Arange returns 0, 1, ..., n-1.
func Arange(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(i)
	}
	return values
}

// LogSqrtTwoPi is ln(2 pi)/2, the constant of a normal log density.
const LogSqrtTwoPi = 0.91893853320467274178032973640562

// Epsilon is the distance from 1 to the next float64.
const Epsilon = 0x1p-52
