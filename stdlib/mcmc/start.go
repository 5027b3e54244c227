package mcmc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Start says where a sampler begins. Set one of Point, Rows and Law.
type Start struct {
	// Point is one point, from which chains are dispersed.
	Point []float64
	// Rows has the exact start of each chain.
	Rows *mat.Dense
	// Law is a distribution from which starts are drawn.
	Law *dist.Law
	// Hints are other points near which a mode may lie.
	Hints [][]float64
}

// TypicalPoint returns one point of the start, or nil if it is empty.
func (s Start) TypicalPoint() []float64 {
	switch {
	case s.Law != nil:
		return s.Law.Quantile(0.5)
	case s.Rows != nil && !s.Rows.IsEmpty():
		return s.Rows.RawRowView(0)
	}
	return s.Point
}

// validate checks the start against the target's inputs, and puts a distribution in their order.
func (s Start) validate(pool parallel.Pool, signature model.Signature) (_ Start, err error) {
	if s.Law != nil {
		s.Law, err = s.Law.Arrange(pool, signature)
		return s, err
	}
	if n, p := len(s.TypicalPoint()), len(signature.Inputs); n != p {
		return s, fmt.Errorf("start has %s, but %s has %s (%s)", report.FormatCount(n, "value"), signature.Name, report.FormatCount(p, "input"), report.JoinWords(signature.Inputs, "and"))
	}
	if !vec.Finite(s.Point) || s.Rows != nil && num.CheckFinite(s.Rows) != nil {
		return s, errors.New("start must be finite")
	}
	return s, nil
}

func (e *evaluator) resolveStarts(start Start, rng *bufferedRNG) (points [][]float64, err error) {
	if start.Law != nil {
		return e.drawStarts(start.Law, rng)
	}
	given := [][]float64{start.Point}
	if start.Rows != nil {
		given = nil
		for i := range start.Rows.RawMatrix().Rows {
			given = append(given, start.Rows.RawRowView(i))
		}
	}
	signature := e.target.Signature()
	for _, x := range given {
		z := make([]float64, e.dim)
		if j := e.toUnconstrained(z, x); j >= 0 {
			lo, hi := e.evaluateBounds(x)
			return nil, fmt.Errorf("start has %s = %s, outside its bounds %s and %s", signature.Inputs[j], report.FormatNumber(x[j]), report.FormatNumber(lo[j]), report.FormatNumber(hi[j]))
		}
		if e.logDensity(z) == logZero() {
			return nil, cmp.Or(e.err, fmt.Errorf("start where the density is positive: %w", &model.Failure{Signature: signature, Inputs: x, Cause: e.inner.Cause(0)}))
		}
		points = append(points, z)
	}
	return points, nil
}

// drawStarts returns the median and some draws at which the density is positive, with the highest density first.
func (e *evaluator) drawStarts(distribution *dist.Law, rng *bufferedRNG) ([][]float64, error) {
	startCount := 16
	if e.target.Traits().Expensive || e.dim > maxRandomSearchDim {
		startCount = 3
	}
	draws := model.NewBlock(e.dim, model.BlockSize)
	distribution.Draw(rng.generator, draws)
	var points [][]float64
	x, highest := distribution.Quantile(0.5), logZero()
	for i := 0; i < model.BlockSize && len(points) < startCount; i++ {
		z, logp := make([]float64, e.dim), logZero()
		if e.toUnconstrained(z, x) < 0 {
			logp = e.logDensity(z)
		}
		if x = draws.Point(x[:0], i); logp > logZero() {
			points = append(points, z)
		}
		if logp > highest {
			highest, points[0], points[len(points)-1] = logp, z, points[0]
		}
	}
	if len(points) > 0 || e.err != nil {
		return points, e.err
	}
	err := fmt.Errorf("the density is 0 or fails at each of %d starting points drawn from the distribution", model.BlockSize)
	if e.failures.First != nil {
		err = fmt.Errorf("%w: %w", err, e.failures.First)
	}
	return nil, err
}

// ListComponentMedians returns copies of point in which each input with a mixture distribution is at the median of a
// component: in every combination, up to maxCombinations. A distribution may be nil. They serve as Hints, since draws
// would miss a component of little weight, which a likelihood may still favor.
func ListComponentMedians(distributions []dist.Marginal, point []float64) (centers [][]float64) {
	const maxCombinations = 128
	for j, distribution := range distributions {
		if distribution == nil || len(point) > maxRandomSearchDim {
			continue
		}
		_, components := dist.Components(distribution)
		if len(components) < 2 {
			continue
		}
		from, kept := centers, [][]float64(nil)
		if centers == nil {
			from = [][]float64{point}
		} else if len(centers)*len(components) > maxCombinations {
			from, kept = centers[:1], centers
		}
		centers = kept
		for _, component := range components {
			for _, other := range from {
				centers = append(centers, slices.Clone(other))
				centers[len(centers)-1][j] = component.Quantile(0.5)
			}
		}
	}
	return centers
}
