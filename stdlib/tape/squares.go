package tape

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

const (
	// minCompressedTerms is the length from which a sum is worth analyzing.
	minCompressedTerms = 256
	// maxVisitedNodes bounds the analysis of one term.
	maxVisitedNodes = 2048
	// maxCompressedEntries bounds the matrix that is factorized.
	maxCompressedEntries = 1 << 24
)

// CompressSquares returns the sum of terms in a form whose cost does not depend on their number, if they are squares of
// linear combinations of a few nodes z, apart from constants and nodes common to all terms. The squares add up to
// |A z|^2 for a constant matrix A, which is |R z|^2 for the triangular factor of A = QR. Householder's factorization is
// backward stable, so this amounts to rounding errors in the columns of A. ok is false for any other sum.
func (b *Builder) CompressSquares(terms []Node) (sum Node, ok bool) {
	if len(terms) < minCompressedTerms || b.err != nil {
		return 0, false
	}
	s := &squareSum{Builder: b, isCommon: b.findNearbyNodes(terms[0]), columnIndex: map[Node]int{}, offsetIndex: map[Node]int{}, termCount: len(terms)}
	last := b.findNearbyNodes(terms[len(terms)-1])
	for n := range s.isCommon {
		s.isCommon[n] = last[n]
	}
	s.one = b.Const(1)
	for _, term := range terms {
		if s.visitCount = 0; !s.expandLinear(term, 1, s.addTerm) {
			return 0, false
		}
	}
	return s.recordSum()
}

// findNearbyNodes returns the first nodes of a breadth-first search through the operands of root.
func (g *graph) findNearbyNodes(root Node) map[Node]bool {
	found := map[Node]bool{root: true}
	for queue := []Node{root}; len(queue) > 0 && len(found) < maxVisitedNodes; queue = queue[1:] {
		for _, operand := range g.operandsOf(queue[0]) {
			if !found[operand] {
				found[operand], queue = true, append(queue, operand)
			}
		}
	}
	return found
}

// squareSum is offsets + sign * |factor (A z)|^2, where the factor multiplies or divides.
type squareSum struct {
	*Builder
	one                   Node
	isCommon              map[Node]bool // the nodes that the first and the last term both read
	termCount, visitCount int

	offsets       []Node
	offsetWeights [][]float64  // for each offset, the weights to be added up
	offsetIndex   map[Node]int // 1 + the index in offsets

	sign     float64
	factorOp Op
	factor   Node

	variables            []Node      // z
	columns              model.Block // A
	columnIndex          map[Node]int
	rowCount, entryCount int
}

// expandLinear writes weight*n as a linear combination with constant weights, and calls add on each of its nodes. It
// returns false if add does, or if the expansion is too long.
func (s *squareSum) expandLinear(n Node, weight float64, add func(Node, float64) bool) bool {
	if s.visitCount++; s.visitCount > maxVisitedNodes {
		return false
	}
	if value, ok := s.Value(n); ok {
		return add(s.one, weight*value)
	}
	op, u, v := s.nodes[n].op, s.nodes[n].operands[0], s.nodes[n].operands[1]
	switch m := s.getProduct(n); {
	case m != nil:
		for j, argument := range s.operandsOf(u) {
			if !add(argument, weight*m.getEntry(int(v), j)) {
				return false
			}
		}
		return true
	case s.isCommon[n]:
	case op == Add:
		return s.expandLinear(u, weight, add) && s.expandLinear(v, weight, add)
	case op == Sub:
		return s.expandLinear(u, weight, add) && s.expandLinear(v, -weight, add)
	case op == Neg:
		return s.expandLinear(u, -weight, add)
	case op == Mul || op == Div:
		if value, ok := s.Value(v); ok {
			return s.expandLinear(u, op.Value(weight, value), add)
		}
	}
	return add(n, weight)
}

// addTerm adds weight*n, which must be a square or common to all terms.
func (s *squareSum) addTerm(n Node, weight float64) bool {
	c := s.nodes[n]
	if c.op == Mul && c.operands[0] == c.operands[1] && !s.isCommon[n] {
		return s.addSquare(c.operands[0], weight)
	}
	if n != s.one && !s.isCommon[n] {
		return false
	}
	if s.offsetIndex[n] == 0 {
		s.offsets, s.offsetWeights = append(s.offsets, n), append(s.offsetWeights, nil)
		s.offsetIndex[n] = len(s.offsets)
	}
	index := s.offsetIndex[n] - 1
	s.offsetWeights[index] = append(s.offsetWeights[index], weight)
	return true
}

// addSquare appends weight*n^2 as a row of A.
func (s *squareSum) addSquare(n Node, weight float64) bool {
	factorOp, factor, sign := Mul, s.one, math.Copysign(1, weight)
	if c := s.nodes[n]; c.op == Mul || c.op == Div {
		u, v := c.operands[0], c.operands[1]
		if c.op == Mul && s.isCommon[u] && !s.isCommon[v] {
			u, v = v, u
		}
		if _, isConstant := s.Value(v); s.isCommon[v] && !isConstant {
			factorOp, factor, n = c.op, v, u
		}
	}
	if s.rowCount == 0 {
		s.factorOp, s.factor, s.sign = factorOp, factor, sign
	}
	s.rowCount++
	return s.rowCount <= s.termCount && factorOp == s.factorOp && factor == s.factor && sign == s.sign &&
		s.expandLinear(n, math.Sqrt(math.Abs(weight)), s.addEntry)
}

// addEntry adds weight to the last row of A, in the column of variable n.
func (s *squareSum) addEntry(n Node, weight float64) bool {
	index, ok := s.columnIndex[n]
	if !ok {
		if index = len(s.columns); 8*index > s.termCount || (index+1)*s.termCount > maxCompressedEntries {
			return false
		}
		s.columnIndex[n], s.variables, s.columns = index, append(s.variables, n), append(s.columns, make([]float64, s.termCount))
	}
	s.columns[index][s.rowCount-1] += weight
	s.entryCount++
	return true
}

func (s *squareSum) recordSum() (Node, bool) {
	p := len(s.columns)
	if p == 0 || p*p > s.entryCount { // R is dense, however sparse A is
		return 0, false
	}
	if !s.columns.Finite() {
		return 0, false
	}
	r, err := linalg.ComputeR(parallel.Pool{}, s.columns)
	if err != nil || !vec.Finite(r.RawMatrix().Data) {
		return 0, false
	}
	sum := s.Const(0)
	for i := range p {
		residual := s.Const(0)
		for j := i; j < p; j++ { // zeros are kept, so that a NaN in any variable gives NaN
			residual = s.plus(residual, s.scale(r.At(i, j), s.variables[j]))
		}
		sum = s.plus(sum, s.square(s.Apply(s.factorOp, residual, s.factor)))
	}
	sum = s.scale(s.sign, sum)
	for i, n := range s.offsets {
		sum = s.plus(sum, s.scale(vec.Sum(s.offsetWeights[i]), n))
	}
	return sum, true
}
