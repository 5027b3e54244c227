package gp

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// RefineHyperparameters is EstimateHyperparameters with one local search, from the best multiple of the lengths of
// start, which has one for each variable. It suits data or a smoothness similar to those for which start was estimated.
func RefineHyperparameters(ctx context.Context, start Hyperparameters, data Data, settings stream.Settings) (Hyperparameters, error) {
	const minLogLambda = -30 // below it the deviance has no slope in lambda
	l := newProfileLikelihood(settings.NewPool(ctx), start.Kernel.WithLength(nil), nil, data)
	var grid [][]float64
	for _, shift := range []float64{0, -0.7, 0.7, -1.5} {
		v := make([]float64, len(l.ranges), len(l.ranges)+1)
		for j, length := range start.Kernel.Length {
			v[j] = math.Log(length/l.ranges[j]) + shift
		}
		grid = append(grid, append(v, max(math.Log(start.Lambda), minLogLambda)))
	}
	var err error
	best := optimize.SelectBestPoint(func(v []float64) float64 {
		deviance, evaluationErr := l.computeDeviance(v, nil)
		err = cmp.Or(err, evaluationErr)
		return deviance
	}, grid)
	if err != nil {
		return start, err
	}
	if math.IsInf(best.Value, 1) {
		return EstimateHyperparameters(ctx, l.kernel, nil, data, settings)
	}
	meter := settings.NewMeter("estimating the kernel", 1)
	defer meter.Close()
	if best, err = l.minimizeDeviance(best.X, nil, meter); err != nil {
		return start, fmt.Errorf("refining %v: %w", start.Kernel, err)
	}
	result := Hyperparameters{Converged: best.Converged}
	result.Kernel, result.Lambda = l.unpack(best.X)
	return result, nil
}
