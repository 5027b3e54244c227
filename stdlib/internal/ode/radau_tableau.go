package ode

import (
	"math"
	"math/cmplx"
)

// radauTableau is the three-stage Radau IIA method, of order 5, in the form that its simplified Newton iteration uses
// (Hairer and Wanner, Solving Ordinary Differential Equations II, IV.8).
type radauTableau struct {
	abscissas, errorWeights [3]float64
	inverse                 [3][3]float64 // of the coefficient matrix
	// The inverse has one real eigenvalue and a complex pair, which split the Newton system into a real and a complex one.
	realMode, complexMode eigenmode
}

// eigenmode is an eigenvalue with its right and left eigenvectors, whose product is 1.
type eigenmode struct {
	value       complex128
	right, left [3]complex128
}

func newRadauTableau() radauTableau {
	root6, a, b := math.Sqrt(6), math.Cbrt(9), math.Cbrt(3)
	t := radauTableau{
		abscissas:    [3]float64{(4 - root6) / 10, (4 + root6) / 10, 1},
		errorWeights: [3]float64{-(13 + 7*root6) / 3, (-13 + 7*root6) / 3, -1. / 3},
		inverse: [3][3]float64{
			{2 + root6/2, -6./5 + 29*root6/30, 2./5 - 4*root6/15},
			{-6./5 - 29*root6/30, 2 - root6/2, 2./5 + 4*root6/15},
			{-1 + 8*root6/3, -1 - 8*root6/3, 5},
		},
	}
	// The eigenvalues are the roots of x^3 - 9x^2 + 36x - 60, by Cardano's formula.
	rotation := cmplx.Rect(1, 2*math.Pi/3)
	t.realMode = t.computeEigenmode(complex(3+a-b, 0))
	t.complexMode = t.computeEigenmode(3 + complex(a, 0)*rotation - complex(b, 0)/rotation)
	return t
}

// computeEigenmode finds the eigenvectors as cross products of two rows, and of two columns, of inverse - value*I.
func (t radauTableau) computeEigenmode(value complex128) eigenmode {
	entry := func(i, j int) complex128 {
		if i == j {
			return complex(t.inverse[i][j], 0) - value
		}
		return complex(t.inverse[i][j], 0)
	}
	mode := eigenmode{value: value}
	var product complex128
	for i := range 3 {
		j, k := (i+1)%3, (i+2)%3
		mode.right[i] = entry(0, j)*entry(1, k) - entry(0, k)*entry(1, j)
		mode.left[i] = entry(j, 0)*entry(k, 1) - entry(k, 0)*entry(j, 1)
		product += mode.left[i] * mode.right[i]
	}
	for i := range 3 {
		mode.left[i] /= product
	}
	return mode
}

// computeLagrangeWeights returns the weights of the three stage increments in the collocation polynomial at a fraction of the step.
func (t *radauTableau) computeLagrangeWeights(fraction float64) (weights [3]float64) {
	c := t.abscissas
	for i := range 3 {
		j, k := (i+1)%3, (i+2)%3
		weights[i] = fraction * (fraction - c[j]) * (fraction - c[k]) / (c[i] * (c[i] - c[j]) * (c[i] - c[k]))
	}
	return weights
}

// computeStartDerivative returns the derivative of the collocation polynomial at the start of a step of length 1.
func (t *radauTableau) computeStartDerivative(increments [3]float64) float64 {
	return -(t.errorWeights[0]*increments[0] + t.errorWeights[1]*increments[1] + t.errorWeights[2]*increments[2])
}

// computeStageDerivative is computeStartDerivative at a stage.
func (t *radauTableau) computeStageDerivative(stage int, increments [3]float64) float64 {
	row := &t.inverse[stage]
	return row[0]*increments[0] + row[1]*increments[1] + row[2]*increments[2]
}
