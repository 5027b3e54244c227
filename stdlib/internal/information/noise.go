package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// noiseStep is the step of the central difference in an unconstrained noise parameter.
const noiseStep = 1e-4

// noiseDerivative is D = W (d Sigma / d parameter) W' for one unit. Exactly one field is set.
type noiseDerivative struct {
	diagonal []float64
	dense    *mat.Dense
}

func (d noiseDerivative) multiply(x []float64) []float64 {
	product := make([]float64, len(x))
	if d.dense == nil {
		vec.Mul(product, d.diagonal, x)
		return product
	}
	for k := range product {
		product[k] = vec.RowDot(d.dense.RawRowView(k), x)
	}
	return product
}

// getEntries returns the entries whose inner product with another derivative's is the trace of their product.
func (d noiseDerivative) getEntries() []float64 {
	if d.dense == nil {
		return d.diagonal
	}
	return flatten(d.dense)
}

// differentiateNoise returns the derivative of a unit's equivalent noise covariance in each noise parameter.
func differentiateNoise(p *problem.Problem, tangent *problem.Linearization) ([]noiseDerivative, error) {
	starts, q := p.ObservationModels.Starts(), len(tangent.Observations)
	derivatives := make([]noiseDerivative, len(starts))
	for a := range derivatives {
		d := noiseDerivative{diagonal: make([]float64, q)}
		if tangent.W.Blocks != nil {
			d = noiseDerivative{dense: mat.NewDense(q, q, nil)}
		}
		for _, step := range []float64{noiseStep, -noiseStep} {
			parameters := slices.Clone(starts)
			parameters[a] += step
			moved, err := p.NewWhitenerAt(tangent.Unit, tangent.Values, parameters)
			if err != nil {
				return nil, err
			}
			if d.dense == nil {
				for k, sd := range moved.SD {
					d.diagonal[k] += math.Log(sd/tangent.W.SD[k]) / step
				}
				continue
			}
			root := model.BlockFromMatrix(linalg.Identity(q))
			moved.Unwhiten(root)
			tangent.W.Whiten(root)
			for k, row := range root {
				for l, other := range root {
					d.dense.RawRowView(k)[l] += vec.RowDot(row, other) / (2 * step)
				}
			}
		}
		derivatives[a] = d
	}
	return derivatives, nil
}

// addNoiseInformation adds tr(K Da K Db)/2 for the noise parameters of unit i, where K is the precision of the whitened
// observations, and their cross terms with the covariance of the inputs.
func (sp *Spectrum) addNoiseInformation(add func(a, b int, value float64), layout Layout, i int, basis unitBasis) error {
	p, tangent, first := sp.linearization.Problem, &sp.linearization.Tangents[i], layout.Size()-layout.Noises
	derivatives, err := differentiateNoise(p, tangent)
	if err != nil {
		return err
	}
	if p.ObservationModels.Traits().IsNonGaussian {
		addShapeInformation(func(a, b int, value float64) { add(first+a, first+b, value) }, p, tangent, basis, derivatives)
	}
	// insides[a][j] and outsides[a][j] are the parts of Da u_j.
	insides, outsides := make([][][]float64, layout.Noises), make([][][]float64, layout.Noises)
	for a, derivative := range derivatives {
		cross := make([]float64, layout.Covariances)
		for j, u := range basis.vectors {
			inside, outside := basis.split(derivative.multiply(u))
			insides[a], outsides[a] = append(insides[a], inside), append(outsides[a], outside)
			for l, x := range inside {
				weight := x * math.Sqrt(basis.snr[j]*basis.snr[l]) / (1 + basis.snr[j]) / (1 + basis.snr[l])
				AddSymmetricCoordinates(cross, p.Family, weight/2, sp.Axis(i, j), sp.Axis(i, l))
			}
		}
		for c, value := range cross {
			add(first+a, layout.Means+c, value)
		}
		for b := range a + 1 {
			trace, outsideTrace := 0.0, vec.RowDot(derivative.getEntries(), derivatives[b].getEntries())
			for j, snr := range basis.snr {
				mixed := 2 * vec.RowDot(outsides[a][j], outsides[b][j])
				trace, outsideTrace = trace+mixed/(1+snr), outsideTrace-mixed-vec.RowDot(insides[a][j], insides[b][j])
				for l, other := range basis.snr {
					trace += insides[a][j][l] * insides[b][j][l] / (1 + snr) / (1 + other)
				}
			}
			if len(basis.snr) < len(tangent.Observations) {
				trace += outsideTrace
			}
			add(first+a, first+b, trace/2)
		}
	}
	return nil
}

// addShapeInformation accounts for non-Gaussian noise. One observation's information on the noise parameters is split in
// two: the largest multiple of a Gaussian's that it contains, to which derivatives is rescaled, and a remainder. The
// remainder is added here, reduced by the observation's leverage as the Gaussian part is.
func addShapeInformation(add func(a, b int, value float64), p *problem.Problem, tangent *problem.Linearization, basis unitBasis, derivatives []noiseDerivative) {
	var workspace observation.Workspace
	offsets := make([]int, len(p.Outputs)+1)
	for k, output := range p.ObservationModels.Outputs {
		offsets[k+1] = offsets[k] + len(output.Parameters())
	}
	for k, o := range tangent.Observations {
		first, count := offsets[o.Output], offsets[o.Output+1]-offsets[o.Output]
		if count == 0 {
			continue
		}
		weights, slopes := make([]float64, count*count), make([]float64, count)
		terms := observation.Terms{LogLikelihood: []float64{0}, ParameterWeight: model.BroadcastPoint(weights)}
		p.ObservationModels.Outputs[o.Output].Bind(observation.Data{Rows: []int{o.Row}}).AddLogLikelihood(terms, tangent.Values[k:k+1], nil, &workspace)
		for a := range slopes {
			slopes[a] = derivatives[first+a].diagonal[k]
		}
		_, squaredNorm := optimize.ComputeGaussNewtonStep(mat.NewSymDense(count, weights), slopes)
		scaleInPlace(slopes, 1/math.Sqrt(max(squaredNorm/2, 1)))
		retained := 1.0
		for j, u := range basis.vectors {
			retained -= u[k] * u[k] * basis.snr[j] / (1 + basis.snr[j])
		}
		for a, slope := range slopes {
			derivatives[first+a].diagonal[k] = slope
			for b := range a + 1 {
				add(first+a, first+b, retained*retained*(weights[a*count+b]-slope*slopes[b]/2))
			}
		}
	}
}
