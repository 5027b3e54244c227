package dist

import (
	"math"
)

// warped is a distribution whose latent Gaussian has a fitted mean and sd. It has the support of base, but another shape.
type warped struct {
	base     Marginal
	gaussian normal
}

func (w warped) String() string {
	return w.base.String() + formatDistribution(" with its probit moved to normal(%s, sd=%s)", w.gaussian.mean, w.gaussian.sd)
}
func (w warped) CDF(x float64) float64           { return w.gaussian.CDF(LinkOf(w).Invert(x)) }
func (w warped) Survival(x float64) float64      { return w.gaussian.Survival(LinkOf(w).Invert(x)) }
func (w warped) Quantile(p float64) float64      { return LinkOf(w).At(w.gaussian.Quantile(p)) }
func (w warped) UpperQuantile(q float64) float64 { return LinkOf(w).At(w.gaussian.UpperQuantile(q)) }
func (w warped) Mean() float64                   { return computeExpectation(w, func(x float64) float64 { return x }) }

func (w warped) computeQuantiles(dst, p []float64) {
	w.gaussian.computeQuantiles(dst, p)
	LinkOf(w).Apply(dst, dst)
}

func (w warped) LogPDF(x float64) float64 {
	u := LinkOf(w).Invert(x)
	if math.IsInf(u, 0) {
		return math.Inf(-1)
	}
	return w.logPDFWithLatent(u, x)
}

func (w warped) logPDFWithLatent(u, x float64) float64 {
	return w.gaussian.LogPDF(u) - normal{0, 1}.LogPDF(u) + w.base.LogPDF(x)
}

func (w warped) Score(x float64) float64 {
	link := LinkOf(w)
	u := link.Invert(x)
	return (w.gaussian.Score(u)+u)/link.Derivative(u, x) + w.base.Score(x)
}

func (w warped) Variance() float64 {
	mean := w.Mean()
	return computeExpectation(w, func(x float64) float64 { return (x - mean) * (x - mean) })
}

func (w warped) Entropy() float64 {
	return -integrateOverScore(w, func(z, x float64) float64 { return w.logPDFWithLatent(w.gaussian.mean+w.gaussian.sd*z, x) })
}
