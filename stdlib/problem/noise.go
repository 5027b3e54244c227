package problem

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Noise specifies the measurement error. Set exactly one of Outputs, SD, Law, Columns and Share, with one element for all
// outputs or one for each. The Noise of a Problem has Outputs, and Law if the outputs are correlated. Solvers use the
// observation models that New builds from it, Problem.ObservationModels.
type Noise struct {
	// Outputs is the general form, of which the other fields are shorthands.
	Outputs []OutputNoise

	SD []float64
	// Estimated makes SD the start value of an unknown sd.
	Estimated bool
	// Law is a normal distribution with mean 0.
	Law *dist.Law
	// Columns names the columns of the data that hold each row's sd.
	Columns []string
	// Share is the sd as a fraction of the prediction.
	Share []float64
}

// expand returns the noise with its shorthands rewritten as Outputs. It keeps Law.
func (n Noise) expand() Noise {
	var outputs []OutputNoise
	if n.Law != nil {
		n.SD = n.Law.SD()
	} else if n.Outputs != nil {
		return Noise{Outputs: slices.Clone(n.Outputs)}
	}
	for _, sd := range n.SD {
		outputs = append(outputs, NewGaussianNoise(observation.Coefficient{Value: sd, IsEstimated: n.Estimated}))
	}
	for _, column := range n.Columns {
		outputs = append(outputs, NewColumnNoise(column))
	}
	for _, fraction := range n.Share {
		outputs = append(outputs, OutputNoise{Kind: ProportionalNoise, Coefficients: []observation.Coefficient{observation.Known(fraction)}})
	}
	return Noise{Outputs: outputs, Law: n.Law}
}

func (n Noise) String() string {
	var texts, columns []string
	var values []float64
	outputs := n.expand().Outputs
	isPlain := len(outputs) > 0 // all are of one kind, and each is described by one number or column
	for _, output := range outputs {
		texts, columns = append(texts, output.String()), append(columns, output.Column)
		if isPlain = isPlain && output.Kind == outputs[0].Kind && len(output.Coefficients) == 1; isPlain {
			c := output.Coefficients[0]
			values = append(values, c.Value)
			isPlain = c.IsEstimated == outputs[0].Coefficients[0].IsEstimated && c.By == "" && c.Lo == 0 && c.Hi == 0
		}
	}
	if isPlain {
		switch kind, isEstimated := outputs[0].Kind, outputs[0].Coefficients[0].IsEstimated; {
		case n.Law != nil:
			return "correlated, sd " + report.FormatNumbers(values)
		case kind == GaussianNoise && isEstimated:
			return "unknown(" + report.FormatNumbers(values) + ")"
		case kind == GaussianNoise:
			return "sd " + report.FormatNumbers(values)
		case kind == ProportionalNoise && !isEstimated:
			return "proportional(" + report.FormatNumbers(values) + ")"
		case kind == ColumnNoise && slices.Min(values) == 1 && slices.Max(values) == 1:
			return "sd from " + report.JoinWords(slices.Compact(columns), "and")
		}
	}
	if len(texts) > 1 && len(slices.Compact(slices.Clone(texts))) == 1 {
		return texts[0] + " for each output"
	}
	return report.JoinWords(texts, "and")
}

// ListColumns returns the columns of the data that the noise reads.
func (n Noise) ListColumns() (columns []string) {
	for _, output := range n.expand().Outputs {
		columns = append(columns, output.listColumns()...)
	}
	return columns
}

func (n Noise) isSerial() bool {
	return slices.ContainsFunc(n.Outputs, func(output OutputNoise) bool { return output.Kind == CorrelatedNoise })
}

// validateFields rejects a Noise that specifies no error model, or more than one.
func (n Noise) validateFields() error {
	var names []string
	for i, isSet := range []bool{n.Outputs != nil && n.Law == nil, n.SD != nil, n.Law != nil, n.Columns != nil, n.Share != nil} {
		if isSet {
			names = append(names, []string{"Outputs", "SD", "Law", "Columns", "Share"}[i])
		}
	}
	switch {
	case len(names) == 0:
		return errors.New("noise is missing: give its sd, as in noise=0.1")
	case len(names) > 1:
		return fmt.Errorf("noise sets %s; expected exactly one of Outputs, SD, Law, Columns and Share", report.JoinWords(names, "and"))
	case n.Estimated && names[0] != "SD":
		return fmt.Errorf("noise sets Estimated with %s; expected it with SD only", names[0])
	}
	return nil
}

// resolve validates the noise and gives it an element for each output in keptOutputs, out of outputCount.
func (n Noise) resolve(pool parallel.Pool, keptOutputs []int, outputCount int) (_ Noise, err error) {
	if err := n.validateFields(); err != nil {
		return n, err
	}
	if n.Law != nil {
		if !n.Law.IsGaussian() || slices.ContainsFunc(n.Law.Mean(), func(m float64) bool { return m != 0 }) {
			return n, errors.New("noise must be a normal distribution with mean 0")
		}
		if n.Law.Dim() == outputCount && outputCount != len(keptOutputs) {
			if n.Law, err = n.Law.Select(pool, keptOutputs); err != nil {
				return n, err
			}
		}
		if corr, _ := n.Law.Corr(); corr == nil {
			n = Noise{SD: n.Law.SD()}
		}
	}
	n = n.expand()
	if n.Outputs, err = broadcastToOutputs("noise", n.Outputs, keptOutputs, outputCount); err != nil {
		return n, err
	}
	for k := range n.Outputs {
		if err := n.Outputs[k].Validate(); err != nil {
			return n, err
		}
		n.Outputs[k].Coefficients = slices.Clone(n.Outputs[k].Coefficients)
		for c := range n.Outputs[k].Coefficients {
			n.Outputs[k].Coefficients[c].Levels, n.Outputs[k].Coefficients[c].RowLevels = nil, nil
		}
	}
	return n, nil
}

func broadcastToOutputs[T any](name string, values []T, keptOutputs []int, outputCount int) ([]T, error) {
	switch len(values) {
	case len(keptOutputs):
		return values, nil
	case outputCount:
		return table.Gather(values, keptOutputs), nil
	case 1:
		return slices.Repeat(values, len(keptOutputs)), nil
	}
	return nil, fmt.Errorf("%s has %s for %s", name, report.FormatCount(len(values), "value"), report.FormatCount(len(keptOutputs), "output"))
}

// ScaleNoise returns spec, a variant of p's Spec, with the noise of each output multiplied by its factor.
func (p *Problem) ScaleNoise(spec Spec, factors []float64) (_ Spec, err error) {
	spec.Noise = spec.Noise.expand()
	noise, sd := &spec.Noise, make([]float64, len(spec.Noise.Outputs))
	for k, output := range noise.Outputs {
		noise.Outputs[k] = output.scale(factors[min(k, len(factors)-1)])
		sd[k] = noise.Outputs[k].Coefficients[0].Value
	}
	if noise.Law != nil {
		corr, _ := noise.Law.Corr()
		cov := &mat.Dense{}
		cov.Apply(func(i, j int, x float64) float64 { return x * sd[i] * sd[j] }, corr)
		noise.Law, err = dist.Gaussian(parallel.Pool{}, make([]float64, len(sd)), cov)
	}
	return spec, err
}

// WithOutput returns the noise with one more output, of standard deviation sd. The outputs must not be correlated.
func (n Noise) WithOutput(sd float64) Noise {
	return Noise{Outputs: append(n.expand().Outputs, NewGaussianNoise(observation.Known(sd)))}
}

// parameterLocation identifies the number that a noise parameter estimates.
type parameterLocation struct{ output, coefficient, level int }

// locateParameters returns the location of each parameter, in the order of ObservationModels.Parameters.
func (n Noise) locateParameters() []parameterLocation {
	var ofOutputs, ofCorrelation []parameterLocation
	for k, output := range n.Outputs {
		for c, name := range output.Kind.ListCoefficients() {
			for level := 0; output.Coefficients[c].IsEstimated && level < max(1, len(output.Coefficients[c].Levels)); level++ {
				if name == "length" {
					ofCorrelation = append(ofCorrelation, parameterLocation{k, c, level})
				} else {
					ofOutputs = append(ofOutputs, parameterLocation{k, c, level})
				}
			}
		}
	}
	return append(ofOutputs, ofCorrelation...)
}

// cloneCoefficients returns the expanded noise, with coefficients that may be modified.
func (n Noise) cloneCoefficients() Noise {
	n = n.expand()
	for k := range n.Outputs {
		n.Outputs[k].Coefficients = slices.Clone(n.Outputs[k].Coefficients)
	}
	return n
}

// WithParameters returns the noise with the start values of its estimated parameters replaced by values, which are in
// the user's units and in the order of ObservationModels.Parameters.
func (n Noise) WithParameters(values []float64) Noise {
	n = n.cloneCoefficients()
	for a, location := range n.locateParameters() {
		if c := &n.Outputs[location.output].Coefficients[location.coefficient]; location.level == 0 {
			setValues(c, values[a:a+max(1, len(c.Levels))])
		}
	}
	return n
}

// WithKnownParameters returns the noise with its estimated parameters fixed at their start values.
func (n Noise) WithKnownParameters() Noise {
	n = n.cloneCoefficients()
	for _, location := range n.locateParameters() {
		n.Outputs[location.output].Coefficients[location.coefficient].IsEstimated = false
	}
	return n
}

// OrderAsWritten permutes values, which are in the order of ObservationModels.Parameters, into the order in which the
// user wrote the parameters.
func (p *Problem) OrderAsWritten(values []float64) []float64 {
	locations := p.Noise.locateParameters()
	getPosition := func(location parameterLocation) int {
		if positions := p.Noise.Outputs[location.output].Positions; positions != nil {
			return positions[location.coefficient]
		}
		return location.coefficient
	}
	order := make([]int, len(locations))
	for a := range order {
		order[a] = a
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(locations[a].output-locations[b].output, getPosition(locations[a])-getPosition(locations[b]))
	})
	return table.Gather(values, order)
}
