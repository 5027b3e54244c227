package posed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Plan is a chosen design.
type Plan struct {
	// Rows has the chosen rows in the candidates' order. Its caption states the gain.
	Rows *table.Table
	// Gain is how many units of the problem's own design one chosen unit is worth (the ratio of their D-efficiencies):
	// infinite if that design cannot identify the parameters, and NaN if the problem has none.
	Gain float64
}

// maxDesignParameters is the largest number of parameters at which a design aims; above it, it aims at the means alone.
const maxDesignParameters = 64

// Design selects n rows of candidates, with replacement, to maximize the determinant of the linearized information on
// every estimated parameter (D-optimality). If candidates has the problem's group column, it selects n groups. If one
// repeats, they are renumbered: in that column, or in a new one if the model reads that column as a covariate.
// It uses Fedorov exchange from several starts, which can converge to a local optimum.
//
// Directions that no candidate identifies are left out. If n is too small for the rest, the design aims at the means.
func Design(ctx context.Context, p *problem.Problem, candidates *table.Table, n int, settings stream.Settings) (*Plan, error) {
	group := p.Group
	if _, err := candidates.Column(group); err != nil {
		group = ""
	}
	return chooseDesign(ctx, p, candidates, group, n, settings, (*designCriterion).chooseUnits)
}

// designSearch returns the best n rows or groups, and the log determinant of their information per unit. That is -Inf if
// they are too few.
type designSearch func(c *designCriterion, n int) (rows *table.Table, logDet float64, err error)

func chooseDesign(ctx context.Context, p *problem.Problem, candidates *table.Table, group string, n int, settings stream.Settings, search designSearch) (*Plan, error) {
	if candidates.Len() == 0 {
		return nil, errors.New("there are no candidate rows")
	}
	if err := num.CheckSize(n, len(candidates.Columns())); err != nil || n < 1 {
		return nil, errors.Join(err, fmt.Errorf("cannot choose n = %d rows; expected a positive count within the size limit", n))
	}
	spec := p.Spec
	spec.Data, spec.ObservationColumns, spec.Group = candidates, nil, group
	offered, err := p.WithDesign(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("candidates: %w", err)
	}
	s, err := newChecker(ctx, offered, Options{Settings: settings})
	if err != nil {
		return nil, err
	}
	for _, meansOnly := range []bool{false, true} {
		if !meansOnly && information.NewLayout(s.problem, false).Size() > maxDesignParameters {
			continue
		}
		criterion, err := s.newDesignCriterion(meansOnly)
		if err != nil {
			return nil, err
		}
		rows, logDet, err := search(criterion, n)
		if err != nil {
			return nil, err
		}
		if !math.IsInf(logDet, -1) {
			return criterion.buildPlan(p, rows, logDet)
		}
	}
	return nil, fmt.Errorf("n is %d, which is too few to identify the means of %s", n, report.JoinWords(p.Labels(), "and"))
}

// designCriterion is the information on the estimated parameters, in coordinates in which the average candidate carries
// the identity. Its checker holds the candidates.
type designCriterion struct {
	*checker
	parameterMap *information.ParameterMap
	basis        *mat.Dense
	// target names the parameters that the coordinates span.
	target string
}

func (s *checker) newDesignCriterion(meansOnly bool) (c *designCriterion, err error) {
	c = &designCriterion{checker: s, target: "every parameter"}
	if c.parameterMap, err = information.NewParameterMap(s.pool, s.parameterization, information.NewLayout(s.problem, meansOnly)); err != nil {
		return nil, err
	}
	if c.parameterMap.FreeCount() == 0 {
		return nil, errors.New("the problem has no parameter to estimate; expected an input with a normal, lognormal or parametric distribution, or unknown(start)")
	}
	if id, err := s.linearization.IdentifyMean(s.pool, s.problem.SD); err != nil {
		return nil, err
	} else if !id.Mean && c.parameterMap.FreeCount() == c.parameterMap.Layout.Size() {
		return nil, fmt.Errorf("no subset of candidates identifies the mean: %s", id.DescribeFailures()[0])
	}
	total, err := s.projectInformation(c.parameterMap, 0, len(s.linearization.Tangents))
	if err != nil {
		return nil, err
	}
	root, isNull, err := information.FactorInverse(s.pool, total, s.linearization.EigenvalueTolerance())
	if err != nil {
		return nil, err
	}
	rank := len(isNull)
	for rank > 0 && mat.Norm(root.ColView(rank-1), 1) == 0 {
		rank--
	}
	switch {
	case rank == 0:
		return nil, errors.New("no subset of candidates identifies any parameter")
	case meansOnly:
		c.target = "the inputs' means alone"
	case rank < len(isNull):
		c.target = "the combinations of parameters that the candidates can identify"
	}
	c.basis = mat.DenseCopyOf(root.Slice(0, len(isNull), 0, rank))
	return c, nil
}

// projectInformation returns the information per unit in the distinct units lo to hi-1, on the free coordinates.
func (s *checker) projectInformation(parameterMap *information.ParameterMap, lo, hi int) (*mat.Dense, error) {
	spectrum, err := s.getSpectrum()
	if err != nil {
		return nil, err
	}
	total, err := spectrum.ComputeInformation(s.pool, parameterMap.Layout, lo, hi)
	if err != nil {
		return nil, err
	}
	unitCount := 0
	for _, tangent := range s.linearization.Tangents[lo:hi] {
		unitCount += tangent.Count
	}
	total.Scale(1/float64(unitCount), total)
	return parameterMap.Project(total, 1), nil
}

// transform converts information on the free coordinates to the criterion's.
func (c *designCriterion) transform(projected *mat.Dense) *mat.Dense {
	var half, whole mat.Dense
	half.Mul(projected, c.basis)
	whole.Mul(c.basis.T(), &half)
	return &whole
}

// chooseUnits is the designSearch for independent rows or groups, whose information adds.
func (c *designCriterion) chooseUnits(n int) (*table.Table, float64, error) {
	width, roots := c.basis.RawMatrix().Cols, make([][]float64, len(c.linearization.Tangents))
	serial := *c.checker
	serial.pool = c.pool.Serial()
	err := c.pool.ForEach(len(roots), func(_, i int) error {
		projected, err := serial.projectInformation(c.parameterMap, i, i+1)
		if err != nil {
			return err
		}
		values, vectors, err := linalg.Eigen(serial.pool, asSymmetric(c.transform(projected)))
		for j := 0; err == nil && j < width && (j == 0 || values[j] > singularityTolerance*values[0]); j++ {
			roots[i] = append(roots[i], multiplyElements(mat.Col(nil, j, vectors), []float64{math.Sqrt(max(values[j], 0) / float64(len(roots)))})...)
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	counts, logDet, err := newFedorovExchange(c.pool, roots, width).findBestDesign(n, c.Settings)
	if err != nil {
		return nil, 0, err
	}
	rows, err := buildSelectedRows(c.problem, c.linearization, counts)
	return rows, logDet + float64(width)*math.Log(float64(len(roots))/float64(n)), err
}

// buildPlan compares a design, whose log determinant per unit is logDet, with the design of p.
func (c *designCriterion) buildPlan(p *problem.Problem, rows *table.Table, logDet float64) (*Plan, error) {
	gain, caption := math.NaN(), "D-optimal for "+c.target+"."
	if p.RequireDesign() == nil {
		ownLogDet, err := c.evaluateProblem(p)
		if err != nil {
			return nil, err
		}
		gain = math.Exp((logDet - ownLogDet) / float64(c.basis.RawMatrix().Cols))
	}
	if num.IsFinite(gain) {
		caption = fmt.Sprintf("D-optimal for %[1]s, with a gain of %[2]s: one %[3]s here is worth %[2]s %[4]ss of the present design.",
			c.target, report.FormatDigits(gain, 3), getUnitNoun(c.problem), getUnitNoun(p))
	} else if math.IsInf(gain, 1) {
		caption = "D-optimal for " + c.target + ", which the present design cannot identify."
	}
	return &Plan{Rows: rows.Captioned(caption, map[string]float64{"gain": gain}), Gain: gain}, nil
}

// evaluateProblem returns the log determinant per unit of p's own design; NaN if that has other parameters.
func (c *designCriterion) evaluateProblem(p *problem.Problem) (float64, error) {
	own, err := newChecker(c.ctx, p, c.Options)
	if err != nil {
		return 0, err
	}
	layout, hasSameRole := c.parameterMap.Layout, func(a, b problem.Parameter) bool { return a.Kind == b.Kind && a.Value == b.Value }
	parameterMap, err := information.NewParameterMap(c.pool, own.parameterization, information.NewLayout(own.problem, layout.Covariances+layout.Noises == 0))
	if err != nil || !slices.EqualFunc(parameterMap.Parameters, c.parameterMap.Parameters, hasSameRole) {
		return math.NaN(), err
	}
	projected, err := own.projectInformation(parameterMap, 0, len(own.linearization.Tangents))
	if err != nil {
		return 0, err
	}
	return computeLogDet(c.pool, c.transform(projected))
}

func buildSelectedRows(offered *problem.Problem, jacobians *information.Linearization, counts []int) (*table.Table, error) {
	size := 0
	for i, count := range counts {
		size += count * len(jacobians.Tangents[i].Rows)
	}
	if err := num.CheckSize(size, len(offered.Data.Columns())); err != nil {
		return nil, err
	}
	rows, groups, group := make([]int, 0, size), make([]float64, 0, size), 0.0
	for i, count := range counts {
		for range count {
			group++
			for _, row := range jacobians.Tangents[i].Rows {
				rows, groups = append(rows, row), append(groups, group)
			}
		}
	}
	chosen := offered.Data.Rows(rows)
	if offered.Group == "" || slices.Max(counts) == 1 {
		return chosen, nil
	}
	column, err := chosen.Column(offered.Group)
	if err != nil {
		return nil, err
	}
	if offered.ReadsGroupColumn() {
		column.Name = findUnusedColumnName(chosen, defaultGroupColumn)
	}
	return chosen.With(table.Column{Name: column.Name, Numbers: slices.Clip(groups)})
}

// findUnusedColumnName returns name, followed by a number if t has such a column.
func findUnusedColumnName(t *table.Table, name string) string {
	for candidate, suffix := name, 2; ; candidate, suffix = fmt.Sprint(name, suffix), suffix+1 {
		if _, err := t.Column(candidate); err != nil {
			return candidate
		}
	}
}
