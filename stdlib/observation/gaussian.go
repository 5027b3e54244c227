package observation

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// NewGaussian returns Gaussian noise whose sd does not depend on the prediction.
func NewGaussian(sd Coefficient) Model { return newConstantScaleModel(sd) }

// NewConstant returns Gaussian noise with a known sd.
func NewConstant(sd float64) Model { return NewGaussian(Known(sd)) }

// NewEstimated returns Gaussian noise with a constant, unknown sd. Its parameter is ln sd.
func NewEstimated(start float64) Model { return NewGaussian(Unknown(start)) }

// NewPerRow returns Gaussian noise with a known sd for each row of the design. It keeps sd.
func NewPerRow(sd []float64) Model {
	m := newConstantScaleModel(Known(1))
	m.rowFactors = sd
	return m
}

func newConstantScaleModel(sd Coefficient) *locationScaleModel {
	m := &locationScaleModel{scale: constantScale{}, standard: standardNormal{}}
	m.appendCoefficient(sd, Parameter{Name: "sd", IsScale: true})
	return m
}

// constantScale is a scale that equals its one coefficient.
type constantScale struct{}

func (constantScale) dependsOnPrediction() bool { return false }

func (constantScale) computeScale(_ float64, coefficients [maxCoefficients]float64) float64 {
	return coefficients[0]
}

func (constantScale) computeColumns(w *Workspace, _ []float64, coefficients [maxCoefficients][]float64, _ bool) scaleColumns {
	return scaleColumns{scale: coefficients[0], byCoefficient: [maxCoefficients][]float64{w.constant(1)}}
}

// standardNormal implements standardDistribution. Its scores are z and z^2 - 1.
type standardNormal struct{}

func (standardNormal) computeDensity(w *Workspace, z, _ []float64, withScores bool) {
	square := w.binary(vec.Mul, z, z)
	if w.terms.logDensity = w.affine(square, -0.5, -num.LogSqrtTwoPi); withScores {
		vec.Affine(square, square, 1, -1)
		w.terms.scores = direction{locationAxis: z, scaleAxis: square}
	}
}

func (standardNormal) computeInformation(float64) informationMatrix {
	return informationMatrix{{locationAxis: 1}, {scaleAxis: 2}}
}

// millsSeriesStart is the z below which five terms of the asymptotic series of Mills' ratio are accurate to 1e-11.
// The normal CDF itself underflows near -38.
const millsSeriesStart = -30

func (standardNormal) computeTail(z, _ float64) (logProbability, hazard, shapeScore float64) {
	logDensity := -z*z/2 - num.LogSqrtTwoPi
	if z < millsSeriesStart {
		r := 1 / (z * z)
		hazard = -z / (1 - r*(1-3*r*(1-5*r*(1-7*r))))
		return logDensity - math.Log(hazard), hazard, 0
	}
	probability := dist.Phi(z)
	return math.Log(probability), math.Exp(logDensity) / probability, 0
}

// ComputeTailMeanSquare returns E[Z^2 | Z < z] for a standard normal Z.
func ComputeTailMeanSquare(z float64) float64 {
	if _, hazard, _ := (standardNormal{}).computeTail(z, 0); hazard > 0 {
		return 1 - z*hazard
	}
	return 1
}

// computeTailInformation uses the moments of the truncated normal distribution.
func (standardNormal) computeTailInformation(z, _ float64) informationMatrix {
	probability, density := dist.Phi(z), math.Exp(-z*z/2-num.LogSqrtTwoPi)
	if density == 0 {
		return informationMatrix{}
	}
	cross := -(z*z + 1) * density
	return informationMatrix{{probability - z*density, cross}, {cross, 2*probability + z*cross}}
}

func (standardNormal) convertToNormal(_, _ []float64)   {}
func (standardNormal) convertFromNormal(_, _ []float64) {}

// gaussianLikelihood implements Gaussian.
type gaussianLikelihood struct {
	*locationScaleLikelihood
	// weights and logConstants are nil unless the sd is known and independent of the prediction.
	weights, logConstants []float64
}

func newGaussianLikelihood(base *locationScaleLikelihood) *gaussianLikelihood {
	l := &gaussianLikelihood{locationScaleLikelihood: base}
	if l.scale.dependsOnPrediction() || len(l.parameters) > 0 || l.rows != nil && len(l.rows) == 0 {
		return l
	}
	length := max(1, len(l.factors), len(l.modelVariance), len(l.observedMask))
	if levels := l.slots[0].rowLevels; levels != nil {
		if length = len(levels); l.rows != nil {
			length = len(l.rows)
		}
	}
	w := getWorkspace(length)
	defer workspacePool.Put(w)
	sd := l.computeErrorColumns(w, nil, nil, l.modelVariance, false).scale
	l.weights = cloneCollapsed(w.mask(l.observedMask, w.divide(w.constant(1), sd)))
	l.logConstants = cloneCollapsed(w.mask(l.observedMask, w.affine(w.unary(vec.Log, sd), -1, -num.LogSqrtTwoPi)))
	return l
}

// cloneCollapsed returns a copy of column, of length 1 if all its elements are equal, which the kernels broadcast.
func cloneCollapsed(column []float64) []float64 {
	if len(column) > 1 && slices.Min(column) == slices.Max(column) {
		column = column[:1]
	}
	return slices.Clone(column)
}

func (l *gaussianLikelihood) ConstantWeights() (weights, logConstants []float64) {
	return l.weights, l.logConstants
}

func (l *gaussianLikelihood) ComputeLogSDDerivatives(byPrediction []float64, byParameter [][]float64, predicted, parameters []float64, w *Workspace) {
	if w.reset(len(byPrediction)); len(byParameter) > 0 {
		w.reset(len(byParameter[0]))
	}
	if w.length == 0 {
		return
	}
	e := l.computeErrorColumns(w, predicted, parameters, l.modelVariance, true)
	if copyOrClear(byPrediction, e.byPrediction); len(byParameter) > 0 {
		for a, derivatives := range l.computeParameterDirections(w, &e, parameters) {
			copyOrClear(byParameter[a], derivatives[scaleAxis])
		}
	}
}
