package linearize

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// affineMap is offset + h u at one row.
type affineMap struct {
	offset []float64
	h      *mat.Dense
}

// linearModel is a linearization as a model.Model. It fits new covariate values on demand, so a solver can evaluate
// it on another table.
type linearModel struct {
	problem   *problem.Problem
	options   Options
	tangents  []problem.Linearization
	cache     sync.Map // affine maps by the covariates' bit patterns
	index     func() rowIndex
	asProblem func() (*problem.Problem, error)
}

// fittedRow is one row's observations, which begin at index start of a tangent at the mean.
type fittedRow struct {
	*problem.Linearization
	start int
	row   []problem.Observation
}

// rowIndex indexes the fitted units, for evaluating other rows.
type rowIndex struct {
	// byCovariates maps the covariates' bit patterns to the first row with the most observations.
	byCovariates map[string]fittedRow
	// noise has the measurement sd at each output's first observation.
	noise []float64
}

func newLinearModel(p *problem.Problem, options Options, tangents []problem.Linearization) *linearModel {
	options.Workers, options.Progress, options.measureError = 1, nil, false
	l := &linearModel{problem: p, options: options, tangents: tangents}
	l.index, l.asProblem = sync.OnceValue(l.newIndex), sync.OnceValues(l.newProblem)
	return l
}

func (l *linearModel) newIndex() rowIndex {
	p := l.problem
	index := rowIndex{map[string]fittedRow{}, make([]float64, len(p.Outputs))}
	var key []byte
	for i := range l.tangents {
		tangent := &l.tangents[i]
		for start, row := range tangent.ByRow() {
			if key = p.Covariates.AppendKey(key[:0], row[0].Row); len(row) > len(index.byCovariates[string(key)].row) {
				index.byCovariates[string(key)] = fittedRow{tangent, start, row}
			}
			for k, r := range row {
				index.noise[r.Output] = cmp.Or(index.noise[r.Output], p.MeasurementSD(r, tangent.Values[start+k]))
			}
		}
	}
	for k, sd := range index.noise {
		index.noise[k] = cmp.Or(sd, 1)
	}
	return index
}

// buildMap returns the affine map of f, with NaN for unobserved outputs.
func (l *linearModel) buildMap(f fittedRow) affineMap {
	mean, q := l.problem.Mean, len(l.problem.Outputs)
	nan := []float64{math.NaN()}
	result := affineMap{slices.Repeat(nan, q), mat.NewDense(q, len(mean), slices.Repeat(nan, q*len(mean)))}
	for k, r := range f.row {
		derivatives := f.H.RawRowView(f.start + k)
		result.h.SetRow(r.Output, derivatives)
		result.offset[r.Output] = f.Values[f.start+k] - vec.Dot(mean, derivatives)
	}
	return result
}

// getFirstRow returns the index of the first row with an observation.
func (l *linearModel) getFirstRow() int { return l.problem.Units[0].Observations[0].Row }

// getFirstMap returns the first row's affine map, without building the index if possible.
func (l *linearModel) getFirstMap(ctx context.Context) (affineMap, error) {
	tangent, q := &l.tangents[0], len(l.problem.Outputs)
	if len(tangent.Observations) >= q && tangent.Observations[q-1].Row == l.getFirstRow() {
		return l.buildMap(fittedRow{tangent, 0, tangent.Observations[:q]}), nil
	}
	return l.getMap(ctx, l.problem.Covariates.Point(nil, l.getFirstRow()))
}

func (l *linearModel) getMap(ctx context.Context, d []float64) (affineMap, error) {
	key := string(model.BroadcastPoint(d).AppendKey(nil, 0))
	if known, ok := l.cache.Load(key); ok {
		return known.(affineMap), nil
	}
	row := l.index().byCovariates[key]
	if len(row.row) < len(l.problem.Outputs) {
		// An output may be undefined at a row that does not observe it.
		if whole, err := l.fitRow(ctx, d); err == nil {
			row = whole
		} else if row.row == nil || !errors.As(err, new(*model.Failure)) {
			return affineMap{}, err
		}
	}
	known, _ := l.cache.LoadOrStore(key, l.buildMap(row))
	return known.(affineMap), nil
}

// fitRow linearises every output at the covariates d.
func (l *linearModel) fitRow(ctx context.Context, d []float64) (fittedRow, error) {
	p, err := l.problem.AtRow(ctx, d, l.index().noise)
	if err != nil {
		return fittedRow{}, err
	}
	base, err := l.options.linearizeBase(l.options.NewPool(ctx), p, p.Units)
	if err != nil {
		return fittedRow{}, err
	}
	_, tangents, err := fitUnits(ctx, p, base, l.options)
	if tangents == nil {
		tangents = base.Tangents
	}
	return fittedRow{&tangents[0], 0, tangents[0].Observations}, err
}
