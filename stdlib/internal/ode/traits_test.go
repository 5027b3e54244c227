package ode_test

import (
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestContainsODEPropagatesThroughCalls(t *testing.T) {
	b := tape.NewBuilder(1, 1)
	signature := model.Signature{Name: "f", Inputs: []string{"y"}, Covariates: []string{"t"}, Outputs: []string{"dy"}}
	decay := testutil.Must(b.Compile(signature, []tape.Node{b.Apply(tape.Neg, b.Inputs()[0])}))
	solver := testutil.Must(ode.New(decay, ode.Options{TimeCount: 1, Inputs: []int{0, 1, 2}}))
	imprecise := model.BlackBox(solver.Signature(), model.Traits{BlackBox: "a test", Precision: 1e-6}, nil)
	for callee, expected := range map[model.Model]bool{solver: true, imprecise: false} {
		outputs := b.Call(callee, []tape.Node{b.Inputs()[0], b.Covariates()[0], b.Const(0)}, nil)
		if traits := testutil.Must(b.Compile(signature, outputs)).Traits(); traits.ContainsODE != expected {
			t.Errorf("the traits are %+v; expected ContainsODE to be %v", traits, expected)
		}
	}
}
