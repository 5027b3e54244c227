package problem

import (
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// BindObservations returns the likelihood of one output's observations at the given rows of the design, which may
// repeat; nil means all rows. It includes the model's own error and ignores ObservationModels.Correlation.
func (p *Problem) BindObservations(output int, rows []int) observation.Likelihood {
	gather := func(column []float64) []float64 {
		if rows == nil || column == nil {
			return column
		}
		return table.Gather(column, rows)
	}
	data := observation.Data{Y: gather(p.Observed[output]), Rows: rows}
	if p.modelErrorSD != nil {
		sd := gather(p.modelErrorSD[output])
		data.ModelVariance = make([]float64, len(sd))
		vec.Mul(data.ModelVariance, sd, sd)
	}
	return p.ObservationModels.Outputs[output].Bind(data)
}

// NewWhitener returns the whitening transform of a unit's observations, with the noise parameters at their start
// values. predicted has a value for each observation; it may be nil unless the noise depends on the prediction.
func (p *Problem) NewWhitener(unit Unit, predicted []float64) (*observation.Whitener, error) {
	return p.NewWhitenerAt(unit, predicted, nil)
}

// NewWhitenerAt is NewWhitener at the given parameters of ObservationModels, on their unconstrained scale.
func (p *Problem) NewWhitenerAt(unit Unit, predicted, parameters []float64) (_ *observation.Whitener, err error) {
	if p.likelihoodError != nil {
		return nil, p.likelihoodError
	}
	var parts [][]float64
	if parameters != nil {
		parts = p.ObservationModels.SplitParameters(parameters)
	}
	getPart := func(index int) []float64 {
		if parts == nil {
			return nil
		}
		return parts[index]
	}
	w, correlation := &observation.Whitener{SD: make([]float64, len(unit.Observations))}, p.ObservationModels.Correlation
	var sdRatios []float64
	for i, o := range unit.Observations {
		var value float64
		if predicted != nil {
			value = predicted[i]
		}
		sd := p.ObservationModels.Outputs[o.Output].EquivalentSD(o.Row, value, getPart(o.Output))
		if w.SD[i] = math.Hypot(sd, p.ModelErrorSD(o)); !(w.SD[i] > 0) {
			return nil, p.NewZeroSDError(o)
		}
		if correlation != nil && p.modelErrorSD != nil {
			sdRatios = append(sdRatios, sd/w.SD[i])
		}
	}
	if correlation != nil {
		w.Blocks, err = correlation.Factorize(unit.Observations, sdRatios, getPart(len(p.Outputs)))
	}
	return w, err
}

// NewZeroSDError returns the error for an observation whose noise vanishes with its prediction.
func (p *Problem) NewZeroSDError(o Observation) error {
	kind := "proportional"
	if p.Noise.Outputs[o.Output].Kind == LognormalNoise {
		kind = "lognormal"
	}
	return fmt.Errorf("%s noise has an sd of 0 where %s is 0, at index %d; leave that row out, or use combined_noise with an additive part", kind, p.Outputs[o.Output], o.Row)
}

// MeasurementSD returns the equivalent sd of an observation's measurement error, given its prediction, with the noise
// parameters at their start values.
func (p *Problem) MeasurementSD(o Observation, predicted float64) float64 {
	return p.ObservationModels.Outputs[o.Output].EquivalentSD(o.Row, predicted, nil)
}

// ModelErrorSD returns the sd of the model's own error at an observation; it is 0 unless the model is approximate.
func (p *Problem) ModelErrorSD(o Observation) float64 {
	if p.modelErrorSD == nil {
		return 0
	}
	return p.modelErrorSD[o.Output][o.Row]
}

// NoiseSD returns MeasurementSD and ModelErrorSD added in quadrature.
func (p *Problem) NoiseSD(o Observation, predicted float64) float64 {
	return math.Hypot(p.MeasurementSD(o, predicted), p.ModelErrorSD(o))
}

// computeModelError sets the error sd of an approximate model for each row, as a root mean square over the distribution.
func (p *Problem) computeModelError(ctx context.Context) (err error) {
	const sampleCount = 512
	if !model.IsApproximate(p.Latent) {
		return nil
	}
	u, scores := model.BroadcastPoint(p.Mean), model.NewBlock(len(p.Random), sampleCount)
	generator := stream.Seed(0).Generator()
	for a, j := range p.Random {
		generator.Normal(scores[a])
		u[j] = make([]float64, sampleCount)
		vec.Combine(u[j], scores[:a+1], p.Factor.RawRowView(a)[:a+1])
		vec.Affine(u[j], u[j], 1, p.Mean[j])
	}
	p.modelErrorSD, err = model.ComputeErrorSD(ctx, p.Latent, u, p.Covariates, p.Rows)
	return err
}

func (p *Problem) describeNoise() string {
	text := "noise " + p.Noise.String()
	if p.modelErrorSD != nil {
		text += ", plus the model's own error, sd " + report.FormatNumbers(p.modelErrorSD.Point(nil, 0))
	}
	return text + p.describeCensoring()
}

// WithoutModelError returns the problem as if its model were exact, or nil if it already is.
func (p *Problem) WithoutModelError() *Problem {
	if p.modelErrorSD == nil {
		return nil
	}
	return p.WithModelErrorSD(nil)
}

// WithModelErrorSD returns the problem with another sd of the model's error, for each output and row.
func (p *Problem) WithModelErrorSD(sd model.Block) *Problem {
	other := *p
	other.modelErrorSD = sd
	return &other
}
