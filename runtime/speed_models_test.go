package runtime_test

// The benchmarks use these funcs as a host's compiled models, and pass their source to scripts. n is the problem size.

import "math"

func evaluateRiver(x, d []float64, _ int) []float64 {
	depth := math.Pow(d[0]/(x[0]*300*math.Sqrt((55-x[1])/5000)), 0.6)
	return []float64{x[1] + depth, d[0] / (300 * depth)}
}

func evaluateManyInputs(x, d []float64, n int) []float64 {
	y := math.Exp(0.1 * x[0] * x[n-1])
	for j := range n {
		y += math.Sin(x[j]*d[0]) / float64(j+1)
	}
	return []float64{y}
}

func evaluateManyOutputs(x, d []float64, n int) []float64 {
	y := make([]float64, n)
	for k := range y {
		y[k] = x[0] * math.Exp(-x[1]*d[0]*2*float64(k+1)/float64(n))
	}
	return y
}

func evaluateManyOperations(x, d []float64, n int) []float64 {
	y := x[0]
	for range (n + 3) / 4 {
		y += (d[0] - x[1]*math.Sin(y)) * (4 / float64(n))
	}
	return []float64{y}
}

func evaluateLogDensity(x, _ []float64, n int) []float64 {
	sum := 0.0
	for j := range n {
		warped := x[j] - 0.3*math.Sin(x[j])
		sum -= warped * warped * float64(j+1) / 2
	}
	return []float64{sum}
}

func evaluateDrift(x, _ []float64, n int) []float64 {
	next := make([]float64, n)
	for j := range next {
		next[j] = 0.1*math.Sin(x[(j+1)%n]) - 0.9*x[j]
	}
	return next
}
