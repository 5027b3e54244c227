package invert

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// parameterPrior is the prior distribution of an estimator's parameters. It is immutable.
type parameterPrior struct {
	est *estimator
	// means has a prior for each estimated mean, without a Marginal where the conjugate part covers it. jointMeans overrides it.
	means      []scalarPrior
	jointMeans *dist.Law
	// sds has a prior for each of sdRows, the first element of u of each diagonal covariance parameter. Correlations are uniform.
	sds, noises []scalarPrior
	sdRows      []int
	// The conjugate part, if weight is not 0, is on the estimated elements of z: root is the Cholesky factor of its
	// scale, and dof the degrees of freedom that the family keeps.
	center, root batchedMatrix
	weight, dof  float64
	// hasUserDistributions is true if any part is a distribution of the user's, which may be far from conjugate.
	hasUserDistributions bool
	// descriptions has a line of the report for each part.
	descriptions []string
}

// scalarPrior is a distribution truncated to support, as a prior for the unconstrained value in that range.
type scalarPrior struct {
	dist.Marginal
	support dist.Range
}

func (p scalarPrior) computeLogDensity(v float64) float64 {
	if !p.support.IsBounded() {
		return p.LogPDF(v)
	}
	return p.LogPDF(p.support.Constrain(v)) + math.Log(p.support.Derivative(v))
}

// computeMass returns the probability of the support before truncation.
func (p scalarPrior) computeMass() float64 {
	return p.Survival(p.support.Lo) - p.Survival(p.support.Hi)
}

// computeQuantile returns a quantile of the unconstrained value.
func (p scalarPrior) computeQuantile(probability float64) float64 {
	return p.support.Unconstrain(p.UpperQuantile(p.Survival(p.support.Lo) - probability*p.computeMass()))
}

// moveIntoSupport returns the unconstrained value v if it has a density, and otherwise the median.
func (p scalarPrior) moveIntoSupport(v float64) float64 {
	if p.Marginal == nil || num.IsFinite(p.computeLogDensity(v)) {
		return v
	}
	return p.computeQuantile(0.5)
}

// describe returns the line of the report for the prior of subject, whose range is limits.
func (p scalarPrior) describe(subject string, limits dist.Range) string {
	if p.Marginal == nil {
		return subject + " ~ the noise model's default"
	}
	if p.support != limits {
		subject = "log " + subject
		if bound := min(math.Abs(limits.Lo), math.Abs(limits.Hi)); bound != 0 || limits.Hi == 0 {
			subject = "log distance from its bound of " + strings.TrimPrefix(subject, "log ")
		}
	}
	text := fmt.Sprintf("%s ~ %v", subject, p.Marginal)
	if p.CDF(p.support.Lo) > 0 {
		text += " above " + report.FormatNumber(p.support.Lo)
	}
	if p.Survival(p.support.Hi) > 0 {
		text += " below " + report.FormatNumber(p.support.Hi)
	}
	return text
}

// newPrior builds a weakly informative prior, scaled by the data so that it depends on neither the units nor the start,
// and then replaces the parts that opts supplies.
func (est *estimator) newPrior(from initialEstimate, opts Options) (*parameterPrior, error) {
	// maxLogScale caps the scale of a prior on a logarithm, along which the likelihood may level off.
	const maxLogScale = 1.5
	b, root, scales := &parameterPrior{est: est}, math.Sqrt(float64(len(est.Units))), est.computeParameterScales(from.theta, from.laplaceApproximation)
	var failure error
	newWeakPrior := func(center, scale float64, support dist.Range) scalarPrior {
		distribution, err := dist.Student(3, center, scale)
		failure = cmp.Or(failure, err)
		return scalarPrior{distribution, support}
	}
	newBoundedPrior := func(center, scale float64, support dist.Range) scalarPrior {
		if !support.IsFinite() {
			return newWeakPrior(center, min(scale, maxLogScale), dist.RealRange())
		}
		distribution, err := dist.Uniform(support.Lo, support.Hi)
		failure = cmp.Or(failure, err)
		return scalarPrior{distribution, support}
	}
	widths := make([]float64, est.p)
	for a, i := range est.meanIndices {
		// With few units and correlated means, the marginal standard error exceeds one unit's conditional uncertainty.
		widths[i] = max(root*scales[a], from.theta.sd(i), mat.Norm(from.factorPseudoInverse(0, len(est.meanIndices)).RowView(a), 2))
		switch center := from.theta.values[i]; {
		case !est.isBounded(a):
			b.means = append(b.means, newWeakPrior(center, 10*widths[i], dist.RealRange()))
		case from.information.At(a, a) < 1: // the estimate may be anywhere on a plateau
			b.means = append(b.means, newBoundedPrior(est.Mean[i], maxLogScale, est.Ranges[i]))
		default:
			b.means = append(b.means, newBoundedPrior(center, 10*widths[i], est.Ranges[i]))
		}
	}
	for a, d := range est.covParameters {
		if i := d.factor[0].row; est.isDiagonal(d) {
			width := cmp.Or(widths[i], max(from.theta.sd(i), root*scales[len(est.meanIndices)+a]*math.Abs(d.factor[0].weight)))
			b.sds, b.sdRows = append(b.sds, newWeakPrior(0, 2.5*width, dist.PositiveRange())), append(b.sdRows, i)
		}
	}
	for a, parameter := range est.noiseLayout.parameters {
		if !parameter.IsScale { // it keeps the observation model's own prior
			b.noises = append(b.noises, scalarPrior{support: parameter.Range})
			continue
		}
		i, k := est.parameterCount()-est.noiseCount+a, est.noiseLayout.findOutput(a)
		sd, isWeak := parameter.Constrain(from.theta.noise[a]), from.information.At(i, i) < 1
		if isWeak && est.ObservationModels.Outputs[k].Traits().DependsOnPrediction {
			sd = max(sd, parameter.Constrain(parameter.Start))
		} else if isWeak { // such an sd may be as large as that of the observations
			sd = max(sd, estimateSDFromRange(est.Observed[k]))
		}
		b.noises = append(b.noises, newWeakPrior(0, 2.5*sd, parameter.Range))
	}
	switch {
	case failure != nil:
	case opts.NIW != nil:
		failure = b.useNIW(opts.NIW)
	case opts.Prior != nil:
		b.hasUserDistributions, failure = true, b.useDistributions(opts.Prior)
	}
	if failure != nil {
		return nil, fmt.Errorf("prior: %w", failure)
	}
	b.buildDescriptions()
	return b, nil
}

// estimateSDFromRange returns a quarter of the range of the observations that are not missing.
func estimateSDFromRange(observations []float64) float64 {
	present := slices.DeleteFunc(slices.Clone(observations), math.IsNaN)
	if len(present) == 0 {
		return 0
	}
	return (slices.Max(present) - slices.Min(present)) / 4
}

// matchByLength returns the elements of u to which a prior of n values applies: the first of choices with that length.
func (est *estimator) matchByLength(what string, n int, choices ...[]int) ([]int, error) {
	for _, choice := range choices {
		if len(choice) == n || n == 1 && len(choice) > 0 {
			return choice, nil
		}
	}
	return nil, fmt.Errorf("%s has %s, but there are %s to estimate (%s)", what, report.FormatCount(n, "value"),
		report.FormatCount(len(choices[0]), "input"), report.JoinWords(table.Gather(est.Labels(), choices[0]), "and"))
}

// listIndices returns 0, 1, ..., n-1.
func listIndices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func (b *parameterPrior) useDistributions(prior *dist.Law) error {
	est, indices := b.est, map[string][]int{}
	for j, name := range prior.Names() {
		kind, _, _ := strings.Cut(name, "[")
		if _, isConstant := prior.Marginals()[j].(dist.Point); isConstant {
			return fmt.Errorf("%s is a fixed value; expected a distribution (hold= fixes an input's distribution)", name)
		}
		if kinds := []string{"mean", "sd", "noise"}; !slices.Contains(kinds, kind) {
			return fmt.Errorf("it names %s, which is no part of a prior%s", kind, report.SuggestOrList(kind, kinds))
		}
		indices[kind] = append(indices[kind], j)
	}
	if len(indices) == 0 {
		return errors.New("write it as niw(...) or as joint(mean=distribution, sd=distribution)")
	}
	if corr, _ := prior.Corr(); corr != nil {
		for _, j := range slices.Concat(indices["sd"], indices["noise"]) {
			if mat.Norm(mat.NewVecDense(prior.Dim(), mat.Row(nil, j, corr)), 1) > 1 {
				return fmt.Errorf("%s is correlated with another part; only the means may be", prior.Names()[j])
			}
		}
	}
	// assign sets the priors of the parameters of one kind, and returns their indices in prior.
	assign := func(kind string, priors []scalarPrior, getSupport func(a int) dist.Range, choices ...[]int) (chosen []int, err error) {
		given := indices[kind]
		if given == nil {
			return nil, nil
		} else if len(priors) == 0 {
			return nil, fmt.Errorf("it has a distribution for %s, but none is estimated", kind)
		}
		inputs, err := est.matchByLength(kind, len(given), choices...)
		if err == nil && prior.InnerName(given[0]) != "" {
			given, err = est.matchByName(kind, prior, given, inputs)
		}
		for a := 0; err == nil && a < len(priors); a++ {
			chosen = append(chosen, given[min(slices.Index(inputs, choices[0][a]), len(given)-1)])
			if priors[a] = (scalarPrior{prior.Marginals()[chosen[a]], getSupport(a)}); priors[a].computeMass() > 0 {
				continue
			}
			if err = fmt.Errorf("%v is never positive, so it cannot be the prior of an sd", priors[a].Marginal); kind == "mean" || getSupport(a) != dist.PositiveRange() {
				err = fmt.Errorf("%v has no probability between the bounds %v and %v", priors[a].Marginal, getSupport(a).Lo, getSupport(a).Hi)
			}
		}
		return chosen, err
	}
	if n := len(indices["noise"]); n > 1 && n != est.noiseCount && est.noiseCount > 0 {
		return fmt.Errorf("noise has %s for %s", report.FormatCount(n, "value"), report.FormatCount(est.noiseCount, "unknown noise parameter"))
	}
	if len(indices["sd"]) > 1 && est.Family == dist.Scale {
		return errors.New(`the scale family has one sd to estimate, so give one distribution, or use family="diagonal"`)
	}
	all := listIndices(len(est.Source.Mean))
	if slices.ContainsFunc(est.meanIndices, func(i int) bool { return i >= len(all) }) { // shape parameters are no inputs
		all = nil
	}
	means, errMean := assign("mean", b.means, func(a int) dist.Range { return est.Ranges[est.meanIndices[a]] }, est.meanIndices, all)
	_, errSD := assign("sd", b.sds, func(int) dist.Range { return dist.PositiveRange() }, b.sdRows, est.Source.Random, listIndices(len(est.Source.Mean)))
	_, errNoise := assign("noise", b.noises, func(a int) dist.Range { return est.noiseLayout.parameters[a].Range }, listIndices(est.noiseCount))
	if err := cmp.Or(errMean, errSD, errNoise); err != nil || len(indices["mean"]) < 2 {
		return err
	}
	jointMeans, err := prior.Select(est.workerPool, means)
	if corr, _ := jointMeans.Corr(); err == nil && corr != nil {
		if b.jointMeans = jointMeans; slices.ContainsFunc(b.means, func(p scalarPrior) bool { return p.support.IsBounded() }) {
			return errors.New("the means are correlated, but one is bounded; expected independent priors for bounded parameters")
		}
	}
	return err
}

// matchByName reorders indices, the named variables of one part of prior, to follow subjects. A shape parameter is
// named as scale_Q, and a noise parameter by its output if it is an sd, and else by its own name.
func (est *estimator) matchByName(kind string, prior *dist.Law, indices, subjects []int) (ordered []int, err error) {
	names := table.Gather(est.Law.Names(), est.Free)
	for i := len(est.Source.Mean); i < est.p; i++ {
		names[i] = strings.ReplaceAll(est.Labels()[i], " ", "_")
	}
	if kind == "noise" {
		names = nil
		for a, parameter := range est.noiseLayout.parameters {
			if k := est.noiseLayout.findOutput(a); parameter.Name == "sd" && k < est.q {
				parameter.Name = est.Outputs[k]
			}
			names = append(names, parameter.Name)
		}
	}
	for _, name := range table.Gather(names, subjects) {
		position := slices.IndexFunc(indices, func(j int) bool { return prior.InnerName(j) == name })
		if position < 0 {
			return nil, fmt.Errorf("%s names its distributions, but has none for %s", kind, name)
		}
		ordered = append(ordered, indices[position])
	}
	return ordered, nil
}

func (b *parameterPrior) buildDescriptions() {
	est, labels := b.est, b.est.Labels()
	for a, prior := range b.means {
		subject, i := labels[est.meanIndices[a]], est.meanIndices[a]
		if i < len(est.Source.Mean) && !est.isBounded(a) {
			subject = "mean of " + subject
		}
		if prior.Marginal != nil {
			b.descriptions = append(b.descriptions, prior.describe(subject, est.Ranges[i]))
		}
	}
	if b.jointMeans != nil {
		b.descriptions = append(b.descriptions, "the means correlated as given")
	}
	for m, prior := range b.sds {
		b.descriptions = append(b.descriptions, prior.describe("sd of "+labels[b.sdRows[m]], prior.support))
	}
	if b.weight == 0 && len(est.covParameters) > len(b.sds) {
		b.descriptions = append(b.descriptions, "correlations uniform")
	}
	for a, prior := range b.noises {
		b.descriptions = append(b.descriptions, prior.describe(est.quantities[len(est.quantities)-est.noiseCount+a].Name, est.noiseLayout.parameters[a].Range))
	}
}

// computeLogDetFactor returns ln det of the estimated factor, divided in the scale family by its dimension.
func (est *estimator) computeLogDetFactor(theta *parameters) (sum float64) {
	for _, a := range est.estimatedZ {
		sum += math.Log(theta.factorRow(est.Random[a])[a])
	}
	if est.Family == dist.Scale && len(est.estimatedZ) > 0 {
		sum /= float64(len(est.estimatedZ))
	}
	return sum
}

// logDensity returns the log prior density in the coordinates of toUnconstrained, up to a constant.
func (b *parameterPrior) logDensity(scratch *arena, theta *parameters) (sum float64) {
	est := b.est
	if b.jointMeans != nil {
		sum = b.jointMeans.LogPDF(table.Gather(theta.values, est.meanIndices), nil)
	}
	for a, prior := range b.means {
		if prior.Marginal != nil && b.jointMeans == nil {
			sum += prior.computeLogDensity(theta.values[est.meanIndices[a]])
		}
	}
	for a, prior := range b.noises {
		if v := theta.noise[a]; prior.Marginal != nil {
			sum += prior.computeLogDensity(v)
		} else {
			logDensity, _ := est.noiseLayout.parameters[a].ComputeLogPrior(prior.support.Constrain(v))
			sum += logDensity + math.Log(prior.support.Derivative(v))
		}
	}
	for m, prior := range b.sds {
		sd := theta.sd(b.sdRows[m])
		sum += prior.LogPDF(sd) + math.Log(sd)
	}
	if b.weight == 0 {
		for _, a := range est.estimatedZ { // uniform correlations within each block
			if i := est.Random[a]; est.blocks[a] != a {
				sum += float64(est.countBlock(a)+1) * math.Log(theta.factorRow(i)[a]/theta.sd(i))
			}
		}
		return sum
	}
	top := scratch.top
	offset, root := b.whitenHyperparameters(scratch, theta)
	logDet, inputs := est.computeLogDetFactor(theta), 1.0
	if est.Family == dist.Scale {
		inputs = float64(len(est.estimatedZ))
	}
	sum -= (b.dof+inputs)*logDet + (b.weight*sumOfSquares(offset)+sumOfSquares(root)/inputs)/2
	scratch.top = top
	return sum
}

// whitenHyperparameters returns L^-1 (center - mean) and L^-1 root, where L is the estimated factor.
func (b *parameterPrior) whitenHyperparameters(scratch *arena, theta *parameters) (offset, root batchedMatrix) {
	est := b.est
	factor, offset, root := est.extractFactorBlock(scratch, theta), scratch.clone(b.center), scratch.clone(b.root)
	for m, a := range est.estimatedZ {
		offset.cells[m][0] -= theta.values[est.Random[a]]
	}
	scratch.solveLower(factor, offset)
	scratch.solveLower(factor, root)
	return offset, root
}

func sumOfSquares(g batchedMatrix) (sum float64) {
	for _, cell := range g.cells {
		sum += cell[0] * cell[0]
	}
	return sum
}

// combineWithLikelihood updates an estimate, its information and its scales by a normal approximation to the prior of
// the means. Only scales is modified in place.
func (b *parameterPrior) combineWithLikelihood(from *parameters, l laplaceApproximation, scales []float64) (*parameters, laplaceApproximation) {
	const normalIQR = 1.349 // the interquartile range of a standard normal
	est, theta := b.est, b.est.cloneParameters(from)
	combined := laplaceApproximation{gradient: make([]float64, est.parameterCount()), information: mat.NewSymDense(est.parameterCount(), nil)}
	combined.information.CopySym(l.information)
	for a, prior := range b.means {
		if prior.Marginal == nil {
			continue
		}
		sd := (prior.computeQuantile(0.75) - prior.computeQuantile(0.25)) / normalIQR
		addToEntry(combined.information, a, a, 1/(sd*sd))
		combined.gradient[a], scales[a] = (prior.computeQuantile(0.5)-theta.values[est.meanIndices[a]])/(sd*sd), min(scales[a], sd)
	}
	step, _ := combined.computeScoringStep(0, len(est.meanIndices))
	for a, i := range est.meanIndices {
		theta.values[i] += step[a]
	}
	return theta, combined
}

// moveIntoSupport returns a copy of from with any parameter outside the prior's support set to its prior median.
func (b *parameterPrior) moveIntoSupport(from *parameters) *parameters {
	est, theta := b.est, b.est.cloneParameters(from)
	for a, i := range est.meanIndices {
		theta.values[i] = b.means[a].moveIntoSupport(theta.values[i])
	}
	for a, prior := range b.noises {
		theta.noise[a] = prior.moveIntoSupport(theta.noise[a])
	}
	for m, prior := range b.sds {
		logSD := math.Log(theta.sd(b.sdRows[m]))
		multiplier := math.Exp(prior.moveIntoSupport(logSD) - logSD)
		for _, a := range est.freeSDZ {
			if i := est.Random[a]; est.Family == dist.Scale || est.Owners[i] == b.sdRows[m] {
				vec.Affine(theta.factorRow(i), theta.factorRow(i), multiplier, 0)
			}
		}
	}
	return theta
}
