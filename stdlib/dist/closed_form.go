package dist

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// The distributions in this file have closed-form quantiles. They use gonum's methods where those are accurate in both tails.

type triangular struct {
	distuv.Triangle
	lo, mode, hi float64
}

// Triangular returns the distribution whose density increases linearly from lo to mode and decreases linearly to hi.
func Triangular(lo, mode, hi float64) (Marginal, error) {
	if _, err := Uniform(lo, hi); err != nil {
		return nil, err
	}
	if !(lo <= mode && mode <= hi) {
		return nil, fmt.Errorf("mode is %v; it must lie between lo and hi, %v and %v", mode, lo, hi)
	}
	t := triangular{distuv.NewTriangle(lo, hi, mode, nil), lo, mode, hi}
	return &tabulated{Marginal: t, vectorQuantile: t.computeQuantiles}, nil
}

func (t triangular) String() string {
	return formatDistribution("triangular(%s, %s, %s)", t.lo, t.mode, t.hi)
}
func (t triangular) reflect() triangular             { return triangular{lo: -t.hi, mode: -t.mode, hi: -t.lo} }
func (t triangular) Survival(x float64) float64      { return t.reflect().CDF(-x) }
func (t triangular) UpperQuantile(q float64) float64 { return -t.reflect().Quantile(q) }

// splitAtMode returns the width of the support and the probability on each side of the mode.
func (t triangular) splitAtMode() (width, left, right float64) {
	width = t.hi - t.lo
	return width, (t.mode - t.lo) / width, (t.hi - t.mode) / width
}

func (t triangular) LogPDF(x float64) float64 {
	relativeDensity := 1.0
	if x < t.mode {
		relativeDensity = (x - t.lo) / (t.mode - t.lo)
	} else if x != t.mode {
		relativeDensity = (t.hi - x) / (t.hi - t.mode)
	}
	return math.Log(2 * max(relativeDensity, 0) / (t.hi - t.lo))
}

func (t triangular) Score(x float64) float64 {
	switch {
	case x <= t.lo || x >= t.hi || x == t.mode:
		return 0
	case x < t.mode:
		return 1 / (x - t.lo)
	}
	return 1 / (x - t.hi)
}

func (t triangular) CDF(x float64) float64 {
	width, left, _ := t.splitAtMode()
	switch {
	case x <= t.lo:
		return 0
	case x >= t.hi:
		return 1
	case x <= t.mode:
		return (x - t.lo) / width * ((x - t.lo) / (t.mode - t.lo))
	}
	return left + (x-t.mode)/width*(1+(t.hi-x)/(t.hi-t.mode))
}

func (t triangular) Quantile(p float64) float64 {
	width, left, right := t.splitAtMode()
	switch {
	case p == 1:
		return t.hi
	case p <= left:
		return t.lo + width*math.Sqrt(p*left)
	}
	return min(t.mode+width*(p-left)/(1+math.Sqrt((1-p)/right)), t.hi)
}

func (t triangular) Variance() float64 {
	width, left, right := t.splitAtMode()
	return width * width * (1 - left*right) / 18
}

func (t triangular) computeQuantiles(dst, p []float64) {
	width, left, right := t.splitAtMode()
	for i, u := range p[:len(dst)] {
		// Branch-free form: both sides' square roots are evaluated, each clamped to its value at the mode.
		dst[i] = math.Sqrt(min(u, left)*left) - math.Sqrt(min(1-u, right)*right)
	}
	vec.Affine(dst, dst, width, t.hi-width*left)
	clamp(dst, t.lo, t.hi)
}

type gumbel struct{ distuv.GumbelRight }

// Gumbel returns the Gumbel distribution of maxima, whose CDF is exp(-exp(-(x-loc)/scale)).
func Gumbel(loc, scale float64) (Marginal, error) {
	g := gumbel{distuv.GumbelRight{Mu: loc, Beta: scale}}
	return &tabulated{Marginal: g, vectorQuantile: g.computeQuantiles}, cmp.Or(checkFinite("loc", loc), checkPositive("scale", scale))
}

func (g gumbel) String() string                   { return formatDistribution("gumbel(%s, %s)", g.Mu, g.Beta) }
func (g gumbel) negativeLogCDF(x float64) float64 { return math.Exp((g.Mu - x) / g.Beta) }
func (g gumbel) Score(x float64) float64          { return (g.negativeLogCDF(x) - 1) / g.Beta }
func (g gumbel) Survival(x float64) float64       { return -math.Expm1(-g.negativeLogCDF(x)) }
func (g gumbel) Quantile(p float64) float64       { return g.Mu - g.Beta*math.Log(-math.Log(p)) }
func (g gumbel) UpperQuantile(q float64) float64  { return g.Mu - g.Beta*math.Log(-math.Log1p(-q)) }

func (g gumbel) LogPDF(x float64) float64 {
	if math.IsInf(x, 0) {
		return math.Inf(-1)
	}
	return g.LogProb(x)
}

func (g gumbel) computeQuantiles(dst, p []float64) {
	vec.Log(dst, p)
	vec.Neg(dst, dst)
	vec.Log(dst, dst)
	vec.Affine(dst, dst, -g.Beta, g.Mu)
}

type weibull struct{ distuv.Weibull }

// Weibull returns the distribution whose survival function is exp(-(x/scale)^shape).
func Weibull(shape, scale float64) (Marginal, error) {
	w := weibull{distuv.Weibull{K: shape, Lambda: scale}}
	return &tabulated{Marginal: w, vectorQuantile: w.computeQuantiles}, cmp.Or(checkMinShape("shape", shape), checkPositive("scale", scale))
}

func (w weibull) String() string { return formatDistribution("weibull(%s, %s)", w.K, w.Lambda) }
func (w weibull) invertHazard(hazard float64) float64 {
	return w.Lambda * math.Pow(math.Abs(hazard), 1/w.K)
}
func (w weibull) Quantile(p float64) float64      { return w.invertHazard(math.Log1p(-p)) }
func (w weibull) UpperQuantile(q float64) float64 { return w.invertHazard(math.Log(q)) }

func (w weibull) Score(x float64) float64 {
	if x <= 0 {
		return 0
	}
	return w.ScoreInput(x)
}

func (w weibull) LogPDF(x float64) float64 {
	if x < 0 || math.IsInf(x, 1) {
		return math.Inf(-1)
	}
	z := x / w.Lambda
	return math.Log(w.K/w.Lambda) + xLogY(w.K-1, z) - math.Pow(z, w.K)
}

// Variance is mean^2 (exp(d) - 1) with d = lgamma(1+2/K) - 2 lgamma(1+1/K). For a shape K above 1000 that difference
// suffers cancellation, so d is summed from its Taylor series in 1/K.
func (w weibull) Variance() float64 {
	h := 1 / w.K
	d := lgamma(1+2*h) - 2*lgamma(1+h)
	if h < 1e-3 {
		d = 0
		for k := 2.0; k <= 6; k++ {
			d += mathext.Zeta(k, 1) * math.Pow(-h, k) * (math.Exp2(k) - 2) / k
		}
	}
	return w.Mean() * w.Mean() * math.Expm1(d)
}

func (w weibull) computeQuantiles(dst, p []float64) {
	vec.Affine(dst, p, -1, 1) // exact for uniform variates, which are multiples of 2^-53
	vec.Log(dst, dst)
	vec.Abs(dst, dst)
	vec.Pow(dst, dst, []float64{1 / w.K})
	vec.Affine(dst, dst, w.Lambda, 0)
}

func lgamma(x float64) float64 {
	y, _ := math.Lgamma(x)
	return y
}

// xLogY returns x ln y, and 0 if x is 0.
func xLogY(x, y float64) float64 {
	if x == 0 {
		return 0
	}
	return x * math.Log(y)
}

func clamp(values []float64, lo, hi float64) {
	vec.Max(values, values, []float64{lo})
	vec.Min(values, values, []float64{hi})
}
