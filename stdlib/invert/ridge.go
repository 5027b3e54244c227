package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// ridge is the direction of least variance of each lane's first Gaussian component.
type ridge struct {
	// normal is that direction as a unit vector in z, inNodes as one in node coordinates, and inU its image in u.
	normal, inNodes, inU batchedMatrix
	// inverseSD is the reciprocal of the component's sd along normal.
	inverseSD []float64
	// isUnimodal is 0 in the lanes that have further components, and otherwise 1.
	isUnimodal []float64
}

func (w *worker) findRidge(theta *parameters, components []gaussianComponent) ridge {
	const rounds = 6
	root, origin := components[0].root, w.allocZeros(w.est.r, 1)
	r := ridge{normal: w.allocMatrix(w.est.r, 1), isUnimodal: w.allocColumn()}
	for j, cell := range r.normal.cells {
		vec.Fill(cell, math.Sqrt(float64(2+j)))
	}
	// Power iteration on the precision. Any direction leaves the integral right, so it need not converge.
	for range rounds {
		half := w.whiten(root, r.normal, origin)
		for i, cell := range r.normal.cells {
			sumProducts(cell, nil, root, half, i, 0, 0, i+1)
		}
		w.normalizeInPlace(r.normal)
	}
	r.inNodes, r.inU = w.whiten(root, r.normal, origin), w.multiply(theta.factor, r.normal)
	r.inverseSD = w.normalizeInPlace(r.inNodes)
	vec.Fill(r.isUnimodal, 1)
	for _, other := range components[1:] {
		for lane, x := range other.logScale {
			if x > math.Inf(-1) {
				r.isUnimodal[lane] = 0
			}
		}
	}
	return r
}

// normalizeInPlace divides the vector v by its Euclidean norm, and returns the norm.
func (a *arena) normalizeInPlace(v batchedMatrix) []float64 {
	length := a.dot(v, v)
	vec.Sqrt(length, length)
	for _, cell := range v.cells {
		vec.Div(cell, cell, length)
	}
	return length
}

// projectOntoRidge moves z, a node of the first component, along the ridge's normal onto the conditional Laplace
// approximation on that line, so that the nodes follow a curved ridge. The log Jacobian of this change of variables is
// added to logWeight, which leaves the integral unchanged.
func (w *worker) projectOntoRidge(b *batch, theta *parameters, r ridge, node, z batchedMatrix, logWeight []float64) error {
	const steps = 4
	top := w.top
	moved, offset, information, step := w.clone(z), w.dot(r.inNodes, node), w.allocColumn(), w.allocColumn()
	move := func() {
		for j, cell := range moved.cells {
			vec.MulAdd(cell, step, r.normal.cells[j], cell)
		}
	}
	vec.Div(step, offset, r.inverseSD)
	vec.Neg(step, step)
	move()
	for i, inner := 0, w.top; i < steps; i, w.top = i+1, inner {
		m, err := w.evaluateConditional(b, theta, moved, withInformation)
		if err != nil {
			return err
		}
		vec.Add(information, w.dot(r.inU, w.multiply(m.information, r.inU)), w.one)
		vec.Sub(step, w.dot(r.inU, m.score), w.dot(r.normal, moved))
		vec.Div(step, step, information)
		move()
	}
	vec.Sqrt(information, information)
	vec.Div(step, offset, information)
	move()
	z.selectLanes(r.isUnimodal, moved)
	vec.Div(step, r.inverseSD, information)
	vec.Log(step, step)
	vec.Select(step, r.isUnimodal, step, w.zero)
	vec.Add(logWeight, logWeight, step)
	w.top = top
	return nil
}
