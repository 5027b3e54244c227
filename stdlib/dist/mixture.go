package dist

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

type mixture struct {
	weights, logWeights []float64
	components          []Marginal
	lo, hi              float64
	entropy             func() float64
}

// maxComponents limits a mixture's components, nested ones included, because each quantile sums over them many times.
const maxComponents = 1000

// Mixture returns the finite mixture of components, with probabilities proportional to weights. Nested mixtures are flattened.
func Mixture(weights []float64, components []Marginal) (Marginal, error) {
	if len(weights) != len(components) {
		return nil, fmt.Errorf("weights has %s for %s", report.FormatCount(len(weights), "value"), report.FormatCount(len(components), "distribution"))
	}
	m := &mixture{lo: math.Inf(1), hi: math.Inf(-1)}
	for i, component := range components {
		if !(weights[i] >= 0) {
			return nil, fmt.Errorf("weights holds %v at index %d; expected a non-negative number", weights[i], i)
		}
		if _, isPoint := component.(Point); isPoint {
			return nil, fmt.Errorf("the distribution at index %d is %v, which has no density", i, component)
		}
		m.addComponents(weights[i], component)
		if len(m.components) > maxComponents {
			return nil, errors.New("the mixture exceeds the limit of 1,000 components")
		}
	}
	total := floats.Sum(m.weights)
	if err := checkPositive("the sum of the weights", total); err != nil {
		return nil, err
	}
	if len(m.components) == 1 {
		return m.components[0], nil
	}
	for i := range m.weights {
		m.weights[i] /= total
		m.logWeights = append(m.logWeights, math.Log(m.weights[i]))
	}
	m.entropy = sync.OnceValue(func() float64 { return -computeExpectation(m, m.LogPDF) })
	return &tabulated{Marginal: m}, nil
}

func (m *mixture) addComponents(weight float64, marginal Marginal) {
	innerWeights, components := Components(marginal)
	for i, component := range components {
		if weight*innerWeights[i] > 0 {
			m.weights, m.components = append(m.weights, weight*innerWeights[i]), append(m.components, component)
			m.lo, m.hi = min(m.lo, component.Quantile(0)), max(m.hi, component.Quantile(1))
		}
	}
}

// Components returns a mixture's weights, which are positive and sum to 1, and its components, none of which is a
// mixture. Any other marginal is returned as a single component. The caller must not modify the results.
func Components(m Marginal) (weights []float64, components []Marginal) {
	if concrete, ok := unwrapTabulated(m).(*mixture); ok {
		return concrete.weights, concrete.components
	}
	return []float64{1}, []Marginal{m}
}

func (m *mixture) String() string {
	formatted := make([]string, min(len(m.components), maxDisplayed))
	for i := range formatted {
		formatted[i] = m.components[i].String()
	}
	if len(m.components) > maxDisplayed {
		formatted = append(formatted, "...")
	}
	return fmt.Sprintf("mixture([%s], [%s])", report.FormatNumbers(m.weights), strings.Join(formatted, ", "))
}

func (m *mixture) sumWeighted(f func(Marginal) float64) (sum float64) {
	for i, component := range m.components {
		sum += m.weights[i] * f(component)
	}
	return sum
}

func (m *mixture) CDF(x float64) float64 {
	return min(m.sumWeighted(func(component Marginal) float64 { return component.CDF(x) }), 1)
}

func (m *mixture) Survival(x float64) float64 {
	return min(m.sumWeighted(func(component Marginal) float64 { return component.Survival(x) }), 1)
}

func (m *mixture) Quantile(p float64) float64      { return invertCDF(m, p, 1-p, m.lo, m.hi) }
func (m *mixture) UpperQuantile(q float64) float64 { return invertCDF(m, 1-q, q, m.lo, m.hi) }
func (m *mixture) Mean() float64                   { return m.sumWeighted(Marginal.Mean) }
func (m *mixture) Entropy() float64                { return m.entropy() }

func (m *mixture) Variance() float64 {
	mean := m.Mean()
	return m.sumWeighted(func(component Marginal) float64 { return component.Variance() + math.Pow(component.Mean()-mean, 2) })
}

func (m *mixture) LogPDF(x float64) float64 {
	terms := make([]float64, 0, 8)
	for i, component := range m.components {
		terms = append(terms, m.logWeights[i]+component.LogPDF(x))
	}
	return floats.LogSumExp(terms)
}

func (m *mixture) Score(x float64) float64 {
	logDensity := m.LogPDF(x)
	return m.sumWeighted(func(component Marginal) float64 {
		if responsibility := math.Exp(component.LogPDF(x) - logDensity); responsibility > 0 && num.IsFinite(responsibility) {
			return responsibility * component.Score(x)
		}
		return 0
	})
}
