package model_test

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
)

func TestSubmodelFixesOtherInputs(t *testing.T) {
	whole, err := model.NewMatrix(mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}))
	if err != nil {
		t.Fatal(err)
	}
	part := whole.Submodel(model.Signature{Inputs: []string{"a", "c"}, Outputs: []string{"z", "x"}}, []int{0, 2}, []int{2, 0}, []float64{-1, 10, -1})
	if y, err := model.EvaluatePoint(t.Context(), part, []float64{1, 100}, nil); err != nil || !slices.Equal(y, []float64{987, 321}) {
		t.Errorf("the result is %v, %v; expected [987 321]", y, err)
	}
}
