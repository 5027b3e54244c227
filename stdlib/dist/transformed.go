package dist

import (
	"cmp"
	"math"
)

// exponential is the Weibull distribution of shape 1, as a family of its own.
type exponential struct {
	Marginal
	rate float64
}

// Exponential returns the distribution whose density is rate exp(-rate x).
func Exponential(rate float64) (Marginal, error) {
	if err := checkPositive("rate", rate); err != nil {
		return nil, err
	}
	base, err := Weibull(1, 1/rate)
	return exponential{base, rate}, err
}

// ExponentialWithScale returns the exponential distribution whose mean is scale.
func ExponentialWithScale(scale float64) (Marginal, error) {
	if err := checkPositive("scale", scale); err != nil {
		return nil, err
	}
	return Exponential(1 / scale)
}

func (e exponential) String() string                    { return formatDistribution("exponential(rate=%s)", e.rate) }
func (e exponential) computeQuantiles(dst, p []float64) { Quantiles(e.Marginal, dst, p) }

type loguniform struct {
	lo, hi   float64
	logRatio float64
}

// Loguniform returns the distribution on [lo, hi] whose logarithm is uniform.
func Loguniform(lo, hi float64) (Marginal, error) {
	_, orderErr := Uniform(lo, hi)
	logRatio := math.Log1p((hi - lo) / lo)
	return loguniform{lo, hi, logRatio}, cmp.Or(checkPositive("lo", lo), orderErr, checkFinite("hi / lo", logRatio))
}

func (l loguniform) String() string          { return formatDistribution("loguniform(%s, %s)", l.lo, l.hi) }
func (l loguniform) clamp(x float64) float64 { return min(max(x, l.lo), l.hi) }
func (l loguniform) Score(x float64) float64 { return -1 / l.clamp(x) }
func (l loguniform) Mean() float64           { return (l.hi - l.lo) / l.logRatio }
func (l loguniform) Entropy() float64        { return math.Log(l.lo) + l.logRatio/2 + math.Log(l.logRatio) }

func (l loguniform) CDF(x float64) float64 { return math.Log1p((l.clamp(x)-l.lo)/l.lo) / l.logRatio }
func (l loguniform) Survival(x float64) float64 {
	return math.Log1p((l.hi-l.clamp(x))/l.clamp(x)) / l.logRatio
}

func (l loguniform) Quantile(p float64) float64      { return l.twoSidedQuantile(p, 1-p) }
func (l loguniform) UpperQuantile(q float64) float64 { return l.twoSidedQuantile(1-q, q) }

// twoSidedQuantile measures from the nearer bound, as uniform's does.
func (l loguniform) twoSidedQuantile(p, q float64) float64 {
	if p <= q {
		return l.lo * math.Exp(p*l.logRatio)
	}
	return l.hi * math.Exp(-q*l.logRatio)
}

// Variance is the squared mean times h coth h - 1, where h is half of logRatio. For a small h that needs its series.
func (l loguniform) Variance() float64 {
	h := l.logRatio / 2
	excess := h/math.Tanh(h) - 1
	if h < 0.02 {
		excess = h * h * (1.0/3 - h*h*(1.0/45-h*h*2/945))
	}
	return l.Mean() * l.Mean() * excess
}

func (l loguniform) LogPDF(x float64) float64 {
	if x < l.lo || x > l.hi {
		return math.Inf(-1)
	}
	return -math.Log(x) - math.Log(l.logRatio)
}

// rescaled is a distribution on [0, 1] mapped linearly to the support of bounds.
type rescaled struct {
	base   Marginal
	bounds uniform
}

// BetaBetween returns the beta distribution mapped linearly to [lo, hi].
func BetaBetween(a, b, lo, hi float64) (Marginal, error) {
	base, err := Beta(a, b)
	if _, boundsErr := Uniform(lo, hi); err != nil || boundsErr != nil || lo == 0 && hi == 1 {
		return base, cmp.Or(err, boundsErr)
	}
	return rescaled{base, uniform{lo, hi}}, nil
}

func (r rescaled) String() string {
	shapes := unwrapTabulated(r.base).(beta)
	return formatDistribution("beta(%s, %s, lo=%s, hi=%s)", shapes.a, shapes.b, r.bounds.lo, r.bounds.hi)
}

func (r rescaled) standardize(x float64) float64 { return (x - r.bounds.lo) / r.bounds.width() }
func (r rescaled) LogPDF(x float64) float64 {
	return r.base.LogPDF(r.standardize(x)) - r.bounds.Entropy()
}
func (r rescaled) Score(x float64) float64         { return r.base.Score(r.standardize(x)) / r.bounds.width() }
func (r rescaled) CDF(x float64) float64           { return r.base.CDF(r.standardize(x)) }
func (r rescaled) Survival(x float64) float64      { return r.base.Survival(r.standardize(x)) }
func (r rescaled) Quantile(p float64) float64      { return r.bounds.Quantile(r.base.Quantile(p)) }
func (r rescaled) UpperQuantile(q float64) float64 { return r.bounds.Quantile(r.base.UpperQuantile(q)) }
func (r rescaled) Mean() float64                   { return r.bounds.Quantile(r.base.Mean()) }
func (r rescaled) Variance() float64               { return r.base.Variance() * r.bounds.width() * r.bounds.width() }
func (r rescaled) Entropy() float64                { return r.base.Entropy() + r.bounds.Entropy() }

func (r rescaled) computeQuantiles(dst, p []float64) {
	Quantiles(r.base, dst, p)
	r.bounds.computeQuantiles(dst, dst)
}
