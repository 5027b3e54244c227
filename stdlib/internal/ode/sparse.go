package ode

import "slices"

// sparsePattern is the symbolic LU factorization of shift*I - J, in compressed rows, for a fixed pattern of J.
//
// Pivots are taken on the diagonal, in minimum degree order. The factors only precondition a Newton iteration, and a
// shorter step makes the diagonal dominant, so a small pivot costs a rejected step and never accuracy.
type sparsePattern struct {
	order      []int // the state that is eliminated at each position
	rowStarts  []int
	columns    []int32 // positions, ascending within a row
	diagonals  []int   // the index of each row's diagonal entry
	entryIndex []int   // of each entry of J
}

// jacobianEntry is the position of a structural nonzero.
type jacobianEntry struct{ row, column int }

func newSparsePattern(n int, entries []jacobianEntry) *sparsePattern {
	p := &sparsePattern{order: orderByMinimumDegree(n, entries), rowStarts: []int{0}}
	positions := make([]int, n)
	for position, state := range p.order {
		positions[state] = position
	}
	rowColumns := make([][]int, n)
	for _, e := range entries {
		rowColumns[positions[e.row]] = append(rowColumns[positions[e.row]], positions[e.column])
	}
	isNonzero := make([]bool, n)
	for i, columns := range rowColumns {
		clear(isNonzero)
		for _, j := range append(columns, i) {
			isNonzero[j] = true
		}
		for j := range n {
			if !isNonzero[j] {
				continue
			}
			if j < i { // eliminating it fills the columns of row j of U
				for _, fill := range p.columns[p.diagonals[j]+1 : p.rowStarts[j+1]] {
					isNonzero[fill] = true
				}
			} else if j == i {
				p.diagonals = append(p.diagonals, len(p.columns))
			}
			p.columns = append(p.columns, int32(j))
		}
		p.rowStarts = append(p.rowStarts, len(p.columns))
	}
	for _, e := range entries {
		start, end := p.rowStarts[positions[e.row]], p.rowStarts[positions[e.row]+1]
		offset, _ := slices.BinarySearch(p.columns[start:end], int32(positions[e.column]))
		p.entryIndex = append(p.entryIndex, start+offset)
	}
	return p
}

// orderByMinimumDegree returns the greedy minimum degree ordering of the graph of J + J'.
func orderByMinimumDegree(n int, entries []jacobianEntry) (order []int) {
	isAdjacent, degrees := make([]bool, n*n), make([]int, n)
	connect := func(i, j int) {
		if i != j && !isAdjacent[i*n+j] {
			isAdjacent[i*n+j], isAdjacent[j*n+i] = true, true
			degrees[i]++
			degrees[j]++
		}
	}
	for _, e := range entries {
		connect(e.row, e.column)
	}
	remaining := make([]int, n)
	for i := range remaining {
		remaining[i] = i
	}
	for len(remaining) > 0 {
		pivot := slices.MinFunc(remaining, func(a, b int) int { return degrees[a] - degrees[b] })
		if degrees[pivot] == len(remaining)-1 { // the rest is dense
			break
		}
		order, remaining = append(order, pivot), slices.DeleteFunc(remaining, func(i int) bool { return i == pivot })
		neighbors := slices.DeleteFunc(slices.Clone(remaining), func(i int) bool { return !isAdjacent[pivot*n+i] })
		for a, i := range neighbors {
			degrees[i]--
			for _, j := range neighbors[:a] {
				connect(i, j)
			}
		}
	}
	return append(order, remaining...)
}

// sparseLU is the numeric factors for a sparsePattern. L has a unit diagonal, and U's is stored inverted.
type sparseLU[T float64 | complex128] struct {
	*sparsePattern
	values []T
}

// factorize factors shift*I - J by row-wise Gaussian elimination. values must hold -J, with zeros for the fill, and work has a
// value for each state.
func (f sparseLU[T]) factorize(shift T, work []T) {
	for i, diagonal := range f.diagonals {
		row, columns := f.values[f.rowStarts[i]:f.rowStarts[i+1]], f.columns[f.rowStarts[i]:f.rowStarts[i+1]]
		for k, j := range columns {
			work[j] = row[k]
		}
		work[i] += shift
		for _, j := range columns[:diagonal-f.rowStarts[i]] {
			multiplier := work[j] * f.values[f.diagonals[j]]
			work[j] = multiplier
			upper := f.values[f.diagonals[j]+1 : f.rowStarts[j+1]]
			for k, column := range f.columns[f.diagonals[j]+1 : f.rowStarts[j+1]] {
				work[column] -= multiplier * upper[k]
			}
		}
		work[i] = 1 / work[i]
		for k, j := range columns {
			row[k] = work[j]
		}
	}
}

// solve replaces b by the solution of (shift*I - J) x = b. work has a value for each state.
func (f sparseLU[T]) solve(b, work []T) {
	for i, state := range f.order {
		sum := b[state]
		for k := f.rowStarts[i]; k < f.diagonals[i]; k++ {
			sum -= f.values[k] * work[f.columns[k]]
		}
		work[i] = sum
	}
	for i := len(f.order) - 1; i >= 0; i-- {
		sum := work[i]
		for k := f.diagonals[i] + 1; k < f.rowStarts[i+1]; k++ {
			sum -= f.values[k] * work[f.columns[k]]
		}
		work[i] = sum * f.values[f.diagonals[i]]
		b[f.order[i]] = work[i]
	}
}
