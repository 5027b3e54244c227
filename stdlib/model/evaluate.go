package model

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// EvaluatePoint evaluates m at one point. A failure with a known cause is a *Failure; any other NaN is returned as a value.
func EvaluatePoint(ctx context.Context, m Model, x, d []float64) ([]float64, error) {
	if err := checkArgumentCounts(m, len(x), len(d)); err != nil {
		return nil, err
	}
	y, e := make([]float64, len(m.Signature().Outputs)), m.NewEvaluator()
	if err := e.Eval(ctx, BroadcastPoint(x), BroadcastPoint(d), BroadcastPoint(y)); err != nil {
		return nil, err
	}
	if !vec.Finite(y) {
		if cause := e.Cause(0); cause != nil {
			return nil, &Failure{m.Signature(), x, d, cause}
		}
	}
	return y, nil
}

func checkArgumentCounts(m Model, inputs, covariates int) error {
	s := m.Signature()
	if inputs != len(s.Inputs) {
		return fmt.Errorf("%s has %s (%s), but got %d", s.Name, report.FormatCount(len(s.Inputs), "input"), report.JoinWords(s.Inputs, "and"), inputs)
	}
	if covariates != len(s.Covariates) {
		if len(s.Covariates) == 0 {
			return fmt.Errorf("%s has no covariates, but got %d", s.Name, covariates)
		}
		return fmt.Errorf("%s has %s (%s), but got %d", s.Name, report.FormatCount(len(s.Covariates), "covariate"), report.JoinWords(s.Covariates, "and"), covariates)
	}
	return nil
}

// EvaluateRows evaluates m at each row of points and returns a row of outputs for each, with NaN where the evaluation
// failed. A column of d has one value per point, or is shared.
func EvaluateRows(pool parallel.Pool, m Model, points *mat.Dense, d Block) (*mat.Dense, error) {
	return evaluateInParallel(pool, m, points, d, false)
}

// EvaluateJacobians is EvaluateRows for derivatives: each row of the result is a q x p Jacobian in row-major order.
func EvaluateJacobians(pool parallel.Pool, m Model, points *mat.Dense, d Block) (*mat.Dense, error) {
	return evaluateInParallel(pool, m, points, d, true)
}

func evaluateInParallel(pool parallel.Pool, m Model, points *mat.Dense, d Block, withJacobian bool) (*mat.Dense, error) {
	n, p := points.Dims()
	if err := checkArgumentCounts(m, p, len(d)); err != nil {
		return nil, err
	}
	for j, column := range d {
		if len(column) != 1 && len(column) != n {
			return nil, fmt.Errorf("covariate %s has %d values for %s", m.Signature().Covariates[j], len(column), report.FormatCount(n, "point"))
		}
	}
	q := len(m.Signature().Outputs)
	width, evaluations := q, n
	if withJacobian {
		width, evaluations = q*p, n*(2*p+1)
	}
	if err := num.CheckSize(n, width); err != nil {
		return nil, err
	}
	if err := CheckBudget(m, evaluations); err != nil {
		return nil, err
	}
	if points.RawMatrix().Stride != p {
		points = mat.DenseCopyOf(points)
	}
	source, result := points.RawMatrix().Data, vec.MakeUninitialized(n*width)
	blockSize := min(n, BlockSize, max(8, 1<<18/width))
	perTask := blockSize * min(16, max(1, n/blockSize/64))
	type scratch struct {
		Evaluator
		x, y, result Block
	}
	err := parallel.ForEachWithScratch(pool, (n+perTask-1)/perTask, func() scratch {
		s := scratch{Evaluator: m.NewEvaluator(), x: NewBlock(p, blockSize), y: NewBlock(q, blockSize)}
		if s.result = s.y; withJacobian {
			s.result = NewBlock(width, blockSize)
		}
		return s
	}, func(s scratch, task int) (err error) {
		for lo, end := task*perTask, min(n, (task+1)*perTask); lo < end && err == nil; lo += blockSize {
			count := min(blockSize, end-lo)
			s.x.Resize(count)
			s.y.Resize(count)
			s.result.Resize(count)
			vec.Deinterleave(s.x, source[lo*p:], count)
			if withJacobian {
				err = s.Jacobian(pool.Context(), s.x, d.Slice(lo, lo+count), s.y, s.result)
				maskFailedOutputs(s.y, s.result)
			} else {
				err = s.Eval(pool.Context(), s.x, d.Slice(lo, lo+count), s.y)
			}
			vec.Interleave(result[lo*width:], s.result, count)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return mat.NewDense(n, width, result), nil
}

// maskFailedOutputs sets the derivatives of a NaN output to NaN, since a rule such as 1/x for log(x) may give numbers.
func maskFailedOutputs(y, jacobian Block) {
	p := len(jacobian) / len(y)
	for k, values := range y {
		if vec.Finite(values) {
			continue
		}
		for i, value := range values {
			for j := 0; j < p && math.IsNaN(value); j++ {
				jacobian[k*p+j][i] = value
			}
		}
	}
}
