package regress

import (
	"context"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// KrigeFrom is Krige with one local search for the lengths and lambda, from those of start. start.Kernel replaces options.Kernel.
func KrigeFrom(ctx context.Context, x model.Block, y []float64, options KrigingOptions, start gp.Hyperparameters) (*Kriging, error) {
	options.Kernel = &Matern{start.Kernel.WithLength(nil)}
	k, err := krige(ctx, x, y, options, &start)
	if err != nil {
		return nil, err
	}
	data := gp.Data{X: k.x, Y: make([]float64, len(k.y)), Trend: k.buildTrend(k.x)}
	vec.Sub(data.Y, k.y, []float64{k.yOffset})
	refined, err := gp.RefineHyperparameters(ctx, start, data, options.Settings)
	if err != nil {
		return nil, err
	}
	return krige(ctx, x, y, options, &refined)
}

// SampleError draws the error of k's mean as a function, noise included; see gp.Process.SampleError. typicalSD is the
// usual predictive sd, of which a small fraction may be omitted. The result serves only a MeanEvaluator.
func (k *Kriging) SampleError(seed stream.Seed, typicalSD float64) (_ *Kriging, err error) {
	path, minVariance := *k, 1e-18
	if fraction := typicalSD / k.Amplitude; fraction > 0 {
		minVariance = max(minVariance, 1e-3*min(fraction*fraction, 1))
	}
	path.yOffset = 0
	path.process, err = k.process.SampleError(seed.Rand(), k.Lambda, minVariance, k.Amplitude/k.yScale)
	return &path, err
}
