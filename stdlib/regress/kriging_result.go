package regress

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Variables names the columns of a point.
func (k *Kriging) Variables() []string { return k.options.Names }

// Predict returns the conditional mean and sd at some points, at a cost of n^2 operations for each.
// The sd takes the lengths, lambda and the amplitude as known.
func (k *Kriging) Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*Prediction, error) {
	if err := CheckPoints(at, k.Variables()); err != nil {
		return nil, err
	}
	count := len(at[0])
	p := &Prediction{
		Mean: make([]float64, count), SD: make([]float64, count), ObservedSD: make([]float64, count),
		Output: k.options.Output, Variables: k.Variables(), At: at,
	}
	pool, batchSize := settings.NewPool(ctx), min(count, 240)
	meter := settings.NewMeter("predicting", count)
	defer meter.Close()
	newPredictor := func() *gp.Predictor { return k.process.NewPredictor(batchSize) }
	err := parallel.ForEachWithScratch(pool, (count+batchSize-1)/batchSize, newPredictor, func(predictor *gp.Predictor, i int) error {
		lo, hi := i*batchSize, min(count, (i+1)*batchSize)
		defer meter.Add(hi - lo)
		points := at.Slice(lo, hi)
		return predictor.Predict(pool.Serial(), points, k.buildTrend(points), p.Mean[lo:hi], p.SD[lo:hi])
	})
	vec.Affine(p.Mean, p.Mean, k.yScale, k.yOffset)
	for i, variance := range p.SD {
		p.SD[i], p.ObservedSD[i] = k.Amplitude*math.Sqrt(variance), k.Amplitude*math.Sqrt(variance+k.Lambda)
	}
	return []*Prediction{p}, err
}

// ComputeLeaveOneOut returns each observation minus its prediction from all the others, and the sd of that difference
// under the process (Dubrule's formula). The hyperparameters are not re-estimated.
func (k *Kriging) ComputeLeaveOneOut(pool parallel.Pool) (residuals, sd []float64, err error) {
	precisions, err := k.process.ComputePrecisionDiagonal(pool)
	if err != nil {
		return nil, nil, err
	}
	for _, i := range k.indices {
		residuals, sd = append(residuals, k.yScale*k.process.Weights[i]/precisions[i]), append(sd, k.Amplitude/math.Sqrt(precisions[i]))
	}
	return residuals, sd, nil
}

// Report gives the kernel and what was estimated.
func (k *Kriging) Report() *report.Report {
	r := report.New(report.Neutral, "kriging of %s on %s, from %s", k.options.Output, report.JoinWords(k.Variables(), "and"), report.FormatCount(len(k.y), "point"))
	if !k.Converged {
		r.Title, r.Tone = "not converged: the search for the hyperparameters stopped early in the "+r.Title, report.Bad
	}
	origin := map[bool]string{true: "estimated", false: "given"}
	t := r.AddTable("quantity", "value", "")
	t.AddRow("kernel", k.Kernel.String(), "length "+origin[k.options.Kernel.Length == nil])
	if requested := k.options.Lambda; requested != nil && *requested != k.Lambda {
		t.AddRow("lambda", report.FormatNumber(k.Lambda), "raised from "+report.FormatNumber(*requested)+" for numerical stability")
	} else {
		t.AddRow("lambda", report.FormatNumber(k.Lambda), origin[requested == nil])
	}
	t.AddRow("amplitude", report.FormatNumber(k.Amplitude), "sd about a "+string(k.options.Trend)+" mean")
	t.AddRow("noise", report.FormatNumber(k.Noise), "sd of an observation")
	t.AddRow("norm2", report.FormatNumber(k.Norm2), "squared native norm")
	return r
}

// Figures draws the curve and its bands if there is one variable, and the leave-one-out predictions.
func (k *Kriging) Figures(ctx context.Context) (figures []report.Figure, err error) {
	if len(k.x) == 1 {
		curve, err := k.Predict(ctx, buildGrid(k.x[0]), k.options.Settings)
		if err != nil {
			return nil, err
		}
		figures = append(figures, newCurveFigure("Kriging of "+k.options.Output, curve[0], k.x[0], k.y))
	}
	residuals, _, err := k.ComputeLeaveOneOut(k.options.NewPool(ctx))
	if err != nil {
		return nil, err
	}
	observations := table.Gather(k.y, k.indices)
	vec.Sub(residuals, observations, residuals)
	return append(figures, NewAgreementFigure("Leave-one-out predictions", k.options.Output, observations, residuals)), nil
}
