package stdlib

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// interpolate implements interp. The segment of x runs from the last knot that is not above it, or else the first, to the next knot.
func interpolate(c *value.Call) (value.Array, error) {
	x := c.Array("x")
	xs, ys := unpackKnots(c)
	if trace := value.FindTrace(c.Any("x"), c.Any("xs"), c.Any("ys")); trace != nil {
		nodes := traceInterpolation(trace, x.ToNodes(trace), xs, ys)
		if rows, isSubset := c.Any("xs").(*value.Subset); isSubset {
			for i, node := range nodes {
				nodes[i] = rows.RequireRows(node)
			}
		}
		return value.Array{Size: x.Size, Nodes: nodes, Trace: trace}, trace.Err()
	}
	knots, values, result := xs.Numbers, ys.Numbers, make([]float64, x.Len())
	for i, point := range x.Numbers {
		switch next := sort.Search(len(knots), func(k int) bool { return knots[k] > point }); {
		case math.IsNaN(point):
			result[i] = point
		case next == 0 || next == len(knots):
			result[i] = values[max(next-1, 0)]
		default:
			result[i] = values[next-1] + (values[next]-values[next-1])*((point-knots[next-1])/(knots[next]-knots[next-1]))
		}
	}
	return value.Array{Size: x.Size, Numbers: result}, nil
}

// unpackKnots unpacks xs and ys. They may be columns of one compact Subset, whose padding only repeats the last knot.
func unpackKnots(c *value.Call) (xs, ys value.Array) {
	xRows, isXSubset := c.Any("xs").(*value.Subset)
	if yRows, isYSubset := c.Any("ys").(*value.Subset); isXSubset && isYSubset && xRows.IsCompact && slices.Equal(xRows.IsPresent, yRows.IsPresent) {
		xs, isXArray := value.ArrayOf(xRows.Padded)
		if ys, isYArray := value.ArrayOf(yRows.Padded); isXArray && isYArray {
			return xs, ys
		}
	}
	if xs, ys = unpackSymbolicVector(c, "xs"), unpackSymbolicVector(c, "ys"); xs.Trace == nil {
		knots := c.FiniteVector("xs")
		for i := 1; i < len(knots); i++ {
			if knots[i] < knots[i-1] {
				c.Reject("xs", "xs decreases from %s to %s at index %d; sort the points by xs", report.FormatDigits(knots[i-1], -1), report.FormatDigits(knots[i], -1), i)
			}
		}
	}
	if ys.Trace == nil {
		c.FiniteVector("ys")
	}
	if xs.Len() != ys.Len() {
		c.Reject("ys", "xs has %s, but ys has %d", report.FormatCount(xs.Len(), "value"), ys.Len())
	}
	return xs, ys
}

var errDecreasingKnots = errors.New("interp: xs decreases; sort the points by xs")

func traceInterpolation(t *value.Trace, points []tape.Node, xs, ys value.Array) []tape.Node {
	getKnot, getValue, zero := t.NewGatherer(xs), t.NewGatherer(ys), t.Const(0)
	isSorted := t.Const(1)
	for i := 1; i < len(xs.Nodes); i++ {
		isSorted = t.And(isSorted, t.Apply(tape.LessEqual, xs.Nodes[i-1], xs.Nodes[i]))
	}
	results := make([]tape.Node, len(points))
	for i, x := range points {
		first := t.Search(xs.Len(), getKnot, x)
		next := t.Apply(tape.Min, t.Apply(tape.Add, first, t.Const(1)), t.Const(float64(xs.Len()-1)))
		start, startValue := getKnot(first), getValue(first)
		width := t.Apply(tape.Sub, getKnot(next), start)
		isInside := t.And(t.Apply(tape.LessEqual, getKnot(zero), x), t.Apply(tape.Less, zero, width))
		rise := t.Apply(tape.Mul, t.Apply(tape.Sub, getValue(next), startValue), t.Apply(tape.Div, t.Apply(tape.Sub, x, start), width))
		results[i] = t.Require(isSorted, t.Apply(tape.Add, startValue, t.Apply(tape.Select, isInside, rise, zero)), errDecreasingKnots)
	}
	return results
}
