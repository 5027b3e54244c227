package value

import (
	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// SymbolicDistribution is a distribution whose parameters depend on the arguments of a model
// being traced. Only logpdf supports it; any other use makes the model a black box.
type SymbolicDistribution struct {
	Trace   *Trace
	Density tape.Density
	// Parameters has the distribution parameters of each variable.
	Parameters [][]tape.Node
	// Factor is nil for independent variables. For correlated normal ones it has the rows of the covariance's Cholesky
	// factor, and Parameters has each variable's mean and its sd given the variables before it.
	Factor [][]tape.Node
}

// LogPDF records the log density at one point.
func (d *SymbolicDistribution) LogPDF(point []tape.Node) tape.Node {
	sum := d.Trace.Const(0)
	var whitened []tape.Node
	for j, x := range point {
		if d.Factor != nil {
			x = d.Trace.Apply(tape.Sub, x, d.Trace.LinearCombination(d.Factor[j][:j], whitened))
			whitened = append(whitened, d.Trace.Apply(tape.Div, d.Trace.Apply(tape.Sub, x, d.Parameters[j][0]), d.Factor[j][j]))
		}
		sum = d.Trace.Apply(tape.Add, sum, d.Density(d.Trace.Builder, x, d.Parameters[j]))
	}
	return sum
}

// TraceNormal converts a distribution of independent normal variables to a SymbolicDistribution, whose density is inlined
// on the tape instead of being called. It returns nil for any other distribution.
func TraceNormal(trace *Trace, distribution *dist.Law) *SymbolicDistribution {
	if corr, _ := distribution.Corr(); corr != nil || !distribution.IsGaussian() {
		return nil
	}
	symbolic, sd := &SymbolicDistribution{Trace: trace, Density: tape.NormalDensity}, distribution.SD()
	for j, mean := range distribution.Mean() {
		symbolic.Parameters = append(symbolic.Parameters, []tape.Node{trace.Const(mean), trace.Const(sd[j])})
	}
	return symbolic
}
