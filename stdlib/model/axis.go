package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Axis describes outputs that are series: functions of one variable, such as time, sampled at common points. With n
// points, output s*n+i of the model is series s at Points[i]. It is immutable.
type Axis struct {
	Name   string
	Points []float64 // finite and strictly increasing
	Series []string
}

// NewAxis validates and returns an Axis.
func NewAxis(name string, points []float64, series []string) (*Axis, error) {
	if len(points) < 2 {
		return nil, fmt.Errorf("%s has %s; expected at least 2", name, report.FormatCount(len(points), "value"))
	}
	for i, point := range points {
		if !num.IsFinite(point) || i > 0 && point <= points[i-1] {
			return nil, fmt.Errorf("%s[%d] is %s; expected finite, strictly increasing values", name, i, report.FormatDigits(point, 10))
		}
	}
	for s, output := range series {
		if output == "" || output == name || slices.Index(series, output) < s {
			return nil, fmt.Errorf("the series name %q is empty or given twice", output)
		}
	}
	return &Axis{name, points, series}, num.CheckSize(len(points), len(series))
}

func (a *Axis) String() string {
	return fmt.Sprintf("%s at %d values of %s", strings.Join(a.Series, ", "), len(a.Points), a.Name)
}

// ListOutputs returns the names of the model's outputs: T[0] to T[n-1] for each series T.
func (a *Axis) ListOutputs() (names []string) {
	for _, series := range a.Series {
		names = append(names, ElementNames(series, len(a.Points))...)
	}
	return names
}

// axisTolerance is the relative distance beyond an end of an axis that is attributed to rounding error.
const axisTolerance = 1e-9

// CheckRange returns an error if position is outside the axis, since a series is never extrapolated.
func (a *Axis) CheckRange(position float64) error {
	first, last := a.Points[0], a.Points[len(a.Points)-1]
	if slack := axisTolerance * (last - first); position >= first-slack && position <= last+slack {
		return nil
	}
	return fmt.Errorf("%s is %s; expected a value within the axis, from %s to %s",
		a.Name, report.FormatDigits(position, 10), report.FormatDigits(first, 10), report.FormatDigits(last, 10))
}

// Stencil is the linear map from a series to its interpolated value: the sum of Weights[i] * series[First+i] for i < Count.
type Stencil struct {
	First, Count int
	Weights      [4]float64
}

// ComputeStencil returns the interpolation weights at position, which is clamped to the axis.
//
// The interpolant is the Catmull-Rom spline: the cubic Hermite spline whose derivative at a point is the secant through
// its two neighbors, with quadratic end intervals. It is exact at the points, and its error is O(h³) on an even grid.
// Unlike those of higher-order splines, its weights are bounded however uneven the grid is.
func (a *Axis) ComputeStencil(position float64) Stencil {
	t, last := a.Points, len(a.Points)-1
	right, isPoint := slices.BinarySearch(t, position)
	if isPoint || right == 0 || right > last {
		return Stencil{First: min(right, last), Count: 1, Weights: [4]float64{1}}
	}
	left := right - 1
	s := Stencil{First: max(left-1, 0)}
	s.Count = min(right+1, last) - s.First + 1
	width := t[right] - t[left]
	u := (position - t[left]) / width
	s.Weights[left-s.First], s.Weights[right-s.First] = 1-u, u
	// The spline is the chord plus, for each end, a multiple of the difference between its derivative and the chord's.
	addSecant := func(from, to int, factor float64) {
		s.Weights[to-s.First] += factor * width / (t[to] - t[from])
		s.Weights[from-s.First] -= factor * width / (t[to] - t[from])
	}
	leftFactor, rightFactor := u*(1-u)*(1-u), -u*u*(1-u)
	if left == 0 {
		leftFactor, rightFactor = 0, -u*(1-u)
	} else if right == last {
		leftFactor, rightFactor = u*(1-u), 0
	}
	if left > 0 {
		addSecant(left-1, right, leftFactor)
		addSecant(left, right, -leftFactor)
	}
	if right < last {
		addSecant(left, right+1, rightFactor)
		addSecant(left, right, -rightFactor)
	}
	return s
}

// Apply returns the interpolated value of a series.
func (s Stencil) Apply(series []float64) (sum float64) {
	for i, weight := range s.Weights[:s.Count] {
		sum += weight * series[s.First+i]
	}
	return sum
}

// HasAxis reports whether the outputs are series. It is false for a copy of such a signature with fewer outputs.
func (s Signature) HasAxis() bool {
	return s.Axis != nil && len(s.Outputs) == len(s.Axis.Series)*len(s.Axis.Points)
}

// WithAxis returns the signature with its outputs declared to be the series of axis.
func (s Signature) WithAxis(axis *Axis) (Signature, error) {
	if slices.Contains(s.Inputs, axis.Name) || slices.Contains(s.Covariates, axis.Name) {
		return s, fmt.Errorf("%s is already an argument of %s; expected another name for the axis", axis.Name, s.Name)
	}
	if len(s.Outputs) != len(axis.Series)*len(axis.Points) {
		return s, fmt.Errorf("%s has %s; expected %d, for %v", s.Name, report.FormatCount(len(s.Outputs), "output"), len(axis.Series)*len(axis.Points), axis)
	}
	s.Axis, s.Outputs = axis, axis.ListOutputs()
	return s, nil
}

// WithSignature returns m with its variables renamed by a signature of the same dimensions.
func WithSignature(m Model, signature Signature) Model { return &renamedModel{m, signature} }

type renamedModel struct {
	Model
	signature Signature
}

func (m *renamedModel) Signature() Signature              { return m.signature }
func (m *renamedModel) CheckBudget(evaluations int) error { return CheckBudget(m.Model, evaluations) }

// Unwrap returns the original model.
func (m *renamedModel) Unwrap() Model { return m.Model }
