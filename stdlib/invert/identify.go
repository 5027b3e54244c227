package invert

import (
	"cmp"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

var errNoStart = errors.New("the likelihood is not finite at or near the problem's distribution; give X a distribution closer to the truth")

// identification holds a start at which the model can be linearized, and whether the parameters are identifiable there.
type identification struct {
	start         *parameters
	linearization *information.Linearization
	// unidentified names what the data cannot identify, or is nil.
	unidentified error
}

// checkIdentifiability linearizes the model at the start. A Jacobian that is singular or not finite there may be
// particular to that point, so random points nearby are tried too.
func (est *estimator) checkIdentifiability(seed stream.Seed) (identification, error) {
	tries := 8
	if est.isLinearGaussian() {
		tries = 1
	}
	var first identification
	var failure error
	for try := range tries {
		found := identification{start: est.newStart()}
		if try > 0 {
			found.start = est.perturbMeans(found.start, float64(try), seed.Split(try))
		}
		var err error
		if found.linearization, err = information.Linearize(est.workerPool, est.Problem, found.start.means()); err == nil {
			found.unidentified, err = est.findUnidentified(found.start, found.linearization)
		}
		switch {
		case err != nil && !errors.As(err, new(*model.Failure)) && !est.noiseLayout.DependsOnPrediction:
			return found, err
		case err != nil:
			failure = cmp.Or(failure, err)
		case found.unidentified == nil:
			return found, nil
		case first.start == nil:
			first = found
		}
	}
	if first.start == nil {
		return first, failure
	}
	return first, nil
}

// findUnidentified returns an error value that names the estimated parameters that the data cannot identify at start,
// where the model has the given linearization.
func (est *estimator) findUnidentified(start *parameters, linearization *information.Linearization) (unidentified, err error) {
	if est.held == nil && est.Blocks == nil && len(est.meanIndices) == est.p && len(est.freeSDZ) == est.r {
		identifiability, err := linearization.Identify(est.workerPool, est.SD)
		if err != nil {
			return nil, err
		}
		return identifiability.Err(), nil
	}
	// The expected information at the units' own modes covers any layout of parameters, and sees the effect of an
	// unknown that multiplies a held input of mean 0.
	l, err := est.computeLaplace(start, nil)
	if err != nil || !num.IsFinite(l.value) {
		return nil, err
	}
	var names []string
	for _, span := range [][2]int{{0, len(est.meanIndices)}, {len(est.meanIndices), est.parameterCount()}} {
		for _, index := range l.listUnidentified(span[0], span[1]) {
			for _, q := range est.quantities {
				if est.findParameterIndex(q) == index {
					names = append(names, q.Name)
				}
			}
		}
	}
	switch len(names) {
	case 0:
		return nil, nil
	case 1:
		return fmt.Errorf("%s is not identifiable: the observations do not depend on it", names[0]), nil
	}
	return fmt.Errorf("%s are not identifiable: the observations depend on fewer combinations of them", report.JoinWords(names, "and")), nil
}

// listUnidentified returns the parameters from lo to hi-1 that have a component in the null space of their information.
func (l laplaceApproximation) listUnidentified(lo, hi int) (indices []int) {
	if lo == hi {
		return nil
	}
	root := l.factorPseudoInverse(lo, hi)
	var projector mat.Dense
	projector.Product(root, root.T(), l.information.SliceSym(lo, hi))
	for i := range hi - lo {
		if projector.At(i, i) < 0.99 {
			indices = append(indices, lo+i)
		}
	}
	return indices
}
