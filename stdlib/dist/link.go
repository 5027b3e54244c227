package dist

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// Link expresses a variable as a transform of a latent Gaussian u ~ N(Mean, SD^2): the identity, exp(u) if Exp is set,
// or Base.Quantile(Phi(u)) if Base is set. SD is 0 for a Point.
type Link struct {
	Mean, SD float64
	Exp      bool
	Base     Marginal
	// NestedBy names the data column for each of whose values a nested variable is drawn anew.
	NestedBy string
}

// LinkOf returns the link of a marginal.
func LinkOf(m Marginal) Link {
	switch m := m.(type) {
	case normal:
		return Link{Mean: m.mean, SD: m.sd}
	case lognormal:
		return Link{Mean: m.log.mean, SD: m.log.sd, Exp: true}
	case Point:
		return Link{Mean: m.Value}
	case nested:
		link := LinkOf(m.Marginal)
		link.NestedBy = m.by
		return link
	case warped:
		return Link{Mean: m.gaussian.mean, SD: m.gaussian.sd, Base: m.base}
	}
	return Link{SD: 1, Base: m}
}

// IsIdentity reports whether the variable equals its latent Gaussian.
func (l Link) IsIdentity() bool { return !l.Exp && l.Base == nil }

// Label returns the name of a variable's latent Gaussian, such as ka, log ka or probit ka.
func (l Link) Label(name string) string {
	switch {
	case l.Exp:
		return "log " + name
	case l.Base != nil:
		return "probit " + name
	}
	return name
}

// Marginal returns the distribution of the variable, which is a Point if SD is 0: an unknown one, unless it is nested.
func (l Link) Marginal() Marginal {
	gaussian := normal{l.Mean, l.SD}
	switch {
	case l.SD == 0:
		return Point{Value: l.At(l.Mean), Unknown: l.NestedBy == ""}
	case l.NestedBy != "":
		return nested{Link{Mean: l.Mean, SD: l.SD, Exp: l.Exp}.Marginal(), l.NestedBy}
	case l.Exp:
		return lognormal{gaussian}
	case l.Base == nil:
		return gaussian
	case gaussian == normal{0, 1}:
		return l.Base
	}
	return warped{l.Base, gaussian}
}

// At returns the variable's value for the latent value u.
func (l Link) At(u float64) float64 {
	switch {
	case l.Exp:
		return math.Exp(u)
	case l.Base == nil:
		return u
	}
	if table, ok := l.Base.(*tabulated); ok {
		x := [1]float64{u}
		table.transformScores(x[:], x[:])
		return x[0]
	}
	return quantileAtScore(l.Base, u)
}

// Apply is the vectorized At. dst may alias u.
func (l Link) Apply(dst, u []float64) {
	if r, ok := l.Base.(rescaled); ok { // its base has a quantile table
		Link{Base: r.base}.Apply(dst, u)
		r.bounds.computeQuantiles(dst, dst)
		return
	}
	base, isUniform := l.Base.(uniform)
	table, isTabulated := l.Base.(*tabulated)
	switch {
	case l.Exp:
		vec.Exp(dst, u)
	case l.Base == nil:
		vec.Copy(dst, u)
	case isUniform:
		vec.NormalCDF(dst, u)
		base.computeQuantiles(dst, dst)
	case isTabulated:
		table.transformScores(dst, u)
	default:
		for i := range dst {
			dst[i] = l.At(u[min(i, len(u)-1)])
		}
	}
}

// Invert returns the latent value for the variable's value x. It uses the nearer tail, for accuracy.
func (l Link) Invert(x float64) float64 {
	switch {
	case l.Exp:
		return math.Log(x)
	case l.Base == nil:
		return x
	}
	if p := l.Base.CDF(x); p < 0.5 {
		return PhiInverse(p)
	}
	return -PhiInverse(l.Base.Survival(x))
}

// Derivative returns dx/du, given both u and x = At(u).
func (l Link) Derivative(u, x float64) float64 {
	switch {
	case l.Exp:
		return x
	case l.Base == nil:
		return 1
	}
	return math.Exp(normal{0, 1}.LogPDF(u) - l.Base.LogPDF(x))
}

// Model returns the transform as a model of one input and one output.
func (l Link) Model() model.Model {
	return &model.Formula{
		Names:    model.Signature{Name: "link", Inputs: []string{"u"}, Outputs: []string{"x"}},
		IsLinear: l.IsIdentity(),
		Run: func(u, _, x, derivative model.Block) {
			l.Apply(x[0], u[0])
			if derivative == nil {
				return
			}
			for i, value := range x[0] {
				derivative[0][i] = l.Derivative(u[0][min(i, len(u[0])-1)], value)
			}
		},
	}
}
