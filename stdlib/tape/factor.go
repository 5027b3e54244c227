package tape

import (
	"math"
	"slices"
)

// Factorizations of a matrix of nodes, given as its rows. They are expanded into scalar operations, so they have
// derivatives of every order and constant zeros cost nothing. Where the numeric routine would return an error, every
// result is NaN.

// maxFactorizationNodes bounds the operations of one factorization. Beyond it, finite differences of the blocked
// numeric routine are cheaper.
const maxFactorizationNodes = 1 << 20

// symmetryTolerance is the relative asymmetry that num.Symmetrize accepts.
const symmetryTolerance = 1e-10

// CanRecordCholesky reports whether the tape has room for a Cholesky factor of order n.
func (b *Builder) CanRecordCholesky(n int) bool { return b.hasRoomFor(math.Pow(float64(n), 3) / 3) }

// CanRecordElimination reports whether the tape has room for Solve with the given order and number of right-hand sides,
// or for Determinant with none.
func (b *Builder) CanRecordElimination(n, rightSides int) bool {
	return b.hasRoomFor(4 * math.Pow(float64(n), 2) * float64(n+rightSides))
}

func (b *Builder) hasRoomFor(nodeCount float64) bool {
	return nodeCount <= min(maxFactorizationNodes, float64(b.maxNodes/2-b.Len()))
}

// require returns validity, which is 1 or NaN, where condition holds, and NaN elsewhere.
func (b *Builder) require(validity, condition Node) Node {
	return b.Apply(Mul, validity, b.Apply(Select, condition, b.Const(1), b.Const(math.NaN())))
}

// multiplyUnlessZero returns u*factor, or u if it is the constant 0.
func (b *Builder) multiplyUnlessZero(u, factor Node) Node {
	if u == b.Const(0) {
		return u
	}
	return b.Apply(Mul, u, factor)
}

// Cholesky returns the rows of the lower triangular factor of a, which must be symmetric and positive definite. ok is
// false if its constant entries already show that it is not.
func (b *Builder) Cholesky(a [][]Node) (lower [][]Node, ok bool) {
	validity, reciprocals, ok := b.Const(1), make([]Node, len(a)), true
	check := func(condition Node) {
		value, isConstant := b.Value(condition)
		validity, ok = b.require(validity, condition), ok && (!isConstant || value == 1)
	}
	for i := range a {
		row := slices.Repeat([]Node{b.Const(0)}, len(a))
		for j := range i {
			entry := a[i][j]
			if a[j][i] != entry {
				difference := b.minus(a[j][i], entry)
				magnitude := b.Apply(Mul, b.Apply(Sqrt, a[i][i]), b.Apply(Sqrt, a[j][j]))
				check(b.Apply(LessEqual, b.square(b.Apply(Div, difference, magnitude)), b.Const(symmetryTolerance*symmetryTolerance)))
				entry = b.plus(entry, b.scale(0.5, difference))
			}
			row[j] = b.multiplyUnlessZero(b.minus(entry, b.LinearCombination(row[:j], lower[j])), reciprocals[j])
		}
		pivot := b.minus(a[i][i], b.LinearCombination(row[:i], row))
		check(b.Apply(Less, b.Const(0), pivot))
		row[i] = b.Apply(Sqrt, pivot)
		lower, reciprocals[i] = append(lower, row), b.divideConst(1, row[i])
	}
	for _, row := range lower {
		for j := range row {
			row[j] = b.multiplyUnlessZero(row[j], validity)
		}
	}
	return lower, ok
}

// findMaxAbs returns the largest magnitude among nodes.
func (b *Builder) findMaxAbs(nodes []Node) Node {
	largest := b.Apply(Abs, nodes[0])
	for _, n := range nodes[1:] {
		largest = b.Apply(Max, largest, b.Apply(Abs, n))
	}
	return largest
}

// eliminate reduces the square part of rows to upper triangular form in place, by Gaussian elimination with scaled
// partial pivoting. scales has the magnitude of each row, and is permuted with them. It returns the permutation's sign.
func (b *Builder) eliminate(rows [][]Node, scales []Node) (sign Node) {
	zero, sign := b.Const(0), b.Const(1)
	for k, pivotRow := range rows {
		for i := k + 1; i < len(rows); i++ {
			if rows[i][k] == zero {
				continue
			}
			isLarger := b.Apply(Less, b.Apply(Mul, b.Apply(Abs, pivotRow[k]), b.Apply(Div, scales[i], scales[k])), b.Apply(Abs, rows[i][k]))
			isLarger = b.Apply(IsTrue, isLarger) // a row of zeros gives 0/0
			swapIfLarger := func(u, v *Node) {
				if *u != *v {
					*u, *v = b.Apply(Select, isLarger, *v, *u), b.Apply(Select, isLarger, *u, *v)
				}
			}
			for j := k; j < len(pivotRow); j++ {
				swapIfLarger(&pivotRow[j], &rows[i][j])
			}
			swapIfLarger(&scales[k], &scales[i])
			sign = b.Apply(Mul, sign, b.Apply(Select, isLarger, b.Const(-1), b.Const(1)))
		}
		divisor := b.Apply(Select, b.Apply(Equal, pivotRow[k], zero), b.Const(1), pivotRow[k])
		for _, row := range rows[k+1:] {
			if row[k] == zero {
				continue
			}
			multiplier := b.Apply(Div, row[k], divisor)
			for j := k + 1; j < len(row); j++ {
				row[j] = b.minus(row[j], b.multiplyUnlessZero(pivotRow[j], multiplier))
			}
		}
	}
	return sign
}

// Determinant returns the determinant of the square matrix a.
func (b *Builder) Determinant(a [][]Node) Node {
	rows, scales := make([][]Node, len(a)), make([]Node, len(a))
	for i, row := range a {
		rows[i], scales[i] = slices.Clone(row), b.findMaxAbs(row)
	}
	determinant := b.eliminate(rows, scales)
	for k, row := range rows {
		determinant = b.Apply(Mul, determinant, row[k])
	}
	return determinant
}

// Solve returns the rows of the x for which a x = rightSide. a must be square. It counts as singular if a pivot is
// within rounding error of 0, once rows and columns are equilibrated.
func (b *Builder) Solve(a, rightSide [][]Node) [][]Node {
	n, validity := len(a), b.Const(1)
	rows, scales, x := make([][]Node, n), make([]Node, n), make([][]Node, n)
	for i, row := range a {
		rows[i], scales[i], x[i] = slices.Concat(row, rightSide[i]), b.findMaxAbs(row), make([]Node, len(rightSide[i]))
	}
	column, columnScales := make([]Node, n), make([]Node, n)
	for j := range n {
		for i, row := range a {
			column[i] = b.Apply(Div, row[j], scales[i])
		}
		columnScales[j] = b.findMaxAbs(column)
	}
	b.eliminate(rows, scales)
	for k, row := range rows {
		roundingError := b.scale(float64(n)*0x1p-52, b.Apply(Mul, scales[k], columnScales[k]))
		validity = b.require(validity, b.Apply(Less, roundingError, b.Apply(Abs, row[k])))
	}
	for j := range x[0] {
		for k, row := range slices.Backward(rows) {
			column[k] = b.Apply(Div, b.minus(row[n+j], b.LinearCombination(row[k+1:n], column[k+1:])), row[k])
			x[k][j] = b.Apply(Mul, column[k], validity)
		}
	}
	return x
}
