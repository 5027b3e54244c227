package observation

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Serial is the Correlation exp(-|distance|/length) between the errors of one output within a unit, where the distance
// is along a column such as time. Different outputs are independent.
//
// The errors are a Markov chain. If z is the standardized error and rho its correlation with its predecessor, the
// innovations (z - rho z[previous])/sqrt(1 - rho^2) are independent standard normal variables.
type Serial struct {
	coefficientList // the length of each output
	positions       [][]float64
}

// NewSerial returns a Serial. Both arguments have an element for each output. positions holds the position of each design
// row, or nil if that output's errors are independent; those of a unit's observations must be distinct.
func NewSerial(lengths []Coefficient, positions [][]float64) *Serial {
	s := &Serial{positions: positions}
	for _, length := range lengths {
		s.appendCoefficient(length, Parameter{Name: "length", prior: newLognormalPrior(length.Value, 2)})
	}
	return s
}

// ParameterIndex returns the index of an output's length among Parameters, or -1 if it is not estimated.
func (s *Serial) ParameterIndex(output int) int {
	if s.slots[output].parameters == nil {
		return -1
	}
	return s.slots[output].offset
}

// SortByPosition returns the indices of a unit's observations, ordered by output and then by position.
func (s *Serial) SortByPosition(indices []Index) []int {
	order := make([]int, len(indices))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(indices[i].Output, indices[j].Output), cmp.Compare(s.getPosition(indices[i]), s.getPosition(indices[j])))
	})
	return order
}

func (s *Serial) getPosition(index Index) float64 {
	return getElement(s.positions[index.Output], index.Row)
}

// FindPredecessors returns, for each of a unit's observations, the index of the one before it and the distance from
// that. They are -1 and +Inf if there is none.
func (s *Serial) FindPredecessors(indices []Index) (previous []int, gaps []float64) {
	previous, gaps = slices.Repeat([]int{-1}, len(indices)), slices.Repeat([]float64{math.Inf(1)}, len(indices))
	order := s.SortByPosition(indices)
	for rank := 1; rank < len(order); rank++ {
		i, j := order[rank], order[rank-1]
		if output := indices[i].Output; output == indices[j].Output && s.positions[output] != nil {
			previous[i], gaps[i] = j, s.getPosition(indices[i])-s.getPosition(indices[j])
		}
	}
	return previous, gaps
}

// ComputeCoefficients sets rho to one output's correlation at each of gaps, and derivatives, unless it is nil, to the
// derivative of rho with respect to that output's parameter.
func (s *Serial) ComputeCoefficients(rho, derivatives []float64, output int, gaps, parameters []float64) {
	slot := &s.slots[output]
	length, logDerivative := slot.computeValue(0, parameters), 0.0
	if slot.parameters != nil {
		logDerivative = slot.computeLogDerivative(0, parameters)
	}
	clear(derivatives)
	for i, gap := range gaps {
		if rho[i] = math.Exp(-gap / length); derivatives != nil && rho[i] > 0 {
			derivatives[i] = rho[i] * gap / length * logDerivative
		}
	}
}

// Correlate turns independent standard normal scores, one for each of a unit's observations, into correlated ones.
func (s *Serial) Correlate(scores []float64, indices []Index, parameters []float64) {
	previous, gaps := s.FindPredecessors(indices)
	for _, i := range s.SortByPosition(indices) {
		if previous[i] >= 0 {
			ratio := gaps[i] / s.slots[indices[i].Output].computeValue(0, parameters)
			scores[i] = math.Exp(-ratio)*scores[previous[i]] + math.Sqrt(-math.Expm1(-2*ratio))*scores[i]
		}
	}
}

// Factorize implements Correlation, with one dense block.
func (s *Serial) Factorize(indices []Index, sdRatios, parameters []float64) ([]FactorBlock, error) {
	if err := num.CheckSize(len(indices), len(indices)); err != nil || len(indices) == 0 {
		return nil, err
	}
	matrix := mat.NewSymDense(len(indices), nil)
	for i, index := range indices {
		matrix.SetSym(i, i, 1)
		length := s.slots[index.Output].computeValue(0, parameters)
		for j, other := range indices[:i] {
			if other.Output != index.Output || s.positions[index.Output] == nil {
				continue
			}
			correlation := math.Exp(-math.Abs(s.getPosition(index)-s.getPosition(other)) / length)
			if sdRatios != nil {
				correlation *= sdRatios[i] * sdRatios[j]
			}
			matrix.SetSym(i, j, correlation)
		}
	}
	factor, err := linalg.CholeskyInPlace(parallel.Pool{}, matrix)
	return []FactorBlock{{End: len(indices), Factor: factor}}, err
}
