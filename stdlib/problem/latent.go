package problem

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func (p *Problem) buildLatentDistribution(pool parallel.Pool) error {
	for j, part := range p.Law.Marginals() {
		if point, isPoint := part.(dist.Point); isPoint && !point.Unknown {
			continue
		}
		link := dist.LinkOf(part)
		if link.SD > 0 {
			p.Random = append(p.Random, len(p.Free))
		}
		p.Free, p.Mean, p.SD = append(p.Free, j), append(p.Mean, link.Mean), append(p.SD, link.SD)
	}
	if len(p.Free) == 0 {
		return errors.New("every input is fixed, so there is nothing to estimate; give one a distribution or unknown(start)")
	}
	if len(p.Random) == 0 {
		return nil
	}
	if err := num.CheckSize(len(p.Random), len(p.Random)); err != nil {
		return err
	}
	random, err := p.Law.Select(pool, p.Law.Random())
	if err != nil {
		return err
	}
	sd := table.Gather(p.SD, p.Random)
	if _, factor := random.Corr(); factor != nil {
		p.Factor = &mat.Dense{}
		p.Factor.Apply(func(i, _ int, x float64) float64 { return x * sd[i] }, factor)
	} else {
		p.Factor = linalg.Diagonal(sd)
	}
	return nil
}

func (p *Problem) buildLatent() error {
	signature, parts := p.Model.Signature(), p.Law.Marginals()
	keepsAll := len(p.Free) == len(parts) && slices.Equal(p.Outputs, signature.Outputs)
	signature.Inputs, signature.Outputs, signature.Positional = nil, p.Outputs, false
	for _, j := range p.Free {
		signature.Inputs = append(signature.Inputs, dist.LinkOf(parts[j]).Label(p.Law.Names()[j]))
	}
	if keepsAll && slices.Equal(signature.Inputs, p.Model.Signature().Inputs) {
		p.Latent = model.WithScale(p.Model, p.SD)
		return nil
	}
	hasTransform := slices.ContainsFunc(p.Free, func(j int) bool { return !dist.LinkOf(parts[j]).IsIdentity() })
	if matrix, ok := p.Model.(*model.Matrix); ok && !hasTransform {
		p.Latent = matrix.Submodel(signature, p.Free, p.keptOutputs, p.Inputs(p.Mean))
		return nil
	}
	b := tape.NewBuilder(len(p.Free), len(signature.Covariates))
	x := make([]tape.Node, len(p.Free))
	for i, u := range b.Inputs() {
		x[i] = applyLink(b, dist.LinkOf(parts[p.Free[i]]), u)
	}
	latent, err := p.compileLatent(b, signature, x)
	if err != nil {
		return err
	}
	p.Latent = model.WithScale(latent, p.SD)
	if r, ok := p.Model.NewEvaluator().(model.Rounder); ok && p.Model.Traits().Expensive {
		free := p.Free
		p.Latent = model.WithRounding(p.Latent, func(i int, u float64) float64 {
			link := dist.LinkOf(parts[free[i]])
			x := link.At(u)
			if received := r.RoundInput(free[i], x); received != x {
				return link.Invert(received)
			}
			return u
		})
	}
	return nil
}

func applyLink(b *tape.Builder, link dist.Link, u tape.Node) tape.Node {
	switch {
	case link.IsIdentity():
		return u
	case link.Exp:
		return b.Apply(tape.Exp, u)
	}
	return b.Call(link.Model(), []tape.Node{u}, nil)[0]
}

// compileLatent compiles the kept outputs of the model, given the node of each free input in the user's units. The
// model's covariates are the builder's first.
func (p *Problem) compileLatent(b *tape.Builder, signature model.Signature, free []tape.Node) (*tape.Program, error) {
	x := make([]tape.Node, p.Law.Dim())
	for j, part := range p.Law.Marginals() {
		if i := slices.Index(p.Free, j); i >= 0 {
			x[j] = free[i]
		} else {
			x[j] = b.Const(part.Mean())
		}
	}
	covariates := b.Covariates()[:len(p.Model.Signature().Covariates)]
	return b.Compile(signature, table.Gather(b.Call(p.Model, x, covariates), p.keptOutputs))
}

// Labels names the elements of u.
func (p *Problem) Labels() []string { return p.Latent.Signature().Inputs }

// Cov returns the covariance of u, with zeros for the unknown inputs.
func (p *Problem) Cov() *mat.SymDense {
	cov := mat.NewSymDense(len(p.Mean), nil)
	corr, _ := p.Law.Corr()
	for a, i := range p.Random {
		cov.SetSym(i, i, p.SD[i]*p.SD[i])
		for _, j := range p.Random[:a] {
			if corr != nil {
				cov.SetSym(i, j, p.SD[i]*p.SD[j]*corr.At(p.Free[i], p.Free[j]))
			}
		}
	}
	return cov
}

// DistributionAt returns the distribution of the model's inputs, in the user's units, if u were N(mean, cov).
func (p *Problem) DistributionAt(mean []float64, cov mat.Symmetric) (*dist.Law, error) {
	return p.Law.Moved(parallel.Pool{}, p.Free, mean, cov, p.Family)
}

// Inputs returns all the model's inputs, in the user's units, at the point u.
func (p *Problem) Inputs(u []float64) []float64 {
	parts := p.Law.Marginals()
	x := make([]float64, len(parts))
	for j, part := range parts {
		x[j] = dist.LinkOf(part).Mean
	}
	for i, j := range p.Free {
		x[j] = dist.LinkOf(parts[j]).At(u[i])
	}
	return x
}

// InUserUnits restates a failure of Latent as one of the model.
func (p *Problem) InUserUnits(f *model.Failure) *model.Failure {
	signature := p.Model.Signature()
	signature.Inputs = p.Law.Names()
	return &model.Failure{Signature: signature, Inputs: p.Inputs(f.Inputs), Covariates: f.Covariates, Cause: f.Cause}
}

// CheckFailures is FailureCounter.Err for evaluations of Latent, with the failed input in the user's units.
func (p *Problem) CheckFailures(failures model.FailureCounter, drop bool) error {
	if failures.First != nil {
		failures.First = p.InUserUnits(failures.First)
	}
	return failures.Err(drop)
}
