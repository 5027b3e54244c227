package posed

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/model"
)

// minSquaredPivot is the squared sine of the angle between one column of a Jacobian and the span of the others, below
// which its rank is deficient. It is also the relative damping of a minimum-norm step.
const minSquaredPivot = 1e-10

// newtonSystem is the linearization of one unit's outputs at one point. It is factored for about 10^5 points of a few
// dimensions each, so it works in place and allocates nothing.
type newtonSystem struct {
	inputCount, outputCount int
	// jacobian is row-major. factor is the Cholesky factor of J'J, or of J J' if that is smaller, and size its dimension.
	jacobian, factor, rightSide []float64
	size                        int
	// minPivot and norm are the Jacobian's least pivot and its Frobenius norm.
	minPivot, norm float64
}

func newNewtonSystem(p, q int) *newtonSystem {
	size := min(p, q)
	return &newtonSystem{inputCount: p, outputCount: q, size: size, jacobian: make([]float64, p*q), factor: make([]float64, size*size), rightSide: make([]float64, size)}
}

// load copies the Jacobian of point i, with each row multiplied by its scale. A derivative too small to change its
// output becomes 0.
func (n *newtonSystem) load(outputs, jacobians model.Block, i int, scales []float64) {
	for k, scale := range scales {
		resolution := outputRounding * math.Abs(outputs[k][i])
		for index := k * n.inputCount; index < (k+1)*n.inputCount; index++ {
			if n.jacobian[index] = jacobians[index][i] * scale; math.Abs(jacobians[index][i]) <= resolution {
				n.jacobian[index] = 0
			}
		}
	}
}

// findZeroColumns returns a mask with bit j mod 64 set if column j of the Jacobian is 0.
func (n *newtonSystem) findZeroColumns() (mask uint64) {
	for j := range n.inputCount {
		index := j
		for index < len(n.jacobian) && n.jacobian[index] == 0 {
			index += n.inputCount
		}
		if index >= len(n.jacobian) {
			mask |= 1 << (j % 64)
		}
	}
	return mask
}

// factorize prepares solve. Without damping it reports whether the Jacobian has full column rank.
func (n *newtonSystem) factorize(isDamped bool) bool {
	p, size, trace := n.inputCount, n.size, 0.0
	if size < p && !isDamped {
		return false
	}
	vectorStride, elementStride, length := 1, p, n.outputCount
	if size < p {
		vectorStride, elementStride, length = p, 1, p
	}
	for a := range size {
		for b := range a + 1 {
			sum := 0.0
			for k := range length {
				sum += n.jacobian[a*vectorStride+k*elementStride] * n.jacobian[b*vectorStride+k*elementStride]
			}
			n.factor[a*size+b] = sum
		}
		trace += n.factor[a*size+a]
	}
	n.norm, n.minPivot = math.Sqrt(trace), math.Inf(1)
	for a := range size {
		row, minPivot := n.factor[a*size:], minSquaredPivot*n.factor[a*size+a]
		if isDamped {
			row[a], minPivot = row[a]+max(minSquaredPivot*trace, math.SmallestNonzeroFloat64), 0
		}
		for b := range a + 1 {
			for k := range b {
				row[b] -= row[k] * n.factor[b*size+k]
			}
			if b < a {
				row[b] /= n.factor[b*size+b]
			}
		}
		if !(row[a] > minPivot) {
			return false
		}
		row[a] = math.Sqrt(row[a])
		n.minPivot = min(n.minPivot, row[a])
	}
	return true
}

// computeLogVolume returns ln sqrt(det J'J), after factorize without damping.
func (n *newtonSystem) computeLogVolume() (sum float64) {
	for a := range n.size {
		sum += math.Log(n.factor[a*n.size+a])
	}
	return sum
}

// solve sets step to the least-squares solution of J step = residual that has the least norm, and returns the norm of
// what remains of residual.
func (n *newtonSystem) solve(step, residual []float64) float64 {
	p, size, x := n.inputCount, n.size, n.rightSide
	multiplyTransposed := func(dst, v []float64) {
		clear(dst)
		for k, weight := range v {
			for j, derivative := range n.jacobian[k*p:][:p] {
				dst[j] += weight * derivative
			}
		}
	}
	if copy(x, residual); size == p {
		multiplyTransposed(x, residual)
	}
	for a := range size {
		for k := range a {
			x[a] -= n.factor[a*size+k] * x[k]
		}
		x[a] /= n.factor[a*size+a]
	}
	for a := size - 1; a >= 0; a-- {
		for k := a + 1; k < size; k++ {
			x[a] -= n.factor[k*size+a] * x[k]
		}
		x[a] /= n.factor[a*size+a]
	}
	if copy(step, x); size < p {
		multiplyTransposed(step, x)
	}
	squares := 0.0
	for k, remainder := range residual {
		for j, derivative := range n.jacobian[k*p:][:p] {
			remainder -= derivative * step[j]
		}
		squares += remainder * remainder
	}
	return math.Sqrt(squares)
}
