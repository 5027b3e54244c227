package emulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Grouped has an independent Emulator for each level of a column, such as an experiment, which is its last covariate.
type Grouped struct {
	// Levels and Each have an element for each level, in order of appearance. Q2 and RMSE have a row for each.
	Levels []string    `json:"levels"`
	Each   []*Emulator `json:"each"`
	Q2     *mat.Dense  `json:"q2"`
	RMSE   *mat.Dense  `json:"rmse"`
	Runs   int         `json:"runs"`
	Failed int         `json:"failed"`
	levelSwitch
}

// FromGroupedRuns is FromRuns for each distinct value of the column by, which has a value for every run.
func FromGroupedRuns(ctx context.Context, signature model.Signature, points, values model.Block, by table.Column, distribution *dist.Law, settings stream.Settings) (*Grouped, error) {
	g := &Grouped{levelSwitch: levelSwitch{signature: signature}}
	g.signature.Covariates = append(slices.Clip(signature.Covariates), by.Name)
	codes := by.Numbers
	if by.IsText() {
		g.signature.Text = &model.TextCoding{Covariates: map[string]bool{by.Name: true}}
		codes = g.signature.Text.Encode(by.Labels...)
	}
	if len(codes) == 0 || !vec.Finite(codes) || slices.Contains(by.Labels, "") {
		return nil, fmt.Errorf("column %s has a missing value or no rows; expected a level for every run", by.Name)
	}
	firstRows, groups := model.Block{codes}.Distinct(len(codes))
	rows := make([][]int, len(firstRows))
	for row, group := range groups {
		rows[group] = append(rows[group], row)
	}
	g.codes, g.Q2, g.RMSE = table.Gather(codes, firstRows), mat.NewDense(len(rows), max(len(values), 1), nil), mat.NewDense(len(rows), max(len(values), 1), nil)
	for level, code := range g.codes {
		e, err := FromRuns(ctx, signature, points.Gather(rows[level]), values.Gather(rows[level]), distribution, settings)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", by.Name, g.formatLevel(code), err)
		}
		e.errorSeed = e.errorSeed.Split(level)
		g.Levels, g.Each, g.models = append(g.Levels, g.formatLevel(code)), append(g.Each, e), append(g.models, e)
		g.Runs, g.Failed = g.Runs+e.Runs, g.Failed+e.Failed
		g.Q2.SetRow(level, e.Q2)
		g.RMSE.SetRow(level, e.RMSE)
	}
	return g, nil
}

// Realize returns a realization of every level. It implements model.Approximate.
func (g *Grouped) Realize(index int) (_ model.Model, err error) {
	realized := &levelSwitch{g.signature, g.codes, make([]model.Model, len(g.Each))}
	for level, e := range g.Each {
		if realized.models[level], err = e.Realize(index); err != nil {
			return nil, err
		}
	}
	return realized, nil
}

// Variables names the columns of a point for Predict: the inputs, then the covariates.
func (g *Grouped) Variables() []string {
	return slices.Concat(g.signature.Inputs, g.signature.Covariates)
}

// ModelSignature returns a signature whose covariates are Variables, so that a table's labels can be encoded.
func (g *Grouped) ModelSignature() model.Signature {
	return model.Signature{Covariates: g.Variables(), Text: g.signature.Text}
}

// Predict is Emulator.Predict for the level of each point.
func (g *Grouped) Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*regress.Prediction, error) {
	if err := regress.CheckPoints(at, g.Variables()); err != nil {
		return nil, err
	}
	n, last := len(at[0]), len(at)-1
	indices, err := g.partitionPoints(at[last], n)
	if err = errors.Join(err, num.CheckSize(n, len(g.signature.Outputs))); err != nil {
		return nil, err
	}
	var predictions []*regress.Prediction
	for _, name := range g.signature.Outputs {
		predictions = append(predictions, &regress.Prediction{Mean: make([]float64, n), SD: make([]float64, n), Output: name, Variables: g.Variables()[:last], At: at[:last]})
	}
	for level, points := range indices {
		if points == nil {
			continue
		}
		parts, err := g.Each[level].Predict(ctx, at[:last].Gather(points), settings)
		if err != nil {
			return nil, err
		}
		for k, part := range parts {
			scatter(model.Block{predictions[k].Mean, predictions[k].SD}, model.Block{part.Mean, part.SD}, points)
		}
	}
	return predictions, nil
}

// Report has a section for each level.
func (g *Grouped) Report() *report.Report {
	r := report.New(report.Good, "%v, from %s at %s", g.signature, report.FormatCount(g.Runs, "run"), report.FormatCount(len(g.Each), "level"))
	for level, e := range g.Each {
		section := e.Report()
		section.Title, r.Tone = g.describeLevel(level)+": "+section.Title, max(r.Tone, section.Tone)
		if level < maxReportRows || section.Tone != report.Good {
			r.Add(section)
		}
	}
	return r
}

// Figures returns the figures of the first levels.
func (g *Grouped) Figures(ctx context.Context) (all []report.Figure, _ error) {
	for level, e := range g.Each[:min(len(g.Each), maxReportRows)] {
		figures, err := e.Figures(ctx)
		if err != nil {
			return nil, err
		}
		for _, figure := range figures {
			figure.Title += ", " + g.describeLevel(level)
			all = append(all, figure)
		}
	}
	return all, nil
}

func (g *Grouped) describeLevel(level int) string { return g.getColumnName() + " " + g.Levels[level] }

// levelSwitch is a model that evaluates the one of models whose code equals its last covariate.
type levelSwitch struct {
	signature model.Signature
	codes     []float64
	models    []model.Model
}

// Signature returns the variables of the emulated model, with the column of levels as the last covariate.
func (s *levelSwitch) Signature() model.Signature { return s.signature }

// Traits reports cheap evaluations and exact derivatives.
func (s *levelSwitch) Traits() (traits model.Traits) {
	for _, m := range s.models {
		traits.Precision = math.Max(traits.Precision, m.Traits().Precision)
	}
	return traits
}

// NewEvaluator returns scratch space for one goroutine.
func (s *levelSwitch) NewEvaluator() model.Evaluator {
	return &switchEvaluator{levelSwitch: s, evaluators: make([]model.Evaluator, len(s.models))}
}

func (s *levelSwitch) getColumnName() string {
	return s.signature.Covariates[len(s.signature.Covariates)-1]
}

func (s *levelSwitch) formatLevel(code float64) string {
	if label, isText := s.signature.Text.Decode(code); isText {
		return label
	}
	return report.FormatDigits(code, -1)
}

// partitionPoints returns the indices of the n points at each level, given their codes, which may be broadcast.
func (s *levelSwitch) partitionPoints(codes []float64, n int) ([][]int, error) {
	indices := make([][]int, len(s.codes))
	for i := range n {
		code := codes[min(i, len(codes)-1)]
		level := slices.Index(s.codes, code)
		if level < 0 {
			var known []string
			for _, other := range s.codes {
				known = append(known, s.formatLevel(other))
			}
			return nil, fmt.Errorf("the emulator has no runs of %s %s%s", s.getColumnName(), s.formatLevel(code), report.SuggestOrList(s.formatLevel(code), known))
		}
		indices[level] = append(indices[level], i)
	}
	return indices, nil
}

// scatter copies point i of source to point indices[i] of dst.
func scatter(dst, source model.Block, indices []int) {
	for j, column := range source {
		for i, index := range indices {
			dst[j][index] = column[i]
		}
	}
}

type switchEvaluator struct {
	*levelSwitch
	evaluators []model.Evaluator // created on first use
	causes     map[int]error
}

func (e *switchEvaluator) Cause(i int) error { return e.causes[i] }

func (e *switchEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *switchEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	last := len(d) - 1
	indices, err := e.partitionPoints(d[last], len(y[0]))
	if err != nil {
		return model.Fatal(err)
	}
	e.causes = map[int]error{}
	for level, points := range indices {
		if points == nil {
			continue
		}
		if e.evaluators[level] == nil {
			e.evaluators[level] = e.models[level].NewEvaluator()
		}
		evaluator, values, derivatives := e.evaluators[level], model.NewBlock(len(y), len(points)), model.NewBlock(len(jacobian), len(points))
		if jacobian == nil {
			err = evaluator.Eval(ctx, x.Gather(points), d[:last].Gather(points), values)
		} else {
			err = evaluator.Jacobian(ctx, x.Gather(points), d[:last].Gather(points), values, derivatives)
		}
		if err != nil {
			return err
		}
		scatter(y, values, points)
		scatter(jacobian, derivatives, points)
		for i, point := range points {
			if cause := evaluator.Cause(i); cause != nil {
				e.causes[point] = cause
			}
		}
	}
	return nil
}
