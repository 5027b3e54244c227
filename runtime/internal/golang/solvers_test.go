package golang_test

import "math"

// The funcs of this file are both compiled, and read as a script by loops_test.go.

// solveKepler returns the eccentric anomaly, by Newton's method.
func solveKepler(meanAnomaly, eccentricity float64) float64 {
	anomaly := meanAnomaly
	for iteration := 0; iteration < 100; iteration++ {
		step := (anomaly - eccentricity*math.Sin(anomaly) - meanAnomaly) / (1 - eccentricity*math.Cos(anomaly))
		anomaly -= step
		if math.Abs(step) < 1e-14 {
			break
		}
	}
	return anomaly
}

// integrateLogistic returns y(5) for y' = rate y (1 - y/capacity) and y(0) = 0.1, by RK4 with step doubling.
func integrateLogistic(rate, capacity float64) float64 {
	const end, tolerance = 5, 1e-9
	slope := func(y float64) float64 { return rate * y * (1 - y/capacity) }
	advance := func(y, h float64) float64 {
		k1 := slope(y)
		k2 := slope(y + h/2*k1)
		k3 := slope(y + h/2*k2)
		k4 := slope(y + h*k3)
		return y + h/6*(k1+2*k2+2*k3+k4)
	}
	t, y, h := 0.0, 0.1, 0.1
	for t < end {
		if t+h > end {
			h = end - t
		}
		coarse, fine := advance(y, h), advance(advance(y, h/2), h/2)
		localError := math.Abs(fine-coarse) / 15
		if localError <= tolerance {
			t, y = t+h, fine
		}
		h *= math.Min(4, math.Max(0.1, 0.9*math.Pow(tolerance/(localError+1e-300), 0.2)))
	}
	return y
}

// solveFin returns u(0.5) for -conductivity u_xx + loss u = 1 and u(0) = u(1) = 0, by the Thomas algorithm on 49 points.
func solveFin(conductivity, loss float64) float64 {
	const n, spacing = 49, 1.0 / 50
	var upper, u [n]float64
	offDiagonal := -conductivity / (spacing * spacing)
	diagonal := loss - 2*offDiagonal
	upper[0], u[0] = offDiagonal/diagonal, 1/diagonal
	for i := 1; i < n; i++ {
		pivot := diagonal - offDiagonal*upper[i-1]
		upper[i], u[i] = offDiagonal/pivot, (1-offDiagonal*u[i-1])/pivot
	}
	for i := n - 2; i >= 0; i-- {
		u[i] -= upper[i] * u[i+1]
	}
	return u[n/2]
}
