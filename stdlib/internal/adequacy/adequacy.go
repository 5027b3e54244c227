// Package adequacy tests whether observations could have come from a fitted problem. It computes residuals that are
// independent and standard normal under any model and noise, finds the outliers among them, and tests their scale, trend,
// serial correlation and shape.
package adequacy

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

const (
	// OutlierLevel bounds the probability that a correct model has any outlier.
	OutlierLevel = 0.01
	// RejectionLevel bounds the probability that a correct model is rejected.
	RejectionLevel = 0.001
)

// Options configures Diagnose.
type Options struct {
	stream.Settings
	// Parameterized may replace the problem's Parameterize: it is any form of it that has one Gaussian u for each unit.
	Parameterized *problem.Problem
	// Effects may hold an estimate of each unit's u, with a column for each element, at which the sampler starts.
	Effects model.Block
}

// Diagnosis is the result of Diagnose.
type Diagnosis struct {
	// Residuals has a row for each data row and a column for each output, with NaN where there is no observation.
	// Predicted has the model's value at the mean input, likewise.
	Residuals, Predicted *mat.Dense
	// Outliers lists the rows with an outlying observation, in ascending order.
	Outliers []int
	// Rejections has the tests that fail, with the likeliest cause first.
	Rejections []Rejection
}

// Rejection is the evidence against a fit and its likely cause, each a clause.
type Rejection struct{ Evidence, Cause string }

// diagnoser is the state of one diagnosis. Its Problem is a parameterization of the fitted one.
type diagnoser struct {
	*problem.Problem
	source  *problem.Problem
	options Options
	// meanElements lists the elements of u whose means a fit estimates.
	meanElements []int
	isSampled    bool
}

func newDiagnoser(p *problem.Problem, options Options) (*diagnoser, error) {
	// samplerPassCount is about the most Jacobians of all rows that the sampler takes.
	const samplerPassCount = 100
	q := options.Parameterized
	if q == nil {
		parameterization, err := p.Parameterize()
		if err != nil {
			return nil, err
		}
		q = parameterization.Problem
	}
	d, traits, passCount := &diagnoser{Problem: q, source: p, options: options}, p.ObservationModels.Traits(), 1
	for element := range q.Mean {
		if element < len(p.Mean) || !slices.Contains(q.Random, element) {
			d.meanElements = append(d.meanElements, element)
		}
	}
	isLinearGaussian := q.Latent.Traits().Linear && !traits.DependsOnPrediction && !traits.IsNonGaussian
	if d.isSampled = len(q.Random) > 0 && !isLinearGaussian; d.isSampled {
		passCount = samplerPassCount
	}
	return d, model.CheckBudget(q.Latent, passCount*p.Rows*(2*len(q.Mean)+1))
}

// Diagnose tests the observations of p, whose distribution and noise are estimates from them. The tests treat those as known,
// which makes them conservative.
func Diagnose(ctx context.Context, p *problem.Problem, options Options) (*Diagnosis, error) {
	d, err := newDiagnoser(p, options)
	if err != nil {
		return nil, err
	}
	pool := options.NewMeteredPool(ctx, "testing the fit")
	residuals, err := d.computeResiduals(pool, p.Units)
	if err != nil {
		return nil, err
	}
	outliers := findOutliers(residuals, 0)
	tests := d.runTests(residuals, outliers)
	if d.isSampled && !p.Latent.Traits().Expensive && (outliers != nil || slices.ContainsFunc(tests[:], testResult.isSignificant)) {
		if err := d.correctBySimulation(pool, &tests); err != nil {
			return nil, err
		}
	}
	result := &Diagnosis{Residuals: d.arrange(residuals, residuals.marginal), Predicted: d.arrange(residuals, residuals.predicted)}
	if outliers != nil && tests[outlierTest].pValue <= OutlierLevel {
		if result.Outliers, err = d.listOutlierRows(pool, residuals, outliers); err != nil {
			return nil, err
		}
		tests[outlierTest].Rejection = describeOutliers(result.Outliers)
	}
	for _, t := range orderByCause(&tests, residuals, outliers) {
		if tests[t].isSignificant() {
			result.Rejections = append(result.Rejections, tests[t].Rejection)
		}
	}
	return result, nil
}

// orderByCause returns the tests in the order in which they explain a rejection: a defect that one finds often makes the
// later ones fail too.
func orderByCause(tests *[testCount]testResult, r *residualSet, outliers []outlier) []int {
	order := []int{trendTest, outlierTest, scaleTest, scatterTest, serialTest, shapeTest}
	var outlierSquares float64
	for _, o := range outliers {
		outlierSquares += o.square
	}
	if 2*outlierSquares < r.sumSquares-float64(r.dof) { // outliers are the smaller part of the excess
		order[1], order[2] = scaleTest, outlierTest
	}
	if tests[trendTest].isSignificant() && tests[serialTest].pValue < tests[trendTest].pValue { // a drift can pass for a trend
		order[0], order[4] = serialTest, trendTest
	}
	return order
}

// arrange returns stacked values as a matrix with a row for each data row and a column for each output.
func (d *diagnoser) arrange(r *residualSet, values []float64) *mat.Dense {
	matrix := mat.NewDense(d.Rows, len(d.Outputs), slices.Repeat([]float64{math.NaN()}, d.Rows*len(d.Outputs)))
	for i, unit := range r.units {
		for offset, o := range unit.Observations {
			matrix.Set(o.Row, o.Output, values[r.starts[i]+offset])
		}
	}
	return matrix
}

// correctBySimulation guards against the sampler's own error, as where a posterior has separate modes. It runs the tests
// on data simulated from the fit, and subtracts any significant bias that they show there from their normal scores.
func (d *diagnoser) correctBySimulation(pool parallel.Pool, tests *[testCount]testResult) error {
	const replicateCount, maxScore = 3, 37
	toScore := func(test testResult) float64 { return min(-dist.PhiInverse(min(test.pValue, 0.5)), maxScore) }
	var biases [testCount]float64
	for replicate := range replicateCount {
		options, spec := Options{Settings: d.options.Settings}, d.source.Spec
		options.Seed, options.Progress = options.Seed.Split(-1-replicate), nil
		var err error
		if spec.Data, err = d.source.Simulate(pool.Context(), 0, options.Settings); err != nil {
			return pool.Context().Err() // the model fails for some inputs, so there is no replicate to compare with
		}
		simulated, err := d.source.WithDesign(pool.Context(), spec)
		if err != nil {
			return err
		}
		options.Seed = options.Seed.Split(-1)
		replica, err := newDiagnoser(simulated, options)
		if err != nil {
			return err
		}
		residuals, err := replica.computeResiduals(pool, simulated.Units)
		if err != nil {
			return err
		}
		for t, test := range replica.runTests(residuals, findOutliers(residuals, 0)) {
			biases[t] += toScore(test) / replicateCount
		}
	}
	for t, bias := range biases {
		if bias > dist.Z95 {
			// The bias has its own sampling error, which is no less than a fixed fraction of it.
			tests[t].pValue = dist.Phi(2*bias - toScore(tests[t]))
		}
	}
	return nil
}

// listOutlierRows returns the rows of outliers, and of any that they hide: an outlier distorts the other residuals of
// its unit, so those are computed again without it.
func (d *diagnoser) listOutlierRows(pool parallel.Pool, r *residualSet, outliers []outlier) (rows []int, err error) {
	const maxRounds = 4
	largestSquare := outliers[0].square
	for round := 1; outliers != nil; round++ {
		units, mayHideOthers := slices.Clone(r.units), false
		for _, o := range outliers {
			unit := &units[o.unit]
			rows = append(rows, unit.Observations[o.offset].Row)
			if len(unit.Observations) > 2 {
				unit.Observations, mayHideOthers = slices.Delete(slices.Clone(unit.Observations), o.offset, o.offset+1), true
			}
		}
		if !mayHideOthers || round == maxRounds {
			break
		}
		if r, err = d.computeResiduals(pool, units); err != nil {
			return nil, err
		}
		outliers = findOutliers(r, largestSquare)
	}
	slices.Sort(rows)
	return slices.Compact(rows), nil
}
