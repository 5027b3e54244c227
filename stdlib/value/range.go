package value

import (
	"errors"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// UnpackRange validates the bounds of the range a..b, and returns its first value and its length.
func UnpackRange(a, b any) (first float64, n int, err error) {
	var ends [2]float64
	for i, end := range [...]any{a, b} {
		var ok bool
		end = unwrapSingleton(end)
		if ends[i], ok = end.(float64); IsSymbolic(end) {
			return 0, 0, fmt.Errorf("the length of a range %w", ErrSymbolic)
		} else if !ok {
			return 0, 0, fmt.Errorf("a range needs numbers, not %s", Kind(end))
		} else if ends[i] != math.Trunc(ends[i]) || math.Abs(ends[i]) > 1<<53 {
			return 0, 0, fmt.Errorf("a range needs integers within the limit of 2^53, not %s; see linspace", report.FormatDigits(ends[i], -1))
		}
	}
	return ends[0], int(max(ends[1]-ends[0]+1, 0)), nil
}

// NewRange returns the vector a..b, which includes b.
func NewRange(a, b any) (any, error) {
	first, n, err := UnpackRange(a, b)
	if err == nil {
		err = num.CheckSize(n)
	}
	if err != nil {
		return nil, err
	}
	values := make([]float64, n)
	for i := range values {
		values[i] = first + float64(i)
	}
	return values, nil
}

var errFractionalRange = errors.New("a range needs integers; see linspace")

// CheckRange validates the bounds of a range that has a symbolic one. Each that it returns fails where it is not an integer.
func (t *Trace) CheckRange(a, b any) (from, to any, err error) {
	bounds := [...]any{a, b}
	for i, bound := range bounds {
		bounds[i] = unwrapSingleton(bound)
		if symbol, ok := bounds[i].(*Symbol); ok && !symbol.IsBoolean {
			whole := t.Apply(tape.Floor, symbol.Node)
			bounds[i] = t.Symbol(t.Require(t.Apply(tape.LessEqual, symbol.Node, whole), whole, errFractionalRange), false)
		} else if _, _, err := UnpackRange(bound, bound); err != nil {
			return nil, nil, err
		}
	}
	return bounds[0], bounds[1], nil
}
