package emulate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

const (
	// maxSeparateOutputs is the number of outputs above which they are reduced to principal components.
	maxSeparateOutputs = 10
	// Principal components are fitted componentBatchSize at a time, until the variance of the rest is below
	// truncationFraction of the squared leave-one-out error of those fitted, or there are maxComponents.
	componentBatchSize, maxComponents = 2, 40
	truncationFraction                = 0.1
)

// outputBasis maps components to outputs: output k is the inverse of transforms[k] at centers[k] plus the sum of each
// component times its loading. Every block has a column for each component, of a value for each output.
type outputBasis struct {
	transforms []outputTransform
	centers    []float64
	loadings   model.Block
	// errorLoadings multiply the error of each component's process. They scale it to the leave-one-out errors, and give
	// the components' errors the correlation of those.
	errorLoadings model.Block
	// omittedLoadings are those of the principal components without a process, each multiplied by its sd.
	omittedLoadings model.Block
}

// fitProcesses fits a process to each column of values, in parallel.
func fitProcesses(ctx context.Context, s trainingSet, values model.Block, canTransform bool, settings stream.Settings, meter *stream.Meter) ([]*componentProcess, error) {
	processes := make([]*componentProcess, len(values))
	inner := stream.Settings{Workers: settings.Workers, Progress: func(stream.Progress) { meter.Add(0) }}
	if len(values) > 1 && len(s.weights) <= 512 {
		inner.Workers = 1
	} else {
		settings.Workers = 1
	}
	return processes, settings.NewPool(ctx).ForEach(len(values), func(_, k int) (err error) {
		defer meter.Add(1)
		var transforms []outputTransform
		if canTransform {
			transforms = listTransforms(values[k])
		}
		component := s
		component.values = values[k]
		processes[k], err = selectProcess(ctx, component, transforms, inner)
		return err
	})
}

// fitSeparateOutputs makes each output a component.
func (e *Emulator) fitSeparateOutputs(ctx context.Context, s trainingSet, settings stream.Settings) (err error) {
	meter := settings.NewMeter("fitting the emulator", len(e.values))
	defer meter.Close()
	if e.components, err = fitProcesses(ctx, s, e.values, true, settings, meter); err != nil {
		return err
	}
	e.centers, e.loadings = make([]float64, len(e.values)), model.BlockFromMatrix(linalg.Identity(len(e.values)))
	for _, o := range e.components {
		e.transforms = append(e.transforms, o.transform)
	}
	return nil
}

// fitPrincipalComponents fits the leading principal components of the outputs, each series divided by its pooled sd.
func (e *Emulator) fitPrincipalComponents(ctx context.Context, s trainingSet, settings stream.Settings) error {
	outputCount := len(e.values)
	e.transforms, e.centers = make([]outputTransform, outputCount), make([]float64, outputCount)
	standardized, scales := model.NewBlock(outputCount, len(s.weights)), make([]float64, outputCount)
	for _, series := range groupOutputs(e.signature.Outputs) {
		transform := selectSeriesTransform(table.Gather(e.values, series))
		var norm float64
		for _, k := range series {
			copy(standardized[k], transform.apply(e.values[k]))
			e.transforms[k], e.centers[k] = transform, linalg.CenterInPlace(standardized[k])
			norm = math.Hypot(norm, linalg.Norm(standardized[k]))
		}
		for _, k := range series {
			scales[k] = cmp.Or(norm, 1)
			floats.Scale(1/scales[k], standardized[k])
		}
	}
	scores, loadings, err := linalg.ComputePrincipalComponents(settings.NewPool(ctx), model.BlockToMatrix(standardized))
	if err != nil {
		return err
	}
	variances := make([]float64, len(scores))
	for c, column := range scores {
		variances[c] = vec.Dot(column, column) / float64(len(column))
		vec.Mul(loadings[c], loadings[c], scales)
	}
	limit := min(len(scores), maxComponents)
	meter := settings.NewMeter("fitting the emulator", limit)
	defer meter.Close()
	for count := 0; count == 0 || count < limit && vec.Sum(variances[count:]) > truncationFraction*e.sumSquaredErrors(); count = len(e.components) {
		batch, err := fitProcesses(ctx, s, scores[count:min(count+componentBatchSize, limit)], false, settings, meter)
		if err != nil {
			return err
		}
		e.components = append(e.components, batch...)
		s.isRotationPreferred = !slices.ContainsFunc(batch, isUnrotated)
		if s.candidateRotation = nil; count > 0 && !slices.ContainsFunc(batch, isRotated) {
			continue // it was tried, and did not help
		}
		if s.candidateRotation, err = estimateRotation(settings.NewPool(ctx), e.components); err != nil {
			return err
		}
	}
	if err := e.refitWithRotation(ctx, s, settings); err != nil {
		return err
	}
	count := len(e.components)
	e.loadings, e.omittedLoadings = loadings[:count], loadings[count:]
	for c, column := range e.omittedLoadings {
		floats.Scale(math.Sqrt(variances[count+c]), column)
	}
	return nil
}

func isRotated(o *componentProcess) bool   { return o.rotation != nil }
func isUnrotated(o *componentProcess) bool { return o.rotation == nil }

func (e *Emulator) sumSquaredErrors() (sum float64) {
	for _, o := range e.components {
		sum += o.rmse * o.rmse
	}
	return sum
}

// refitWithRotation gives the first components, which were fitted before the rotation of s was known, that rotation where
// it lowers their error. It does nothing unless the last ones preferred it.
func (e *Emulator) refitWithRotation(ctx context.Context, s trainingSet, settings stream.Settings) error {
	if !s.isRotationPreferred {
		return nil
	}
	var scores model.Block
	for _, o := range e.components[:min(len(e.components), 2*componentBatchSize)] {
		scores = append(scores, o.values)
	}
	meter := settings.NewMeter("refitting the emulator", len(scores))
	defer meter.Close()
	refitted, err := fitProcesses(ctx, s, scores, false, settings, meter)
	for c := 0; err == nil && c < len(refitted); c++ {
		if refitted[c].rmse < e.components[c].rmse {
			e.components[c] = refitted[c]
		}
	}
	return err
}

// trimIndex returns a name without its final index: T for T[3], T3 or T_3.
func trimIndex(name string) string { return strings.TrimRight(name, "0123456789[]_") }

// ListSeriesNames returns the name of each series of pointCount consecutive outputs: that of its first, without the index.
func ListSeriesNames(outputs []string, pointCount int) (names []string) {
	for k := 0; k < len(outputs); k += max(pointCount, 1) {
		names = append(names, cmp.Or(trimIndex(outputs[k]), "y"))
	}
	return names
}

// groupOutputs returns the indices of the outputs of each series: those whose names differ only in a final index.
func groupOutputs(names []string) (groups [][]int) {
	indexByStem := map[string]int{}
	for k, name := range names {
		stem := trimIndex(name)
		if _, isKnown := indexByStem[stem]; !isKnown {
			indexByStem[stem], groups = len(groups), append(groups, nil)
		}
		groups[indexByStem[stem]] = append(groups[indexByStem[stem]], k)
	}
	return groups
}

// selectSeriesTransform returns the logarithm if the runs' distances from the median series have a heavy tail that the
// logarithm halves, and otherwise the identity.
func selectSeriesTransform(series model.Block) outputTransform {
	computeTailRatio := func(t outputTransform) float64 {
		squares, deviations := make([]float64, len(series[0])), make([]float64, len(series[0]))
		for _, column := range series {
			column = t.apply(column)
			vec.Affine(deviations, column, 1, -computeMedian(column))
			vec.MulAdd(squares, deviations, deviations, squares)
		}
		return math.Sqrt(slices.Max(squares) / computeMedian(squares))
	}
	if ratio := computeTailRatio(outputTransform{}); ratio > heavyTailRatio {
		if logarithm, ok := newLogTransform(slices.Concat(series...)); ok && computeTailRatio(logarithm) < ratio/2 {
			return logarithm
		}
	}
	return outputTransform{}
}

// computeErrorLoadings sets errorLoadings. inflation multiplies every error.
func (e *Emulator) computeErrorLoadings(pool parallel.Pool, inflation float64) error {
	count := len(e.components)
	values, vectors, err := linalg.Eigen(pool, e.estimateErrorCorrelation())
	if err != nil {
		return err
	}
	sizes := make([]float64, count) // of each component's error
	for c, o := range e.components {
		values[c], sizes[c] = math.Sqrt(max(values[c], 0)), o.computeErrorScale()*o.computeRMS(o.looSDs)
	}
	e.errorLoadings = model.NewBlock(count, len(e.centers))
	root := make([]float64, count)
	for j, o := range e.components {
		// The symmetric square root of the correlation keeps most of each component's own pattern over the inputs.
		vec.Mul(root, vectors.RawRowView(j), values)
		for c, loading := range e.loadings {
			if sizes[j] > 0 {
				vec.Axpy(e.errorLoadings[j], inflation*vec.Dot(root, vectors.RawRowView(c))*sizes[c]/o.computeRMS(o.looSDs), loading)
			}
		}
	}
	return nil
}

// estimateErrorCorrelation returns the correlation of the components' standardized leave-one-out errors, shrunk toward
// the identity by the fraction of its squared entries that sampling error explains (Schäfer and Strimmer, 2005).
func (e *Emulator) estimateErrorCorrelation() *mat.SymDense {
	count, n := len(e.components), len(e.values[0])
	standardized, correlation := model.NewBlock(count, n), mat.NewSymDense(count, nil)
	for c, o := range e.components {
		if vec.Div(standardized[c], o.looErrors, o.looSDs); !vec.Finite(standardized[c]) {
			clear(standardized[c])
		}
		floats.Scale(1/cmp.Or(linalg.Norm(standardized[c]), 1), standardized[c])
	}
	var samplingVariance, sumSquares float64
	products := make([]float64, n)
	for c := range count {
		for j := range c {
			vec.Mul(products, standardized[c], standardized[j])
			r := vec.Sum(products)
			correlation.SetSym(c, j, r)
			samplingVariance, sumSquares = samplingVariance+float64(n)*stat.Variance(products, nil), sumSquares+r*r
		}
	}
	correlation.ScaleSym(max(0, 1-samplingVariance/cmp.Or(sumSquares, 1)), correlation)
	for c := range count {
		correlation.SetSym(c, c, 1)
	}
	return correlation
}
