package invert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// layout says what is estimated. The parameter vector holds the means of some elements of u, then the covariance
// parameters, and then the unconstrained noise parameters.
type layout struct {
	// quantities lists what is reported, and held what hold= removed from that list.
	quantities    []quantity
	held          []problem.Parameter
	meanIndices   []int
	covParameters []covarianceParameter
	noiseCount    int
	// estimatedZ lists the elements of z whose block of the factor is estimated. Those in heldSDZ keep their sd and
	// estimate only their correlations; those in freeSDZ do not.
	estimatedZ, freeSDZ, heldSDZ []int
	// blocks has, for each element of z, the first element with which it may correlate.
	blocks []int
	// hasRegularStructure is true if each element of estimatedZ has its own estimated mean and an estimated sd, and the
	// family applies to all of them together. Only then are the conditional distributions given X conjugate.
	hasRegularStructure bool
}

// covarianceParameter is one parameter of the covariance, as a sparse direction in its Cholesky factor and in the matrix.
type covarianceParameter struct {
	factor, cov []sparseEntry
	// isRelative is true in a row whose sd is held. The parameter is then the entry over the row's diagonal entry.
	isRelative bool
}

type sparseEntry struct {
	row, col int
	weight   float64
}

// matchesHold reports whether an element of hold= selects the parameter: as "a", which is everything about that input,
// as "mean a" or "sd a", or by the parameter's own name.
func matchesHold(p *problem.Problem, name string, parameter problem.Parameter) bool {
	if parameter.Kind == problem.NoiseParameter {
		return false
	}
	input := p.InputName(parameter.Input)
	if parameter.Kind == problem.CorrelationParameter {
		return problem.MatchesInput(name, input) || problem.MatchesInput(name, p.InputName(parameter.Other))
	}
	prefix, _, _ := strings.Cut(parameter.Name, " ")
	if parameter.Kind == problem.MeanParameter {
		prefix = "mean"
	}
	return name == parameter.Name || problem.MatchesInput(strings.TrimPrefix(name, prefix+" "), input)
}

// checkHold rejects an element of hold that selects nothing. Holding a fixed input, or the mean of a nested one, is harmless.
func checkHold(p *problem.Problem, hold []string, all []problem.Parameter) error {
	choices := slices.Clone(p.Law.Names())
	for _, parameter := range all {
		switch parameter.Kind {
		case problem.MeanParameter:
			choices = append(choices, "mean "+p.InputName(parameter.Input))
		case problem.SDParameter:
			choices = append(choices, "sd "+p.InputName(parameter.Input))
		case problem.ShapeParameter:
			choices = append(choices, parameter.Name)
		}
	}
	for _, name := range hold {
		isInput := slices.ContainsFunc(p.Law.Names(), func(input string) bool { return problem.MatchesInput(name, input) })
		isNestedMean := slices.ContainsFunc(p.Random, func(i int) bool { return name == "mean "+p.InputName(i) && p.LinkAt(i).NestedBy != "" })
		if !isInput && !isNestedMean && !slices.ContainsFunc(all, func(parameter problem.Parameter) bool { return matchesHold(p, name, parameter) }) {
			return fmt.Errorf("hold names %s, which is no input, nor a mean, sd or shape parameter of one%s", name, report.SuggestOrList(name, choices))
		}
	}
	return nil
}

func (est *estimator) chooseParameters(hold []string) error {
	all := est.Source.Parameters()
	if err := checkHold(est.Source, hold, all); err != nil {
		return err
	}
	hasFreeSD, firstPartners := make([]bool, est.p), listIndices(est.p)
	for _, parameter := range all {
		if slices.ContainsFunc(hold, func(name string) bool { return matchesHold(est.Source, name, parameter) }) {
			est.held = append(est.held, parameter)
			continue
		}
		q := quantity{Parameter: parameter, element: parameter.Input}
		switch parameter.Kind {
		case problem.ShapeParameter:
			q.element = est.ListExtraElements(q.Input)[q.Index]
			fallthrough
		case problem.MeanParameter:
			est.meanIndices = append(est.meanIndices, q.element)
		case problem.SDParameter:
			hasFreeSD[q.Input] = true
		case problem.CorrelationParameter:
			firstPartners[q.Input] = min(firstPartners[q.Input], q.Other)
		}
		est.quantities = append(est.quantities, q)
	}
	for _, i := range est.Random {
		est.blocks = append(est.blocks, slices.Index(est.Random, firstPartners[i]))
	}
	for a, i := range est.Random {
		if hasFreeSD[est.Owners[i]] {
			est.estimatedZ, est.freeSDZ = append(est.estimatedZ, a), append(est.freeSDZ, a)
		} else if est.countBlock(a) > 1 {
			est.estimatedZ, est.heldSDZ = append(est.estimatedZ, a), append(est.heldSDZ, a)
		}
	}
	est.hasRegularStructure = est.heldSDZ == nil && !slices.ContainsFunc(est.estimatedZ, func(a int) bool {
		return !slices.Contains(est.meanIndices, est.Random[a]) || est.Family == dist.Full && est.countBlock(a) < len(est.estimatedZ)
	})
	if err := est.chooseCovParameters(); err != nil {
		return err
	}
	switch {
	case est.parameterCount() > 0:
		return nil
	case hold != nil:
		return errors.New("hold names every input, so there is nothing to estimate")
	}
	return errors.New("there is nothing to estimate: a uniform distribution or a mixture keeps its stated parameters. Use triangular, beta or truncate(normal(...)) for a bounded input")
}

// countBlock returns the size of the block of element a of z.
func (l *layout) countBlock(a int) (size int) {
	for _, block := range l.blocks {
		if block == l.blocks[a] {
			size++
		}
	}
	return size
}

func (est *estimator) chooseCovParameters() error {
	cov := est.Source.Cov()
	for a, i := range est.Source.Random {
		for b, j := range est.Source.Random {
			if slices.Contains(est.estimatedZ, a) && !slices.Contains(est.estimatedZ, b) && cov.At(i, j) != 0 {
				return fmt.Errorf("hold: %s is correlated with %s, so hold both or neither", est.InputName(j), est.InputName(i))
			}
		}
	}
	var commonScale covarianceParameter
	// sdParameters maps an element of u to the parameter of its diagonal entry, which its further nested levels share.
	sdParameters := map[int]int{}
	for _, a := range est.estimatedZ {
		i, isRelative := est.Random[a], slices.Contains(est.heldSDZ, a)
		for _, b := range est.estimatedZ {
			switch j, entry := est.Random[b], (sparseEntry{i, b, 1}); {
			case est.Family == dist.Scale:
				if x := est.Factor.At(a, b); x != 0 {
					commonScale.factor = append(commonScale.factor, sparseEntry{i, b, x})
				}
				if x := vec.RowDot(est.Factor.RawRowView(a), est.Factor.RawRowView(b)); x != 0 {
					commonScale.cov = append(commonScale.cov, sparseEntry{i, j, x})
				}
			case a == b && !isRelative:
				if est.Owners[i] == i {
					sdParameters[i], est.covParameters = len(est.covParameters), append(est.covParameters, covarianceParameter{})
				}
				d := &est.covParameters[sdParameters[est.Owners[i]]]
				d.factor, d.cov = append(d.factor, entry), append(d.cov, sparseEntry{i, i, 1})
			case a > b && est.blocks[a] == est.blocks[b]:
				est.covParameters = append(est.covParameters, covarianceParameter{[]sparseEntry{entry}, []sparseEntry{{i, j, 1}, {j, i, 1}}, isRelative})
			}
		}
	}
	if commonScale.factor != nil {
		est.covParameters = []covarianceParameter{commonScale}
	}
	return nil
}

// parameterCount is the length of the parameter vector.
func (l *layout) parameterCount() int {
	return len(l.meanIndices) + len(l.covParameters) + l.noiseCount
}

// splitParameters slices a parameter vector into its means, covariance parameters and noise parameters.
func (l *layout) splitParameters(x []float64) (means, covValues, noises []float64) {
	a, b := len(l.meanIndices), len(l.meanIndices)+len(l.covParameters)
	return x[:a], x[a:b], x[b:]
}

// isDiagonal reports whether d is a diagonal entry of the factor, or a scale that several share.
func (est *estimator) isDiagonal(d covarianceParameter) bool {
	return d.factor[0].row == est.Random[d.factor[0].col]
}

// isBounded reports whether element i of the parameter vector is the unconstrained value of a bounded quantity, so that
// the likelihood may level off along it.
func (est *estimator) isBounded(i int) bool {
	if i < len(est.meanIndices) {
		return est.Ranges[est.meanIndices[i]].IsBounded()
	}
	return i >= est.parameterCount()-est.noiseCount
}

// hasEstimatedFixedEffects reports whether any estimated mean belongs to an element of u without variance.
func (est *estimator) hasEstimatedFixedEffects() bool {
	return slices.ContainsFunc(est.meanIndices, func(i int) bool { return est.SD[i] == 0 })
}
