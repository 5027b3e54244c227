package calibrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// calibrator is a validated calibration problem. Its parameters are the model's inputs that are not fixed.
type calibrator struct {
	Options
	names         []string
	start, lo, hi []float64
	// prior is the distribution of the parameters at priorIndices; the others have a flat prior. It is nil if all do.
	prior        *dist.Law
	priorIndices []int
	// priorCenters and priorSDs define the normal approximation of the prior that least squares uses.
	priorCenters, priorSDs []float64

	problem *problem.Problem
	// simulator is a function of the parameters and the covariates. hoisted is the same function of hoistedCovariates,
	// which has the distinct rows only, with the subexpressions of the covariates precomputed.
	simulator, hoisted model.Model
	hoistedCovariates  model.Block
	distinctRowCount   int

	outputs            []*output
	observationCount   int
	decorrelationSteps []decorrelationStep
	logNormalizer      float64 // of the density of noise that is correlated between outputs
	// isGeneral selects likelihoodEvaluator instead of sums of squares; the outputs' weights then serve only to find starts.
	// noiseParameters lists the parameters that it estimates.
	isGeneral       bool
	noiseParameters []observation.Parameter
	// errorFilter is nil unless the simulator is approximate and has no discrepancy. errorFit is the least-squares estimate
	// at which it was computed, and errorInflation the factor by which it raises each parameter's standard error.
	errorFilter    *errorFilter
	errorFit       *pointEstimate
	errorInflation []float64
	// nonConvergenceReason says why the search for the estimate or the hyperparameters did not converge, if it did not.
	nonConvergenceReason string
}

// decorrelationStep is a row operation of the whitening of correlated noise. It sets element target of a column of
// residuals to targetWeight times itself plus sourceWeight times element source.
type decorrelationStep struct {
	target, source             int
	targetWeight, sourceWeight float64
}

func newCalibrator(ctx context.Context, g model.Model, data *table.Table, options Options) (*calibrator, error) {
	c, pool := &calibrator{Options: options}, options.NewPool(ctx)
	distribution, err := c.resolveParameters(pool, g.Signature())
	if err != nil {
		return nil, err
	}
	spec := problem.Spec{
		Model: g, Law: distribution, Noise: c.Noise, Data: data, ObservationColumns: c.ObservationColumns,
		Group: c.Group, OutputColumn: c.OutputColumn, CensoredBelow: c.CensoredBelow, CensoredAbove: c.CensoredAbove,
	}
	if spec.ObservationColumns == nil {
		spec.ObservationColumns = g.Signature().Outputs
	}
	if c.problem, err = problem.New(ctx, spec); err != nil {
		return nil, err
	}
	if exact := c.problem.WithoutModelError(); exact != nil && c.Discrepancy == nil { // errorFilter replaces it
		c.problem = exact
	}
	if err := c.selectLikelihood(); err != nil {
		return nil, err
	}
	if err := num.CheckSize(c.problem.Rows, len(c.problem.Outputs), len(c.names)+len(c.noiseParameters)+1); err != nil {
		return nil, err
	}
	scales := make([]float64, len(c.start))
	for j, x := range c.start {
		scales[j] = math.Abs(x)
	}
	for a, j := range c.priorIndices {
		marginal := c.prior.Marginals()[a]
		c.priorCenters, c.priorSDs = append(c.priorCenters, marginal.Quantile(0.5)), append(c.priorSDs, (marginal.Quantile(0.975)-marginal.Quantile(0.025))/3.92)
		scales[j] = max(scales[j], c.priorSDs[a]/100)
	}
	c.simulator = model.WithScale(c.problem.Latent, scales)
	rows, distinctIndices := c.problem.Covariates.Distinct(c.problem.Rows)
	c.distinctRowCount = len(rows)
	if c.hoisted, c.hoistedCovariates, err = tape.HoistCovariates(ctx, c.simulator, c.problem.Covariates.Gather(rows)); err != nil {
		return nil, err
	}
	if err := c.buildOutputs(distinctIndices); err != nil {
		return nil, err
	}
	return c, c.bindNoise(pool)
}

// selectLikelihood sets isGeneral and noiseParameters, and rejects noise that the method cannot use.
func (c *calibrator) selectLikelihood() error {
	models := c.problem.ObservationModels
	_, isSerial := models.Correlation.(*observation.Serial)
	if c.isGeneral = c.Method == ML || needsGeneralLikelihood(models); c.isGeneral {
		c.noiseParameters = models.Parameters()
	}
	switch {
	case slices.ContainsFunc(c.problem.Noise.Outputs, problem.OutputNoise.IsZero):
		return errors.New("noise is 0; it must be positive and finite. For exact observations and a discrepancy, leave noise out and give lambda=0")
	case c.Group != "" && !isSerial:
		return errors.New("group separates the series of correlated_noise, but the noise is not correlated; for parameters that vary between groups, use invert")
	case c.isGeneral && c.Discrepancy != nil:
		return fmt.Errorf(`a discrepancy needs independent Gaussian noise without censoring, known or with one unknown sd for each output, but the noise is %v; use method="bayes" or "ml" without a discrepancy`, c.problem.Noise)
	}
	return nil
}

func (c *calibrator) hasEstimatedScale() bool {
	return slices.ContainsFunc(c.outputs, (*output).hasEstimatedScale)
}

// resolveParameters sets the names, starts, bounds and prior of the parameters. It returns the point distribution that
// tells a problem which inputs are fixed, and where the others start.
func (c *calibrator) resolveParameters(pool parallel.Pool, signature model.Signature) (_ *dist.Law, err error) {
	inputs := signature.Inputs
	if c.Start != nil && len(c.Start) != len(inputs) || !vec.Finite(c.Start) {
		return nil, fmt.Errorf("start is [%s]; expected a finite value for each input of %s (%s)", report.FormatNumbers(c.Start), signature.Name, report.JoinWords(inputs, "and"))
	}
	marginals := make([]dist.Marginal, len(inputs))
	for j, x := range c.Start {
		marginals[j] = dist.Point{Value: x, Unknown: true}
	}
	if c.Prior != nil {
		if c.Prior, err = c.Prior.Arrange(pool, signature); err != nil {
			return nil, fmt.Errorf("prior: %w", err)
		}
		if copy(marginals, c.Prior.Marginals()); c.Prior.Random() != nil {
			if c.prior, err = c.Prior.Select(pool, c.Prior.Random()); err != nil {
				return nil, err
			}
		}
		inputs = c.Prior.Names()
	}
	lo, hi, err := mcmc.BroadcastBounds(inputs, c.Lo, c.Hi)
	if err != nil {
		return nil, err
	}
	for j, marginal := range marginals {
		point, isPoint := marginal.(dist.Point)
		if isPoint && !point.Unknown {
			continue
		}
		start := point.Value
		lo[j], hi[j] = max(lo[j], point.Range().Lo), min(hi[j], point.Range().Hi)
		lo[j], hi[j] = max(lo[j], point.Range().Lo), min(hi[j], point.Range().Hi)
		if !isPoint {
			c.priorIndices = append(c.priorIndices, len(c.names))
			lo[j], hi[j] = max(lo[j], marginal.Quantile(0)), min(hi[j], marginal.Quantile(1))
			if !(lo[j] < hi[j]) {
				return nil, fmt.Errorf("the bounds of %s exclude the whole support of its prior, %v", inputs[j], marginal)
			}
			start = computeTruncatedMedian(marginal, lo[j], hi[j])
		}
		if c.Start != nil {
			start = c.Start[j]
		}
		if start < lo[j] || start > hi[j] {
			return nil, fmt.Errorf("the start of %s is %s; expected a value within its bounds, from %s to %s", inputs[j], report.FormatNumber(start), report.FormatNumber(lo[j]), report.FormatNumber(hi[j]))
		}
		c.names, c.start, c.lo, c.hi = append(c.names, inputs[j]), append(c.start, start), append(c.lo, lo[j]), append(c.hi, hi[j])
		marginals[j] = dist.Point{Value: start, Unknown: true}
	}
	return dist.Independent(dist.Diagonal, marginals...), nil
}

// computeTruncatedMedian returns the median of a distribution truncated to [lo, hi], or the nearer bound if the interval is too
// far in a tail to compute it.
func computeTruncatedMedian(distribution dist.Marginal, lo, hi float64) float64 {
	median := distribution.Quantile((distribution.CDF(lo) + distribution.CDF(hi)) / 2)
	if !num.IsFinite(median) {
		median = distribution.Quantile(0.5)
	}
	return min(max(median, lo), hi)
}

// updatePriorCenters moves the center of each normal approximation toward theta, so that its score at theta is no larger
// than the prior's. A uniform prior has a score of 0.
func (c *calibrator) updatePriorCenters(theta []float64) {
	for a, j := range c.priorIndices {
		marginal := c.prior.Marginals()[a]
		toMedian, shift := marginal.Quantile(0.5)-theta[j], marginal.Score(theta[j])*c.priorSDs[a]*c.priorSDs[a]
		if !math.IsNaN(shift) {
			c.priorCenters[a] = theta[j] + min(max(shift, min(toMedian, 0)), max(toMedian, 0))
		}
	}
}

// generatePriorStarts returns points within the bounds: n at which the parameters that have a prior are drawn from it, and the
// centers of the components of mixtures.
func (c *calibrator) generatePriorStarts(n int) (points [][]float64) {
	if c.prior == nil || c.simulator.Traits().Expensive {
		return nil
	}
	marginals, draws := make([]dist.Marginal, len(c.start)), model.NewBlock(len(c.priorIndices), n)
	for a, j := range c.priorIndices {
		marginals[j] = c.prior.Marginals()[a]
	}
	c.prior.Draw(c.Seed.Split(-5).Generator(), draws)
	for i := range n {
		points = append(points, slices.Clone(c.start))
		for a, j := range c.priorIndices {
			points[i][j] = draws[a][i]
		}
	}
	points = append(points, mcmc.ListComponentMedians(marginals, c.start)...)
	for _, point := range points {
		for j, x := range point {
			point[j] = min(max(x, c.lo[j]), c.hi[j])
		}
	}
	return points
}

// maxDiscrepancyObservations limits the observations of one output with a discrepancy, whose matrix has their square.
const maxDiscrepancyObservations = 5000

// buildOutputs collects each output's observations. distinctIndices maps each row to its distinct row of covariates.
func (c *calibrator) buildOutputs(distinctIndices []int) error {
	p, minCount := c.problem, len(c.names)+1
	if c.Method == Bayes {
		minCount += 2 // with fewer, the posterior has no finite variance
	}
	for k, observed := range p.Observed {
		o := &output{index: k, name: p.OutputLabel(k), offset: c.observationCount, rows: []int{}, noise: p.ObservationModels.Outputs[k]}
		o.isScaleEstimated, o.isSDVariable = len(o.noise.Parameters()) > 0 && !c.isGeneral, o.noise.Traits().DependsOnPrediction && c.Discrepancy == nil && !c.isGeneral
		for row, y := range observed {
			if !math.IsNaN(y) {
				o.rows, o.y = append(o.rows, row), append(o.y, y)
			}
		}
		if o.distinctIndices = table.Gather(distinctIndices, o.rows); len(o.rows) == p.Rows && c.distinctRowCount == p.Rows {
			o.distinctIndices = nil
		}
		switch n := len(o.y); {
		case c.Lambda != nil && *c.Lambda == 0 && !o.isScaleEstimated:
			return errors.New("lambda=0 means that there is no noise, but noise is given")
		case n == 0 && (len(o.noise.Parameters()) > 0 || c.Discrepancy != nil):
			return fmt.Errorf("every observation of %s is missing", o.name)
		case o.hasEstimatedScale() && n < minCount+len(o.noise.Parameters())-1:
			return fmt.Errorf("%s has %s, too few to estimate its noise along with %s; give noise=, or at least %d observations",
				o.name, report.FormatCount(n, "observation"), report.FormatCount(len(c.names), "parameter"), minCount+len(o.noise.Parameters())-1)
		case c.Discrepancy != nil && n > maxDiscrepancyObservations:
			return fmt.Errorf("%d observations of %s are past the limit of 5,000 for a discrepancy; average the replicates", n, o.name)
		}
		o.x = p.Covariates.Gather(o.rows)
		c.outputs, c.observationCount = append(c.outputs, o), c.observationCount+len(o.y)
	}
	return nil
}

// bindNoise takes the outputs' noise and its correlation from the problem.
func (c *calibrator) bindNoise(pool parallel.Pool) error {
	for _, o := range c.outputs {
		if err := o.bindNoise(c.problem, c.isGeneral); err != nil {
			return err
		}
	}
	if serial, isSerial := c.problem.ObservationModels.Correlation.(*observation.Serial); isSerial {
		c.bindSerialCorrelation(serial)
		return nil
	}
	if c.problem.ObservationModels.Correlation == nil {
		return nil
	}
	if c.Discrepancy != nil {
		return errors.New("a discrepancy cannot be combined with noise that is correlated between outputs; give each output's sd")
	}
	return c.buildDecorrelationSteps(pool)
}

// buildDecorrelationSteps turns each row's whitener into row operations on residuals that were divided by their sd.
func (c *calibrator) buildDecorrelationSteps(pool parallel.Pool) error {
	c.decorrelationSteps, c.logNormalizer = nil, -float64(c.observationCount)*num.LogSqrtTwoPi
	counts := make([]int, len(c.outputs))
	for _, unit := range c.problem.Units {
		whitener, err := c.problem.NewWhitener(unit, nil)
		if err != nil {
			return err
		}
		w, err := whitener.Multiply(pool, linalg.Diagonal(whitener.SD))
		if err != nil {
			return err
		}
		c.logNormalizer += whitener.LogDet()
		indices := make([]int, len(unit.Observations))
		for i, r := range unit.Observations {
			indices[i] = c.outputs[r.Output].offset + counts[r.Output]
			counts[r.Output]++
		}
		for i := len(indices) - 1; i > 0; i-- {
			for j, targetWeight := 0, w.At(i, i); j < i; j, targetWeight = j+1, 1 {
				c.decorrelationSteps = append(c.decorrelationSteps, decorrelationStep{indices[i], indices[j], targetWeight, w.At(i, j)})
			}
		}
	}
	return nil
}

// updateModelError evaluates an emulator's error at theta, instead of at the start.
func (c *calibrator) updateModelError(ctx context.Context, theta []float64) (err error) {
	spec, inputs := c.problem.Spec, c.problem.Inputs(theta)
	marginals := slices.Clone(spec.Law.Marginals())
	for _, j := range c.problem.Free {
		marginals[j] = dist.Point{Value: inputs[j], Unknown: true}
	}
	spec.Law = dist.Independent(dist.Diagonal, marginals...)
	if c.problem, err = problem.New(ctx, spec); err != nil {
		return err
	}
	return c.bindNoise(c.NewPool(ctx))
}

// hasModelError reports whether the simulator's own error is part of the noise, as it is beside a discrepancy.
func (c *calibrator) hasModelError() bool {
	return slices.ContainsFunc(c.outputs, func(o *output) bool {
		return !o.isScaleEstimated && slices.ContainsFunc(o.rows, func(row int) bool {
			return c.problem.ModelErrorSD(problem.Observation{Row: row, Output: o.index}) > 0
		})
	})
}
