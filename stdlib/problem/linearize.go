package problem

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Linearization is the model's value and derivative at one point, over one unit's observations.
type Linearization struct {
	Unit
	Values []float64
	// H has a row for each observation and a column for each element of u.
	H *mat.Dense
	W *observation.Whitener
	// JacobianErrors bounds the error in each row of H, where a program's printed digits limit it.
	JacobianErrors [][]float64
}

// CollectUnits returns the units to which linearizations belong.
func CollectUnits(linearizations []Linearization) []Unit {
	units := make([]Unit, len(linearizations))
	for i := range linearizations {
		units[i] = linearizations[i].Unit
	}
	return units
}

// ErrNonFiniteDerivative is the cause of a failure where the model is finite but its derivative is not.
var ErrNonFiniteDerivative = errors.New("its derivative is not finite there")

// Linearize linearises Latent at the point u for each of the units. Where it cannot, the error is a *model.Failure.
func (p *Problem) Linearize(pool parallel.Pool, units []Unit, u []float64) ([]Linearization, error) {
	rows, observations := 0, 0
	for _, unit := range units {
		rows, observations = rows+len(unit.Rows), observations+len(unit.Observations)
	}
	if err := errors.Join(num.CheckSize(observations, len(u)), model.CheckBudget(p.Latent, rows*(2*len(u)+1))); err != nil {
		return nil, err
	}
	linearizations := make([]Linearization, len(units))
	values, jacobians := make([]float64, observations), make([]float64, observations*len(u))
	for i, unit := range units {
		n := len(unit.Observations)
		linearizations[i] = Linearization{Unit: unit, Values: values[:n:n], H: mat.NewDense(n, len(u), jacobians[:n*len(u):n*len(u)])}
		values, jacobians = values[n:], jacobians[n*len(u):]
	}
	if matrix, ok := p.Latent.(*model.Matrix); ok {
		linearizeMatrix(matrix, linearizations, u)
		return linearizations, p.addWhiteners(linearizations)
	}
	batch := max(1, min(model.BlockSize, 1<<18/(len(p.Outputs)*len(u)))*len(units)/max(rows, 1))
	return linearizations, parallel.ForEachWithScratch(pool, (len(units)+batch-1)/batch, p.Latent.NewEvaluator, func(e model.Evaluator, i int) error {
		part := linearizations[i*batch : min((i+1)*batch, len(units))]
		if err := p.evaluateJacobians(pool, e, part, u); err != nil {
			return err
		}
		return p.addWhiteners(part)
	})
}

func linearizeMatrix(matrix *model.Matrix, linearizations []Linearization, u []float64) {
	for _, linearization := range linearizations {
		for i, r := range linearization.Observations {
			row := matrix.H.RawRowView(r.Output)
			copy(linearization.H.RawRowView(i), row)
			linearization.Values[i] = matrix.Offset[r.Output] + vec.Dot(u, row)
		}
	}
}

func (p *Problem) addWhiteners(linearizations []Linearization) (err error) {
	for i := 0; i < len(linearizations) && err == nil; i++ {
		linearizations[i].W, err = p.NewWhitener(linearizations[i].Unit, linearizations[i].Values)
	}
	return err
}

func (p *Problem) evaluateJacobians(pool parallel.Pool, e model.Evaluator, linearizations []Linearization, u []float64) error {
	var rows []int
	for _, linearization := range linearizations {
		rows = append(rows, linearization.Rows...)
	}
	d := p.Covariates.Gather(rows)
	y, jacobian := model.NewBlock(len(p.Outputs), len(rows)), model.NewBlock(len(p.Outputs)*len(u), len(rows))
	if err := e.Jacobian(pool.Context(), model.BroadcastPoint(u), d, y, jacobian); err != nil {
		return err
	}
	index := 0 // the observations come in the order of rows
	bounder, hasErrorBounds := e.(model.JacobianErrorBounder)
	hasErrorBounds = hasErrorBounds && p.Latent.Traits().Expensive
	for unit, linearization := range linearizations {
		for i, r := range linearization.Observations {
			index += slices.Index(rows[index:], r.Row)
			linearization.Values[i] = y[r.Output][index]
			if hasErrorBounds {
				linearizations[unit].JacobianErrors = append(linearizations[unit].JacobianErrors, bounder.JacobianErrorBound(index, r.Output))
			}
			gradient := jacobian[r.Output*len(u):(r.Output+1)*len(u)].Point(linearization.H.RawRowView(i)[:0], index)
			if num.IsFinite(linearization.Values[i]) && vec.Finite(gradient) {
				continue
			}
			failure := &model.Failure{Inputs: u, Covariates: d.Point(nil, index), Cause: e.Cause(index)}
			if failure.Cause == nil && num.IsFinite(linearization.Values[i]) {
				failure.Cause = ErrNonFiniteDerivative
			}
			return p.InUserUnits(failure)
		}
	}
	return nil
}
