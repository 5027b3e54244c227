package golang

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/value"
)

func (r *boundFunc) newBlackBox(env *value.Env, f modelAdapter, reason string) model.Model {
	base, session := value.Env{Dir: env.Dir, Depth: env.Depth}, *env.Session
	return model.BlackBox(f.Signature, model.Traits{BlackBox: reason}, func() model.Runner {
		b := &blockRunner{function: r, env: base, seed: session.Seed()}
		b.env.Session = new(session)
		b.Runner = model.PointRunner(r.name, func(_ context.Context, x, d, y []float64) error {
			b.point.x, b.point.d = x, d
			outputs, err := f.evaluate(b.caller, &b.point, y[:0:len(y)])
			if err == nil && len(outputs) != len(y) {
				return model.NewOutputCountError(r.name, len(outputs), len(y))
			} else if err != nil && f.isSpeculative && b.env.Context.Err() == nil {
				return errors.New(err.Error())
			} else if errors.Is(err, value.ErrTooDeep) {
				return model.Fatal(err)
			}
			return err
		})
		return b
	})
}

// blockRunner acquires a runner and loads the variables once for each block.
type blockRunner struct {
	model.Runner
	function *boundFunc
	env      value.Env
	seed     stream.Seed
	caller   caller
	point    point
}

func (b *blockRunner) Eval(ctx context.Context, x, d, y model.Block) error {
	if b.env.Context = ctx; b.function.stateful {
		// Derive the seed from the block's contents, so that random draws do not depend on worker scheduling.
		seed := b.seed
		for _, column := range slices.Concat(x, d) {
			for _, v := range column {
				seed = seed.Split(int(math.Float64bits(v)))
			}
		}
		b.env.Reseed(seed)
	}
	return b.function.withCaller(&b.env, func(c caller) error {
		b.caller = c
		return b.Runner.Eval(ctx, x, d, y)
	})
}
