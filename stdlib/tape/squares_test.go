package tape

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestCompressSquaresMatchesDirectSum(t *testing.T) {
	const rowCount = 1500
	data := newNormalBlock(rand.New(rand.NewPCG(5, 5)), 3, 3*rowCount)
	data[1][0], data[1][7], data[2][3], data[2][4] = 0, 1, 0, 1 // these rows are simplified differently
	b := NewBuilder(5, 0)
	x := b.Inputs()
	products := b.MultiplyConstant(data[0], x[:3])
	recordResidual := func(i int) Node {
		return b.minus(b.plus(x[0], b.scale(data[2][i], b.Apply(Exp, x[1]))), b.Const(data[1][i]))
	}
	for name, c := range map[string]struct {
		isCompressed bool
		recordTerm   func(i int) Node
	}{
		"product": {true, func(i int) Node {
			return NormalDensity(b, b.Const(data[1][i]), []Node{b.plus(x[3], products[i]), x[4]})
		}},
		"known sd per row": {true, func(i int) Node {
			return NormalDensity(b, recordResidual(i), []Node{b.Const(0), b.Const(math.Exp(data[0][i]))})
		}},
		"divided":        {true, func(i int) Node { return b.square(b.Apply(Div, recordResidual(i), x[4])) }},
		"groups":         {true, func(i int) Node { return b.square(b.minus(x[i%4], b.Const(data[1][i]))) }},
		"rank deficient": {true, func(i int) Node { return b.square(b.plus(b.scale(data[2][i], x[0]), b.scale(data[2][i], x[1]))) }},
		"mixed signs":    {false, func(i int) Node { return b.scale(data[0][i], b.square(recordResidual(i))) }},
		"nonlinear":      {false, func(i int) Node { return b.square(b.Apply(Sin, recordResidual(i))) }},
		"two scales":     {false, func(i int) Node { return b.square(b.Apply(Div, recordResidual(i), x[3+i%2])) }},
	} {
		terms, direct := make([]Node, rowCount), b.Const(0)
		for i := range terms {
			terms[i] = c.recordTerm(i)
			direct = b.plus(direct, terms[i])
		}
		sum, ok := b.CompressSquares(terms)
		if ok != c.isCompressed {
			t.Errorf("%s: compressed is %v, expected %v", name, ok, c.isCompressed)
		}
		if !ok {
			continue
		}
		if count := len(b.findLiveNodes([]Node{sum})); count > 100 {
			t.Errorf("%s: %d operations, expected at most 100", name, count)
		}
		point := []float64{0.3, -0.7, 1.2, 0.4, 0.9}
		y, gradient := differentiateAtPoint(t, b, []Node{sum}, point)
		expected, expectedGradient := differentiateAtPoint(t, b, []Node{direct}, point)
		assertNear(t, name, append(y, gradient...), append(expected, expectedGradient...))
		if y, _ := differentiateAtPoint(t, b, []Node{sum}, []float64{1, math.NaN(), 1, 1, 1}); !math.IsNaN(y[0]) {
			t.Errorf("%s: the sum at a NaN is %v, expected NaN", name, y[0])
		}
	}
}
