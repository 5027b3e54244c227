package emulate

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/regress"
)

// expansion is the transformed outputs as offsets plus a sum of terms, each a function times a column of termLoadings.
// The first terms are the components' means; a realization then has their errors, in the same order.
type expansion struct {
	terms        []*regress.Kriging
	termLoadings model.Block
	offsets      []float64
}

// NewEvaluator returns scratch space for one goroutine.
func (e *Emulator) NewEvaluator() model.Evaluator { return e.newEvaluator(e.mean) }

func (e *Emulator) newEvaluator(x *expansion) *evaluator {
	return &evaluator{
		Emulator: e, expansion: x, points: make(model.Block, len(e.varying)),
		// A realization includes the error, which is all that extrapolation adds.
		allowsExtrapolation: e.extrapolatesFreely || x != e.mean,
	}
}

type evaluator struct {
	*Emulator
	*expansion
	workspace formWorkspace
	// termValues has a column for each term, followed by as many for its derivative in each varying input.
	termValues, points, derivatives model.Block
	scratch, coefficients           []float64
	arguments                       model.Block // the columns of the last block's inputs and covariates
	causes                          map[int]error
	allowsExtrapolation             bool
}

func (v *evaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return v.Jacobian(ctx, x, d, y, nil)
}

func (v *evaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	v.arguments, v.causes = append(append(v.arguments[:0], x...), d...), nil
	var differentiated []int // the varying inputs
	if jacobian != nil {
		count, _ := slices.BinarySearch(v.varying, len(x))
		differentiated = v.varying[:count]
	}
	for lo := 0; lo < len(y[0]); lo += model.BlockSize {
		if err := ctx.Err(); err != nil {
			return err
		}
		hi := min(lo+model.BlockSize, len(y[0]))
		v.evaluateTerms(lo, hi, len(differentiated))
		v.combineTerms(v.termValues[:len(v.terms)], y, 1, lo)
		for a, j := range differentiated {
			v.combineTerms(v.termValues[(a+1)*len(v.terms):][:len(v.terms)], jacobian[j:], len(x), lo)
		}
		for k, column := range y {
			for i := range column[lo:hi] {
				column[lo+i] += v.offsets[k]
			}
			if v.transforms[k].kind == identityTransform {
				continue
			}
			v.derivatives = v.derivatives[:0]
			for _, j := range differentiated {
				v.derivatives = append(v.derivatives, jacobian[k*len(x)+j][lo:hi])
			}
			v.transforms[k].invertInPlace(column[lo:hi], v.derivatives, v.scratch)
		}
	}
	for _, j := range v.constant {
		v.rejectChangedConstant(j, y)
		for k := 0; k < len(y) && j < len(x) && jacobian != nil; k++ {
			vec.Fill(jacobian[k*len(x)+j], math.NaN())
		}
	}
	for j := 0; j < len(x) && !v.allowsExtrapolation; j++ {
		if err := v.rejectExtrapolation(ctx, j, y); err != nil {
			return err
		}
	}
	return nil
}

// sliceColumn returns points lo to hi-1 of a column, which may be broadcast.
func sliceColumn(column []float64, lo, hi int) []float64 {
	if len(column) == 1 {
		return column
	}
	return column[lo:hi]
}

// evaluateTerms fills termValues at points lo to hi-1, with the derivatives in the first derivativeCount varying variables.
func (v *evaluator) evaluateTerms(lo, hi, derivativeCount int) {
	termCount := len(v.terms)
	if len(v.termValues) < termCount*(1+derivativeCount) || cap(v.termValues[0]) < hi-lo {
		v.termValues = model.NewBlock(termCount*(1+derivativeCount), hi-lo)
		v.scratch, v.coefficients = make([]float64, max(hi-lo, len(v.offsets))), make([]float64, termCount)
	}
	v.termValues.Resize(hi - lo)
	for a, j := range v.varying {
		v.points[a] = sliceColumn(v.arguments[j], lo, hi)
	}
	for t, term := range v.terms {
		v.derivatives = v.derivatives[:0]
		for a := range derivativeCount {
			v.derivatives = append(v.derivatives, v.termValues[(a+1)*termCount+t])
		}
		v.workspace.evaluate(v.components[t%len(v.components)].processForm, term, v.points, v.termValues[t], v.derivatives)
	}
}

// combineTerms writes each output k's combination of the columns of values to dst[k*stride], from index lo on. The vector
// operations run along the points if the outputs are few, and otherwise along the outputs.
func (v *evaluator) combineTerms(values, dst model.Block, stride, lo int) {
	pointCount, outputCount := len(values[0]), len(v.offsets)
	if outputCount <= maxSeparateOutputs {
		for k := range outputCount {
			vec.Combine(dst[k*stride][lo:lo+pointCount], values, v.termLoadings.Point(v.coefficients[:0], k))
		}
		return
	}
	for i := range pointCount {
		vec.Combine(v.scratch[:outputCount], v.termLoadings, values.Point(v.coefficients[:0], i))
		for k, value := range v.scratch[:outputCount] {
			dst[k*stride][lo+i] = value
		}
	}
}
