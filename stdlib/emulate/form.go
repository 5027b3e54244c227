package emulate

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/regress"
)

// processForm holds the choices that selectProcess makes.
type processForm struct {
	nu    float64
	isLog []bool // true for each variable that is log-transformed
	// rotation, if not nil, has a row of coefficients for each variable of the process. It applies after the logarithms.
	rotation  *mat.Dense
	transform outputTransform
}

func (f processForm) hasSameVariables(other processForm) bool {
	return f.rotation == other.rotation && slices.Equal(f.isLog, other.isLog)
}

// transformPoints returns the variables of the process at points.
func (f processForm) transformPoints(points model.Block) model.Block {
	return (&formWorkspace{}).transformPoints(f, points, len(points[0]))
}

// formWorkspace is one goroutine's scratch space for evaluating processes of any form on the same number of variables.
type formWorkspace struct {
	evaluator               *regress.MeanEvaluator
	logs, rotated, gradient model.Block
	coefficients            []float64
}

// transformPoints returns the variables of a process at n points, whose columns may be broadcast. The next call overwrites them.
func (w *formWorkspace) transformPoints(f processForm, points model.Block, n int) model.Block {
	if w.logs == nil || cap(w.logs[0]) < n {
		w.logs, w.rotated, w.gradient = model.NewBlock(len(points), n), model.NewBlock(len(points), n), model.NewBlock(len(points), n)
	}
	w.logs.Resize(n)
	for j, column := range points {
		if f.isLog[j] {
			vec.Log(w.logs[j], column)
		} else {
			vec.Copy(w.logs[j], column)
		}
	}
	if f.rotation == nil {
		return w.logs
	}
	w.rotated.Resize(n)
	for j, column := range w.rotated {
		vec.Combine(column, w.logs, f.rotation.RawRowView(j))
	}
	return w.rotated
}

// evaluate fills values with the mean of k, a process of form f, at up to model.BlockSize points, and each column of
// derivatives with its derivative in one of the leading variables.
func (w *formWorkspace) evaluate(f processForm, k *regress.Kriging, points model.Block, values []float64, derivatives model.Block) {
	if w.evaluator == nil {
		w.evaluator = k.NewMeanEvaluator()
	}
	w.evaluator.Rebind(k)
	if transformed := w.transformPoints(f, points, len(values)); f.rotation == nil || len(derivatives) == 0 {
		w.evaluator.Eval(transformed, values, derivatives)
	} else {
		w.gradient.Resize(len(values))
		w.evaluator.Eval(transformed, values, w.gradient)
		w.coefficients = slices.Grow(w.coefficients[:0], len(points))[:len(points)]
		for j, column := range derivatives {
			vec.Combine(column, w.gradient, mat.Col(w.coefficients, j, f.rotation))
		}
	}
	for j, column := range derivatives {
		if f.isLog[j] {
			vec.Div(column, column, points[j])
		}
	}
}
