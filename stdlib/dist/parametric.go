package dist

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Parametric is a marginal as a member of its family. It lists the parameters that a fit estimates, which exclude
// stated bounds. A parameter whose range is the real line is a location, and the next one is its scale.
type Parametric struct {
	Names  []string
	Values []float64
	Ranges []Range
	// Build returns the member of the family that has the given parameter values.
	Build func(values []float64) (Marginal, error)
}

// ParametricOf returns the family of m. It has no parameters if m is a Point, a uniform or loguniform distribution, or a mixture.
func ParametricOf(m Marginal) Parametric {
	location, positive := RealRange(), PositiveRange()
	newPair := func(build func(a, b float64) (Marginal, error), first, second string, a, b float64, firstRange Range) Parametric {
		return Parametric{[]string{first, second}, []float64{a, b}, []Range{firstRange, positive}, func(v []float64) (Marginal, error) { return build(v[0], v[1]) }}
	}
	switch m := unwrapTabulated(m).(type) {
	case normal:
		return newPair(Normal, "mean", "sd", m.mean, m.sd, location)
	case lognormal:
		return newPair(Lognormal, "meanlog", "sdlog", m.log.mean, m.log.sd, location)
	case gumbel:
		return newPair(Gumbel, "loc", "scale", m.Mu, m.Beta, location)
	case weibull:
		return newPair(Weibull, "shape", "scale", m.K, m.Lambda, positive)
	case gamma:
		return newPair(Gamma, "shape", "rate", m.Alpha, m.Beta, positive)
	case beta:
		return newPair(Beta, "a", "b", m.a, m.b, positive)
	case rescaled:
		family := ParametricOf(m.base)
		family.Build = func(v []float64) (Marginal, error) { return BetaBetween(v[0], v[1], m.bounds.lo, m.bounds.hi) }
		return family
	case exponential:
		return Parametric{[]string{"rate"}, []float64{m.rate}, []Range{positive}, func(v []float64) (Marginal, error) { return Exponential(v[0]) }}
	case student:
		return Parametric{[]string{"dof", "loc", "scale"}, []float64{m.dof, m.loc, m.scale}, []Range{positive, location, positive},
			func(v []float64) (Marginal, error) { return Student(v[0], v[1], v[2]) }}
	case triangular:
		return Parametric{[]string{"mode"}, []float64{m.mode}, []Range{{m.lo, m.hi}}, func(v []float64) (Marginal, error) { return Triangular(m.lo, v[0], m.hi) }}
	case *truncated:
		family := ParametricOf(m.base)
		buildBase := family.Build
		family.Build = func(values []float64) (Marginal, error) {
			base, err := buildBase(values)
			if err != nil {
				return nil, err
			}
			// A search must not follow the likelihood into tails in which each quantile takes a quadrature.
			const minMass = 1e-12
			if mass := min(base.Survival(m.lo), base.CDF(m.hi)); mass < minMass && mass < min(m.base.Survival(m.lo), m.base.CDF(m.hi))/2 {
				return nil, fmt.Errorf("%v has a probability below %v between the bounds", base, minMass)
			}
			return Truncate(base, m.lo, m.hi)
		}
		return family
	}
	return Parametric{}
}

// BuildUnconstrained is Build for parameters on the unconstrained scales of their ranges.
func (f Parametric) BuildUnconstrained(coordinates []float64) (Marginal, error) {
	values := make([]float64, len(f.Ranges))
	for a, r := range f.Ranges {
		values[a] = r.Constrain(coordinates[a])
	}
	return f.Build(values)
}

// QuantileModel returns the model x = Quantile(Phi(z)), whose inputs are z and then the unconstrained parameters. It is
// fast when consecutive points share their parameters. Its output is NaN where they define no distribution.
func (f Parametric) QuantileModel() model.Model { return &quantileModel{f} }

type quantileModel struct{ family Parametric }

func (m *quantileModel) Signature() model.Signature {
	return model.Signature{Name: "quantile", Inputs: append([]string{"z"}, m.family.Names...), Outputs: []string{"x"}}
}

func (*quantileModel) Traits() model.Traits { return model.Traits{} }

func (m *quantileModel) NewEvaluator() model.Evaluator { return &quantileEvaluator{family: m.family} }

// quantileEvaluator caches the family members at the two most recent parameter vectors, since a Markov chain
// alternates between its current and its proposed one.
type quantileEvaluator struct {
	family  Parametric
	members [2]*familyMember
	point   []float64
}

// familyMember is the marginal at one parameter vector; it is nil if there is none. neighbors is built on first use.
type familyMember struct {
	coordinates []float64
	marginal    Marginal
	neighbors   []centralDifference
}

// centralDifference holds the marginals at plus and minus step in one parameter.
type centralDifference struct {
	above, below Marginal
	step         float64
}

func (e *quantileEvaluator) getMember(coordinates []float64) *familyMember {
	for range e.members {
		if e.members[0] != nil && slices.Equal(e.members[0].coordinates, coordinates) {
			return e.members[0]
		}
		e.members[0], e.members[1] = e.members[1], e.members[0]
	}
	member := &familyMember{coordinates: slices.Clone(coordinates)}
	if marginal, err := e.family.BuildUnconstrained(coordinates); err == nil {
		member.marginal = marginal
	}
	e.members[0], e.members[1] = member, e.members[0]
	return member
}

func (e *quantileEvaluator) buildNeighbors(member *familyMember) {
	const relativeStep = 1e-5
	for a, r := range e.family.Ranges {
		difference := centralDifference{step: relativeStep}
		if !r.IsBounded() {
			difference.step *= math.Exp(member.coordinates[a+1])
		}
		build := func(offset float64) Marginal {
			shifted := slices.Clone(member.coordinates)
			shifted[a] += offset
			if marginal, err := e.family.BuildUnconstrained(shifted); err == nil {
				return marginal
			}
			return member.marginal
		}
		difference.above, difference.below = build(difference.step), build(-difference.step)
		member.neighbors = append(member.neighbors, difference)
	}
}

func (e *quantileEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (*quantileEvaluator) Cause(int) error { return nil }

func (e *quantileEvaluator) Jacobian(ctx context.Context, x, _, y, jacobian model.Block) error {
	z, parameters, n := x[0], x[1:], len(y[0])
	for lo, hi := 0, n; lo < n; lo, hi = hi, n {
		e.point = parameters.Point(e.point[:0], lo)
		for _, column := range parameters {
			for i := lo + 1; i < min(hi, len(column)); i++ {
				if column[i] != column[lo] {
					hi = i
				}
			}
		}
		member, scores := e.getMember(e.point), z
		if len(z) > 1 {
			scores = z[lo:hi]
		}
		for i := lo; i < hi; i++ {
			switch k := min(i-lo, len(scores)-1); {
			case member.marginal == nil:
				for _, column := range slices.Concat(y, jacobian) {
					column[i] = math.NaN()
				}
			case i > lo && scores[k] == scores[max(k-1, 0)]: // the rows of one group
				y[0][i] = y[0][i-1]
				for _, column := range jacobian {
					column[i] = column[i-1]
				}
			default:
				link := LinkOf(member.marginal)
				if y[0][i] = link.At(link.Mean + link.SD*scores[k]); jacobian != nil {
					e.differentiate(member, scores[k], y[0][i], jacobian, i)
				}
			}
		}
	}
	return ctx.Err()
}

// differentiate sets element i of each column of jacobian, by implicit differentiation of CDF(x) = Phi(z). It takes
// differences of the log probability of the nearer tail, which stay accurate far into it.
func (e *quantileEvaluator) differentiate(member *familyMember, z, x float64, jacobian model.Block, i int) {
	if member.neighbors == nil {
		e.buildNeighbors(member)
	}
	dxdz := math.Exp(normal{0, 1}.LogPDF(z) - member.marginal.LogPDF(x))
	millsRatio := Phi(-math.Abs(z)) / math.Exp(normal{0, 1}.LogPDF(z))
	jacobian[0][i] = dxdz
	for a, d := range member.neighbors {
		var ratio float64
		if z > 0 {
			ratio = d.above.Survival(x) / d.below.Survival(x)
		} else {
			ratio = d.below.CDF(x) / d.above.CDF(x)
		}
		jacobian[1+a][i] = math.Log(ratio) / (2 * d.step) * millsRatio * dxdz
	}
	for _, column := range jacobian {
		if !num.IsFinite(column[i]) && num.IsFinite(x) { // x has rounded to a bound of the support
			column[i] = 0
		}
	}
}
