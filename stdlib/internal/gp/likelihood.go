package gp

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
)

// profileLikelihood is the restricted likelihood with the amplitude profiled out. Its argument v holds the logarithm of
// each length over its variable's range, and then that of the nugget lambda, omitting whichever are given.
type profileLikelihood struct {
	pool             parallel.Pool
	kernel           Matern
	lambda           *float64
	ranges           []float64
	logFillFractions []float64 // see computeLogFillFraction
	// blocks partition the data. The likelihood is the product of theirs: a composite likelihood if there are several.
	blocks                   []Data
	pointCount, largestBlock int
}

// maxBlockSize is the number of points above which the likelihood is a product over blocks of neighboring points.
const maxBlockSize = 512

func newProfileLikelihood(pool parallel.Pool, kernel Matern, lambda *float64, data Data) *profileLikelihood {
	l := &profileLikelihood{pool: pool, kernel: kernel, lambda: lambda, pointCount: len(data.Y), ranges: ComputeRanges(data.X)}
	for _, column := range data.X {
		l.logFillFractions = append(l.logFillFractions, computeLogFillFraction(column))
	}
	scaled := make([]float64, len(data.Y))
	vec.Div(scaled, data.Y, []float64{cmp.Or(vec.MaxAbs(data.Y), 1)})
	l.partition(Data{X: data.X, Y: scaled, Trend: data.Trend})
	return l
}

// ComputeRanges returns the range of each variable, or 1 for a constant one: the unit in which its length is searched.
func ComputeRanges(x model.Block) (ranges []float64) {
	for _, column := range x {
		ranges = append(ranges, cmp.Or(computeRange(column), 1))
	}
	return ranges
}

func computeRange(values []float64) float64 { return slices.Max(values) - slices.Min(values) }

// computeLogFillFraction returns 0 unless the values lie in widely separated clusters. It then returns the logarithm
// of the fraction of their range that they would fill at their median spacing.
func computeLogFillFraction(values []float64) float64 {
	const maxClusteredFraction = 0.05
	distinct := slices.Compact(num.SortedCopy(values))
	gaps := make([]float64, len(distinct)-1)
	if len(gaps) == 0 {
		return 0
	}
	vec.Sub(gaps, distinct[1:], distinct[:len(gaps)])
	if fraction := float64(len(gaps)) * num.SelectInPlace(gaps, len(gaps)/2) / computeRange(distinct); fraction < maxClusteredFraction {
		return math.Log(fraction)
	}
	return 0
}

// partition splits data at the median of its widest variable, as a k-d tree does, until the blocks are small enough.
func (l *profileLikelihood) partition(data Data) {
	n := len(data.Y)
	if n <= max(maxBlockSize, 8*len(data.Trend)) {
		l.blocks, l.largestBlock = append(l.blocks, data), max(l.largestBlock, n)
		return
	}
	widths, order := make([]float64, len(data.X)), make([]int, n)
	for j, column := range data.X {
		widths[j] = computeRange(column) / l.ranges[j]
	}
	floats.ArgsortStable(slices.Clone(data.X[floats.MaxIdx(widths)]), order)
	for _, half := range [][]int{order[:n/2], order[n/2:]} {
		l.partition(Data{X: data.X.Gather(half), Y: table.Gather(data.Y, half), Trend: data.Trend.Gather(half)})
	}
}

// unpack returns the hyperparameters that v encodes.
func (l *profileLikelihood) unpack(v []float64) (kernel Matern, lambda float64) {
	if kernel = l.kernel; kernel.Length == nil {
		length := make([]float64, len(l.ranges))
		for j := range length {
			length[j] = l.ranges[j] * math.Exp(v[j])
		}
		kernel = kernel.WithLength(length)
	}
	if l.lambda != nil {
		return kernel, *l.lambda
	}
	return kernel, MinNugget(l.largestBlock) + math.Exp(v[len(v)-1])
}

// blockTerms is one block's part of the deviance and of its gradient with respect to v.
type blockTerms struct {
	logDet, quadraticForm float64
	degreesOfFreedom      int
	// traces holds tr(P dK), the gradient of logDet, and quadratics holds w' dK w, minus that of quadraticForm.
	traces, quadratics []float64
}

// computeDeviance is an optimize.Objective: -2 ln likelihood per point, up to a constant.
func (l *profileLikelihood) computeDeviance(v, gradient []float64) (float64, error) {
	const (
		maxLogarithm     = 60
		minQuadraticForm = 1e-26 // keeps the logarithm finite where the trend fits the observations exactly
	)
	if vec.MaxAbs(v) > maxLogarithm {
		return math.Inf(1), nil
	}
	kernel, lambda := l.unpack(v)
	terms, innerPool := make([]blockTerms, len(l.blocks)), l.pool
	if len(l.blocks) > 1 {
		innerPool = innerPool.Serial()
	}
	err := l.pool.ForEach(len(terms), func(_, i int) (err error) {
		terms[i], err = l.computeBlockTerms(innerPool, l.blocks[i], kernel, max(lambda, MinNugget(l.largestBlock)), gradient != nil)
		return err
	})
	if errors.Is(err, linalg.ErrNotPositiveDefinite) {
		return math.Inf(1), nil
	} else if err != nil {
		return 0, err
	}
	deviance, quadraticForm, degreesOfFreedom, n := 0.0, minQuadraticForm, 0.0, float64(l.pointCount)
	for _, t := range terms {
		deviance, quadraticForm, degreesOfFreedom = deviance+t.logDet, quadraticForm+t.quadraticForm, degreesOfFreedom+float64(t.degreesOfFreedom)
	}
	deviance += degreesOfFreedom * math.Log(quadraticForm)
	for j := range v {
		// A quadratic penalty outside [lo, hi] ends the search where the likelihood is asymptotically flat.
		lo, hi := -36.0, 10.0
		if l.lambda != nil || j < len(v)-1 {
			lo, hi = l.logFillFractions[j]-9, 5
		}
		excess := v[j] - min(max(v[j], lo), hi)
		if deviance += excess * excess; gradient == nil {
			continue
		}
		gradient[j] = 2 * excess / n
		for _, t := range terms {
			gradient[j] += (t.traces[j] - degreesOfFreedom*t.quadratics[j]/quadraticForm) / n
		}
	}
	return deviance / n, nil
}

func (l *profileLikelihood) computeBlockTerms(pool parallel.Pool, block Data, kernel Matern, lambda float64, withGradient bool) (t blockTerms, err error) {
	p, err := Condition(pool, kernel, []float64{lambda}, block)
	if err != nil {
		return t, err
	}
	if t = (blockTerms{logDet: p.logDet, quadraticForm: p.QuadraticForm, degreesOfFreedom: p.DegreesOfFreedom}); !withGradient {
		return t, nil
	}
	root, err := p.computePrecisionRoot(pool)
	if err != nil {
		return t, err
	}
	if l.kernel.Length == nil {
		precision, err := linalg.Mul(pool, root.T(), root)
		if err != nil {
			return t, err
		}
		t.traces, t.quadratics = p.computeLengthDerivatives(precision)
	}
	if l.lambda == nil {
		var trace float64
		for i := range p.Weights {
			trace += vec.Dot(root.RawRowView(i), root.RawRowView(i))
		}
		derivative := lambda - MinNugget(l.largestBlock) // of lambda with respect to its element of v
		t.traces, t.quadratics = append(t.traces, derivative*trace), append(t.quadratics, derivative*vec.Dot(p.Weights, p.Weights))
	}
	return t, nil
}

// computeLengthDerivatives returns tr(P dK) and w' dK w, where dK is the derivative of K with respect to each log length.
func (p *Process) computeLengthDerivatives(precision *mat.Dense) (traces, quadratics []float64) {
	x, weights := p.scaledX, p.Weights
	traces, quadratics = make([]float64, len(x)), make([]float64, len(x))
	rows, dK, radialDerivatives := p.Kernel.newRowEvaluator(), vec.Make(len(weights)), vec.Make(len(weights))
	for i := 1; i < len(weights); i++ {
		dK, radialDerivatives := dK[:i], radialDerivatives[:i]
		rows.fillRow(dK, radialDerivatives, x, i, x, 0)
		for j, column := range x {
			vec.Sub(dK, column[:i], column[i:i+1])
			vec.MulMul(dK, dK, dK, radialDerivatives)
			traces[j] += 2 * vec.Dot(dK, precision.RawRowView(i)[:i])
			quadratics[j] += 2 * weights[i] * vec.Dot(dK, weights[:i])
		}
	}
	return traces, quadratics
}
