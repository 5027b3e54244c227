package emulate

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// realization is a function drawn from an emulator's posterior distribution.
type realization struct {
	emulator *Emulator
	*expansion
}

func (r *realization) Signature() model.Signature    { return r.emulator.signature }
func (r *realization) Traits() model.Traits          { return r.emulator.Traits() }
func (r *realization) NewEvaluator() model.Evaluator { return r.emulator.newEvaluator(r.expansion) }

// Realize returns a function drawn from the posterior distribution of the emulated model. It implements model.Approximate.
func (e *Emulator) Realize(index int) (model.Model, error) {
	if cached, ok := e.realizations.Load(index); ok {
		return cached.(model.Model), nil
	}
	seed := e.errorSeed.Split(index)
	x := &expansion{slices.Clone(e.mean.terms), slices.Concat(e.loadings, e.errorLoadings), slices.Clone(e.centers)}
	for c, o := range e.components {
		path, err := o.sampleError(seed.Split(c))
		if err != nil {
			return nil, err
		}
		x.terms = append(x.terms, path)
	}
	random := seed.Split(-1).Rand()
	for _, loading := range e.omittedLoadings {
		vec.Axpy(x.offsets, random.NormFloat64(), loading)
	}
	cached, _ := e.realizations.LoadOrStore(index, &realization{e, x})
	return cached.(model.Model), nil
}

// predictTransformedSD returns the sd of each output's error, on its transformed scale, at points of all the variables.
func (e *Emulator) predictTransformedSD(ctx context.Context, points model.Block, settings stream.Settings) (model.Block, error) {
	points = table.Gather(points, e.varying)
	sd := model.NewBlock(len(e.centers), len(points[0]))
	for c, o := range e.components {
		variances, err := o.predictVariance(ctx, points, settings)
		if err != nil {
			return nil, err
		}
		for k, loading := range e.errorLoadings[c] {
			vec.Axpy(sd[k], loading*loading, variances)
		}
	}
	for k, column := range sd {
		omitted := e.omittedLoadings.Point(nil, k)
		vec.Affine(column, column, 1, vec.Dot(omitted, omitted))
		vec.Sqrt(column, column)
	}
	return sd, nil
}

// convertSD returns half the width of the interval of one sd around each value of output k, given the sd on the
// transformed scale.
func (e *Emulator) convertSD(k int, values, sd []float64) []float64 {
	transform := e.transforms[k]
	if transform.kind == identityTransform {
		return sd
	}
	center, ends := transform.apply(values), model.NewBlock(2, len(sd))
	vec.Sub(ends[0], center, sd)
	vec.Add(ends[1], center, sd)
	for _, end := range ends {
		transform.invertInPlace(end, nil, nil)
	}
	vec.SubMul(ends[0], ends[1], ends[0], []float64{math.Copysign(0.5, transform.scale)})
	return ends[0]
}

// Variables names the columns of a point for Predict: the inputs, then the covariates.
func (e *Emulator) Variables() []string {
	return slices.Concat(e.signature.Inputs, e.signature.Covariates)
}

// Predict returns each output's value and the sd of its error. Unlike an evaluation, it extrapolates to any distance.
func (e *Emulator) Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*regress.Prediction, error) {
	if err := regress.CheckPoints(at, e.Variables()); err != nil {
		return nil, err
	}
	if err := num.CheckSize(len(e.centers), len(at[0])); err != nil {
		return nil, err
	}
	inputCount, means, evaluator := len(e.signature.Inputs), model.NewBlock(len(e.centers), len(at[0])), e.newEvaluator(e.mean)
	evaluator.allowsExtrapolation = true
	if err := evaluator.Eval(ctx, at[:inputCount], at[inputCount:], means); err != nil {
		return nil, err
	}
	var failures model.FailureCounter
	if failures.AddBlock(e, evaluator, at[:inputCount], at[inputCount:], means) > 0 {
		return nil, failures.First
	}
	sd, err := e.predictTransformedSD(ctx, at, settings)
	if err != nil {
		return nil, err
	}
	predictions := make([]*regress.Prediction, len(means))
	for k, mean := range means {
		predictions[k] = &regress.Prediction{Mean: mean, SD: e.convertSD(k, mean, sd[k]), Output: e.signature.Outputs[k], Variables: e.Variables(), At: at}
	}
	return predictions, nil
}
