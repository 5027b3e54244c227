package quadrature

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/wellposed/wellposed/stdlib/num"
)

// panelRule returns the 10-point Gauss-Legendre rule on [0, 1].
var panelRule = sync.OnceValues(func() (nodes, weights []float64) {
	nodes, weights = make([]float64, 10), make([]float64, 10)
	quad.Legendre{}.FixedLocations(nodes, weights, 0, 1)
	return nodes, weights
})

// IntegratePanel integrates f and |f| from lo to hi with one 10-point Gauss-Legendre rule.
func IntegratePanel(f func(float64) float64, lo, hi float64) (integral, absolute float64) {
	nodes, weights := panelRule()
	for i, t := range nodes {
		term := weights[i] * (hi - lo) * f(lo+t*(hi-lo))
		integral, absolute = integral+term, absolute+math.Abs(term)
	}
	return integral, absolute
}

// RefinePanel improves estimate, the result of IntegratePanel on [lo, hi], by adaptive bisection. An interval is
// accepted when its two halves sum to within the absolute tolerance of its own estimate, or at maxDepth.
func RefinePanel(f func(float64) float64, lo, hi, estimate, tolerance float64, maxDepth int) float64 {
	middle := (lo + hi) / 2
	left, _ := IntegratePanel(f, lo, middle)
	right, _ := IntegratePanel(f, middle, hi)
	if maxDepth == 0 || !(math.Abs(left+right-estimate) > tolerance) {
		return left + right
	}
	return RefinePanel(f, lo, middle, left, tolerance, maxDepth-1) + RefinePanel(f, middle, hi, right, tolerance, maxDepth-1)
}

// IntegrateTail integrates a density that decays from start towards end, which may be infinite or below start. The
// panels grow geometrically from the initial width, until one contributes less than the rounding error of the sum.
func IntegrateTail(density func(float64) float64, start, end, width float64) (sum float64) {
	if !(width > 0) {
		return 0
	}
	for ; start != end; width *= 1.5 {
		next := min(max(end, start-width), start+width)
		_, mass := IntegratePanel(density, start, next)
		if !(mass > 1e-17*sum) {
			break
		}
		sum, start = sum+mass, next
	}
	return sum
}

const (
	// NormalTailStart is the |z| beyond which IntegrateNormal stops at the first negligible panel.
	NormalTailStart = 8
	// normalUnderflowScore is the |z| beyond which the normal tail probability approaches underflow.
	normalUnderflowScore = 37
)

func standardNormalPDF(z float64) float64 { return math.Exp(-z*z/2 - num.LogSqrtTwoPi) }

// IntegrateNormal returns E[f(Z)] for a standard normal Z, by adaptive Gauss-Legendre quadrature on unit panels that
// extend outwards from 0. The result is infinite if the outermost panel is not negligible, which indicates divergence.
func IntegrateNormal(f func(z float64) float64) (sum float64) {
	// The tolerances are relative to the integral of |f|.
	const negligible, tolerance, divergenceThreshold, maxDepth = 1e-16, 1e-12, 1e-6, 9
	integrand := func(z float64) float64 { return f(z) * standardNormalPDF(z) }
	type panel struct{ lo, integral, absolute float64 }
	var panels []panel
	var absolute, divergence float64
	for _, sign := range []float64{-1, 1} {
		var last panel
		for distance := 0.5; distance < normalUnderflowScore; distance++ {
			next, inTail := panel{lo: sign*distance - 0.5}, distance > NormalTailStart
			next.integral, next.absolute = IntegratePanel(integrand, next.lo, next.lo+1)
			if inTail && next.absolute == 0 {
				break
			}
			panels, last, absolute = append(panels, next), next, absolute+next.absolute
			if inTail && next.absolute < negligible*absolute {
				break
			}
		}
		if last.absolute > divergenceThreshold*absolute && math.Abs(last.lo+0.5) > NormalTailStart {
			divergence += math.Copysign(math.Inf(1), last.integral)
		}
	}
	for _, p := range panels {
		if num.IsFinite(absolute) && p.absolute > negligible*absolute {
			p.integral = RefinePanel(integrand, p.lo, p.lo+1, p.integral, tolerance*absolute, maxDepth)
		}
		sum += p.integral
	}
	return sum + divergence
}
