package stdlib

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func discreteBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declarePure("poisson(mean)", "The Poisson distribution of counts, for logpdf only, which gives the logarithm of a probability.",
			"exp(logpdf(poisson(2), [0, 1, 2]))", func(c *value.Call) (*countDistribution, error) {
				mean := unpackCountParameter(c, "mean", "at least 0", func(x float64) bool { return x >= 0 })
				return &countDistribution{"poisson", []value.Array{mean}, mean.Len(), computePoissonLogProbability}, nil
			}),
		declarePure("binomial(n, p)", "The distribution of the successes in n trials that each have the probability p, for logpdf only.",
			"exp(logpdf(binomial(4, 0.5), 2))", func(c *value.Call) (*countDistribution, error) {
				n := unpackCountParameter(c, "n", "an integer from 0 to the limit of 2^53", func(x float64) bool { return x >= 0 && x == math.Floor(x) && x <= 1<<53 })
				p := unpackCountParameter(c, "p", "from 0 to 1", func(x float64) bool { return x >= 0 && x <= 1 })
				if n.Len() != p.Len() && min(n.Len(), p.Len()) > 1 {
					c.Reject("p", "p has %d values, but n has %d", p.Len(), n.Len())
				}
				return &countDistribution{"binomial", []value.Array{n, p}, max(n.Len(), p.Len()), computeBinomialLogProbability}, nil
			}),
	}
}

// countDistribution is a distribution of independent counts, whose parameters may be symbolic.
type countDistribution struct {
	name          string
	parameters    []value.Array // each with one value, or one for each variable
	variableCount int
	// computeLogProbability is -Inf above the support, and NaN for invalid parameters. count is a nonnegative integer.
	computeLogProbability func(f *formula, count any, parameters []any) any
}

func (d *countDistribution) KindName() string {
	return "a " + d.name + " distribution, which only logpdf accepts"
}

func (d *countDistribution) String() string {
	formatted := make([]string, len(d.parameters))
	for i, parameter := range d.parameters {
		formatted[i] = value.Format(parameter.Value())
	}
	return fmt.Sprintf("%s(%s)", d.name, strings.Join(formatted, ", "))
}

func unpackCountParameter(c *value.Call, name, requirement string, isValid func(float64) bool) value.Array {
	a := unpackSymbolicVector(c, name)
	if a.Trace == nil {
		numbers := c.FiniteVector(name)
		if i := slices.IndexFunc(numbers, func(x float64) bool { return !isValid(x) }); i >= 0 {
			c.Reject(name, "%s contains %s at index %d; every value must be %s", name, report.FormatDigits(numbers[i], -1), i, requirement)
		}
	}
	return a
}

// evaluateLogPDF implements logpdf.
func (d *countDistribution) evaluateLogPDF(c *value.Call) (any, error) {
	x, result := unpackEvaluationPoints(c, model.NumberedNames("x", d.variableCount))
	if x.Len() == 0 {
		return []float64{}, nil
	}
	parameters := make([]any, len(d.parameters))
	for i, a := range d.parameters {
		if a.Len() > 1 {
			a.Size, a.Numbers, a.Nodes = x.Size, slices.Repeat(a.Numbers, result.Len()), slices.Repeat(a.Nodes, result.Len())
		} else {
			a.Rank = 0
		}
		parameters[i] = a.Value()
	}
	var f formula
	count := f.apply(tape.Floor, f.apply(tape.Min, f.apply(tape.Max, x.Value(), 0.0), float64(1<<53)))
	isCount := f.apply(tape.Mul, f.apply(tape.LessEqual, count, x.Value()), f.apply(tape.LessEqual, x.Value(), count))
	terms := f.apply(tape.Add, d.computeLogProbability(&f, count, parameters), f.apply(tape.Select, isCount, 0.0, math.Inf(-1)))
	a, _ := value.ArrayOf(terms)
	if f.err != nil || d.variableCount == 1 {
		return terms, f.err
	} else if a.Rank == 2 {
		a = a.Transpose()
	}
	return value.ApplyByColumn(a, func(point value.Array) (any, error) { return value.Reduce(tape.Add, point) })
}

// weighLog returns count * logarithm, and 0 where count is 0 even if logarithm is -Inf.
func (f *formula) weighLog(count, logarithm any) any {
	return f.apply(tape.Select, f.apply(tape.Less, 0.0, count), f.apply(tape.Mul, count, logarithm), 0.0)
}

func (f *formula) logFactorial(n any) any { return f.apply(tape.Lgamma, f.apply(tape.Add, n, 1.0)) }

func computePoissonLogProbability(f *formula, count any, parameters []any) any {
	mean := f.apply(tape.Select, f.apply(tape.LessEqual, 0.0, parameters[0]), parameters[0], math.NaN())
	return f.apply(tape.Sub, f.apply(tape.Sub, f.weighLog(count, f.apply(tape.Log, mean)), mean), f.logFactorial(count))
}

func computeBinomialLogProbability(f *formula, count any, parameters []any) any {
	n, p := parameters[0], parameters[1]
	failures := f.apply(tape.Sub, n, count)
	logCoefficient := f.apply(tape.Sub, f.apply(tape.Sub, f.logFactorial(n), f.logFactorial(count)), f.logFactorial(failures))
	logKernel := f.apply(tape.Add, f.weighLog(count, f.apply(tape.Log, p)), f.weighLog(failures, f.apply(tape.Log1p, f.apply(tape.Neg, p))))
	inSupport := f.apply(tape.Select, f.apply(tape.LessEqual, count, n), f.apply(tape.Add, logCoefficient, logKernel), math.Inf(-1))
	isValid := f.apply(tape.LessEqual, 0.0, f.apply(tape.Min, n, f.apply(tape.Min, p, f.apply(tape.Sub, 1.0, p))))
	return f.apply(tape.Select, isValid, inSupport, math.NaN())
}
