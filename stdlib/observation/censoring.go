package observation

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
)

// Censor returns m, a model of this package, with censoring limits: an observation at or past a limit is known only to be
// so. lower and upper are each nil, or hold one limit, or one for each design row; an infinite limit censors nothing.
func Censor(m Model, lower, upper []float64) Model {
	censored := *m.(*locationScaleModel)
	censored.lower, censored.upper = cloneCollapsed(lower), cloneCollapsed(upper)
	return &censored
}

// getLimits returns the censoring limits of a design row.
func (m *locationScaleModel) getLimits(row int) (lower, upper float64) {
	lower, upper = math.Inf(-1), math.Inf(1)
	if m.lower != nil {
		lower = getElement(m.lower, row)
	}
	if m.upper != nil {
		upper = getElement(m.upper, row)
	}
	return lower, upper
}

// findCensored sets sides, and replaces each censored observation by its limit.
func (l *locationScaleLikelihood) findCensored() {
	for i := 0; l.isCensored() && i < len(l.y); i++ {
		lower, upper := l.getLimits(l.getRow(i))
		if !(l.y[i] <= lower || l.y[i] >= upper) {
			continue
		}
		if l.sides == nil {
			l.sides, l.y = make([]float64, len(l.y)), slices.Clone(l.y)
		}
		if l.y[i] <= lower {
			l.sides[i], l.y[i] = 1, lower
		} else {
			l.sides[i], l.y[i] = -1, upper
		}
	}
}

// applyCensoring replaces the entries of w.terms for the censored observations by those of their log probability. It
// returns observedMask, cleared also where that probability is 1, as at a prediction of 0 under lognormal noise: the
// derivatives are then 0, but the chain rule would multiply them by infinity.
func (l *locationScaleLikelihood) applyCensoring(w *Workspace, z, predicted, shape []float64, withScores, withWeights bool) (mask []float64) {
	terms := &w.terms
	if mask = w.expand(l.observedMask); l.observedMask == nil {
		mask = w.expand(w.constant(1))
	}
	if withWeights {
		w.expandInformation()
	}
	for i := range z {
		side := getElement(l.sides, i)
		if side == 0 {
			continue
		}
		standardized := z[i] // the scores may alias z
		logProbability, hazard, shapeScore := l.standard.computeTail(side*standardized, getElement(shape, i))
		if !num.IsFinite(getElement(predicted, i)) {
			logProbability = math.NaN()
		}
		if terms.logDensity[i] = logProbability; logProbability == 0 && hazard == 0 {
			mask[i] = 0
			continue
		}
		if withScores {
			terms.scores[locationAxis][i], terms.scores[scaleAxis][i] = -side*hazard, -side*hazard*standardized
			if shape != nil {
				terms.scores[shapeAxis][i] = shapeScore
			}
		}
		if withWeights {
			// The curvature is that of the normal distribution of equal information, which is log-concave.
			k, limit := terms.information[locationAxis][locationAxis][i], side*standardized
			if shape != nil {
				limit *= math.Sqrt(k)
				_, hazard, _ = standardNormal{}.computeTail(limit, 0)
			}
			if limit > millsSeriesStart {
				k *= hazard * (hazard + limit)
			}
			w.setInformation(i, informationMatrix{{k}, {k * standardized, k * standardized * standardized}, {shapeAxis: shapeScore * shapeScore}})
		}
	}
	return mask
}

// minInformation keeps the equivalent sd finite where an observation is certain to be censored.
const minInformation = 1e-12

// computeExpectedInformation returns the Fisher information of an observation at a design row. Censoring replaces the
// information of each tail by that of the event of falling in it.
func (m *locationScaleModel) computeExpectedInformation(row int, location, scale, shape float64) informationMatrix {
	total := m.standard.computeInformation(shape)
	if !m.isCensored() {
		return total
	}
	lower, upper := m.getLimits(row)
	if m.isLogarithmic {
		lower, upper = math.Log(max(lower, 0)), math.Log(upper)
	}
	information := total
	if !math.IsInf(lower, 0) {
		information.add(-1, m.computeInformationLoss((lower-location)/scale, shape, total))
	}
	if !math.IsInf(upper, 0) {
		information.add(-1, m.computeInformationLoss((location-upper)/scale, shape, total).mirror())
	}
	for a := range information {
		information[a][a] = max(information[a][a], minInformation*total[a][a])
	}
	return information
}

// computeInformationLoss returns the information that is lost if a value below z is known only to be so.
func (m *locationScaleModel) computeInformationLoss(z, shape float64, total informationMatrix) (loss informationMatrix) {
	switch {
	case math.IsInf(z, -1):
		return loss
	case math.IsInf(z, 1):
		return total
	case z > 0:
		loss = total
		loss.add(-1, m.standard.computeTailInformation(-z, shape).mirror())
	default:
		loss = m.standard.computeTailInformation(z, shape)
	}
	logProbability, hazard, shapeScore := m.standard.computeTail(z, shape)
	scores, probability := [axisCount]float64{-hazard, -hazard * z, shapeScore}, math.Exp(logProbability)
	for a := 0; probability > 0 && a < axisCount; a++ {
		for b := range scores {
			loss[a][b] -= probability * scores[a] * scores[b]
		}
	}
	return loss
}

// add adds factor times other to m.
func (m *informationMatrix) add(factor float64, other informationMatrix) {
	for a := range m {
		for b := range m[a] {
			m[a][b] += factor * other[a][b]
		}
	}
}

// mirror returns the information of the reflected values, whose location score has the opposite sign.
func (m informationMatrix) mirror() informationMatrix {
	for a := scaleAxis; a < axisCount; a++ {
		m[a][locationAxis], m[locationAxis][a] = -m[a][locationAxis], -m[locationAxis][a]
	}
	return m
}
