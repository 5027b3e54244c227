// Package gp holds the Gaussian process that kriging and calibration share: the Matérn kernel, conditioning on
// observations, the restricted likelihood, and the estimation of hyperparameters.
//
// A set of points is a model.Block, with a column for each variable.
package gp

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Matern is the correlation C(h) = t^nu K_nu(t) / (2^(nu-1) Gamma(nu)), where t = sqrt(2 nu) |h / Length|.
// An infinite nu gives the squared exponential exp(-|h / Length|^2 / 2). Create one with NewMatern.
type Matern struct {
	Nu float64 `json:"nu"`
	// Length has one length scale, or one for each variable. It is nil if they are still to be estimated.
	Length  []float64 `json:"length"`
	profile radialProfile
}

// NewMatern returns the kernel of smoothness nu > 0.
func NewMatern(nu float64, length []float64) (Matern, error) {
	if !(nu > 0) {
		return Matern{}, fmt.Errorf("nu is %s; expected a positive number", report.FormatNumber(nu))
	}
	for _, l := range length {
		if !(l > 0 && num.IsFinite(l) && num.IsFinite(1/l)) {
			return Matern{}, fmt.Errorf("length is %s; expected a positive finite number", report.FormatNumber(l))
		}
	}
	return Matern{nu, length, newRadialProfile(nu)}, nil
}

// DefaultMatern returns the kernel of smoothness 2.5, with lengths to be estimated.
func DefaultMatern() Matern { return Matern{Nu: 2.5, profile: newRadialProfile(2.5)} }

// WithLength returns the kernel with other length scales, which must be positive. Unlike NewMatern it tabulates nothing.
func (k Matern) WithLength(length []float64) Matern { return Matern{k.Nu, length, k.profile} }

// String formats the kernel as the call that creates it in a script.
func (k Matern) String() string {
	switch len(k.Length) {
	case 0:
		return fmt.Sprintf("matern(%s)", report.FormatNumber(k.Nu))
	case 1:
		return fmt.Sprintf("matern(%s, length=%s)", report.FormatNumber(k.Nu), report.FormatNumber(k.Length[0]))
	}
	return fmt.Sprintf("matern(%s, length=[%s])", report.FormatNumber(k.Nu), report.FormatNumbers(k.Length))
}

// Validate returns an error if the kernel cannot be used on points of variableCount variables.
func (k Matern) Validate(variableCount int) error {
	if k.profile == nil {
		return errors.New("the kernel is the zero value; expected one from NewMatern")
	}
	if len(k.Length) > 1 && len(k.Length) != variableCount {
		return fmt.Errorf("the kernel has %s for %s; expected 1 length or one for each",
			report.FormatCount(len(k.Length), "length"), report.FormatCount(variableCount, "variable"))
	}
	return nil
}

// metric maps points to offsets from an origin, in units of the kernel's length scales. The origin is one of the data
// points, so that the division loses no digits of their differences.
type metric struct{ origin, length []float64 }

func (k Matern) newMetric(x model.Block) (metric, error) {
	switch {
	case len(x) == 0 || len(x[0]) == 0:
		return metric{}, errors.New("x has no points; expected at least one")
	case len(k.Length) == 0:
		return metric{}, fmt.Errorf("%v has no length; expected a given or estimated one", k)
	}
	return metric{x.Point(nil, 0), slices.Repeat(k.Length, len(x)/len(k.Length))}, k.Validate(len(x))
}

// scaleInto writes the points x to dst in the metric's units.
func (m metric) scaleInto(dst, x model.Block) {
	for j := range dst {
		vec.SubMul(dst[j], x[j], m.origin[j:j+1], []float64{1 / m.length[j]})
	}
}

func (m metric) scalePoints(x model.Block) model.Block {
	dst := model.NewBlock(len(x), countPoints(x))
	m.scaleInto(dst, x)
	return dst
}

// countPoints returns the length of the longest column, since a broadcast column has length 1.
func countPoints(x model.Block) (n int) {
	for _, column := range x {
		n = max(n, len(column))
	}
	return n
}

// fillSquaredDistances sets dst to the squared distances from point i of a to the points of b from index lo on.
func fillSquaredDistances(dst, scratch []float64, a model.Block, i int, b model.Block, lo int) {
	scratch = scratch[:len(dst)]
	for j, column := range b {
		vec.Sub(scratch, column[lo:lo+len(dst)], a[j][i:i+1])
		if j == 0 {
			vec.Mul(dst, scratch, scratch)
		} else {
			vec.MulAdd(dst, scratch, scratch, dst)
		}
	}
}

// rowChunkSize is the number of correlations computed at a time, so that the passes over them stay in cache.
const rowChunkSize = 512

// rowEvaluator is one goroutine's scratch space for rows of correlations.
type rowEvaluator struct {
	profile                   radialProfile
	squaredDistances, scratch []float64
}

func (k Matern) newRowEvaluator() *rowEvaluator {
	return &rowEvaluator{k.profile, vec.Make(rowChunkSize), vec.Make(rowChunkSize)}
}

// fillRow evaluates the radial profile between point i of a and the points of b from index lo on. Both sets are in a
// metric's units, and derivative may be nil.
func (e *rowEvaluator) fillRow(value, derivative []float64, a model.Block, i int, b model.Block, lo int) {
	for offset := 0; offset < len(value); offset += rowChunkSize {
		n := min(rowChunkSize, len(value)-offset)
		fillSquaredDistances(e.squaredDistances[:n], e.scratch, a, i, b, lo+offset)
		var derivativeChunk []float64
		if derivative != nil {
			derivativeChunk = derivative[offset : offset+n]
		}
		e.profile.evaluate(value[offset:offset+n], derivativeChunk, e.squaredDistances[:n], e.scratch[:n])
	}
}

// forEachRow calls task for each of rowCount rows, in parallel batches.
func (k Matern) forEachRow(pool parallel.Pool, rowCount int, task func(e *rowEvaluator, i int)) error {
	const batchSize = 32
	return parallel.ForEachWithScratch(pool, (rowCount+batchSize-1)/batchSize, k.newRowEvaluator, func(e *rowEvaluator, batch int) error {
		for i := batch * batchSize; i < min(rowCount, (batch+1)*batchSize); i++ {
			task(e, i)
		}
		return nil
	})
}

// ComputeCrossCorrelations returns the correlations between two non-empty sets of points of the same variables, with a
// row for each point of a.
func (k Matern) ComputeCrossCorrelations(pool parallel.Pool, a, b model.Block) (*mat.Dense, error) {
	m, err := k.newMetric(a)
	if err != nil {
		return nil, err
	}
	return k.correlateScaledPoints(pool, m.scalePoints(a), m.scalePoints(b))
}

// correlateScaledPoints is ComputeCrossCorrelations for points in a metric's units.
func (k Matern) correlateScaledPoints(pool parallel.Pool, a, b model.Block) (*mat.Dense, error) {
	rowCount, columnCount := len(a[0]), len(b[0])
	if err := num.CheckSize(rowCount, columnCount); err != nil {
		return nil, err
	}
	correlations := mat.NewDense(rowCount, columnCount, nil)
	return correlations, k.forEachRow(pool, rowCount, func(e *rowEvaluator, i int) { e.fillRow(correlations.RawRowView(i), nil, a, i, b, 0) })
}

// ComputeCorrelation returns the correlation at a distance in units of the length scale.
func (k Matern) ComputeCorrelation(distance float64) float64 {
	var value, scratch [1]float64
	k.profile.evaluate(value[:], nil, []float64{distance * distance}, scratch[:])
	return value[0]
}
