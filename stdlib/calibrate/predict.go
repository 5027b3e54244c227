package calibrate

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// ensemble is a set of parameter vectors that represents their uncertainty.
type ensemble struct {
	members [][]float64
	// inflation turns a variance over the members into one over the parameters.
	inflation float64
	// residuals has for each output with a discrepancy the whitened residuals, a row for each member.
	residuals []*mat.Dense
	// scaleVariances has each output's mean squared scale, and minSumSquares the smallest sum of squares of its
	// whitened residuals over the members.
	scaleVariances, minSumSquares []float64
	// componentIndices has, for each output whose hyperparameters are sampled, the component that each member drew. That
	// member's residuals are whitened by it.
	componentIndices [][]int
}

// newEnsemble thins the posterior's draws, or takes a small step each way along each axis of the estimate's
// covariance, which linearizes the prediction.
func (r *Result) newEnsemble(pool parallel.Pool, maxSize int) (*ensemble, error) {
	c, e := r.calibrator, &ensemble{inflation: 1}
	switch r.Method {
	case L2:
		e.members = [][]float64{r.Coef}
	case Bayes:
		columns, total := r.Columns()[:len(c.names)], r.Draws.Len()
		for i := range min(maxSize, total) {
			e.members = append(e.members, columns.Point(nil, i*total/min(maxSize, total)))
		}
	case KOH, ML:
		if err := e.addSigmaPoints(pool, r); err != nil {
			return nil, err
		}
	}
	if err := model.CheckBudget(c.simulator, len(e.members)*c.distinctRowCount); err != nil {
		return nil, err
	}
	return e, e.computeResiduals(pool, c)
}

// addSigmaPoints adds the sigma points of the estimate's covariance, scaled down by step and shifted inside the bounds.
func (e *ensemble) addSigmaPoints(pool parallel.Pool, r *Result) error {
	c, p := r.calibrator, len(r.Coef)
	corr, err := num.Symmetrize(linalg.Correlation(r.Cov))
	if err != nil {
		return err
	}
	values, vectors, err := linalg.Eigen(pool, corr)
	if err != nil {
		return err
	}
	step := 1e-3
	if c.simulator.Traits().Precision > maxSmoothPrecision {
		step = 0.1
	}
	e.inflation = float64(p) / (step * step)
	for k, value := range values {
		for _, signedStep := range []float64{-step, step} {
			member := make([]float64, p)
			for j, x := range r.Coef {
				margin := min(step*r.SE[j], (c.hi[j]-c.lo[j])/2)
				member[j] = min(max(x, c.lo[j]+margin), c.hi[j]-margin) + signedStep*r.SE[j]*math.Sqrt(max(value, 0))*vectors.At(j, k)
			}
			e.members = append(e.members, member)
		}
	}
	return pool.Context().Err()
}

// computeResiduals fills in everything but the members.
func (e *ensemble) computeResiduals(pool parallel.Pool, c *calibrator) error {
	sumSquares := model.NewBlock(len(c.outputs), len(e.members))
	e.residuals, e.componentIndices = make([]*mat.Dense, len(c.outputs)), make([][]int, len(c.outputs))
	for k, o := range c.outputs {
		if o.discrepancy != nil {
			e.residuals[k] = mat.NewDense(len(e.members), len(o.y), nil)
		}
		if o.components != nil && c.Method == Bayes {
			e.componentIndices[k] = make([]int, len(e.members))
		}
	}
	err := parallel.ForEachWithScratch(pool, len(e.members), c.newResidualEvaluator, func(evaluator *residualEvaluator, i int) error {
		columns, err := evaluator.computeResiduals(pool.Context(), e.members[i], false)
		if failure := evaluator.findFailure(); err == nil && failure != nil {
			return failure
		}
		for k, o := range c.outputs {
			if e.componentIndices[k] != nil {
				e.componentIndices[k][i] = o.drawComponent(e.residuals[k].RawRowView(i), o.segment(columns[0]), c.Seed.Split(-8).Split(k).Split(i))
			}
		}
		evaluator.whitenColumns(columns)
		for k, o := range c.outputs {
			residuals := o.segment(columns[0])
			if c.Method == L2 { // its process models the observations themselves
				vec.Affine(residuals, o.y, 1, -o.level)
				o.whiten(residuals)
			}
			if sumSquares[k][i] = vec.Dot(residuals, residuals); o.discrepancy != nil && e.componentIndices[k] == nil {
				e.residuals[k].SetRow(i, residuals)
			}
		}
		return err
	})
	for k, o := range c.outputs {
		variance := o.scale * o.scale
		if o.isScaleEstimated && c.Method == Bayes { // given the parameters, it is the sum of squares over a chi-square variate
			variance = vec.Sum(sumSquares[k]) / float64(len(e.members)*(len(o.y)-2))
		}
		e.scaleVariances, e.minSumSquares = append(e.scaleVariances, variance), append(e.minSumSquares, slices.Min(sumSquares[k]))
	}
	return err
}

// Variables names the covariates.
func (r *Result) Variables() []string { return r.calibrator.simulator.Signature().Covariates }

// Predict returns each output at some covariates: the simulator plus any discrepancy. Its sd includes the uncertainty
// of both, and an emulator's own error. Under L2 it is the kriging mean of the observations.
func (r *Result) Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*regress.Prediction, error) {
	if err := regress.CheckPoints(at, r.Variables()); err != nil {
		return nil, err
	}
	c, pool, n := r.calibrator, settings.NewPool(ctx), 1
	if len(at) > 0 {
		n = len(at[0])
	}
	if err := num.CheckSize(n, len(c.outputs)); err != nil {
		return nil, err
	}
	e, err := r.newEnsemble(settings.NewMeteredPool(ctx, "evaluating the draws"), c.limitEnsembleSize(8000))
	if err != nil {
		return nil, err
	}
	if err := model.CheckBudget(c.simulator, len(e.members)*n); err != nil {
		return nil, err
	}
	predictions := make([]*regress.Prediction, len(c.outputs))
	for k, o := range c.outputs {
		columns := model.NewBlock(4, n)
		predictions[k] = &regress.Prediction{Mean: columns[0], SD: columns[1], ObservedSD: columns[2], Discrepancy: columns[3], Output: o.name, Variables: r.Variables(), At: at}
	}
	meter := settings.NewMeter("predicting", n)
	defer meter.Close()
	const pointsPerTask = model.BlockSize / 2
	err = pool.ForEach((n+pointsPerTask-1)/pointsPerTask, func(_, task int) error {
		lo, hi := task*pointsPerTask, min(n, (task+1)*pointsPerTask)
		defer meter.Add(hi - lo)
		return r.predictBlock(pool.Serial(), e, at.Slice(lo, hi), predictions, lo, hi)
	})
	if c.problem.ObservationModels.Traits().DependsOnRow { // the noise of a new observation is not known
		for _, p := range predictions {
			p.ObservedSD = nil
		}
	}
	return predictions, err
}

// computeNoiseVariance is output.computeNoiseVariance for any noise model, at its estimated parameters.
func (r *Result) computeNoiseVariance(k int, scaleVariance, meanSquare float64) float64 {
	c, o := r.calibrator, r.calibrator.outputs[k]
	if !c.isGeneral {
		return o.computeNoiseVariance(scaleVariance, meanSquare)
	}
	rows := []int{0}
	if o.noise.Traits().DependsOnRow && len(o.rows) > 0 {
		rows = o.rows
	}
	sd := o.computeNoiseSD(rows, []float64{math.Sqrt(meanSquare)}, c.problem.ObservationModels.SplitParameters(r.noisePoint)[k])
	return vec.Dot(sd, sd) / float64(len(sd))
}

// limitEnsembleSize lowers the number of members for a slow simulator or a large discrepancy.
func (c *calibrator) limitEnsembleSize(members int) int {
	switch traits := c.simulator.Traits(); {
	case traits.Expensive:
		return min(members, 100)
	case traits.BlackBox != "" || c.Discrepancy != nil && c.observationCount > 500 || c.distinctRowCount > 1e5:
		return min(members, 2000)
	}
	return members
}

// runningMoments accumulates the mean and variance over the members at each of some points. The sums are shifted by
// the first member, to avoid cancellation.
type runningMoments struct{ first, sum, sumSquares []float64 }

// add overwrites values.
func (m *runningMoments) add(values []float64) {
	if m.first == nil {
		m.first, m.sum, m.sumSquares = slices.Clone(values), make([]float64, len(values)), make([]float64, len(values))
	}
	vec.Sub(values, values, m.first)
	vec.Add(m.sum, m.sum, values)
	vec.MulAdd(m.sumSquares, values, values, m.sumSquares)
}

func (m *runningMoments) computeMoments(i, memberCount int) (mean, variance float64) {
	shift := m.sum[i] / float64(memberCount)
	return m.first[i] + shift, max(0, m.sumSquares[i]/float64(memberCount)-shift*shift)
}

// predictBlock fills the elements from lo to hi of predictions, for the points at.
func (r *Result) predictBlock(pool parallel.Pool, e *ensemble, at model.Block, predictions []*regress.Prediction, lo, hi int) (err error) {
	c, n := r.calibrator, hi-lo
	krigingMeans, krigingVariances := make([]*mat.Dense, len(c.outputs)), model.NewBlock(len(c.outputs), n)
	for k, o := range c.outputs {
		if o.discrepancy == nil {
			continue
		}
		if krigingMeans[k], err = e.krigeResiduals(pool, k, o, at, krigingVariances[k]); err != nil {
			return err
		}
	}
	evaluator, y := c.simulator.NewEvaluator(), model.NewBlock(len(c.outputs), n)
	simulated, total := make([]runningMoments, len(c.outputs)), make([]runningMoments, len(c.outputs))
	var failures model.FailureCounter
	for i, member := range e.members {
		theta := model.BroadcastPoint(member)
		if err := evaluator.Eval(pool.Context(), theta, at, y); err != nil {
			return err
		}
		if failures.AddBlock(c.simulator, evaluator, theta, at, y) > 0 {
			return c.problem.InUserUnits(failures.First)
		}
		for k, values := range y {
			if krigingMeans[k] != nil {
				krigingMean := krigingMeans[k].RawRowView(i)
				if c.Method == L2 {
					vec.Affine(krigingMean, krigingMean, 1, c.outputs[k].level)
				} else {
					vec.Add(krigingMean, krigingMean, values)
				}
				total[k].add(krigingMean)
			}
			if simulated[k].add(values); krigingMeans[k] == nil {
				total[k] = simulated[k]
			}
		}
	}
	errorSD, err := model.ComputeErrorSD(pool.Context(), c.simulator, model.BroadcastPoint(r.Coef), at, n)
	if err != nil {
		return err
	}
	for i := range n {
		for k, p := range predictions {
			mean, variance := total[k].computeMoments(i, len(e.members))
			simulatorMean, _ := simulated[k].computeMoments(i, len(e.members))
			var noise float64
			if !c.outputs[k].noise.Traits().DependsOnRow {
				noise = r.computeNoiseVariance(k, e.scaleVariances[k], mean*mean+variance*e.inflation)
			}
			if variance = variance*e.inflation + krigingVariances[k][i]; errorSD != nil && c.Method != L2 {
				variance += errorSD[k][i] * errorSD[k][i]
			}
			p.Mean[lo+i], p.SD[lo+i], p.ObservedSD[lo+i], p.Discrepancy[lo+i] = mean, math.Sqrt(variance), math.Sqrt(variance+noise), mean-simulatorMean
		}
	}
	return nil
}
