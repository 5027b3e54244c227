package gp

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// The numbers of random Fourier features that represent the kernel, and the nugget, in one sample path.
const (
	kernelFeatureCount = 48
	nuggetFeatureCount = 16
)

// fourierSum is the function sum_f amplitudes[f] cos(phases[f] + frequencies[.][f] . x) of a point in a metric's units.
type fourierSum struct {
	frequencies        model.Block // a column for each variable
	phases, amplitudes []float64
}

// add adds the function at point i of at to sum[i], and its derivatives to element i of gradient's columns.
func (f *fourierSum) add(at model.Block, i int, sum []float64, gradient model.Block, angles, scratch []float64) {
	angles, scratch = angles[:len(f.phases)], scratch[:len(f.phases)]
	copy(angles, f.phases)
	for j, column := range f.frequencies {
		vec.Axpy(angles, at[j][i], column)
	}
	vec.Cos(scratch, angles)
	if sum[i] += vec.Dot(scratch, f.amplitudes); len(gradient) == 0 {
		return
	}
	vec.Sin(scratch, angles)
	vec.Mul(scratch, scratch, f.amplitudes)
	for j, column := range gradient {
		column[i] -= vec.Dot(scratch, f.frequencies[j])
	}
}

// sampleFrequency draws feature index of f: its frequency has norm radius and a uniform direction, and its term has the given variance.
func (f *fourierSum) sampleFrequency(random *rand.Rand, index int, radius, variance float64) {
	var squaredNorm float64
	for _, column := range f.frequencies {
		column[index] = random.NormFloat64()
		squaredNorm += column[index] * column[index]
	}
	for _, column := range f.frequencies {
		column[index] *= radius / math.Sqrt(squaredNorm)
	}
	f.phases[index], f.amplitudes[index] = 2*math.Pi*random.Float64(), math.Sqrt(2*variance)*random.NormFloat64()
}

// sampleFeatures draws a path of the unconditioned process, whose nu must be finite.
//
// The conditional variance comes from the far tail of the spectrum, which independent draws would seldom reach. So
// the log of the frequency's norm is stratified uniformly, and weighted by the spectral density, up to the norm beyond
// which a variance of about minVariance remains. The nugget, which is variation that the points do not resolve, gets
// frequencies near the reciprocal of their spacing.
func (p *Process) sampleFeatures(random *rand.Rand, nugget, minVariance float64) *fourierSum {
	const count = kernelFeatureCount + nuggetFeatureCount
	f := &fourierSum{model.NewBlock(len(p.scaledX), count), make([]float64, count), make([]float64, count)}
	nu, dim := p.Kernel.Nu, float64(len(p.scaledX))
	// The squared norm over dim has the F distribution with dim and 2 nu degrees of freedom.
	logGamma := func(x float64) float64 { value, _ := math.Lgamma(x); return value }
	logBeta := logGamma(dim/2) + logGamma(nu) - logGamma(dim/2+nu)
	lo := (math.Log(1e-3*dim/2) + logBeta) / (dim / 2) // of ln(norm^2 / (2 nu))
	hi := max(-(math.Log(minVariance*nu)+logBeta)/nu, lo+1)
	width := (hi - lo) / kernelFeatureCount
	for index := range kernelFeatureCount {
		t := lo + width*(float64(index)+random.Float64())
		density := math.Exp(dim/2*t - (dim/2+nu)*math.Log1p(math.Exp(t)) - logBeta)
		f.sampleFrequency(random, index, math.Sqrt(2*nu*math.Exp(t)), density*width)
	}
	ranges, pointsPerAxis := ComputeRanges(p.scaledX), math.Pow(float64(len(p.Weights)), 1/dim)
	for index := kernelFeatureCount; index < count; index++ {
		f.sampleFrequency(random, index, math.Pi*pointsPerAxis*(1+random.Float64()), nugget/nuggetFeatureCount)
		for j, column := range f.frequencies {
			column[index] /= ranges[j]
		}
	}
	return f
}

// SampleError draws the difference between the process and its conditional mean, as a function, by Matheron's rule: a
// path of the unconditioned process minus the conditional mean given that path's values at the points. Over the draws
// it has mean 0 and the conditional covariance, plus nugget, times amplitude^2. Variance below minVariance is omitted.
//
// The result serves only NewKernelSum, with its Beta.
func (p *Process) SampleError(random *rand.Rand, nugget, minVariance, amplitude float64) (*Process, error) {
	n, path := len(p.Weights), *p
	path.features = p.sampleFeatures(random, nugget, minVariance)
	floats.Scale(amplitude, path.features.amplitudes)
	resolved := *path.features
	resolved.amplitudes = slices.Clone(resolved.amplitudes)
	clear(resolved.amplitudes[kernelFeatureCount:])
	values, scratch := make([]float64, n), model.NewBlock(2, len(resolved.phases))
	for i := range values {
		resolved.add(p.scaledX, i, values, nil, scratch[0], scratch[1])
		values[i] = amplitude*math.Sqrt(nugget)*random.NormFloat64() - values[i]
	}
	linalg.ForwardSubstituteInPlace(p.Factor, values)
	path.Beta = make([]float64, len(p.Beta))
	for a, q := range p.basis {
		coefficient := vec.Dot(q, values)
		vec.Axpy(values, -coefficient, q)
		vec.Axpy(path.Beta, coefficient, p.inverseR[a])
	}
	weights, err := linalg.SolveLowerT(parallel.Pool{}.Serial(), p.Factor, mat.NewDense(n, 1, values))
	if err != nil {
		return nil, err
	}
	path.Weights = model.BlockFromMatrix(weights)[0]
	return &path, nil
}
