package posed

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// probeCount is the number of points at which a stratum's Jacobian or secants are evaluated.
	probeCount = 256
	// maxProbedInputs is the largest random input count for which they are.
	maxProbedInputs = 12
	// shortSecantStep is the length of a short secant, in input sds.
	shortSecantStep = 0.05
)

// countProbeEvaluations bounds the evaluations per row of isInjective and forEachJacobian together.
func (s *checker) countProbeEvaluations() int {
	if len(s.problem.Random) > maxProbedInputs {
		return 0
	}
	return probeCount * (3*len(s.problem.Mean) + 2)
}

// isInjective reports whether a stratum's outputs determine its inputs, in which case its entropy follows from the Jacobian.
// It preconditions the outputs by the pseudo-inverse of the Jacobian at the mean, and requires positive leading minors in
// every matrix of short and long secants (after Gale and Nikaido). A fold, plateau or periodic wrap fails the test. So may
// a strongly rotating injective model, whose entropy is then estimated instead.
func (s *checker) isInjective(w *worker, c stratum) (bool, error) {
	p := len(s.problem.Random)
	if p > maxProbedInputs || p > len(c.Observations) || s.usesSecants {
		return false, nil
	}
	inverse, err := s.invertSignal(c)
	if inverse == nil {
		return false, err
	}
	z, far := w.drawNormals(p, probeCount, c.seed.Split(4)), w.drawNormals(p, probeCount, c.seed.Split(5))
	base, y, secants := w.Block(len(c.Observations), probeCount), w.Block(len(c.Observations), probeCount), w.Block(p*p, probeCount)
	for j := -1; j < p; j++ {
		moved, step := w.cloneBlock(z), w.Column(probeCount)
		if j >= 0 {
			vec.Affine(moved[j], z[j], 1, shortSecantStep)
			copy(moved[j], far[j][:probeCount/2])
			vec.Sub(step, moved[j], z[j])
		}
		if err := w.EvaluateUncentered(s.ctx, c.Unit, moved, y); err != nil || !y.Finite() {
			return false, err
		}
		if j < 0 {
			base, y = y, base
			continue
		}
		for k, column := range y {
			vec.Sub(column, column, base[k])
		}
		c.W.Whiten(y)
		for k, column := range combineColumns(w.Block(p, probeCount), inverse, y) {
			vec.Div(secants[k*p+j], column, step)
		}
	}
	return hasPositiveMinors(secants, p), nil
}

// invertSignal returns the pseudo-inverse of W H L, or nil if that lacks full rank.
func (s *checker) invertSignal(c stratum) (*mat.Dense, error) {
	a, err := linearize.ComputeSignal(s.pool.Serial(), s.problem, c.Linearization)
	if err != nil {
		return nil, err
	}
	u, values, v, err := linalg.SVD(s.pool, a)
	if err != nil || values[len(values)-1] <= s.linearization.RankTolerance()*values[0] {
		return nil, err
	}
	v.Apply(func(_, j int, x float64) float64 { return x / values[j] }, v)
	return linalg.Mul(s.pool.Serial(), v, u.T())
}

// hasPositiveMinors runs Gaussian elimination on all points' p x p matrices at once, and reports whether every pivot is positive.
func hasPositiveMinors(a model.Block, p int) bool {
	rounding := 1e-13
	if p == 1 { // no elimination occurs, so the sign of every secant is exact
		rounding = 0
	}
	for j := range p {
		if !(slices.Min(a[j*p+j]) > rounding) {
			return false
		}
		for i := j + 1; i < p; i++ {
			factor := a[i*p+j]
			vec.Div(factor, factor, a[j*p+j])
			vec.Neg(factor, factor)
			for k := j + 1; k < p; k++ {
				vec.MulAdd(a[i*p+k], factor, a[j*p+k], a[i*p+k])
			}
		}
	}
	return true
}

// forEachJacobian calls visit with W J L, in row-major order, at each point of z where it is finite.
func (s *checker) forEachJacobian(w *worker, c stratum, z model.Block, visit func(a []float64)) error {
	p, q, n := len(z), len(c.Observations), len(z[0])
	jacobians, column := w.Block(q*p, n), make(model.Block, q)
	if err := w.EvaluateJacobians(s.ctx, c.Unit, z, w.Block(q, n), jacobians); err != nil {
		return err
	}
	for j := range p {
		for k := range column {
			column[k] = jacobians[k*p+j]
		}
		c.W.Whiten(column)
	}
	var a []float64
	for i := range n {
		if a = jacobians.Point(a[:0], i); vec.Finite(a) {
			visit(a)
		}
	}
	return nil
}
