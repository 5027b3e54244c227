package posed

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Another distribution gives the same observations if an affine map of u leaves every prediction unchanged. The search
// finds points with the predictions of the mean, takes the map's matrix from the Jacobians at the two points, and tests
// the map on a sample of the distribution.

const (
	// maxAlternatives is the number of distributions reported; a periodic model has infinitely many.
	maxAlternatives = 4
	// The search compares up to maxSearchUnits units. It has randomStartCount random starts, the widest at
	// maxStartSpread scales from the mean, and takes up to maxSearchIterations steps from each.
	maxSearchUnits, randomStartCount, maxStartSpread, maxSearchIterations = 32, 8, 8.0, 20
	// A search stops where a Gauss-Newton step would remove under minPredictedDecrease of the squared residual.
	minPredictedDecrease = 0.01
	// Two points are one if they differ by under minAlternativeDistance scales in every element.
	minAlternativeDistance = 1e-3
	// A map is accepted if, on verificationCount draws, it changes the predictions by under maxRelativeDiscrepancy of
	// the signal's sd, and the expected log-likelihood of the whole study by under maxLogLikelihoodChange.
	verificationCount, maxRelativeDiscrepancy, maxLogLikelihoodChange = 32, 0.1, 1.0
	// A correlation below correlationRounding is 0.
	correlationRounding = 1e-4
)

// alternative is another Gaussian for u.
type alternative struct {
	mean []float64
	cov  *mat.SymDense
	// distance is the largest change of an element of the mean, in scales.
	distance float64
}

// alternativeSearch compares the predictions at a point with those at the mean, on a subset of the units.
type alternativeSearch struct {
	*checker
	tangents []problem.Linearization
	// scales has each element's sd or, without one, its magnitude.
	scales     []float64
	evaluator  model.Evaluator
	covariates model.Block
	// outputs and jacobians have an element for each row of tangents.
	outputs, jacobians model.Block
	observationCount   int
}

// findAlternatives returns the other distributions found, nearest first. isSearched is false if the model is too costly.
func (s *checker) findAlternatives(id *information.Identifiability) (found []alternative, isSearched bool, err error) {
	p := s.problem
	isLinear := p.Latent.Traits().Linear
	if isLinear && id.Mean {
		return nil, true, nil
	}
	search := s.newAlternativeSearch()
	starts := search.generateStarts(id)
	startWork := s.cost * float64(maxSearchIterations*len(search.outputs[0])*(len(p.Mean)+2))
	startWork += float64(maxSearchIterations * search.observationCount * len(p.Mean) * len(p.Mean))
	if starts = starts[:int(min(s.getTargetWork(0)/startWork, float64(len(starts))))]; len(starts) == 0 || p.Latent.Traits().Expensive {
		return nil, false, nil
	}
	optima, err := optimize.Multistart[[]float64, alternative]{
		Search:    search.searchFrom,
		IsBetter:  func(a, b alternative) bool { return a.distance < b.distance-minAlternativeDistance },
		IsSame:    func(a, b alternative) bool { return search.measureDistance(a.mean, b.mean) < minAlternativeDistance },
		MaxOptima: maxAlternatives,
		Pool:      s.pool,
	}.Run(starts)
	return optima.Kept, true, err
}

func (s *checker) newAlternativeSearch() *alternativeSearch {
	p := s.problem
	a := &alternativeSearch{checker: s, tangents: table.Gather(s.linearization.Tangents, s.selectUnits(maxSearchUnits)), evaluator: p.Latent.NewEvaluator()}
	var rows []int
	for _, tangent := range a.tangents {
		for _, row := range tangent.ByRow() {
			rows = append(rows, row[0].Row)
		}
		a.observationCount += len(tangent.Observations)
	}
	a.covariates, a.outputs, a.jacobians = p.Covariates.Gather(rows), model.NewBlock(len(p.Outputs), len(rows)), model.NewBlock(len(p.Outputs)*len(p.Mean), len(rows))
	for i := range p.SD {
		a.scales = append(a.scales, getInputScale(p, i))
	}
	return a
}

func (a *alternativeSearch) measureDistance(x, y []float64) (distance float64) {
	for j, scale := range a.scales {
		distance = max(distance, math.Abs(x[j]-y[j])/scale)
	}
	return distance
}

// generateStarts returns moves along the null space, reflections, permutations and random points, in that order.
func (a *alternativeSearch) generateStarts(id *information.Identifiability) (starts [][]float64) {
	p := a.problem
	for _, direction := range id.NullSpace[:min(len(id.NullSpace), maxAlternatives)] {
		start := slices.Clone(p.Mean)
		vec.RowAxpy(start, 1/a.measureDistance(direction, make([]float64, len(direction))), direction)
		starts = append(starts, start)
	}
	if p.Latent.Traits().Linear {
		return starts
	}
	starts = append(starts, optimize.GenerateSymmetryStarts(p.Mean, optimize.Bounds{}, false)...)
	random := a.Seed.Split(alternativeStage).Rand()
	for k := 0; k < randomStartCount; k += 2 { // antithetic pairs
		start := optimize.GenerateNormalStart(p.Mean, a.scales, maxStartSpread*float64(k+2)/randomStartCount, random)
		mirror := slices.Clone(p.Mean)
		vec.Add(mirror, mirror, mirror)
		vec.Sub(mirror, mirror, start)
		starts = append(starts, start, mirror)
	}
	return starts
}

// computeResiduals is an optimize.ResidualFunc for the whitened change of the predictions from the mean to u.
func (a *alternativeSearch) computeResiduals(u, residuals []float64, jacobian model.Block) (err error) {
	if jacobian == nil {
		err = a.evaluator.Eval(a.ctx, model.BroadcastPoint(u), a.covariates, a.outputs)
	} else {
		err = a.evaluator.Jacobian(a.ctx, model.BroadcastPoint(u), a.covariates, a.outputs, a.jacobians)
	}
	index, rowIndex := 0, 0
	for _, tangent := range a.tangents {
		for start, row := range tangent.ByRow() {
			for k, o := range row {
				sd := tangent.W.SD[start+k]
				residuals[index] = (a.outputs[o.Output][rowIndex] - tangent.Values[start+k]) / sd
				for j, column := range jacobian {
					column[index] = a.jacobians[o.Output*len(u)+j][rowIndex] / sd
				}
				index++
			}
			rowIndex++
		}
	}
	return err
}

func (a *alternativeSearch) searchFrom(_ int, start []float64, _ []alternative) (_ alternative, ok bool, err error) {
	solution, err := optimize.MinimizeLeastSquares(a.ctx, a.computeResiduals, a.observationCount, start, optimize.LeastSquaresOptions{
		Settings: stream.Settings{Workers: 1}, MaxIterations: maxSearchIterations,
		ShouldStop: func(rss, _, predictedDecrease float64) bool {
			return predictedDecrease < minPredictedDecrease*rss || rss < negligibleMSE*negligibleMSE
		},
	})
	if err != nil {
		if errors.Is(err, optimize.ErrInfeasibleStart) {
			err = nil
		}
		return alternative{}, false, err
	}
	candidate := alternative{mean: solution.X, distance: a.measureDistance(solution.X, a.problem.Mean)}
	if candidate.distance < minAlternativeDistance || solution.RSS/2 > maxLogLikelihoodChange {
		return candidate, false, nil
	}
	factor, err := a.mapFactor(solution.Jacobian)
	if err != nil {
		return candidate, false, err
	}
	candidate.cov = mat.NewSymDense(len(start), nil)
	candidate.cov.SymOuterK(1, factor)
	ok, err = a.isEquivalent(candidate.mean, factor)
	return candidate, ok, err
}

// embedFactor returns the problem's Factor with a row for every element of u, and at least one column.
func (a *alternativeSearch) embedFactor() *mat.Dense {
	p := a.problem
	factor := mat.NewDense(len(p.Mean), max(len(p.Random), 1), nil)
	for row, i := range p.Random {
		factor.SetRow(i, p.Factor.RawRowView(row))
	}
	return factor
}

// mapFactor returns the factor F with jacobian F = J L that is nearest to L, where J is the Jacobian at the mean.
func (a *alternativeSearch) mapFactor(jacobian model.Block) (*mat.Dense, error) {
	p, factor, serial := a.problem, a.embedFactor(), a.pool.Serial()
	difference := model.NewBlock(len(p.Mean), a.observationCount)
	if err := a.computeResiduals(p.Mean, make([]float64, a.observationCount), difference); err != nil || len(p.Random) == 0 {
		return factor, err
	}
	for j, column := range difference {
		vec.Sub(column, column, jacobian[j])
	}
	if !difference.Finite() {
		return factor, nil
	}
	random := model.BlockToMatrix(table.Gather(jacobian, p.Random))
	var gram mat.Dense
	gram.Mul(random.T(), random)
	root, _, err := information.FactorInverse(serial, &gram, a.linearization.EigenvalueTolerance())
	if err != nil {
		return nil, err
	}
	var correction mat.Dense
	correction.Product(root, root.T(), random.T(), model.BlockToMatrix(difference), factor)
	for row, i := range p.Random {
		vec.RowAxpy(factor.RawRowView(i), 1, correction.RawRowView(row))
	}
	return factor, nil
}

// isEquivalent reports whether mean + factor z gives the predictions of the problem's own u, over a sample of z.
func (a *alternativeSearch) isEquivalent(mean []float64, factor *mat.Dense) (bool, error) {
	p, own, z := a.problem, a.embedFactor(), model.NewBlock(factor.RawMatrix().Cols, verificationCount)
	if err := stream.NormalNodes(a.ctx, z, a.Seed.Split(alternativeStage)); err != nil {
		return false, err
	}
	predict := func(mean []float64, factor *mat.Dense, z []float64) ([]float64, error) {
		u, residuals := slices.Clone(mean), make([]float64, a.observationCount)
		for i := range u {
			u[i] += vec.RowDot(factor.RawRowView(i), z)
		}
		return residuals, a.computeResiduals(u, residuals, nil)
	}
	var signal, discrepancy float64
	for i := range verificationCount {
		original, err := predict(p.Mean, own, z.Point(nil, i))
		if err != nil {
			return false, err
		}
		mapped, err := predict(mean, factor, z.Point(nil, i))
		if err != nil {
			return false, err
		}
		if vec.Finite(original) {
			signal, discrepancy = signal+vec.RowDot(original, original), discrepancy+vec.SquaredDistance(original, mapped)
		}
	}
	logLikelihoodChange := discrepancy / 2 / verificationCount * a.countUnits() / float64(len(a.tangents))
	if len(p.Random) == 0 {
		signal = verificationCount // one noise sd
	}
	return discrepancy <= maxRelativeDiscrepancy*maxRelativeDiscrepancy*signal && logLikelihoodChange < maxLogLikelihoodChange, nil
}

// buildDistribution returns an alternative in the user's units. Its family is the problem's, unless it has other correlations.
func (s *checker) buildDistribution(other alternative) (*dist.Law, error) {
	p := s.parameterization.Source
	cov, own, family := mat.NewSymDense(len(p.Mean), nil), p.Cov(), p.Family
	for a, i := range p.Random {
		cov.SetSym(i, i, other.cov.At(i, i))
		for _, j := range p.Random[:a] {
			if math.Abs(other.cov.At(i, j)) > correlationRounding*math.Sqrt(other.cov.At(i, i)*other.cov.At(j, j)) {
				if cov.SetSym(i, j, other.cov.At(i, j)); own.At(i, j) == 0 {
					family = dist.Full
				}
			}
		}
	}
	return p.Law.Moved(s.pool.Serial(), p.Free, other.mean[:len(p.Mean)], cov, family)
}
