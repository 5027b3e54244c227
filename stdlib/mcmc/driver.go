// Package mcmc samples a density known up to a constant: Markov chains with one driver and one set of diagnostics,
// population Monte Carlo, a particle filter and a variational Gaussian.
package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Chain is one Markov chain. It belongs to one goroutine, and returns soon after its context ends.
type Chain interface {
	// Warm takes the next n steps of the warm-up, in which the chain may tune itself.
	Warm(ctx context.Context, n int) error
	// Draw takes a step for each point of draws, and records there the quantities that the Plan names.
	Draw(ctx context.Context, draws model.Block) error
}

// Step takes one step of a chain and records the quantities that the Plan names in draw, which is nil in the warm-up.
type Step func(ctx context.Context, draw []float64) error

// Warm makes a Step a Chain.
func (step Step) Warm(ctx context.Context, n int) error {
	for range n {
		if err := cmp.Or(step(ctx, nil), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Draw makes a Step a Chain.
func (step Step) Draw(ctx context.Context, draws model.Block) error {
	draw := make([]float64, len(draws))
	for i := range draws[0] {
		if err := cmp.Or(step(ctx, draw), ctx.Err()); err != nil {
			return err
		}
		for j, x := range draw {
			draws[j][i] = x
		}
	}
	return nil
}

// The defaults of every sampler, and its limits.
const (
	DefaultChains = 4
	DefaultDraws  = 5000
	minDraws      = 8 // each half of a chain needs a variance and two autocovariances
	maxChains     = 1024
	maxExtension  = 32
	// targetESS is the effective sample size at which chains are no longer extended.
	targetESS = 1000
)

// Plan says how many chains to run and what they record.
type Plan struct {
	stream.Settings
	// Task labels the progress reports.
	Task string
	// Names are the quantities recorded. Each must vary: one that does not reads as a stuck chain.
	Names []string
	// Chains is DefaultChains if 0.
	Chains int
	// Draws is the number kept of each chain, DefaultDraws if 0.
	Draws int
	// Extend lets the chains go on beyond Draws, up to maxExtension times as far, while too few draws are effective.
	Extend bool
	// Warmup is the number of steps that each chain takes first.
	Warmup int
}

// Validate returns the plan with its defaults filled in, or says what is wrong with it.
func (p Plan) Validate() (Plan, error) {
	p.Task, p.Chains, p.Draws = cmp.Or(p.Task, "sampling"), cmp.Or(p.Chains, DefaultChains), cmp.Or(p.Draws, DefaultDraws)
	switch {
	case len(p.Names) == 0:
		return p, errors.New("the plan has no Names; expected at least one quantity to sample")
	case p.Chains < 1 || p.Chains > maxChains:
		return p, fmt.Errorf("chains is %d; it must be between 1 and %d", p.Chains, maxChains)
	case p.Draws < minDraws:
		return p, fmt.Errorf("draws is %d; the diagnostics need at least %d in each chain", p.Draws, minDraws)
	case p.Warmup < 0 || p.Warmup > num.MaxSize:
		return p, fmt.Errorf("warmup is %d; it must be between 0 and the limit of 2^27", p.Warmup)
	}
	return p, cmp.Or(num.CheckSize(p.Chains, p.Draws, len(p.Names)+1), num.CheckSize(len(p.Names), len(p.Names)))
}

// Run runs the chains side by side and summarises their draws. start is called once for each chain, perhaps from
// several goroutines at once, with a seed that is the chain's own; so the result does not depend on the workers.
func Run(ctx context.Context, plan Plan, start func(chain int, seed stream.Seed) (Chain, error)) (*Posterior, error) {
	plan, err := plan.Validate()
	if err != nil {
		return nil, err
	}
	pool, chains := plan.NewPool(ctx), make([]Chain, plan.Chains)
	var draws model.Block
	for kept, length, warmup := 0, plan.Draws, plan.Warmup; ; warmup = 0 {
		earlier := draws
		draws = model.NewBlock(len(plan.Names), plan.Chains*length)
		meter := plan.NewMeter(plan.Task, plan.Chains*(warmup+length-kept))
		err = pool.ForEach(plan.Chains, func(_, c int) (err error) {
			if chains[c] == nil {
				if chains[c], err = start(c, plan.Seed.Split(c)); err != nil {
					return err
				}
			}
			for j, column := range earlier {
				copy(draws[j][c*length:], column[c*kept:(c+1)*kept])
			}
			if err := forEachBlock(ctx, meter, 0, warmup, func(lo, hi int) error { return chains[c].Warm(ctx, hi-lo) }); err != nil {
				return err
			}
			return forEachBlock(ctx, meter, c*length+kept, (c+1)*length, func(lo, hi int) error {
				return chains[c].Draw(ctx, draws.Slice(lo, hi))
			})
		})
		if meter.Close(); err != nil {
			return nil, err
		}
		posterior, err := Summarize(pool, plan.Names, plan.Chains, draws)
		if err != nil {
			return nil, err
		}
		if kept, length = length, plan.chooseLength(posterior, length); length == kept {
			return posterior, nil
		}
	}
}

// chooseLength returns the number of draws that each chain should have, given the diagnostics at length. Chains are
// not extended if the limit would still leave them far from convergence, as when they sit in separate modes.
func (p Plan) chooseLength(posterior *Posterior, length int) int {
	ess := min(slices.Min(posterior.ESS), slices.Min(posterior.TailESS))
	limit := min(maxExtension*p.Draws, num.MaxSize/4/p.Chains/(len(p.Names)+1))
	if !p.Extend || limit <= length || posterior.Converged && ess >= targetESS || !(ess*float64(limit)/float64(length) >= MinESS) {
		return length
	}
	return min(limit, length*int(min(max(2, math.Ceil(targetESS/ess)), 4)))
}

// forEachBlock covers the steps from first to end, at most a block at a time.
func forEachBlock(ctx context.Context, meter *stream.Meter, first, end int, advance func(lo, hi int) error) error {
	for lo := first; lo < end; lo += model.BlockSize {
		hi := min(end, lo+model.BlockSize)
		if err := cmp.Or(advance(lo, hi), ctx.Err()); err != nil {
			return err
		}
		meter.Add(hi - lo)
	}
	return nil
}
