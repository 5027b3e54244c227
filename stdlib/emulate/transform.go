package emulate

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

type transformKind int

const (
	identityTransform transformKind = iota
	logTransform                    // ln(y / scale), for values of one sign
	asinhTransform                  // asinh((y - center) / scale), which is logarithmic in both tails
)

// outputTransform maps an output to the scale on which it is a Gaussian process. The zero value is the identity.
type outputTransform struct {
	kind          transformKind
	center, scale float64
}

func (t outputTransform) String() string { return [...]string{"none", "log", "asinh"}[t.kind] }

// apply returns the transformed values.
func (t outputTransform) apply(values []float64) []float64 {
	if t.kind == identityTransform {
		return values
	}
	transformed := make([]float64, len(values))
	for i, y := range values {
		if z := (y - t.center) / t.scale; t.kind == logTransform {
			transformed[i] = math.Log(z)
		} else {
			transformed[i] = math.Asinh(z)
		}
	}
	return transformed
}

// invertInPlace maps transformed values back to the output's units, and applies the chain rule to their derivatives.
// scratch is at least as long as values, and may be nil if there are no derivatives.
func (t outputTransform) invertInPlace(values []float64, derivatives [][]float64, scratch []float64) {
	if t.kind == identityTransform {
		return
	}
	function, derivative := vec.Exp, vec.Exp
	if t.kind == asinhTransform {
		function, derivative = vec.Sinh, vec.Cosh
	}
	if len(derivatives) > 0 {
		derivative(scratch[:len(values)], values)
	}
	for _, column := range derivatives {
		vec.MulMul(column, column, scratch[:len(values)], []float64{t.scale})
	}
	function(values, values)
	vec.Affine(values, values, t.scale, t.center)
}

// heavyTailRatio is the ratio of the largest absolute deviation to the median one above which values have a heavy
// tail. That of a normal sample is about 4.5.
const heavyTailRatio = 8

func computeMedian(values []float64) float64 {
	return num.SelectInPlace(slices.Clone(values), len(values)/2)
}

// newLogTransform returns the logarithm, and whether it suits values: they have one sign, and span a factor of 2.
func newLogTransform(values []float64) (_ outputTransform, ok bool) {
	lo, hi := slices.Min(values), slices.Max(values)
	return outputTransform{kind: logTransform, scale: computeMedian(values)}, lo > 0 && hi > 2*lo || hi < 0 && lo < 2*hi
}

// listTransforms returns the transforms other than the identity that are worth trying on an output's values.
func listTransforms(values []float64) (transforms []outputTransform) {
	if logarithm, ok := newLogTransform(values); ok {
		transforms = append(transforms, logarithm)
	}
	median, deviations := computeMedian(values), make([]float64, len(values))
	vec.Affine(deviations, values, 1, -median)
	vec.Abs(deviations, deviations)
	if scale := computeMedian(deviations); scale > 0 && slices.Max(deviations) > heavyTailRatio*scale {
		transforms = append(transforms, outputTransform{asinhTransform, median, scale})
	}
	return transforms
}
