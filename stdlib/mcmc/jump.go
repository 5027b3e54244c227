package mcmc

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// involution proposes the image of a point under a map that is its own inverse.
type involution struct {
	values, jacobian *pointEvaluator
	// isLinear maps keep volumes, since they are their own inverse.
	isLinear    bool
	from, image []float64
}

func newInvolution(m model.Model) *involution {
	p := len(m.Signature().Inputs)
	j := &involution{values: newPointEvaluator(m, p), isLinear: m.Traits().Linear, from: make([]float64, p), image: make([]float64, p)}
	if !j.isLinear {
		j.jacobian = newPointEvaluator(m, p+p*p)
	}
	return j
}

// applyInvolution sets j.image to the image of z, in the user's units, and reports whether a second application returns to z.
func (e *evaluator) applyInvolution(j *involution, z, scales []float64) bool {
	x, _ := e.toUser(z)
	copy(j.from, x)
	copy(j.image, e.evaluatePoint(j.values, j.from))
	for i, back := range e.evaluatePoint(j.values, j.image) {
		if !(math.Abs(back-j.from[i]) <= 1e-9*(math.Abs(back)+math.Abs(j.image[i])+scales[i])) {
			return false
		}
	}
	return true
}

// validateJump rejects a map that is not its own inverse near the mode.
func (e *evaluator) validateJump(m model.Model, s mode, rng *bufferedRNG) error {
	signature := m.Signature()
	if len(signature.Inputs) != e.dim || len(signature.Outputs) != e.dim || len(signature.Covariates) > 0 {
		return fmt.Errorf("jump is %v; it must map the %s to as many outputs", signature, report.FormatCount(e.dim, "input"))
	}
	j, z := newInvolution(m), make([]float64, e.dim)
	for range 8 {
		s.factor.Unwhiten(z, s.center, 1, rng.normals(e.dim))
		if e.logDensity(z) > logZero() && !e.applyInvolution(j, z, s.factor.SD()) && e.err == nil {
			return fmt.Errorf("jump must be its own inverse, but %s takes (%s) to (%s), and that to (%s)",
				signature.Name, report.FormatNumbers(j.from), report.FormatNumbers(j.image), report.FormatNumbers(j.values.result))
		}
	}
	return e.err
}

// stepJump is a Metropolis-Hastings step to the image, with the Jacobian determinant of a nonlinear map.
func (w *chainState) stepJump() {
	j := w.jumper
	if !w.applyInvolution(j, w.z, w.scales) || w.toUnconstrained(w.next, j.image) >= 0 {
		return
	}
	_, before := w.toUser(w.z)
	_, after := w.toUser(w.next)
	correction := before - after
	if !j.isLinear && w.err == nil {
		copy(j.jacobian.point, j.from)
		w.err = j.jacobian.Jacobian(w.ctx, j.jacobian.in, nil, j.jacobian.out[:w.dim], j.jacobian.out[w.dim:])
		jacobian := j.jacobian.result[w.dim:]
		if !vec.Finite(jacobian) {
			return
		}
		logDet, _ := mat.LogDet(mat.NewDense(w.dim, w.dim, jacobian))
		correction += logDet
	}
	if logp := w.logDensity(w.next); num.IsFinite(logp) && w.bernoulli(logp-w.logp+correction) {
		w.moveTo(w.next, logp)
	}
}
