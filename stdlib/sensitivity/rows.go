package sensitivity

import (
	"context"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// stackedRows is a model without covariates whose outputs are those of another at each of several rows of covariates:
// all the outputs of the first row, then those of the second, and so on.
type stackedRows struct {
	inner     model.Model
	rows      model.Block
	rowCount  int
	signature model.Signature
}

// StackRows returns the model that evaluates m at each of rowCount rows of covariates. Output y of row i is named y[i].
func StackRows(m model.Model, rows model.Block, rowCount int) model.Model {
	s := &stackedRows{inner: m, rows: rows, rowCount: rowCount, signature: m.Signature()}
	s.signature.Covariates, s.signature.Outputs = nil, nil
	for row := range rowCount {
		for _, name := range m.Signature().Outputs {
			s.signature.Outputs = append(s.signature.Outputs, fmt.Sprintf("%s[%d]", name, row))
		}
	}
	return s
}

func (s *stackedRows) Signature() model.Signature { return s.signature }
func (s *stackedRows) Traits() model.Traits       { return s.inner.Traits() }

func (s *stackedRows) CheckBudget(evaluations int) error {
	return model.CheckBudget(s.inner, evaluations*s.rowCount)
}

func (s *stackedRows) Realize(index int) (_ model.Model, err error) {
	realization := *s
	if realization.inner, err = model.Realize(s.inner, index); realization.inner == nil {
		return nil, err
	}
	return &realization, nil
}

func (s *stackedRows) NewEvaluator() model.Evaluator {
	return &stackedEvaluator{stackedRows: s, evaluator: s.inner.NewEvaluator()}
}

type stackedEvaluator struct {
	*stackedRows
	evaluator model.Evaluator
	causes    map[int]error
}

func (e *stackedEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

// Jacobian evaluates all the rows of a point in one block, so that those of a differential equation share its solution.
func (e *stackedEvaluator) Jacobian(ctx context.Context, x, _, y, jacobian model.Block) (err error) {
	e.causes = map[int]error{}
	pointCount, q := len(y[0]), len(y)/e.rowCount
	chunk := max(1, 16*model.BlockSize/e.rowCount)
	for lo := 0; lo < pointCount; lo += chunk {
		var points, rows []int
		for point := lo; point < min(lo+chunk, pointCount); point++ {
			for row := range e.rowCount {
				points, rows = append(points, point), append(rows, row)
			}
		}
		values, derivatives := model.NewBlock(q, len(points)), model.NewBlock(len(jacobian)/e.rowCount, len(points))
		if jacobian == nil {
			err = e.evaluator.Eval(ctx, x.Gather(points), e.rows.Gather(rows), values)
		} else {
			err = e.evaluator.Jacobian(ctx, x.Gather(points), e.rows.Gather(rows), values, derivatives)
		}
		if err != nil {
			return err
		}
		for _, pair := range [...][2]model.Block{{y, values}, {jacobian, derivatives}} {
			for k, column := range pair[1] {
				for i, value := range column {
					pair[0][rows[i]*len(pair[1])+k][points[i]] = value
				}
			}
		}
		for i, point := range slices.Backward(points) {
			if cause := e.evaluator.Cause(i); cause != nil {
				e.causes[point] = cause
			}
		}
	}
	return nil
}

func (e *stackedEvaluator) Cause(i int) error { return e.causes[i] }
