package dist

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/num"
)

// The distributions in this file use gonum's regularized incomplete gamma and beta functions. Their quantiles come
// from invertCDF, which keeps its relative accuracy in both tails.

// minShape and maxShape bound the shape parameters for which those functions are accurate.
const minShape, maxShape = 1e-6, 1e6

func checkShape(name string, x float64) error {
	if x > maxShape {
		return fmt.Errorf("%s is %v, above the limit of 1e6 for a shape", name, x)
	}
	return checkMinShape(name, x)
}

func checkMinShape(name string, x float64) error {
	if x > 0 && x < minShape {
		return fmt.Errorf("%s is %v, below the limit of 1e-6 for a shape", name, x)
	}
	return checkPositive(name, x)
}

type gamma struct {
	distuv.Gamma
	logNorm float64
}

// Gamma returns the gamma distribution, whose density is proportional to x^(alpha-1) exp(-rate x).
func Gamma(alpha, rate float64) (Marginal, error) {
	g := gamma{distuv.Gamma{Alpha: alpha, Beta: rate}, lgamma(alpha) - math.Log(rate)}
	return &tabulated{Marginal: g}, cmp.Or(checkShape("shape", alpha), checkPositive("rate", rate))
}

// GammaWithScale is Gamma with the rate 1/scale.
func GammaWithScale(alpha, scale float64) (Marginal, error) {
	if err := checkPositive("scale", scale); err != nil {
		return nil, err
	}
	return Gamma(alpha, 1/scale)
}

func (g gamma) String() string { return formatDistribution("gamma(%s, rate=%s)", g.Alpha, g.Beta) }
func (g gamma) CDF(x float64) float64 {
	return evaluateTail(g.Gamma.CDF, x, math.MaxFloat64/max(g.Beta, 1), 0)
}
func (g gamma) Survival(x float64) float64 {
	return evaluateTail(g.Gamma.Survival, x, math.MaxFloat64/max(g.Beta, 1), 1)
}
func (g gamma) Quantile(p float64) float64      { return invertCDF(g, p, 1-p, 0, math.Inf(1)) }
func (g gamma) UpperQuantile(q float64) float64 { return invertCDF(g, 1-q, q, 0, math.Inf(1)) }

// evaluateTail calls the tail probability function tail only for x in (0, upper), because gonum may panic elsewhere.
// atZero is the function's value for x <= 0.
func evaluateTail(tail func(float64) float64, x, upper, atZero float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x <= 0:
		return atZero
	case x >= upper:
		return 1 - atZero
	}
	return tail(x)
}

func (g gamma) LogPDF(x float64) float64 {
	z := g.Beta * x
	if x < 0 || math.IsInf(z, 1) {
		return math.Inf(-1)
	}
	return xLogY(g.Alpha-1, z) - z - g.logNorm
}

func (g gamma) Score(x float64) float64 {
	if x <= 0 {
		return 0
	}
	return (g.Alpha-1)/x - g.Beta
}

func (g gamma) Entropy() float64 { return g.Alpha + g.logNorm + (1-g.Alpha)*mathext.Digamma(g.Alpha) }

type beta struct {
	distuv.Beta
	a, b, logNorm float64
}

// Beta returns the beta distribution on [0, 1], whose density is proportional to x^(a-1) (1-x)^(b-1).
func Beta(a, b float64) (Marginal, error) {
	if err := cmp.Or(checkShape("a", a), checkShape("b", b)); err != nil {
		return nil, err
	}
	return &tabulated{Marginal: beta{distuv.Beta{Alpha: a, Beta: b}, a, b, mathext.Lbeta(a, b)}, quantileError: 1e-13 * (a + b)}, nil
}

func (b beta) String() string                  { return formatDistribution("beta(%s, %s)", b.a, b.b) }
func (b beta) CDF(x float64) float64           { return evaluateTail(b.Beta.CDF, x, 1, 0) }
func (b beta) Quantile(p float64) float64      { return invertCDF(b, p, 1-p, 0, 1) }
func (b beta) UpperQuantile(q float64) float64 { return invertCDF(b, 1-q, q, 0, 1) }

func (b beta) Survival(x float64) float64 {
	if p := b.CDF(x); !(p > 0.9) {
		return 1 - p // gonum computes 1 - x first, which loses the precision of a small x
	}
	return b.Beta.Survival(x)
}

func (b beta) LogPDF(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x < 0 || x > 1:
		return math.Inf(-1)
	}
	return xLogY(b.a-1, x) + xLogY(b.b-1, 1-x) - b.logNorm
}

func (b beta) Score(x float64) float64 {
	if x <= 0 || x >= 1 {
		return 0
	}
	return (b.a-1)/x - (b.b-1)/(1-x)
}

type student struct{ dof, loc, scale, logNorm float64 }

// asymptoticDOF is the number of degrees of freedom from which a normal approximation replaces the incomplete beta function.
const asymptoticDOF = 1e5

// Student returns the distribution of loc + scale T, where T is Student's t with dof degrees of freedom.
func Student(dof, loc, scale float64) (Marginal, error) {
	if err := cmp.Or(checkMinShape("dof", dof), checkFinite("loc", loc), checkPositive("scale", scale)); err != nil {
		return nil, err
	}
	logNorm := num.LogSqrtTwoPi + 0.25/dof
	if dof < asymptoticDOF {
		logNorm = math.Log(dof)/2 + mathext.Lbeta(dof/2, 0.5)
	}
	return &tabulated{Marginal: student{dof, loc, scale, logNorm}}, nil
}

func (s student) String() string {
	if s.loc == 0 && s.scale == 1 {
		return formatDistribution("student(%s)", s.dof)
	}
	return formatDistribution("student(%s, loc=%s, scale=%s)", s.dof, s.loc, s.scale)
}

func (s student) standardize() student            { return student{s.dof, 0, 1, s.logNorm} }
func (s student) CDF(x float64) float64           { return s.upperTail((s.loc - x) / s.scale) }
func (s student) Survival(x float64) float64      { return s.upperTail((x - s.loc) / s.scale) }
func (s student) Quantile(p float64) float64      { return s.loc - s.scale*s.invertUpperTail(p) }
func (s student) UpperQuantile(q float64) float64 { return s.loc + s.scale*s.invertUpperTail(q) }
func (s student) Variance() float64               { return distuv.StudentsT{Sigma: s.scale, Nu: s.dof}.Variance() }

// logKernel returns ln(1 + t^2/dof), including where t^2 overflows.
func (s student) logKernel(t float64) float64 {
	if math.Abs(t) > 1e150 {
		return 2*math.Log(math.Abs(t)) - math.Log(s.dof)
	}
	return math.Log1p(t * t / s.dof)
}

// upperTail returns P(T > t) for the standardized variable T.
func (s student) upperTail(t float64) float64 {
	switch {
	case math.IsNaN(t):
		return t
	case t < 0:
		return 1 - s.upperTail(-t)
	case s.dof >= asymptoticDOF:
		return Phi(-math.Sqrt((s.dof - 0.5) * s.logKernel(t)))
	case t > 1e150:
		return math.Exp(-s.dof/2*s.logKernel(t)-s.logNorm) / math.Sqrt(s.dof)
	case t*t < min(s.dof, 4):
		return (1 - mathext.RegIncBeta(0.5, s.dof/2, t*t/(t*t+s.dof))) / 2
	}
	return mathext.RegIncBeta(s.dof/2, 0.5, s.dof/(t*t+s.dof)) / 2
}

// invertUpperTail returns the t with P(T > t) = q.
func (s student) invertUpperTail(q float64) float64 {
	switch {
	case q == 0.5:
		return 0
	case q > 0.5:
		return -s.invertUpperTail(1 - q)
	}
	return invertCDF(s.standardize(), 1-q, q, 0, math.Inf(1))
}

func (s student) LogPDF(x float64) float64 {
	return -(s.dof+1)/2*s.logKernel((x-s.loc)/s.scale) - s.logNorm - math.Log(s.scale)
}

func (s student) Score(x float64) float64 {
	t := (x - s.loc) / s.scale
	return -(s.dof + 1) / (s.dof/t + t) / s.scale
}

func (s student) Mean() float64 {
	if s.dof <= 1 {
		return math.NaN()
	}
	return s.loc
}

func (s student) Entropy() float64 {
	excess := 0.5 + 0.75/s.dof
	if s.dof < asymptoticDOF {
		excess = (s.dof + 1) / 2 * (mathext.Digamma((s.dof+1)/2) - mathext.Digamma(s.dof/2))
	}
	return excess + s.logNorm + math.Log(s.scale)
}
