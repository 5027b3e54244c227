package model

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Matrix is the linear model g(x) = H x + Offset. Methods may read H instead of evaluating Jacobians.
type Matrix struct {
	Formula
	H      *mat.Dense
	Offset []float64
}

// NewMatrix returns the model H x, which keeps h. Its variables are named x0, x1, ... and y0, y1, ...
func NewMatrix(h *mat.Dense) (*Matrix, error) {
	if err := num.CheckFinite(h); err != nil {
		return nil, err
	}
	q, p := h.Dims()
	return newMatrix(Signature{Name: "H", Inputs: NumberedNames("x", p), Outputs: NumberedNames("y", q), Positional: true}, h, make([]float64, q)), nil
}

func newMatrix(signature Signature, h *mat.Dense, offset []float64) *Matrix {
	run := func(x, _, y, jacobian Block) {
		for k, output := range y {
			vec.Fill(output, offset[k])
			for j, coefficient := range h.RawRowView(k) {
				if coefficient != 0 {
					vec.Axpy(output, coefficient, x[j])
				}
				if jacobian != nil {
					vec.Fill(jacobian[k*len(x)+j], coefficient)
				}
			}
		}
	}
	return &Matrix{Formula{signature, true, run}, h, offset}
}

// Submodel restricts the model to the given input and output indices. The other inputs are fixed at their values in x.
func (m *Matrix) Submodel(signature Signature, inputs, outputs []int, x []float64) *Matrix {
	h, offset, fixed := mat.NewDense(len(outputs), len(inputs), nil), make([]float64, len(outputs)), slices.Clone(x)
	for _, j := range inputs {
		fixed[j] = 0
	}
	for i, k := range outputs {
		sourceRow, row := m.H.RawRowView(k), h.RawRowView(i)
		for column, j := range inputs {
			row[column] = sourceRow[j]
		}
		offset[i] = m.Offset[k] + vec.Dot(sourceRow, fixed)
	}
	return newMatrix(signature, h, offset)
}
