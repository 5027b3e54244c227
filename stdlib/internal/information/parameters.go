package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// ParameterMap expresses the parameters that a fit estimates in the coordinates of a Layout. Whatever is not listed,
// such as a correlation between blocks or the mean of a nested input, is held.
type ParameterMap struct {
	Layout     Layout
	Parameters []problem.Parameter
	// directions has, for each free coordinate, the derivative of the layout's coordinates with respect to it.
	directions [][]float64
	// Parameter i changes by derivatives[i] per unit of the free coordinate coordinates[i], which is -1 if the layout omits it.
	coordinates []int
	derivatives []float64
	shapes      []shapeDirection
}

// shapeDirection is the score of a parameter of an input's own family, in normalized Hermite polynomials of its normal score.
type shapeDirection struct {
	coordinate int
	// axis is the input's normal score as a unit vector in z, and coefficients[n] belongs to degree n.
	axis         []float64
	input        int
	coefficients []float64
}

// The score of a family's parameter is expanded to maxHermiteDegree, on hermiteNodeCount nodes within hermiteHalfWidth sds.
const maxHermiteDegree, hermiteNodeCount, hermiteHalfWidth = 8, 96, 6

// NewParameterMap maps the parameters of q.Source to the layout of q.Problem.
func NewParameterMap(pool parallel.Pool, q *problem.Parameterization, layout Layout) (*ParameterMap, error) {
	m := &ParameterMap{Layout: layout, Parameters: q.Source.Parameters()}
	b, err := newDirectionBuilder(pool, q, layout)
	if err != nil {
		return nil, err
	}
	commonScale := -1
	for _, parameter := range m.Parameters {
		coordinate, derivative, i := len(m.directions), 1.0, parameter.Input
		isCovariance := parameter.Kind == problem.SDParameter || parameter.Kind == problem.CorrelationParameter
		switch isScaled := q.Family == dist.Scale && parameter.Kind == problem.SDParameter; {
		case isCovariance && layout.Covariances == 0, parameter.Kind == problem.NoiseParameter && layout.Noises == 0:
			coordinate = -1
		case isScaled && commonScale >= 0:
			coordinate, derivative = commonScale, parameter.Value
		default:
			m.directions = append(m.directions, make([]float64, layout.Size()))
			if isScaled {
				commonScale, derivative = coordinate, parameter.Value
			}
		}
		if m.coordinates, m.derivatives = append(m.coordinates, coordinate), append(m.derivatives, derivative); coordinate < 0 {
			continue
		}
		switch direction := m.directions[coordinate]; parameter.Kind {
		case problem.MeanParameter:
			b.addMean(direction, i, 1)
		case problem.SDParameter:
			for _, element := range append(q.ListExtraElements(i), i) { // the levels of a nested input share their sd
				b.addLogSD(direction, element, derivative/parameter.Value)
			}
		case problem.CorrelationParameter:
			AddSymmetricCoordinates(b.sliceCovariance(direction), q.Family, 1, b.getDual(i), b.getDual(parameter.Other))
		case problem.NoiseParameter:
			noise := q.ObservationModels.Parameters()[parameter.Index]
			direction[layout.Size()-layout.Noises+parameter.Index] = 1 / noise.Derivative(noise.Start)
		case problem.ShapeParameter:
			coefficients, err := expandShapeScore(pool, dist.ParametricOf(q.Law.Marginals()[q.Free[i]]), parameter.Index)
			if err != nil {
				return nil, err
			}
			b.addMean(direction, i, coefficients[1])
			b.addLogSD(direction, i, coefficients[2]/math.Sqrt2)
			m.shapes = append(m.shapes, shapeDirection{coordinate, b.getAxis(i), i, coefficients})
		}
	}
	return m, nil
}

// directionBuilder converts changes of the elements of u to the coordinates of a layout.
type directionBuilder struct {
	*problem.Parameterization
	layout Layout
	// inverse is the inverse of Factor, and positions has each element's index among the random or the unknown ones.
	inverse   *mat.Dense
	positions []int
}

func newDirectionBuilder(pool parallel.Pool, q *problem.Parameterization, layout Layout) (b directionBuilder, err error) {
	b = directionBuilder{Parameterization: q, layout: layout}
	counts := map[bool]int{}
	for _, sd := range q.SD {
		b.positions = append(b.positions, counts[sd > 0])
		counts[sd > 0]++
	}
	if layout.Means > 0 {
		b.inverse, err = linalg.SolveLower(pool, q.Factor, linalg.Identity(layout.Means))
	}
	return b, err
}

func (b directionBuilder) sliceCovariance(direction []float64) []float64 {
	return direction[b.layout.Means:b.layout.RandomSize()]
}

// getDual returns the change of z that moves element i of u alone, by its sd.
func (b directionBuilder) getDual(i int) []float64 {
	dual := mat.Col(nil, b.positions[i], b.inverse)
	scaleInPlace(dual, b.SD[i])
	return dual
}

// getAxis returns the unit vector whose inner product with z is the standardized element i of u.
func (b directionBuilder) getAxis(i int) []float64 {
	axis := slices.Clone(b.Factor.RawRowView(b.positions[i]))
	scaleInPlace(axis, 1/b.SD[i])
	return axis
}

// addMean adds a change of the mean of element i, or of its value in the user's units if it has no variance.
func (b directionBuilder) addMean(direction []float64, i int, change float64) {
	if b.SD[i] == 0 {
		direction[b.layout.RandomSize()+b.positions[i]] += change / b.Ranges[i].Derivative(b.Mean[i])
		return
	}
	vec.RowAxpy(direction[:b.layout.Means], change/b.SD[i], b.getDual(i))
}

func (b directionBuilder) addLogSD(direction []float64, i int, change float64) {
	if b.layout.Covariances > 0 {
		AddSymmetricCoordinates(b.sliceCovariance(direction), b.Family, change, b.getDual(i), b.getAxis(i))
	}
}

// expandShapeScore returns the Hermite coefficients of the score of one parameter of a family. A change of the parameter
// equals a shift h(z) of the normal score, whose score is z h - h'.
func expandShapeScore(pool parallel.Pool, family dist.Parametric, index int) ([]float64, error) {
	nodes, weights := quadrature.NormalMidpoint(hermiteNodeCount, hermiteHalfWidth)
	x, jacobian := model.Block{nodes}, model.NewBlock(1+len(family.Values), len(nodes))
	for a, value := range family.Values {
		x = append(x, []float64{family.Ranges[a].Unconstrain(value)})
	}
	if err := family.QuantileModel().NewEvaluator().Jacobian(pool.Context(), x, nil, model.NewBlock(1, len(nodes)), jacobian); err != nil {
		return nil, err
	}
	coefficients := make([]float64, maxHermiteDegree+1)
	for i, z := range nodes {
		shift := jacobian[1+index][i] / jacobian[0][i] / family.Ranges[index].Derivative(x[1+index][0])
		previous, polynomial := 0.0, 1.0
		for n := 0; n < maxHermiteDegree && !math.IsNaN(shift-shift); n++ {
			root := math.Sqrt(float64(n + 1))
			coefficients[n+1] += root * weights[i] * shift * polynomial
			previous, polynomial = polynomial, (z*polynomial-math.Sqrt(float64(n))*previous)/root
		}
	}
	return coefficients, nil
}

// FreeCount is the number of free coordinates.
func (m *ParameterMap) FreeCount() int { return len(m.directions) }

// Project converts the information in unitCount units from the layout's coordinates to the free ones.
func (m *ParameterMap) Project(total *mat.Dense, unitCount float64) *mat.Dense {
	multiply := func(right *mat.Dense) *mat.Dense { // the directions are sparse
		product := mat.NewDense(len(m.directions), right.RawMatrix().Cols, nil)
		for a, direction := range m.directions {
			for k, weight := range direction {
				if weight != 0 {
					vec.RowAxpy(product.RawRowView(a), weight, right.RawRowView(k))
				}
			}
		}
		return product
	}
	projected := multiply(mat.DenseCopyOf(multiply(total).T()))
	// Observations that keep a fraction r of a normal score's variance keep r^n of its Hermite polynomial of degree n
	// (Mehler's formula). The layout has degrees 1 and 2.
	for _, a := range m.shapes {
		retained := m.computeRetainedVariance(total, a.axis) / unitCount
		for _, b := range m.shapes {
			for n := 3; n <= maxHermiteDegree && a.input == b.input; n++ {
				projected.RawRowView(a.coordinate)[b.coordinate] += unitCount * a.coefficients[n] * b.coefficients[n] * math.Pow(retained, float64(n))
			}
		}
	}
	return projected
}

func (m *ParameterMap) computeRetainedVariance(total *mat.Dense, axis []float64) (sum float64) {
	for j, x := range axis {
		sum += x * vec.RowDot(axis, total.RawRowView(j))
	}
	return max(sum, 0)
}
