package observation

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/table"
)

// maxCoefficients is the greatest number of coefficients in a model.
const maxCoefficients = 3

// locationScaleModel is the form that all the noise models share: h(y) = h(prediction) + scale e, where h is the
// identity or the logarithm, the scale is a function of the prediction, and e has a standard distribution.
type locationScaleModel struct {
	coefficientList
	scale    scaleFunction
	standard standardDistribution
	// firstScaleSlot is the index of the scale's first coefficient: 1 if slot 0 is the standard distribution's shape.
	firstScaleSlot int
	// rowFactors multiplies the scale at each design row, unless it is nil.
	rowFactors    []float64
	isLogarithmic bool
	// lower and upper hold the censoring limits: none, one for all rows, or one for each.
	lower, upper []float64
}

// scaleFunction gives the scale of the error from the prediction and its own coefficients.
type scaleFunction interface {
	dependsOnPrediction() bool
	computeScale(predicted float64, coefficients [maxCoefficients]float64) float64
	computeColumns(w *Workspace, predicted []float64, coefficients [maxCoefficients][]float64, withDerivatives bool) scaleColumns
}

// scaleColumns holds the scale of each element, and the derivatives of its logarithm with respect to the prediction and
// to the logarithm of each coefficient. A nil derivative is 0.
type scaleColumns struct {
	scale, byPrediction []float64
	byCoefficient       [maxCoefficients][]float64
}

// The coordinates in which a standardDistribution is differentiated: the location in units of the scale, ln scale and
// ln shape.
const (
	locationAxis = iota
	scaleAxis
	shapeAxis
	axisCount
)

// direction has a column for each axis. A nil column is 0.
type direction [axisCount][]float64

// standardTerms holds the log density of a standardized error, its scores, and their symmetric information matrix.
type standardTerms struct {
	logDensity  []float64
	scores      direction
	information [axisCount]direction
}

// informationMatrix is the information of one observation.
type informationMatrix [axisCount][axisCount]float64

// standardDistribution is a distribution that is symmetric about 0, with at most one shape coefficient.
type standardDistribution interface {
	// computeDensity sets w.terms.logDensity at z, and w.terms.scores if withScores is set.
	computeDensity(w *Workspace, z, shape []float64, withScores bool)
	computeInformation(shape float64) informationMatrix
	// computeTail returns ln F(z), f(z)/F(z) and the derivative of ln F(z) with respect to ln shape.
	computeTail(z, shape float64) (logProbability, hazard, shapeScore float64)
	// computeTailInformation returns the part of the information that the values below z <= 0 contribute.
	computeTailInformation(z, shape float64) informationMatrix
	// convertToNormal replaces each z by the standard normal quantile of its CDF, and convertFromNormal inverts that.
	convertToNormal(z, shape []float64)
	convertFromNormal(z, shape []float64)
}

func (m *locationScaleModel) isCensored() bool { return m.lower != nil || m.upper != nil }

func (m *locationScaleModel) Traits() Traits {
	return Traits{
		DependsOnPrediction: m.scale.dependsOnPrediction() || m.isLogarithmic || m.isCensored(),
		DependsOnRow: m.rowFactors != nil || len(m.lower) > 1 || len(m.upper) > 1 ||
			slices.ContainsFunc(m.slots, func(s coefficientSlot) bool { return s.rowLevels != nil }),
		IsNonGaussian: m.standard != standardNormal{} || m.isLogarithmic || m.isCensored(),
		IsCensored:    m.isCensored(),
	}
}

func (m *locationScaleModel) EquivalentSD(row int, predicted float64, parameters []float64) float64 {
	var coefficients [maxCoefficients]float64
	var shape float64
	for c := range m.slots {
		if value := m.slots[c].computeValue(m.slots[c].getLevel(row), parameters); c < m.firstScaleSlot {
			shape = value
		} else {
			coefficients[c-m.firstScaleSlot] = value
		}
	}
	scale, location, unit := m.scale.computeScale(predicted, coefficients), predicted, 1.0
	if m.rowFactors != nil {
		scale *= m.rowFactors[row]
	}
	if m.isLogarithmic {
		location, unit = math.Log(math.Abs(predicted)), math.Abs(predicted)
	}
	return unit * scale / math.Sqrt(m.computeExpectedInformation(row, location, scale, shape)[locationAxis][locationAxis])
}

func (m *locationScaleModel) Bind(data Data) Likelihood {
	l := &locationScaleLikelihood{locationScaleModel: m, rows: data.Rows, y: data.Y, factors: m.rowFactors}
	if m.rowFactors != nil && data.Rows != nil {
		l.factors = table.Gather(m.rowFactors, data.Rows)
	}
	if slices.ContainsFunc(data.ModelVariance, func(variance float64) bool { return variance != 0 }) {
		l.modelVariance = data.ModelVariance
	}
	if slices.ContainsFunc(data.Y, math.IsNaN) {
		l.observedMask = make([]float64, len(data.Y))
		for i, y := range data.Y {
			if !math.IsNaN(y) {
				l.observedMask[i] = 1
			}
		}
	}
	l.findCensored()
	if m.isLogarithmic && l.y != nil {
		l.takeLogarithms()
	}
	if m.Traits().IsNonGaussian {
		return l
	}
	return newGaussianLikelihood(l)
}

// locationScaleLikelihood is a locationScaleModel bound to data.
type locationScaleLikelihood struct {
	*locationScaleModel
	rows []int
	// y holds h of each observation, or of its limit if it is censored. logJacobian holds ln h', or is nil for the identity.
	y, logJacobian []float64
	factors        []float64 // rowFactors at rows
	modelVariance  []float64 // nil if 0 throughout
	observedMask   []float64 // 1 if observed and 0 if missing; nil if nothing is missing
	// sides is 1 for an observation that is censored below, -1 for above, and otherwise 0. It is nil if none is censored.
	sides []float64
}

func (l *locationScaleLikelihood) getRow(i int) int {
	if l.rows == nil {
		return i
	}
	return l.rows[min(i, len(l.rows)-1)]
}

// errorColumns describes the error of each element: h(prediction), its derivative, the scale and the shape.
type errorColumns struct {
	scaleColumns
	location, slope, shape []float64
}

// computeErrorColumns evaluates the coefficients and the scale. The simulator's own error, whose variance is
// modelVariance, is added to the square of the scale, which is exact for Gaussian noise.
func (l *locationScaleLikelihood) computeErrorColumns(w *Workspace, predicted, parameters, modelVariance []float64, withDerivatives bool) (e errorColumns) {
	var coefficients [maxCoefficients][]float64
	for c := range l.slots {
		if column := l.computeCoefficient(w, &l.slots[c], parameters); c < l.firstScaleSlot {
			e.shape = column
		} else {
			coefficients[c-l.firstScaleSlot] = column
		}
	}
	if e.scaleColumns = l.scale.computeColumns(w, predicted, coefficients, withDerivatives); l.factors != nil {
		e.scale = w.multiply(e.scale, l.factors)
	}
	if e.location, e.slope = predicted, w.constant(1); l.isLogarithmic {
		e.location, e.slope = w.unary(vec.Log, predicted), w.divide(e.slope, predicted)
	}
	if modelVariance == nil {
		return e
	}
	own := w.multiply(e.scale, e.scale)
	total := w.add(own, w.multiply(modelVariance, w.multiply(e.slope, e.slope)))
	if e.scale = w.unary(vec.Sqrt, total); withDerivatives {
		fraction := w.divide(own, total)
		if e.byPrediction = w.mask(fraction, w.multiply(fraction, e.byPrediction)); l.isLogarithmic {
			e.byPrediction = w.add(e.byPrediction, w.multiply(w.affine(fraction, 1, -1), e.slope))
		}
		for c, column := range e.byCoefficient {
			e.byCoefficient[c] = w.mask(fraction, w.multiply(fraction, column))
		}
	}
	return e
}

func (l *locationScaleLikelihood) computeCoefficient(w *Workspace, slot *coefficientSlot, parameters []float64) []float64 {
	values := w.allocateLength(len(slot.values))
	for level := range values {
		values[level] = slot.computeValue(level, parameters)
	}
	if slot.rowLevels == nil {
		return values
	}
	column := w.allocate()
	for i := range column {
		column[i] = values[slot.rowLevels[l.getRow(i)]]
	}
	return column
}

// computeParameterDirections returns the derivatives of the axes with respect to each parameter.
func (l *locationScaleLikelihood) computeParameterDirections(w *Workspace, e *errorColumns, parameters []float64) []direction {
	w.directions = w.directions[:0]
	for c := range l.slots {
		slot := &l.slots[c]
		for level := range slot.parameters {
			derivative := w.constant(slot.computeLogDerivative(level, parameters))
			if slot.rowLevels != nil {
				derivative = w.expand(derivative)
				for i := range derivative {
					if slot.rowLevels[l.getRow(i)] != level {
						derivative[i] = 0
					}
				}
			}
			if c < l.firstScaleSlot {
				w.directions = append(w.directions, direction{shapeAxis: derivative})
			} else {
				w.directions = append(w.directions, direction{scaleAxis: w.multiply(derivative, e.byCoefficient[c-l.firstScaleSlot])})
			}
		}
	}
	return w.directions
}

// dot returns the sum over the axes of a b.
func (w *Workspace) dot(a, b *direction) (sum []float64) {
	for axis := range a {
		sum = w.add(sum, w.multiply(a[axis], b[axis]))
	}
	return sum
}

// multiplyInformation returns the product of w.terms.information and a.
func (w *Workspace) multiplyInformation(a *direction) (product direction) {
	for axis := range product {
		product[axis] = w.dot(&w.terms.information[axis], a)
	}
	return product
}

// computeInformationColumns sets w.terms.information. Without observations it is the expectation over the censoring.
func (l *locationScaleLikelihood) computeInformationColumns(w *Workspace, e *errorColumns) {
	isExpected := l.isCensored() && l.y == nil
	if len(e.shape) <= 1 && !isExpected {
		for a, row := range l.standard.computeInformation(getElement(e.shape, 0)) {
			for b, value := range row {
				if value != 0 {
					w.terms.information[a][b] = w.constant(value)
				}
			}
		}
		return
	}
	w.expandInformation()
	for i := range w.length {
		if isExpected {
			w.setInformation(i, l.computeExpectedInformation(l.getRow(i), getElement(e.location, i), getElement(e.scale, i), getElement(e.shape, i)))
		} else {
			w.setInformation(i, l.standard.computeInformation(e.shape[i]))
		}
	}
}

// expandInformation gives each entry of w.terms.information a column of full length, for setInformation.
func (w *Workspace) expandInformation() {
	for a := range axisCount {
		for b := range a + 1 {
			column := w.expand(w.terms.information[a][b])
			w.terms.information[a][b], w.terms.information[b][a] = column, column
		}
	}
}

func (w *Workspace) setInformation(i int, information informationMatrix) {
	for a := range axisCount {
		for b := range a + 1 {
			w.terms.information[a][b][i] = information[a][b]
		}
	}
}

// AddLogLikelihood differentiates the standard distribution along its axes, and applies the chain rule.
func (l *locationScaleLikelihood) AddLogLikelihood(out Terms, predicted, parameters []float64, w *Workspace) {
	if len(out.LogLikelihood) == 0 {
		return
	}
	withScores := out.Score != nil || out.ParameterScore != nil
	withWeights := out.Weight != nil || out.CrossWeight != nil || out.ParameterWeight != nil
	w.reset(len(out.LogLikelihood))
	w.terms = standardTerms{}
	e := l.computeErrorColumns(w, predicted, parameters, l.modelVariance, withScores || withWeights)
	inverseScale, mask := w.divide(w.constant(1), e.scale), l.observedMask
	if withWeights {
		l.computeInformationColumns(w, &e)
	}
	if l.y != nil {
		z := w.allocate()
		vec.SubMul(z, l.y, e.location, inverseScale)
		l.standard.computeDensity(w, z, e.shape, withScores)
		if vec.Sub(w.terms.logDensity, w.terms.logDensity, w.unary(vec.Log, e.scale)); l.logJacobian != nil {
			vec.Add(w.terms.logDensity, w.terms.logDensity, l.logJacobian)
		}
		if l.sides != nil {
			mask = l.applyCensoring(w, z, predicted, e.shape, withScores, withWeights)
		}
		vec.Add(out.LogLikelihood, out.LogLikelihood, w.mask(mask, w.terms.logDensity))
	}
	if !withScores && !withWeights {
		return
	}
	store := func(dst []float64, a, b *direction) {
		if used := w.used; dst != nil {
			copyOrClear(dst, w.mask(mask, w.dot(a, b)))
			w.used = used
		}
	}
	byPrediction := direction{locationAxis: w.multiply(e.slope, inverseScale), scaleAxis: e.byPrediction}
	weighted := w.multiplyInformation(&byPrediction)
	store(out.Score, &byPrediction, &w.terms.scores)
	store(out.Weight, &byPrediction, &weighted)
	if out.ParameterScore == nil && out.CrossWeight == nil && out.ParameterWeight == nil {
		return
	}
	directions := l.computeParameterDirections(w, &e, parameters)
	for a := range directions {
		if out.ParameterScore != nil {
			store(out.ParameterScore[a], &directions[a], &w.terms.scores)
		}
		if out.CrossWeight != nil {
			store(out.CrossWeight[a], &directions[a], &weighted)
		}
		if out.ParameterWeight != nil {
			product := w.multiplyInformation(&directions[a])
			for b := range directions {
				store(out.ParameterWeight[a*len(directions)+b], &directions[b], &product)
			}
		}
	}
}

func (l *locationScaleLikelihood) ComputeEquivalentSD(dst, predicted, parameters []float64) {
	if len(dst) == 0 {
		return
	}
	w := getWorkspace(len(dst))
	defer workspacePool.Put(w)
	if l.isLogarithmic {
		predicted = w.unary(vec.Abs, predicted)
	}
	e := l.computeErrorColumns(w, predicted, parameters, l.modelVariance, false)
	if vec.Div(dst, e.scale, e.slope); l.standard == (standardNormal{}) && !l.isCensored() {
		return
	}
	for i := range dst {
		information := l.standard.computeInformation(getElement(e.shape, i))
		if l.y == nil || getElement(l.sides, i) != 0 {
			information = l.computeExpectedInformation(l.getRow(i), getElement(e.location, i), getElement(e.scale, i), getElement(e.shape, i))
		}
		dst[i] /= math.Sqrt(information[locationAxis][locationAxis])
	}
}

func (l *locationScaleLikelihood) Sample(dst, predicted, scores, parameters []float64) {
	if len(dst) == 0 {
		return
	}
	w := getWorkspace(len(dst))
	defer workspacePool.Put(w)
	e, z := l.computeErrorColumns(w, predicted, parameters, nil, false), w.expand(scores)
	l.standard.convertFromNormal(z, e.shape)
	if vec.MulAdd(dst, e.scale, z, e.location); l.isLogarithmic {
		vec.Exp(dst, dst)
	}
	for i := 0; l.isCensored() && i < len(dst); i++ {
		lower, upper := l.getLimits(l.getRow(i))
		dst[i] = min(max(dst[i], lower), upper)
	}
}

func (l *locationScaleLikelihood) ComputeNormalScores(dst, predicted, parameters []float64, w *Workspace) {
	if len(dst) == 0 {
		return
	}
	w.reset(len(dst))
	e := l.computeErrorColumns(w, predicted, parameters, l.modelVariance, false)
	vec.SubMul(dst, l.y, e.location, w.divide(w.constant(1), e.scale))
	l.standard.convertToNormal(dst, e.shape)
}
