package calibrate

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// standardize sets dst to residuals in the units of the component's covariance.
func (d *discrepancyComponent) standardize(dst, residuals []float64) {
	vec.Affine(dst, residuals, 1/d.amplitude, 0)
	linalg.ForwardSubstituteInPlace(d.Factor, dst)
}

// weighComponents returns the log likelihood of the output's residuals under the mixture. It sets a column of standardized
// to the residuals under each component, and responsibilities to the components' conditional probabilities.
func (o *output) weighComponents(residuals []float64, standardized model.Block, responsibilities []float64) float64 {
	for k := range o.components {
		o.components[k].standardize(standardized[k], residuals)
		responsibilities[k] = o.components[k].logWeight - vec.Dot(standardized[k], standardized[k])/2
	}
	total := floats.LogSumExp(responsibilities)
	floats.AddConst(-total, responsibilities)
	vec.Exp(responsibilities, responsibilities)
	return total
}

// mixtureWorkspace is scratch space for one output's mixture likelihood.
type mixtureWorkspace struct {
	standardized            model.Block
	responsibilities, score []float64
}

func (o *output) newMixtureWorkspace() *mixtureWorkspace {
	return &mixtureWorkspace{model.NewBlock(len(o.components), len(o.y)), make([]float64, len(o.components)), make([]float64, len(o.y))}
}

// addMixtureLikelihood returns the output's log likelihood given the residuals and their Jacobian in columns, and adds its
// derivatives to gradient.
func (o *output) addMixtureLikelihood(w *mixtureWorkspace, columns model.Block, gradient []float64) float64 {
	logLikelihood := o.weighComponents(o.segment(columns[0]), w.standardized, w.responsibilities)
	clear(w.score)
	for k := 0; k < len(o.components) && len(columns) > 1; k++ {
		z, factor := w.standardized[k], o.components[k].Factor
		for i := len(z) - 1; i >= 0; i-- { // back substitution with the transposed factor
			z[i] /= factor.At(i, i)
			vec.RowAxpy(z[:i], -z[i], factor.RawRowView(i)[:i])
		}
		vec.Axpy(w.score, w.responsibilities[k]/o.components[k].amplitude, z)
	}
	for j, column := range columns[1:] {
		gradient[j] -= vec.Dot(w.score, o.segment(column))
	}
	return logLikelihood
}

// averageOverComponents returns the mean squared error matrix of a generalized least-squares estimate over the components:
// for each, its covariance plus the square of the distance to its own estimate, in the linearized model.
func (c *calibrator) averageOverComponents(ctx context.Context, estimate *pointEstimate) (*mat.Dense, error) {
	count := 0
	for _, o := range c.outputs {
		count = max(count, len(o.components))
	}
	var free []int
	for j, x := range estimate.theta {
		if x != c.lo[j] && x != c.hi[j] {
			free = append(free, j)
		}
	}
	if count == 0 || len(free) == 0 {
		return estimate.cov, nil
	}
	columns, err := c.newResidualEvaluator().computeResiduals(ctx, estimate.theta, true)
	if err != nil {
		return nil, err
	}
	p, pool := len(free), c.NewPool(ctx)
	standardized, sum := model.NewBlock(p+1, c.observationCount), mat.NewDense(p, p, nil)
	for k := range count {
		for a, column := range append(table.Gather(columns[1:], free), columns[0]) {
			for _, o := range c.outputs {
				if dst := o.segment(standardized[a]); o.components != nil {
					o.components[k%len(o.components)].standardize(dst, o.segment(column))
				} else {
					vec.Affine(dst, o.segment(column), 1/o.scale, 0)
					o.whiten(dst)
				}
			}
		}
		r, err := linalg.ComputeR(pool, standardized)
		if err != nil {
			return nil, err
		}
		// With J = Q R, the covariance is R^-1 R^-T, and the step to the component's estimate is R^-1 Q' r.
		roots, err := linalg.SolveLowerT(pool, mat.DenseCopyOf(r.Slice(0, p, 0, p).T()), augmentIdentity(mat.Col(nil, p, r)[:p]))
		if err != nil {
			return nil, err
		}
		var term mat.Dense
		term.Mul(roots, roots.T())
		sum.Add(sum, &term)
	}
	cov := mat.DenseCopyOf(estimate.cov)
	for a, i := range free {
		for b, j := range free {
			cov.Set(i, j, sum.At(a, b)/float64(count))
		}
	}
	return cov, nil
}

// augmentIdentity returns the identity matrix with one more column.
func augmentIdentity(column []float64) *mat.Dense {
	var augmented mat.Dense
	augmented.Augment(linalg.Identity(len(column)), mat.NewVecDense(len(column), column))
	return &augmented
}

// drawComponent draws a component given the output's residuals, and sets whitened to them whitened by its factor.
func (o *output) drawComponent(whitened, residuals []float64, seed stream.Seed) (index int) {
	w := o.newMixtureWorkspace()
	o.weighComponents(residuals, w.standardized, w.responsibilities)
	for remaining := seed.Rand().Float64() - w.responsibilities[0]; remaining > 0 && index+1 < len(o.components); remaining -= w.responsibilities[index] {
		index++
	}
	vec.Affine(whitened, w.standardized[index], o.components[index].amplitude, 0)
	return index
}

// krigeResiduals returns each member's kriged residuals of output k at some points, and adds the kriging variance there,
// averaged over the members, to variances.
func (e *ensemble) krigeResiduals(pool parallel.Pool, k int, o *output, at model.Block, variances []float64) (*mat.Dense, error) {
	components, indices := o.components, e.componentIndices[k]
	if indices == nil {
		components, indices = []discrepancyComponent{{Covariance: o.discrepancy, amplitude: math.Sqrt(e.scaleVariances[k])}}, make([]int, len(e.members))
	}
	means, fractions := mat.NewDense(len(e.members), len(variances), nil), make([]float64, len(variances))
	for index, component := range components {
		var members []int
		var residuals []float64
		for i := range indices {
			if indices[i] == index {
				members, residuals = append(members, i), append(residuals, e.residuals[k].RawRowView(i)...)
			}
		}
		if members == nil {
			continue
		}
		correlations, err := component.ComputeWhitenedCorrelations(pool, at)
		if err != nil {
			return nil, err
		}
		gp.FillConditionalVariance(fractions, correlations)
		vec.Max(fractions, fractions, []float64{0})
		vec.Axpy(variances, component.amplitude*component.amplitude*float64(len(members))/float64(len(indices)), fractions)
		kriged, err := linalg.Mul(pool, mat.NewDense(len(members), len(o.y), residuals), correlations)
		if err != nil {
			return nil, err
		}
		for row, i := range members {
			means.SetRow(i, kriged.RawRowView(row))
		}
	}
	return means, nil
}
