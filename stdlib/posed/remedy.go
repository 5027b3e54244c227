package posed

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Remedy is a change to a problem. Its zero value changes nothing.
type Remedy struct {
	// Noise has a factor on each output's noise sd.
	Noise []float64
	// KnownNoise replaces an estimated noise by a known one.
	KnownNoise bool
	// Repeats is how often each row is observed while X stays the same.
	Repeats int
	// Fix lists the inputs to hold at known values, as indices into the problem's Mean.
	Fix    []int
	Family dist.Family
	// Vary names a covariate. Every row is added again with it multiplied by each of Factors, or set to that if it is 0
	// throughout.
	Vary    string
	Factors []float64
	// Output is one of the model's outputs to observe as well, with noise of sd OutputSD.
	Output   string
	OutputSD float64
}

// Apply returns the problem with the change made.
func (r Remedy) Apply(ctx context.Context, p *problem.Problem) (*problem.Problem, error) {
	spec := p.Spec
	if r.Family != "" {
		spec.Family = r.Family
	}
	if r.KnownNoise {
		spec.Noise = spec.Noise.WithKnownParameters()
	}
	if r.Output != "" {
		spec.Outputs, spec.ObservationColumns = append(slices.Clip(spec.Outputs), r.Output), nil
		spec.Noise = spec.Noise.WithOutput(r.OutputSD)
	}
	for _, change := range []func(*problem.Problem, *problem.Spec) error{r.scaleNoise, r.fixInputs, r.varyCovariate, r.repeatRows} {
		if err := change(p, &spec); err != nil {
			return nil, err
		}
	}
	if r.Fix == nil && r.Output == "" {
		return p.WithDesign(ctx, spec)
	}
	return problem.New(ctx, spec)
}

func multiplyElements(values, factors []float64) []float64 {
	product := slices.Clone(values)
	vec.Mul(product, product, factors)
	return product
}

func (r Remedy) scaleNoise(p *problem.Problem, spec *problem.Spec) (err error) {
	if r.Noise != nil {
		*spec, err = p.ScaleNoise(*spec, r.Noise)
	}
	return err
}

func (r Remedy) fixInputs(p *problem.Problem, spec *problem.Spec) (err error) {
	if r.Fix == nil {
		return nil
	}
	var distributions []*dist.Law
	for _, part := range p.Law.Marginals() {
		distributions = append(distributions, dist.Of(part))
	}
	typical := p.Inputs(p.Mean)
	for _, j := range table.Gather(p.Free, r.Fix) {
		distributions[j] = dist.Of(dist.Point{Value: typical[j]})
	}
	var corr mat.Matrix
	if given, _ := p.Law.Corr(); given != nil {
		corr = given
	}
	spec.Law, err = dist.Joint(parallel.Pool{}, p.Law.Names(), distributions, corr)
	return err
}

// repeatIndices returns the sequence 0 to n-1, repeated count times.
func repeatIndices(n, count int) []int {
	rows := make([]int, n*count)
	for i := range rows {
		rows[i] = i % n
	}
	return rows
}

func (r Remedy) varyCovariate(p *problem.Problem, spec *problem.Spec) error {
	if r.Vary == "" {
		return nil
	}
	column, err := spec.Data.Column(r.Vary)
	if err != nil {
		return err
	}
	present, err := column.AsNumbers()
	if err != nil {
		return err
	}
	values := slices.Clone(present)
	if vec.MaxAbs(present) == 0 {
		present = slices.Repeat([]float64{1}, p.Rows)
	}
	for i := range r.Factors {
		values = append(values, multiplyElements(present, r.Factors[i:i+1])...)
	}
	spec.Data, err = spec.Data.Rows(repeatIndices(p.Rows, 1+len(r.Factors))).With(table.Column{Name: column.Name, Numbers: values})
	return err
}

func (r Remedy) repeatRows(p *problem.Problem, spec *problem.Spec) (err error) {
	if r.Repeats <= 1 {
		return nil
	}
	rows := max(spec.Data.Len(), 1)
	if p.Group == "" {
		spec.Group = "repeated row"
		labels := make([]float64, rows)
		for i := range labels {
			labels[i] = float64(i)
		}
		if spec.Data, err = spec.Data.With(table.Column{Name: spec.Group, Numbers: labels}); err != nil {
			return err
		}
	}
	spec.Data = spec.Data.Rows(repeatIndices(rows, r.Repeats))
	return nil
}
