package plot

import (
	"math"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Axis is a label and ticks along one side of a chart.
type Axis struct {
	Label string
	Ticks []Tick
	// Named is true if the ticks are categories, all of which must be shown.
	Named bool
}

// Tick is a label at a position from 0 to 1.
type Tick struct {
	At    float64
	Label string
}

// scale maps values to positions from 0 to 1. Its bounds are logarithms if log is set.
type scale struct {
	log         bool
	allIntegers bool // every included value is an integer
	lo, hi      float64
}

func newScale(log bool) *scale { return &scale{log, true, math.Inf(1), math.Inf(-1)} }

func (s *scale) transform(v float64) float64 {
	if s.log {
		return math.Log10(v)
	}
	return v
}

func (s *scale) isPlottable(v float64) bool { return num.IsFinite(s.transform(v)) }

func (s *scale) extendRange(values ...float64) {
	for _, v := range values {
		if t := s.transform(v); num.IsFinite(t) {
			s.lo, s.hi, s.allIntegers = min(s.lo, t), max(s.hi, t), s.allIntegers && v == math.Trunc(v)
		}
	}
}

// addMargin extends both ends by the fraction margin of the range, except for a zero baseline if fromZero is set.
func (s *scale) addMargin(margin float64, fromZero bool) {
	const maxValue = math.MaxFloat64
	if s.lo > s.hi {
		s.lo, s.hi = 0, 1
	}
	padding := 2 * margin * (s.hi/2 - s.lo/2)
	if size := max(math.Abs(s.lo), math.Abs(s.hi)); s.hi-s.lo <= max(1e-14*size, 1e-300) {
		if padding = 0.1 * size; size < 1e-290 || s.log {
			padding = 0.5
		}
	}
	if !fromZero || s.lo != 0 || s.log {
		s.lo = max(s.lo-padding, -maxValue)
	}
	s.hi = min(s.hi+padding, maxValue)
}

// normalize maps v to [0, 1], clamping values outside the range, such as 0 on a log scale.
func (s *scale) normalize(v float64) float64 {
	if s.log && v <= 0 {
		return 0
	}
	return min(1, max(0, (s.transform(v)/2-s.lo/2)/(s.hi/2-s.lo/2)))
}

// computeTicks returns approximately count ticks at round values.
func (s *scale) computeTicks(count int) (ticks []Tick) {
	var values []float64
	digits := 15
	switch decades := s.hi - s.lo; {
	case !s.log:
		values, digits = computeRoundValues(s.lo, s.hi, count)
	case decades < 0.9:
		values, digits = computeRoundValues(math.Pow(10, s.lo), min(math.Pow(10, s.hi), math.MaxFloat64), count)
	default:
		multiples, stride := []float64{1}, math.Ceil(decades/float64(count+1))
		if 3*decades <= float64(count+3) {
			multiples = []float64{1, 2, 5}
		} else if 2*decades <= float64(count+2) {
			multiples = []float64{1, 3}
		}
		for power := math.Floor(s.lo/stride) * stride; power <= s.hi; power += stride {
			for _, m := range multiples {
				values = append(values, m*math.Pow10(int(power)))
			}
		}
	}
	for _, v := range values {
		if t := s.transform(v); s.lo <= t && t <= s.hi {
			ticks = append(ticks, Tick{s.normalize(v), formatTick(v, digits)})
		}
	}
	return ticks
}

// computeRoundValues returns multiples of a step of 1, 2 or 5 times a power of ten, and the number of significant
// digits that distinguishes them.
func computeRoundValues(lo, hi float64, count int) (values []float64, digits int) {
	rawStep := (hi/2 - lo/2) / float64(count) * 2
	if !(rawStep > 1e-305) {
		return nil, 0
	}
	power := math.Floor(math.Log10(rawStep))
	step := math.Pow10(int(power))
	switch ratio := rawStep / step; {
	case ratio > 7:
		step *= 10
	case ratio > 3.2:
		step *= 5
	case ratio > 1.4:
		step *= 2
	}
	for i := range 2*count + 2 {
		values = append(values, (math.Ceil(lo/step)+float64(i))*step)
	}
	return values, int(math.Log10(max(math.Abs(lo), math.Abs(hi)))-power) + 1
}

func formatTick(v float64, digits int) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64)
	label := report.FormatDigits(v, -1)
	if short := strconv.FormatFloat(v, 'e', -1, 64); math.Abs(v) >= 1e6 && len(short) <= len(label) {
		label = short
	}
	return strings.NewReplacer("e+0", "e", "e+", "e", "e-0", "e-").Replace(label)
}
