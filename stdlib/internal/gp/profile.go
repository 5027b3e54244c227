package gp

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// radialProfile is a correlation C as a function of s, the squared distance in units of the length scale.
// At large s it is clamped near 1e-30, since products of smaller numbers would be subnormal, and very slow.
type radialProfile interface {
	// evaluate fills value with C and, unless it is nil, derivative with -2 dC/ds (0 where that is infinite). It overwrites s and scratch.
	evaluate(value, derivative, s, scratch []float64)
}

func newRadialProfile(nu float64) radialProfile {
	switch order := nu - 0.5; {
	case nu > 1e15:
		return squaredExponential{}
	case order == math.Trunc(order) && order <= 10:
		return newHalfIntegerProfile(int(order))
	}
	return newTabulatedProfile(nu)
}

// squaredExponential is the limit of infinite smoothness, exp(-s/2).
type squaredExponential struct{}

func (squaredExponential) evaluate(value, derivative, s, _ []float64) {
	vec.Min(s, s, []float64{160})
	vec.Affine(s, s, -0.5, 0)
	vec.Exp(value, s)
	copy(derivative, value)
}

// halfIntegerProfile is the closed form for nu = order + 1/2: exp(u) times a polynomial in u = -t.
type halfIntegerProfile struct {
	value, derivative []float64 // coefficients, highest power first
	// constants holds the largest s, and the factor that turns a distance into u.
	constants [2]float64
}

func newHalfIntegerProfile(order int) *halfIntegerProfile {
	twoNu := float64(2*order + 1)
	h := &halfIntegerProfile{value: computeMaternPolynomial(order, 1), constants: [2]float64{100 * 100 / twoNu, -math.Sqrt(twoNu)}}
	if order > 0 {
		h.derivative = computeMaternPolynomial(order-1, twoNu/(twoNu-2))
	}
	return h
}

// computeMaternPolynomial returns the coefficients of halfIntegerProfile's polynomial, multiplied by factor.
func computeMaternPolynomial(order int, factor float64) []float64 {
	coefficients := make([]float64, order+1)
	for k := range coefficients {
		coefficients[order-k] = factor
		factor *= -2 * float64(order-k) / float64((2*order-k)*(k+1))
	}
	return coefficients
}

func (h *halfIntegerProfile) evaluate(value, derivative, u, decay []float64) {
	vec.Min(u, u, h.constants[:1])
	vec.Sqrt(u, u)
	vec.Mul(u, u, h.constants[1:])
	vec.Exp(decay, u)
	multiplyByPolynomial(value, decay, u, h.value)
	if h.derivative != nil && derivative != nil {
		multiplyByPolynomial(derivative, decay, u, h.derivative)
		return
	}
	for i := range derivative {
		if derivative[i] = 0; u[i] != 0 {
			derivative[i] = -decay[i] / u[i]
		}
	}
}

// multiplyByPolynomial sets dst to factor times the polynomial in u, by Horner's rule.
func multiplyByPolynomial(dst, factor, u, coefficients []float64) {
	sum := coefficients[:1]
	for k := 1; k < len(coefficients); k++ {
		vec.MulAdd(dst, sum, u, coefficients[k:k+1])
		sum = dst
	}
	vec.Mul(dst, sum, factor)
}

// A tabulatedProfile is a piecewise Chebyshev interpolant in ln s, on panels of width 1. The logarithms of C and of its
// derivative are analytic within pi of the real axis, so 14 nodes per panel leave only rounding error.
const (
	panelNodeCount    = 14
	firstPanel        = -30
	minLogCorrelation = -70 // the ln C beyond which the table ends
)

type panel [panelNodeCount]float64

// tabulatedProfile serves any nu. It writes C as a scale mixture of squared exponentials, E exp(-s e^-w / 2) with e^w ~ Gamma(nu, rate nu).
type tabulatedProfile struct {
	nu, logNormalizer float64
	value, derivative []panel
}

func newTabulatedProfile(nu float64) *tabulatedProfile {
	table := &tabulatedProfile{nu: nu}
	if nu > 10 { // the closed form would cancel
		table.logNormalizer = table.computeLogMixture(0, 0)
	} else {
		logGamma, _ := math.Lgamma(nu + 1)
		table.logNormalizer = logGamma + nu - (nu+1)*math.Log(nu)
	}
	for start := float64(firstPanel); table.computeLogMixture(math.Exp(start), 0) > minLogCorrelation || len(table.value) == 0; start++ {
		table.value, table.derivative = append(table.value, table.fitPanel(start, 0)), append(table.derivative, table.fitPanel(start, 1))
	}
	return table
}

// computeLogMixture returns ln E[e^(-shift w) exp(-s e^-w / 2)]. The integrand is log-concave and decays doubly
// exponentially, so the trapezoid rule from its mode outward is accurate to rounding error.
func (t *tabulatedProfile) computeLogMixture(s, shift float64) float64 {
	exponent := func(w float64) float64 { return -t.nu*expm1MinusX(w) - shift*w - s/2*math.Exp(-w) }
	power := t.nu - shift
	curvature := math.Hypot(power, math.Sqrt(2*t.nu)*math.Sqrt(s))
	mode := math.Log(power+curvature) - math.Log(2*t.nu)
	if power < 0 {
		mode = math.Log(s) - math.Log(curvature-power)
	}
	step, peak, sum := 0.6/math.Sqrt(curvature+6), exponent(mode), 1.0
	for _, direction := range []float64{-step, step} {
		for i, term := 1.0, 1.0; term > 1e-18; i++ {
			term = math.Exp(exponent(mode+i*direction) - peak)
			sum += term
		}
	}
	return peak + math.Log(sum*step) - t.logNormalizer
}

// expm1MinusX is e^w - 1 - w, without the cancellation that a large nu would magnify.
func expm1MinusX(w float64) float64 {
	if math.Abs(w) > 0.01 {
		return math.Expm1(w) - w
	}
	return w * w / 2 * (1 + w/3*(1+w/4*(1+w/5*(1+w/6*(1+w/7)))))
}

// fitPanel interpolates computeLogMixture for ln s from start to start+1.
func (t *tabulatedProfile) fitPanel(start, shift float64) (coefficients panel) {
	for i := range panelNodeCount {
		angle := math.Pi * (float64(i) + 0.5) / panelNodeCount
		f := t.computeLogMixture(math.Exp(start+(1+math.Cos(angle))/2), shift)
		for k := range coefficients {
			coefficients[k] += 2 * f * math.Cos(float64(k)*angle) / panelNodeCount
		}
	}
	return coefficients
}

// evaluate sums the Chebyshev series at z in [-1, 1] by Clenshaw's recurrence.
func (p *panel) evaluate(z float64) float64 {
	var b1, b2 float64
	for k := panelNodeCount - 1; k > 0; k-- {
		b1, b2 = p[k]-b2+2*z*b1, b1
	}
	return p[0]/2 - b2 + z*b1
}

func (t *tabulatedProfile) evaluate(value, derivative, s, logs []float64) {
	vec.Log(logs, s)
	t.interpolate(value, t.value, 0, 0, s, logs)
	if derivative == nil {
		return
	}
	atZero := math.Inf(-1)
	if t.nu > 1 {
		atZero = math.Log(t.nu / (t.nu - 1))
	}
	t.interpolate(derivative, t.derivative, 1, atZero, s, logs)
}

// interpolate sets dst to exp(computeLogMixture(s, shift)), given logs = ln s. Below the first panel it integrates directly.
func (t *tabulatedProfile) interpolate(dst []float64, panels []panel, shift, logAtZero float64, s, logs []float64) {
	for i, log := range logs {
		switch position := log - firstPanel; {
		case position >= float64(len(panels)):
			dst[i] = math.Inf(-1)
		case position >= 0:
			dst[i] = panels[int(position)].evaluate(2*(log-float64(int(position)+firstPanel)) - 1)
		case s[i] > 1e-290:
			dst[i] = t.computeLogMixture(s[i], shift)
		case s[i] >= 0:
			dst[i] = logAtZero
		default:
			dst[i] = math.NaN()
		}
	}
	vec.Exp(dst, dst)
}
