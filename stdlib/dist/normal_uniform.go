package dist

import (
	"cmp"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

type normal struct{ mean, sd float64 }

// Normal returns N(mean, sd^2).
func Normal(mean, sd float64) (Marginal, error) {
	return normal{mean, sd}, cmp.Or(checkFinite("mean", mean), checkPositive("sd", sd))
}

// NormalWithVariance returns N(mean, variance).
func NormalWithVariance(mean, variance float64) (Marginal, error) {
	return normal{mean, math.Sqrt(variance)}, cmp.Or(checkFinite("mean", mean), checkPositive("var", variance))
}

func (n normal) String() string                  { return formatDistribution("normal(%s, sd=%s)", n.mean, n.sd) }
func (n normal) Score(x float64) float64         { return (n.mean - x) / n.sd / n.sd }
func (n normal) CDF(x float64) float64           { return Phi((x - n.mean) / n.sd) }
func (n normal) Survival(x float64) float64      { return Phi((n.mean - x) / n.sd) }
func (n normal) Quantile(p float64) float64      { return n.mean + n.sd*PhiInverse(p) }
func (n normal) UpperQuantile(q float64) float64 { return n.mean - n.sd*PhiInverse(q) }
func (n normal) Mean() float64                   { return n.mean }
func (n normal) Variance() float64               { return n.sd * n.sd }
func (n normal) Entropy() float64                { return num.LogSqrtTwoPi + 0.5 + math.Log(n.sd) }

func (n normal) LogPDF(x float64) float64 {
	z := (x - n.mean) / n.sd
	return -z*z/2 - num.LogSqrtTwoPi - math.Log(n.sd)
}

func (n normal) computeQuantiles(dst, p []float64) {
	vec.NormalQuantile(dst, p)
	vec.Affine(dst, dst, n.sd, n.mean)
}

type lognormal struct{ log normal }

// Lognormal returns the distribution of exp(N(meanlog, sdlog^2)).
func Lognormal(meanlog, sdlog float64) (Marginal, error) {
	return lognormal{normal{meanlog, sdlog}}, cmp.Or(checkFinite("meanlog", meanlog), checkPositive("sdlog", sdlog))
}

// LognormalWithMoments returns the lognormal distribution that has the given mean and standard deviation.
func LognormalWithMoments(mean, sd float64) (Marginal, error) {
	if err := cmp.Or(checkPositive("mean", mean), checkPositive("sd", sd)); err != nil {
		return nil, err
	}
	variance := math.Log1p(sd / mean * sd / mean)
	return Lognormal(math.Log(mean)-variance/2, math.Sqrt(variance))
}

func (l lognormal) String() string {
	return formatDistribution("lognormal(meanlog=%s, sdlog=%s)", l.log.mean, l.log.sd)
}
func (l lognormal) Score(x float64) float64         { return (l.log.Score(math.Log(x)) - 1) / x }
func (l lognormal) CDF(x float64) float64           { return l.log.CDF(math.Log(max(x, 0))) }
func (l lognormal) Survival(x float64) float64      { return l.log.Survival(math.Log(max(x, 0))) }
func (l lognormal) Quantile(p float64) float64      { return math.Exp(l.log.Quantile(p)) }
func (l lognormal) UpperQuantile(q float64) float64 { return math.Exp(l.log.UpperQuantile(q)) }
func (l lognormal) Mean() float64                   { return math.Exp(l.log.mean + l.log.Variance()/2) }
func (l lognormal) Variance() float64               { return math.Expm1(l.log.Variance()) * l.Mean() * l.Mean() }
func (l lognormal) Entropy() float64                { return l.log.Entropy() + l.log.mean }

func (l lognormal) LogPDF(x float64) float64 {
	if x <= 0 {
		return math.Inf(-1)
	}
	return l.log.LogPDF(math.Log(x)) - math.Log(x)
}

func (l lognormal) computeQuantiles(dst, p []float64) {
	l.log.computeQuantiles(dst, p)
	vec.Exp(dst, dst)
}

type uniform struct{ lo, hi float64 }

// Uniform returns the uniform distribution on [lo, hi].
func Uniform(lo, hi float64) (Marginal, error) {
	if lo >= hi {
		return nil, fmt.Errorf("lo is %v and hi is %v; lo must be below hi", lo, hi)
	}
	return uniform{lo, hi}, cmp.Or(checkFinite("lo", lo), checkFinite("hi", hi), checkFinite("hi - lo", hi-lo))
}

func (u uniform) width() float64             { return u.hi - u.lo }
func (u uniform) String() string             { return formatDistribution("uniform(%s, %s)", u.lo, u.hi) }
func (u uniform) Score(float64) float64      { return 0 }
func (u uniform) CDF(x float64) float64      { return min(max((x-u.lo)/u.width(), 0), 1) }
func (u uniform) Survival(x float64) float64 { return min(max((u.hi-x)/u.width(), 0), 1) }
func (u uniform) Mean() float64              { return u.lo + u.width()/2 }
func (u uniform) Variance() float64          { return u.width() * u.width() / 12 }
func (u uniform) Entropy() float64           { return math.Log(u.width()) }

func (u uniform) Quantile(p float64) float64      { return u.twoSidedQuantile(p, 1-p) }
func (u uniform) UpperQuantile(q float64) float64 { return u.twoSidedQuantile(1-q, q) }

// twoSidedQuantile returns the quantile with lower-tail probability p and upper-tail probability q = 1 - p. It
// measures from the nearer bound, because lo + width can differ from hi in floating point.
func (u uniform) twoSidedQuantile(p, q float64) float64 {
	if p <= q {
		return u.lo + p*u.width()
	}
	return u.hi - q*u.width()
}

func (u uniform) computeQuantiles(dst, p []float64) {
	width := u.width()
	if u.lo+width > u.hi {
		width = math.Nextafter(width, 0)
	}
	vec.Affine(dst, p, width, u.lo)
}

func (u uniform) LogPDF(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x < u.lo || x > u.hi:
		return math.Inf(-1)
	}
	return -u.Entropy()
}
