// Package problem joins a model, the distribution of its inputs, noise and a design: Y* = g(X, d) + noise.
package problem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Spec is a problem as it is written. To vary a problem, change a copy of its Spec and call New again.
type Spec struct {
	Model model.Model
	Law   *dist.Law
	Noise Noise
	// Data holds the covariates, a row for each observation of the outputs. Without it there is one row.
	Data *table.Table
	// Group names the column in which rows that share one X have one value.
	Group string
	// Family replaces the one that follows from Law.
	Family dist.Family
	// Blocks restricts the full family to correlations within each list of input names. Any other input is independent.
	Blocks [][]string
	// Outputs keeps only the outputs named.
	Outputs []string
	// ObservationColumns names the columns of Data that hold the outputs, which must then exist. Without it, a column that has
	// an output's name counts if there is one. Either way, a missing cell is an observation that was not made.
	ObservationColumns []string
	// OutputColumn names the column that says which output each row observes, in long-format data. ObservationColumns
	// then names the one column of values, which is y by default.
	OutputColumn string
	// CensoredBelow and CensoredAbove hold censoring limits: none, one for all outputs, or one for each.
	CensoredBelow, CensoredAbove []Limit
}

// Problem is a checked Spec, in which Law is arranged like the model's inputs, Family and Outputs are filled in and
// Noise has a value for each output. It is immutable.
//
// Methods work on the latent Gaussian variables behind the inputs that are not fixed: u ~ N(Mean, Cov).
type Problem struct {
	Spec
	// Latent is the model as a function of u, with only the outputs that are kept. Its inputs are labels (log ka).
	Latent model.Model
	// Free gives the position among the model's inputs of each element of u.
	Free []int
	// Mean and SD are those of u; the SD of an unknown input is 0.
	Mean, SD []float64
	// Random lists the elements of u that vary, and Factor is the lower Cholesky factor of their covariance
	// (nil if there are none).
	Random []int
	Factor *mat.Dense

	// ObservationModels is the distribution of each output's observations around its predictions.
	ObservationModels observation.Set

	Design
	keptOutputs  []int       // the position among the model's outputs of each of Outputs
	modelErrorSD model.Block // an sd for each output and row, if the model is approximate
	// likelihoodError says why the observations have no density, if they have none. They can still be simulated.
	likelihoodError error
}

// Source is anything that stands for a problem, such as a linearisation.
type Source interface {
	// AsProblem returns the problem, or says why checks and solvers must not take it.
	AsProblem() (*Problem, error)
}

// AsProblem returns p.
func (p *Problem) AsProblem() (*Problem, error) { return p, nil }

// New checks a Spec. It evaluates the model only if that is approximate, or a noise is 0.
func New(ctx context.Context, spec Spec) (*Problem, error) {
	if spec.Model == nil || spec.Law == nil {
		return nil, errors.New("a problem needs a model and a distribution")
	}
	pool, p := parallel.NewPool(ctx, 1), &Problem{Spec: spec}
	var err error
	if p.Law, err = spec.Law.Arrange(pool, spec.Model.Signature()); err != nil {
		return nil, err
	}
	if err := p.keepOutputs(); err != nil {
		return nil, err
	}
	if err := p.buildLatentDistribution(pool); err != nil {
		return nil, err
	}
	if err := p.buildLatent(); err != nil {
		return nil, err
	}
	return p.WithDesign(ctx, spec)
}

// WithDesign is New for a Spec with p's Model, Law and Outputs, which it does not read. It shares Latent with p, so
// nothing is compiled or derived again.
func (p *Problem) WithDesign(ctx context.Context, spec Spec) (_ *Problem, err error) {
	spec.Model, spec.Law, spec.Outputs = p.Model, p.Law, p.Outputs
	next := *p
	next.Spec, next.Design, next.modelErrorSD, next.likelihoodError = spec, Design{}, nil, nil
	if next.Noise, err = spec.Noise.resolve(parallel.NewPool(ctx, 1), p.keptOutputs, len(p.Model.Signature().Outputs)); err != nil {
		return nil, err
	}
	if err := next.chooseFamily(); err != nil {
		return nil, err
	}
	if err := next.readDesign(); err != nil {
		return nil, err
	}
	if err := next.checkDistributionStructure(); err != nil {
		return nil, err
	}
	next.buildObservationModels()
	if err := next.computeModelError(ctx); err != nil {
		return nil, err
	}
	if err := next.regularizeZeroNoise(ctx); err != nil {
		return nil, err
	}
	return &next, nil
}

// AtRow returns the problem for one row that reads every output at the covariates d. fallbackSD has each output's noise sd
// for where the problem has none to give: if it takes them from its table, or as a fraction of a value that is 0.
func (p *Problem) AtRow(ctx context.Context, d, fallbackSD []float64) (*Problem, error) {
	row := *p
	row.Group, row.OutputColumn, row.CensoredBelow, row.CensoredAbove, row.modelErrorSD = "", "", nil, nil, nil
	row.Design = Design{Rows: 1, Covariates: model.BroadcastPoint(slices.Clone(d)), Observed: make(model.Block, len(p.Outputs))}
	values := make([]float64, len(p.Outputs))
	if p.ObservationModels.Traits().DependsOnPrediction {
		var err error
		if values, err = model.EvaluatePoint(ctx, p.Latent, p.Mean, d); err != nil {
			return nil, err
		}
	}
	row.Noise.Outputs = slices.Clone(p.Noise.Outputs)
	for k, noise := range p.Noise.Outputs {
		traits := p.ObservationModels.Outputs[k].Traits()
		if traits == (observation.Traits{}) && len(noise.listColumns()) == 0 && !noise.IsZero() {
			continue
		}
		sd := fallbackSD[k]
		if !traits.DependsOnRow {
			sd = cmp.Or(p.MeasurementSD(Observation{Output: k}, values[k]), sd)
		}
		row.Noise.Outputs[k] = NewGaussianNoise(observation.Known(sd))
	}
	row.buildObservationModels()
	if err := row.findUnits(); err != nil {
		return nil, err
	}
	return &row, row.computeModelError(ctx)
}

func (p *Problem) keepOutputs() error {
	signature := p.Model.Signature()
	if p.Outputs == nil {
		p.Outputs = signature.Outputs
		for k := range p.Outputs {
			p.keptOutputs = append(p.keptOutputs, k)
		}
		return nil
	}
	for _, name := range p.Outputs {
		k := slices.Index(signature.Outputs, name)
		if k < 0 {
			return fmt.Errorf("outputs: %s has no output %q%s", signature.Name, name, report.SuggestOrList(name, signature.Outputs))
		}
		if slices.Contains(p.keptOutputs, k) {
			return fmt.Errorf("outputs: %s is named twice", name)
		}
		p.keptOutputs = append(p.keptOutputs, k)
	}
	if len(p.keptOutputs) == 0 {
		return errors.New("outputs: keep at least one")
	}
	return nil
}

func (p *Problem) chooseFamily() error {
	corr, _ := p.Law.Corr()
	switch p.Family {
	case "":
		p.Family = p.Law.Family()
	case dist.Scale, dist.Full:
	case dist.Diagonal:
		if corr != nil {
			return errors.New(`family is "diagonal", but the law has correlations; use "full" or "scale"`)
		}
	default:
		return fmt.Errorf(`family is %q; it must be "scale", "diagonal" or "full"`, p.Family)
	}
	return nil
}

// Report describes the problem.
func (p *Problem) Report() *report.Report {
	r := report.New(report.Neutral, "problem %v", p.Model.Signature())
	inputs := r.AddTable("input", "law")
	for j, part := range p.Law.Marginals() {
		inputs.AddRow(p.Law.Names()[j], part.String())
	}
	r.AddParagraphf("%s", p.Summary())
	return r
}

// Summary says in one sentence what was assumed: the design, the noise, the family and the derivatives.
func (p *Problem) Summary() string {
	design := report.FormatCount(p.Rows, "row")
	if p.Group != "" {
		design += fmt.Sprintf(" in %s by %s", report.FormatCount(len(p.Units), "group"), p.Group)
	}
	design += DescribeInexactMatches(p.Data, p.Model.Signature().Covariates...)
	for k := range p.Outputs {
		if name := p.GetObservationColumn(k); k == 0 || name != p.GetObservationColumn(0) {
			design += DescribeInexactMatches(p.Data, name)
		}
	}
	return fmt.Sprintf("%s; %s; %s family; %s.", design, p.describeNoise(), p.describeFamily(), p.Latent.Traits().DescribeDerivatives())
}
