package observation

import (
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// MaxEstimatedDOF is the default upper bound of estimated degrees of freedom, which Gaussian data would drive to
// infinity. The excess kurtosis there is 0.006, which it takes about a million observations to detect.
const MaxEstimatedDOF = 1000

// NewStudent returns noise that is scale times Student's t with dof degrees of freedom.
func NewStudent(dof, scale Coefficient) Model {
	m := &locationScaleModel{scale: constantScale{}, standard: standardStudent{}, firstScaleSlot: 1}
	m.appendCoefficient(dof, Parameter{Name: "dof", Range: dist.Range{Hi: MaxEstimatedDOF}, prior: computeDOFPrior})
	m.appendCoefficient(scale, Parameter{Name: "scale", IsScale: true})
	return m
}

// standardStudent implements standardDistribution. Its shape is the degrees of freedom.
type standardStudent struct{}

// newStudentMarginal returns Student's t, or a distribution of NaN if dof is out of range.
func newStudentMarginal(dof float64) dist.Marginal {
	marginal, err := dist.Student(dof, 0, 1)
	if err != nil {
		return dist.Point{Value: math.NaN()}
	}
	return marginal
}

// mapDOF returns f of each element of dof. It evaluates f once for each run of equal elements.
func mapDOF(w *Workspace, dof []float64, f func(float64) float64) []float64 {
	values := w.allocateResult(dof, dof)
	for i := range values {
		if i > 0 && dof[i] == dof[i-1] {
			values[i] = values[i-1]
		} else {
			values[i] = f(dof[i])
		}
	}
	return values
}

func computeStudentLogPeak(dof float64) float64 { return newStudentMarginal(dof).LogPDF(0) }

// computeStudentShapeOffset returns the derivative of computeStudentLogPeak with respect to ln dof.
func computeStudentShapeOffset(dof float64) float64 {
	halves := []float64{(dof + 1) / 2, dof / 2}
	vec.Digamma(halves, halves)
	return (dof*(halves[0]-halves[1]) - 1) / 2
}

func (standardStudent) computeDensity(w *Workspace, z, dof []float64, withScores bool) {
	square := w.binary(vec.Mul, z, z)
	logKernel := w.unary(vec.Log1p, w.divide(square, dof))
	w.terms.logDensity = w.allocate()
	vec.MulAdd(w.terms.logDensity, logKernel, w.affine(dof, -0.5, -0.5), mapDOF(w, dof, computeStudentLogPeak))
	if !withScores {
		return
	}
	weight := w.divide(w.affine(dof, 1, 1), w.add(dof, square))
	weightedSquare, shapeScore := w.multiply(weight, square), w.allocate()
	vec.MulSub(shapeScore, logKernel, dof, weightedSquare)
	w.terms.scores = direction{
		w.multiply(weight, z), w.affine(weightedSquare, 1, -1),
		w.add(w.affine(shapeScore, -0.5, 0), mapDOF(w, dof, computeStudentShapeOffset)),
	}
}

// computeInformation follows Lange, Little and Taylor (1989), appendix B.
func (standardStudent) computeInformation(dof float64) informationMatrix {
	cross := -2 * dof / ((dof + 1) * (dof + 3))
	trigammaDifference := mathext.Zeta(2, dof/2) - mathext.Zeta(2, (dof+1)/2)
	shape := dof * (dof*trigammaDifference/4 - (dof+5)/(2*(dof+1)*(dof+3)))
	return informationMatrix{{(dof + 1) / (dof + 3)}, {0, 2 * dof / (dof + 3), cross}, {0, cross, shape}}
}

// computeTail differentiates with respect to ln dof by a central difference, since the incomplete beta function has no
// closed derivative in its parameters.
func (standardStudent) computeTail(z, dof float64) (logProbability, hazard, shapeScore float64) {
	const step = 1e-4
	marginal := newStudentMarginal(dof)
	logProbability = math.Log(marginal.CDF(z))
	shapeScore = math.Log(newStudentMarginal(dof*math.Exp(step)).CDF(z)/newStudentMarginal(dof*math.Exp(-step)).CDF(z)) / (2 * step)
	return logProbability, math.Exp(marginal.LogPDF(z) - logProbability), shapeScore
}

func (standardStudent) computeTailInformation(z, dof float64) (information informationMatrix) {
	logPeak, shapeOffset := computeStudentLogPeak(dof), computeStudentShapeOffset(dof)
	// IntegrateTail needs an integrand that is not negative, so a product is the difference of two squares.
	integrateSquare := func(a, b int, sign float64) float64 {
		return quadrature.IntegrateTail(func(x float64) float64 {
			weight, logKernel := (dof+1)/(dof+x*x), math.Log1p(x*x/dof)
			scores := [axisCount]float64{weight * x, weight*x*x - 1, shapeOffset + (weight*x*x-dof*logKernel)/2}
			half := (scores[a] + sign*scores[b]) / 2
			return half * half * math.Exp(logPeak-(dof+1)/2*logKernel)
		}, z, math.Inf(-1), 0.25)
	}
	for a := range axisCount {
		for b := range a + 1 {
			information[a][b] = integrateSquare(a, b, 1) - integrateSquare(a, b, -1)
			information[b][a] = information[a][b]
		}
	}
	return information
}

// forEachRun calls f for each run of z over which dof is constant.
func forEachRun(z, dof []float64, f func(z []float64, marginal dist.Marginal)) {
	for start, end := 0, 0; start < len(z); start = end {
		for end++; end < len(z) && getElement(dof, end) == getElement(dof, start); {
			end++
		}
		f(z[start:end], newStudentMarginal(getElement(dof, start)))
	}
}

func (standardStudent) convertToNormal(z, dof []float64) {
	forEachRun(z, dof, func(z []float64, marginal dist.Marginal) {
		for i, x := range z {
			z[i] = math.Copysign(dist.PhiInverse(marginal.CDF(-math.Abs(x))), x)
		}
	})
}

func (standardStudent) convertFromNormal(z, dof []float64) {
	forEachRun(z, dof, func(z []float64, marginal dist.Marginal) {
		for i, x := range z {
			z[i] = math.Copysign(marginal.Quantile(dist.Phi(-math.Abs(x))), x)
		}
	})
}
