package dist

import (
	"math"
	"sync/atomic"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

const (
	// The table covers normal scores in [-maxTableScore, maxTableScore], which contains every generated variate.
	maxTableScore = 8.5
	cellsPerUnit  = 8
	cellCount     = 2 * maxTableScore * cellsPerUnit
	// A piece is a polynomial with coefficientCount coefficients; an inaccurate one is bisected, down to minRadius.
	coefficientCount = 8
	minRadius        = 0x1p-11
	// pieceTolerance bounds a piece's error, relative to the change of the variable over its interval.
	pieceTolerance = 1e-10
)

// tabulated wraps a Marginal with a piecewise polynomial approximation of z -> Quantile(Phi(z)), which checks and
// solvers evaluate millions of times. Each piece is fitted on first use and validated against the exact quantile,
// which is the fallback wherever no polynomial meets the tolerance.
type tabulated struct {
	Marginal
	// vectorQuantile is the exact vectorized quantile function, or nil if there is none.
	vectorQuantile func(dst, p []float64)
	// quantileError is the relative rounding error of the exact quantile; it replaces pieceTolerance if larger.
	quantileError float64
	table         atomic.Pointer[[cellCount]atomic.Pointer[piece]]
}

// piece approximates the quantile on the scores center + radius*t, for t in [-1, 1].
type piece struct {
	coefficients [coefficientCount]float64 // in the monomial basis of t
	// accurate and split are both false where the exact quantile must be used.
	accurate, split bool
	center, radius  float64
	children        [2]atomic.Pointer[piece]
}

// unwrapTabulated returns the marginal that m wraps, or m itself if it is not tabulated.
func unwrapTabulated(m Marginal) Marginal {
	if t, ok := m.(*tabulated); ok {
		return t.Marginal
	}
	return m
}

// quantileAtScore returns the exact quantile at Phi(z), computed from the nearer tail.
func quantileAtScore(m Marginal, z float64) float64 {
	switch {
	case math.IsNaN(z):
		return z
	case z > 0:
		return m.UpperQuantile(Phi(-z))
	}
	return m.Quantile(Phi(z))
}

func (t *tabulated) computeQuantiles(dst, p []float64) {
	if t.vectorQuantile != nil {
		t.vectorQuantile(dst, p)
		return
	}
	vec.NormalQuantile(dst, p)
	t.transformScores(dst, dst)
}

// transformScores sets dst to the quantiles at Phi(z). z has the length of dst, or one value that is broadcast.
func (t *tabulated) transformScores(dst, z []float64) {
	if t.table.Load() == nil {
		t.table.CompareAndSwap(nil, new([cellCount]atomic.Pointer[piece]))
	}
	table := t.table.Load()
	for i := range dst {
		score := z[min(i, len(z)-1)]
		position := (score + maxTableScore) * cellsPerUnit
		if !(position >= 0 && position < cellCount) {
			dst[i] = quantileAtScore(t.Marginal, score)
			continue
		}
		cell := int(position)
		p, offset := table[cell].Load(), 2*(position-float64(cell))-1
		if p == nil {
			p = t.fitPiece(&table[cell], (float64(cell)+0.5)/cellsPerUnit-maxTableScore, 0.5/cellsPerUnit)
		}
		for p.split {
			side, child := 1.0, &p.children[1]
			if offset < 0 {
				side, child = -1, &p.children[0]
			}
			if child.Load() == nil {
				t.fitPiece(child, p.center+side*p.radius/2, p.radius/2)
			}
			p, offset = child.Load(), 2*offset-side
		}
		if p.accurate {
			dst[i] = p.evaluate(offset)
		} else {
			dst[i] = quantileAtScore(t.Marginal, score)
		}
	}
}

func (p *piece) evaluate(t float64) float64 {
	c, square := &p.coefficients, t*t
	return c[0] + (c[1]*t + square*(c[2]+c[3]*t+square*(c[4]+c[5]*t+square*(c[6]+c[7]*t))))
}

// fitPiece interpolates the quantile at the Chebyshev nodes by Newton's divided differences, validates the polynomial
// at both endpoints, where the error peaks, and stores the piece in slot. Concurrent callers store equal pieces.
func (t *tabulated) fitPiece(slot *atomic.Pointer[piece], center, radius float64) *piece {
	m, p := t.Marginal, &piece{center: center, radius: radius}
	defer slot.Store(p)
	first, last := quantileAtScore(m, center-radius), quantileAtScore(m, center+radius)
	rounding := 0x1p-50 * max(math.Abs(first), math.Abs(last), 1e-290)
	// Where rounding error could take a polynomial outside the support, bisection cannot help.
	if first-m.Quantile(0) <= 64*rounding || m.Quantile(1)-last <= 64*rounding || !(last-first >= 0) {
		return p
	}
	var nodes, differences [coefficientCount]float64
	for i := range nodes {
		nodes[i] = math.Cos(math.Pi * (float64(i) + 0.5) / coefficientCount)
		differences[i] = quantileAtScore(m, center+radius*nodes[i]) - first
	}
	for order := 1; order < coefficientCount; order++ {
		for i := coefficientCount - 1; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (nodes[i] - nodes[i-order])
		}
	}
	for i := coefficientCount - 1; i >= 0; i-- { // convert from the Newton basis to the monomial basis
		carry := differences[i]
		for k, c := range p.coefficients {
			p.coefficients[k], carry = carry-nodes[i]*c, c
		}
	}
	p.coefficients[0] += first
	tolerance := max(pieceTolerance, t.quantileError)*(last-first) + 4*rounding
	p.accurate = math.Abs(p.evaluate(-1)-first) <= tolerance && math.Abs(p.evaluate(1)-last) <= tolerance
	p.split = !p.accurate && radius > minRadius
	return p
}
