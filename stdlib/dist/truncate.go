package dist

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// truncated is a distribution conditioned on [lo, hi]. Probabilities of the base are scaled by exp(-logUnit), where
// logUnit is 0 unless they would underflow.
type truncated struct {
	base                 Marginal
	lo, hi               float64
	lowerTail, upperTail float64 // the base's probability below lo and above hi
	mass, logUnit        float64
	logMass              float64
	// illConditioned is true if the interval is too far into a tail, or too narrow, for the base's quantile to resolve.
	illConditioned          bool
	mean, variance, entropy func() float64
}

// minTailProbability is the probability below which derived quantities lose precision to underflow.
const minTailProbability = 1e-250

// Truncate returns the distribution of m conditioned on [lo, hi]; either bound may be infinite. It stays accurate for
// intervals that are narrow or far into a tail.
func Truncate(m Marginal, lo, hi float64) (Marginal, error) {
	if !(lo < hi) {
		return nil, fmt.Errorf("lo is %v and hi is %v; lo must be below hi", lo, hi)
	}
	if _, isPoint := m.(Point); isPoint {
		return nil, fmt.Errorf("%v is constant, so it cannot be truncated", m)
	}
	supportLo, supportHi := m.Quantile(0), m.Quantile(1)
	if lo <= supportLo && hi >= supportHi {
		return m, nil
	}
	t := &truncated{base: m, lo: max(lo, supportLo), hi: min(hi, supportHi)}
	if inner, ok := unwrapTabulated(m).(*truncated); ok {
		t.base = inner.base
	}
	t.lowerTail, t.upperTail = t.base.CDF(t.lo), t.base.Survival(t.hi)
	tail := min(t.base.Survival(t.lo), t.base.CDF(t.hi))
	if tail < minTailProbability {
		t.logUnit = t.base.LogPDF(t.innerEndpoint(t.lo, t.hi))
	}
	t.mass = t.computeBaseMass(t.lo, t.hi)
	t.logMass, t.illConditioned = math.Log(t.mass)+t.logUnit, tail < minTailProbability || t.mass < 1e-3*tail
	if !num.IsFinite(t.logMass) || t.logUnit < -1e9 {
		return nil, fmt.Errorf("%v has no probability, or too little to represent, between %s", m, formatDistribution("lo = %s and hi = %s", lo, hi))
	}
	result := &tabulated{Marginal: t}
	base, isTabulated := t.base.(*tabulated)
	if isTabulated {
		result.quantileError = base.quantileError
	}
	if (!isTabulated || base.vectorQuantile != nil) && t.mass > 1e-3 && !t.illConditioned {
		result.vectorQuantile = t.computeQuantiles
	}
	t.mean = sync.OnceValue(func() float64 { return computeExpectation(result, func(x float64) float64 { return x }) })
	t.entropy = sync.OnceValue(func() float64 { return -computeExpectation(result, t.LogPDF) })
	t.variance = sync.OnceValue(func() float64 {
		mean := t.mean()
		if !num.IsFinite(mean) {
			return math.Abs(mean)
		}
		return computeExpectation(result, func(x float64) float64 { return (x - mean) * (x - mean) })
	})
	return result, nil
}

// Truncated truncates each variable to an interval. lo and hi have one value per variable, or one value for all.
func (l *Law) Truncated(lo, hi []float64) (_ *Law, err error) {
	if l.corr != nil {
		return nil, errors.New("the variables are correlated; truncate each one, and then correlate them with joint(..., corr=)")
	}
	if !slices.Contains([]int{1, l.Dim()}, len(lo)) || !slices.Contains([]int{1, l.Dim()}, len(hi)) {
		return nil, fmt.Errorf("lo and hi have %d and %d values, but the distribution has %d variables", len(lo), len(hi), l.Dim())
	}
	result := &Law{names: l.names, marginals: make([]Marginal, l.Dim()), family: l.family}
	for j, marginal := range l.marginals {
		if j > 0 && marginal == l.marginals[j-1] && len(lo) == 1 && len(hi) == 1 {
			result.marginals[j] = result.marginals[j-1]
		} else if result.marginals[j], err = Truncate(marginal, lo[min(j, len(lo)-1)], hi[min(j, len(hi)-1)]); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (t *truncated) String() string {
	text := "truncate(" + t.base.String()
	if t.lo > t.base.Quantile(0) {
		text += formatDistribution(", lo=%s", t.lo)
	}
	if t.hi < t.base.Quantile(1) {
		text += formatDistribution(", hi=%s", t.hi)
	}
	return text + ")"
}

// innerEndpoint returns the endpoint of a tail interval [a, b] that is nearer to the base's median.
func (t *truncated) innerEndpoint(a, b float64) float64 {
	if t.lowerTail > t.upperTail {
		return a
	}
	return b
}

// computeBaseMass returns the base's scaled probability of [a, b]: as a difference in the nearer tail if that loses at
// most three digits to cancellation, and otherwise by quadrature of the density.
func (t *truncated) computeBaseMass(a, b float64) float64 {
	if !(a < b) {
		return 0
	}
	density := func(x float64) float64 { return math.Exp(t.base.LogPDF(x) - t.logUnit) }
	if t.logUnit != 0 {
		return quadrature.IntegrateTail(density, t.innerEndpoint(a, b), t.innerEndpoint(b, a), 1/math.Abs(t.base.Score(t.innerEndpoint(a, b))))
	}
	outer, inner := t.base.CDF(b), t.base.CDF(a)
	if inner > 0.5 {
		outer, inner = t.base.Survival(a), t.base.Survival(b)
	}
	if outer-inner >= 1e-3*outer || !num.IsFinite(b-a) {
		return outer - inner
	}
	estimate, _ := quadrature.IntegratePanel(density, a, b)
	return quadrature.RefinePanel(density, a, b, estimate, max(1e-12*estimate, 1e-300), 8)
}

func (t *truncated) Score(x float64) float64         { return t.base.Score(x) }
func (t *truncated) CDF(x float64) float64           { return t.computeProbability(t.lo, min(x, t.hi)) }
func (t *truncated) Survival(x float64) float64      { return t.computeProbability(max(x, t.lo), t.hi) }
func (t *truncated) Quantile(p float64) float64      { return t.twoSidedQuantile(p, 1-p) }
func (t *truncated) UpperQuantile(q float64) float64 { return t.twoSidedQuantile(1-q, q) }
func (t *truncated) Mean() float64                   { return t.mean() }
func (t *truncated) Variance() float64               { return t.variance() }
func (t *truncated) Entropy() float64                { return t.entropy() }

func (t *truncated) computeProbability(a, b float64) float64 {
	if math.IsNaN(a) || math.IsNaN(b) {
		return math.NaN()
	}
	return min(t.computeBaseMass(a, b)/t.mass, 1)
}

func (t *truncated) LogPDF(x float64) float64 {
	if x < t.lo || x > t.hi {
		return math.Inf(-1)
	}
	return t.base.LogPDF(x) - t.logMass
}

// twoSidedQuantile returns the quantile with lower-tail probability p and upper-tail probability q = 1 - p.
func (t *truncated) twoSidedQuantile(p, q float64) float64 {
	if t.illConditioned || !(p > 0 && q > 0) {
		return invertCDF(t, p, q, t.lo, t.hi)
	}
	below, above := t.lowerTail+p*t.mass, t.upperTail+q*t.mass
	if below < above {
		return t.refineQuantile(t.base.Quantile(below), p, q)
	}
	return t.refineQuantile(t.base.UpperQuantile(above), p, q)
}

// refineQuantile clamps x to [lo, hi], or recomputes it by invertCDF where it is too near a bound for the base's
// quantile to resolve.
func (t *truncated) refineQuantile(x, p, q float64) float64 {
	if p*t.mass < 1e-4*min(t.lowerTail, 1-t.lowerTail) || q*t.mass < 1e-4*min(t.upperTail, 1-t.upperTail) {
		return invertCDF(t, p, q, t.lo, t.hi)
	}
	return min(max(x, t.lo), t.hi)
}

func (t *truncated) computeQuantiles(dst, p []float64) {
	vec.Affine(dst, p, t.mass, t.lowerTail)
	vec.Min(dst, dst, []float64{1 - 0x1p-53})
	Quantiles(t.base, dst, dst)
	clamp(dst, t.lo, t.hi)
}
