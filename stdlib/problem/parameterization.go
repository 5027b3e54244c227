package problem

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Parameterization restates a problem so that its whole distribution is one Gaussian vector u for each unit, and
// everything else that is estimated is an unbounded element of u without variance.
//
// The elements of Source's u come first. A bounded unknown is on the unconstrained scale of its range. An input with a
// parametric family is Quantile(Phi(z)), where its element z is standard normal. After them come the unconstrained
// parameters of those families, and the second and later levels of the nested inputs.
type Parameterization struct {
	// Problem differs from Source in Latent, Covariates, Free, Mean, SD, Random and Factor.
	*Problem
	Source *Problem
	// Owners has, for each element, the element of Source's u to which it belongs.
	Owners []int
	// Ranges maps each element without variance to the user's units. It is the real line for the others.
	Ranges []dist.Range
	// families and firstExtra have, for each element of Source's u, its family and the index of its first added element.
	families   []dist.Parametric
	firstExtra []int
}

// Parameterize returns the parameterization of p. Its Problem is p itself unless an input is nested, is a bounded
// unknown or has shape parameters.
func (p *Problem) Parameterize() (*Parameterization, error) {
	n, expanded := len(p.Mean), *p
	q := &Parameterization{Problem: &expanded, Source: p, families: make([]dist.Parametric, n), firstExtra: make([]int, n)}
	q.Free, q.Mean, q.SD, q.Random, q.Covariates = slices.Clone(p.Free), slices.Clone(p.Mean), slices.Clone(p.SD), slices.Clone(p.Random), slices.Clone(p.Covariates)
	signature := p.Latent.Signature()
	signature.Inputs, signature.Covariates = slices.Clone(signature.Inputs), slices.Clone(signature.Covariates)
	for i := range n {
		point, _ := p.Law.Marginals()[p.Free[i]].(dist.Point)
		q.Owners, q.Ranges, q.Mean[i] = append(q.Owners, i), append(q.Ranges, point.Range()), point.Range().Unconstrain(p.Mean[i])
	}
	addElement := func(owner int, label string, mean, sd float64, r dist.Range) {
		if sd > 0 {
			q.Random = append(q.Random, len(q.Mean))
		}
		q.Owners, q.Free, signature.Inputs = append(q.Owners, owner), append(q.Free, p.Free[owner]), append(signature.Inputs, label)
		q.Mean, q.SD, q.Ranges = append(q.Mean, r.Unconstrain(mean)), append(q.SD, sd), append(q.Ranges, r)
	}
	for i := range n {
		if q.firstExtra[i] = len(q.Mean); p.LinkAt(i).Base != nil {
			q.families[i] = dist.ParametricOf(p.Law.Marginals()[p.Free[i]])
		}
		for a, name := range q.families[i].Names {
			addElement(i, name+" "+p.InputName(i), q.families[i].Values[a], 0, q.families[i].Ranges[a])
		}
		levels := p.NestedLevels(p.Free[i])
		for level, count := 1, 1+slices.Max(append([]int{0}, levels...)); level < count; level++ {
			if err := num.CheckSize(p.Rows, len(q.Covariates)+1); err != nil {
				return nil, err
			}
			label, indicator := fmt.Sprintf("%s at level %d", signature.Inputs[i], level), make([]float64, p.Rows)
			for row := range indicator {
				if levels[row] == level {
					indicator[row] = 1
				}
			}
			addElement(i, label, p.Mean[i], p.SD[i], dist.RealRange())
			q.Covariates, signature.Covariates = append(q.Covariates, indicator), append(signature.Covariates, label)
		}
	}
	if len(q.Mean) == n && !slices.ContainsFunc(q.Ranges, dist.Range.IsBounded) {
		q.Problem = p
		return q, nil
	}
	if r := len(p.Random); len(q.Random) > r {
		q.Factor = mat.NewDense(len(q.Random), len(q.Random), nil)
		q.Factor.Copy(p.Factor)
		for a := r; a < len(q.Random); a++ {
			q.Factor.Set(a, a, q.SD[q.Random[a]])
		}
	}
	return q, q.compile(signature)
}

// ListExtraElements returns the added elements that belong to element i of Source's u: its shape parameters in order,
// or its further levels.
func (q *Parameterization) ListExtraElements(i int) (elements []int) {
	for e := q.firstExtra[i]; e < len(q.Owners) && q.Owners[e] == i; e++ {
		elements = append(elements, e)
	}
	return elements
}

func (q *Parameterization) compile(signature model.Signature) error {
	b := tape.NewBuilder(len(q.Mean), len(signature.Covariates))
	u, indicators := b.Inputs(), b.Covariates()[len(q.Source.Latent.Signature().Covariates):]
	x := make([]tape.Node, len(q.Source.Mean))
	for i := range x {
		extra := u[q.firstExtra[i] : q.firstExtra[i]+len(q.ListExtraElements(i))]
		switch {
		case q.Ranges[i].IsBounded():
			x[i] = b.Call(newRangeModel(q.Ranges[i]), u[i:i+1], nil)[0]
		case q.families[i].Names != nil:
			x[i] = b.Call(q.families[i].QuantileModel(), slices.Concat(u[i:i+1], extra), nil)[0]
		default:
			selected := u[i]
			for _, level := range extra {
				selected, indicators = b.Apply(tape.Add, selected, b.Apply(tape.Mul, indicators[0], b.Apply(tape.Sub, level, u[i]))), indicators[1:]
			}
			x[i] = applyLink(b, q.LinkAt(i), selected)
		}
	}
	latent, err := q.Source.compileLatent(b, signature, x)
	if err == nil {
		q.Latent = model.WithScale(latent, q.SD)
	}
	return err
}

func newRangeModel(r dist.Range) model.Model {
	return &model.Formula{
		Names: model.Signature{Name: "bound", Inputs: []string{"v"}, Outputs: []string{"x"}},
		Run: func(v, _, x, derivative model.Block) {
			last, value, jacobianEntry := math.NaN(), 0.0, 0.0
			for i := range x[0] {
				if coordinate := v[0][min(i, len(v[0])-1)]; coordinate != last {
					last, value, jacobianEntry = coordinate, r.Constrain(coordinate), r.Derivative(coordinate)
				}
				if x[0][i] = value; derivative != nil {
					derivative[0][i] = jacobianEntry
				}
			}
		},
	}
}

// MarginalAt returns the distribution of element i of Source's u in the user's units, given the mean of all the
// elements and the sd of element i.
func (q *Parameterization) MarginalAt(i int, mean []float64, sd float64) (dist.Marginal, error) {
	part, link := q.Law.Marginals()[q.Free[i]], q.LinkAt(i)
	switch point, isPoint := part.(dist.Point); {
	case isPoint:
		point.Value = q.Ranges[i].Constrain(mean[i])
		return point, nil
	case q.families[i].Names != nil:
		return q.families[i].BuildUnconstrained(mean[q.firstExtra[i]:])
	case link.Base != nil:
		return part, nil
	}
	link.Mean, link.SD = mean[i], sd
	return link.Marginal(), nil
}

// DistributionAt returns the distribution of the model's inputs, in the user's units, if u were N(mean, cov).
func (q *Parameterization) DistributionAt(mean []float64, cov *mat.SymDense) (*dist.Law, error) {
	n := len(q.Source.Mean)
	moved, err := q.Source.DistributionAt(mean[:n], cov.SliceSym(0, n))
	if err != nil {
		return nil, err
	}
	marginals := slices.Clone(moved.Marginals())
	for i, j := range q.Source.Free {
		if marginals[j], err = q.MarginalAt(i, mean, math.Sqrt(cov.At(i, i))); err != nil {
			return nil, err
		}
	}
	return moved.WithMarginals(marginals), nil
}
