package ode_test

import (
	"math/cmplx"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Three infusions into y' = -k y, whose time, amount, duration and interval are all inputs. The derivatives of the closed
// form come from the complex step.
func TestEventDerivativesMatchClosedForm(t *testing.T) {
	b := tape.NewBuilder(4, 0)
	x := b.Inputs()
	events, _, _, err := b.Extract("events", []tape.Node{x[3], x[2], b.Const(0), x[1], x[0], b.Const(3)})
	if err != nil {
		t.Fatal(err)
	}
	m := newSolution(1, 1, ode.Options{Events: events}, recordDecay)
	solve := func(v []complex128) (y complex128) {
		y0, k, end, t0, time, amount, duration, interval := v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
		y = y0 * cmplx.Exp(-k*(end-t0))
		for repetition := range 3 {
			start := time + complex(float64(repetition), 0)*interval
			stop := start + duration
			if real(stop) > real(end) {
				stop = end
			}
			y += amount / duration / k * (cmplx.Exp(-k*(end-stop)) - cmplx.Exp(-k*(end-start)))
		}
		return y
	}
	for _, end := range []float64{10.5, 20} { // during the last infusion, and after it
		operands := []float64{2, 0.3, end, 0.25, 1, 10, 2.5, 4}
		var value float64
		derivatives := make([]float64, len(operands))
		for j := range operands {
			v := make([]complex128, len(operands))
			for i, operand := range operands {
				v[i] = complex(operand, 0)
			}
			v[j] += 1e-20i
			value, derivatives[j] = real(solve(v)), imag(solve(v))/1e-20
		}
		assertSolution(t, m, operands, []float64{value}, derivatives, 1e-6)
	}
}
