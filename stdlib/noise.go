package stdlib

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/value"
)

func noiseBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declareNoise(problem.ProportionalNoise, value.Entry{
			Signature: "proportional(share)",
			Doc: "Gaussian noise whose sd is a fraction of the model's value. In every noise model a number may be unknown(start), " +
				"and a vector has an element for each output.",
			Example: "problem([[2]], normal(10, sd=1), noise=proportional(0.05))",
		}),
		declareNoise(problem.CombinedNoise, value.Entry{
			Signature: "combined_noise(additive=0, proportional=0, power=1)",
			Doc:       "Gaussian noise whose variance is additive^2 + (proportional |g|^power)^2, where g is the model's value.",
			Example:   "problem([[2]], normal(10, sd=1), noise=combined_noise(additive=0.1, proportional=unknown(0.05)))",
		}),
		declareNoise(problem.LognormalNoise, value.Entry{
			Signature: "lognormal_noise(sd)",
			Doc: "Noise under which log(y) is normal about log(g) with that sd, so the model's value g is the median of y. The " +
				"likelihood is that of y, and can be compared with those of other noise models.",
			Example: "problem([[2]], lognormal(mean=10, sd=1), noise=lognormal_noise(0.05))",
		}),
		declareNoise(problem.StudentNoise, value.Entry{
			Signature: "student_noise(dof, scale)",
			Doc:       "Heavy-tailed noise, on which an outlier has little influence: scale times Student's t with dof degrees of freedom.",
			Example:   "problem([[2]], normal(10, sd=1), noise=student_noise(4, 0.5))",
		}),
		declareNoise(problem.CorrelatedNoise, value.Entry{
			Signature: "correlated_noise(sd=, length=, along=)",
			Doc: "Gaussian noise whose correlation between two rows of a group is exp(-distance / length), where the distance is " +
				"that between their values in the column along. At equal spacing it is an AR(1) process.",
			Example: `problem([[2]], normal(10, sd=1), noise=correlated_noise(sd=0.5, length=2, along="t"), data=table(id=1, t=0..4), group="id")`,
		}),
	}
}

// declareNoise declares the builtin of a kind of noise, whose parameters have the names of the kind's coefficients.
func declareNoise(kind problem.NoiseKind, entry value.Entry) *value.Builtin {
	return value.Declare(entry, func(c *value.Call) (noise problem.Noise, err error) {
		template, count := problem.OutputNoise{Kind: kind}, 1
		var arguments [][]observation.Coefficient
		for _, name := range kind.ListCoefficients() {
			coefficients := unpackCoefficients(c, kind, name)
			if len(coefficients) > 1 && count > 1 && len(coefficients) != count {
				c.Reject(name, "%s has %d values, but an earlier argument has %d", name, len(coefficients), count)
			}
			arguments, count = append(arguments, coefficients), max(count, len(coefficients))
			template.Positions = append(template.Positions, c.Position(name))
		}
		if kind == problem.CorrelatedNoise {
			if template.Column = c.Text("along"); !c.Has("along") {
				c.Reject("along", "along is missing; expected the name of a column, such as the time")
			}
		}
		for k := 0; k < count && err == nil; k++ {
			output := template
			for _, coefficients := range arguments {
				output.Coefficients = append(output.Coefficients, coefficients[min(k, len(coefficients)-1)])
			}
			noise.Outputs, err = append(noise.Outputs, output), output.Validate()
		}
		return noise, err
	})
}

func unpackCoefficients(c *value.Call, kind problem.NoiseKind, name string) []observation.Coefficient {
	if c.Any(name) == nil {
		c.Reject(name, "%s is missing; expected a number or unknown(start)", name)
	}
	coefficients := convertToCoefficients(c.Any(name))
	if len(coefficients) == 0 {
		c.RejectKind(name, "a number, unknown(start), or a vector of them")
	}
	for _, coefficient := range coefficients {
		c.Check(name, kind.ValidateCoefficient(name, coefficient))
	}
	return coefficients
}

// convertToCoefficients converts numbers, unknown(start) or a list of those. It returns nil for any other value.
func convertToCoefficients(v any) (coefficients []observation.Coefficient) {
	switch v := v.(type) {
	case float64:
		return []observation.Coefficient{observation.Known(v)}
	case []float64:
		for _, x := range v {
			coefficients = append(coefficients, observation.Known(x))
		}
	case value.List:
		for _, element := range v {
			converted := convertToCoefficients(element)
			if len(converted) != 1 {
				return nil
			}
			coefficients = append(coefficients, converted[0])
		}
	case *dist.Law:
		for _, marginal := range v.Marginals() {
			point, _ := marginal.(dist.Point)
			if !point.Unknown {
				return nil
			}
			coefficient := observation.Coefficient{Value: point.Value, IsEstimated: true, By: point.By, Lo: max(point.Range().Lo, 0)}
			if hi := point.Range().Hi; !math.IsInf(hi, 1) {
				coefficient.Hi = hi
			}
			coefficients = append(coefficients, coefficient)
		}
	}
	return coefficients
}

// convertToOutputNoises converts any form of noise but a correlated normal distribution. It returns nil for other values.
func convertToOutputNoises(v any) (outputs []problem.OutputNoise) {
	switch v := v.(type) {
	case problem.Noise:
		return v.Outputs
	case string:
		return []problem.OutputNoise{problem.NewColumnNoise(v)}
	case value.List:
		for _, element := range v {
			converted := convertToOutputNoises(element)
			if len(converted) != 1 {
				return nil
			}
			outputs = append(outputs, converted[0])
		}
		return outputs
	}
	for _, sd := range convertToCoefficients(v) {
		outputs = append(outputs, problem.NewGaussianNoise(sd))
	}
	return outputs
}

// noiseArg unpacks any form of a noise argument. It returns the zero Noise if the argument is absent.
func noiseArg(c *value.Call, name string) problem.Noise {
	switch v := c.Any(name).(type) {
	case nil:
		return problem.Noise{}
	case problem.Noise:
		return v
	case float64, []float64:
		return problem.Noise{SD: c.FiniteVector(name)}
	case *dist.Law:
		if convertToCoefficients(v) == nil {
			return problem.Noise{Law: v}
		}
	}
	outputs := convertToOutputNoises(c.Any(name))
	if outputs == nil {
		c.RejectKind(name, "an sd, unknown(start), a column's name, a noise model such as proportional(share), a list of these, or normal(0, cov=S)")
	}
	return problem.Noise{Outputs: outputs}
}

// unpackLimits unpacks censoring limits: a number or a column's name, or one of those for each output.
func unpackLimits(c *value.Call, name string) (limits []problem.Limit) {
	elements := value.List{c.Any(name)}
	switch v := c.Any(name).(type) {
	case nil:
		return nil
	case value.List:
		elements = v
	case []float64:
		elements = nil
		for _, x := range v {
			elements = append(elements, x)
		}
	}
	for _, element := range elements {
		switch element := element.(type) {
		case float64:
			limits = append(limits, problem.Limit{Value: element})
		case string:
			limits = append(limits, problem.Limit{Value: math.NaN(), Column: element})
		}
	}
	isInvalid := func(limit problem.Limit) bool { return limit.Column == "" && math.IsNaN(limit.Value) }
	if len(limits) == 0 || len(limits) < len(elements) || slices.ContainsFunc(limits, isInvalid) {
		c.RejectKind(name, "a number, a column's name, or a list with one for each output")
	}
	return limits
}

// unpackNoisyProblem unpacks the problem p of a verdict, whose margin is a ratio to the noise.
func unpackNoisyProblem(c *value.Call) *problem.Problem {
	p := c.Problem("p")
	if k := slices.IndexFunc(p.Noise.Outputs, problem.OutputNoise.IsZero); k >= 0 {
		c.Reject("p", "the noise of %s is 0; a margin compares the signal with the noise, which must be positive", p.Outputs[k])
	}
	return p
}
