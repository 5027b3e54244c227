package sensitivity

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Draws is a sample from a posterior, one Markov chain after another.
type Draws struct {
	Names     []string
	Columns   model.Block
	Converged bool
}

// PropagateDraws is Propagate for inputs that follow a posterior. The model is evaluated at the draws themselves, and the
// standard errors are those of batch means, so that they include the chains' autocorrelation. The default sample is every
// draw, repeated if covariates are random; a smaller one is thinned evenly.
func PropagateDraws(ctx context.Context, m model.Model, draws Draws, o PropagateOptions) (*Propagation, error) {
	if o.Method == Subset || o.Method == FORM {
		return nil, fmt.Errorf("method is %q, which needs a distribution; a posterior's draws say nothing of events rarer than one of them", o.Method)
	}
	if len(draws.Columns) == 0 || len(draws.Columns[0]) < maxReplicates {
		return nil, errors.New("the posterior has fewer than 16 draws")
	}
	placeholder, columns, err := arrangeDraws(o.NewPool(ctx), draws, m.Signature())
	if err != nil {
		return nil, err
	}
	if o.Method, o.draws = MonteCarlo, columns; o.N == 0 && !m.Traits().Expensive && (o.Covariates == nil || len(o.Covariates.Random()) == 0) {
		o.N = len(columns[0])
	}
	r, err := Propagate(ctx, m, placeholder, o)
	if err != nil {
		return nil, err
	}
	if r.Method = "posterior"; !draws.Converged {
		r.warning = "The posterior has not converged, so these figures cannot be trusted."
	}
	return r, nil
}

// arrangeDraws returns the column of each of the model's inputs, and a distribution that fixes them at the first draw.
// Draws may have further variables if all the inputs are found by name.
func arrangeDraws(pool parallel.Pool, draws Draws, signature model.Signature) (*dist.Law, model.Block, error) {
	var indices []int
	for _, name := range signature.Inputs {
		indices = append(indices, slices.Index(draws.Names, name))
	}
	if signature.Positional || slices.Contains(indices, -1) {
		// Variables that are fixed at their own indices go through the matching that any distribution gets.
		var parts []*dist.Law
		for j := range draws.Names {
			parts = append(parts, dist.Fixed([]float64{float64(j)}))
		}
		joint, err := dist.Joint(pool, draws.Names, parts, nil)
		if err == nil {
			joint, err = joint.Arrange(pool, signature)
		}
		if err != nil {
			return nil, nil, err
		}
		for j, index := range joint.Mean() {
			indices[j] = int(index)
		}
	}
	columns := model.Block(table.Gather(draws.Columns, indices))
	return dist.Fixed(columns.Point(nil, 0)), columns, nil
}

// fillDraws copies into x the draws that serve as samples lo and onwards of a replicate. Each replicate has its own
// consecutive batch of draws, and spreads its samples evenly over it.
func (p *propagator) fillDraws(x model.Block, replicate, lo int) {
	drawCount := len(p.draws[0])
	first, end := p.countBefore(replicate, drawCount), p.countBefore(replicate+1, drawCount)
	sampleCount := p.countBefore(replicate+1, p.N) - p.countBefore(replicate, p.N)
	for j, column := range x {
		for i := range column {
			offset := (lo + i) % (end - first)
			if sampleCount < end-first {
				offset = (lo + i) * (end - first) / sampleCount
			}
			column[i] = p.draws[j][first+offset]
		}
	}
}
