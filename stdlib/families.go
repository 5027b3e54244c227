package stdlib

import (
	"context"
	"fmt"
	"reflect"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// distributionFamily is a parametric family: its constructor and, if it has one, its log density on the tape.
type distributionFamily struct {
	build   func(parameters []float64) (dist.Marginal, error)
	density tape.Density
}

func newTwoParameterFamily(build func(a, b float64) (dist.Marginal, error), density tape.Density) distributionFamily {
	return distributionFamily{func(v []float64) (dist.Marginal, error) { return build(v[0], v[1]) }, density}
}

func newThreeParameterFamily(build func(a, b, c float64) (dist.Marginal, error), density tape.Density) distributionFamily {
	return distributionFamily{func(v []float64) (dist.Marginal, error) { return build(v[0], v[1], v[2]) }, density}
}

// declareDistribution declares a builtin that returns a *dist.Law, or a *value.SymbolicDistribution during tracing.
func declareDistribution(entry value.Entry, run func(*value.Call) (any, error)) *value.Builtin {
	entry.Pure = true
	b := value.Declare(entry, run)
	b.Returns = reflect.TypeFor[*dist.Law]()
	return b
}

// declareFamily is declareDistribution for a family whose parameters are exactly those of the signature.
func declareFamily(entry value.Entry, family distributionFamily) (b *value.Builtin) {
	b = declareDistribution(entry, func(c *value.Call) (any, error) { return family.newDistribution(c, b.Parameters()...) })
	return b
}

// newDistribution returns one independent variable per element of the named arguments. Scalars are broadcast.
func (f distributionFamily) newDistribution(c *value.Call, names ...string) (any, error) {
	n, longest, arrays := 1, "", make([]value.Array, len(names))
	var trace *value.Trace
	for i, name := range names {
		if a, _ := value.ArrayOf(c.Any(name)); a.Trace != nil && a.Rank < 2 && a.Len() > 0 && f.density != nil {
			arrays[i], trace = a, a.Trace
		} else {
			arrays[i], _ = value.ArrayOf(c.FiniteVector(name))
		}
		if length := arrays[i].Len(); length > 1 && n == 1 {
			n, longest = length, name
		} else if length != 1 && length != n {
			c.Reject(name, "%s has %d values, but %s has %d", name, length, longest, n)
		}
	}
	if trace == nil {
		return f.newNumericDistribution(c.Context, n, arrays)
	}
	distribution := &value.SymbolicDistribution{Trace: trace, Density: f.density, Parameters: make([][]tape.Node, n)}
	for _, a := range arrays {
		nodes := a.ToNodes(trace)
		for j := range distribution.Parameters {
			distribution.Parameters[j] = append(distribution.Parameters[j], nodes[min(j, len(nodes)-1)])
		}
	}
	return distribution, nil
}

// newNumericDistribution builds n marginals from constant parameters. The covariance family is "scale" if the last
// parameter is a scalar, and "diagonal" otherwise.
func (f distributionFamily) newNumericDistribution(ctx context.Context, n int, arrays []value.Array) (_ *dist.Law, err error) {
	marginals, parameters := make([]dist.Marginal, n), make([]float64, len(arrays))
	for j := 0; j < n && ctx.Err() == nil; j++ {
		repeats := j > 0
		for i, a := range arrays {
			x := a.Numbers[min(j, a.Len()-1)]
			parameters[i], repeats = x, repeats && x == parameters[i]
		}
		if repeats { // identical variables share one marginal, and therefore its quantile table
			marginals[j] = marginals[j-1]
		} else if marginals[j], err = f.build(parameters); err != nil && n > 1 {
			return nil, fmt.Errorf("at index %d, %w", j, err)
		} else if err != nil {
			return nil, err
		}
	}
	if arrays[len(arrays)-1].Len() == 1 {
		return dist.Independent(dist.Scale, marginals...), ctx.Err()
	}
	return dist.Independent(dist.Diagonal, marginals...), ctx.Err()
}
