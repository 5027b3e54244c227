package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// computeInputMoments returns the mean and the sd of each element of Result.Names at theta.
func (est *estimator) computeInputMoments(theta *parameters) (mean, sd []float64) {
	original, n := est.toOriginalBasis(theta), len(est.Source.Mean)
	mean, sd = slices.Clone(original.means()[:n]), original.listSDs()[:n]
	for i := range n {
		if mean[i] = est.Ranges[i].Constrain(mean[i]); est.LinkAt(i).Base == nil {
			continue
		}
		mean[i], sd[i] = math.NaN(), math.NaN()
		if marginal, err := est.MarginalAt(i, original.means(), 1); err == nil {
			mean[i], sd[i] = marginal.Mean(), math.Sqrt(marginal.Variance())
		}
	}
	return mean, sd
}

// addDistribution sets the fields of r that follow from its theta and its estimates, without evaluating the model.
func (est *estimator) addDistribution(r *Result) (err error) {
	original, n := est.toOriginalBasis(r.theta), len(est.Source.Mean)
	cov := original.computeCov()
	if r.Law, err = est.DistributionAt(original.means(), cov); err != nil {
		return err
	}
	r.Names, r.Cov = slices.Clone(est.Source.Labels()), mat.DenseCopyOf(cov.SliceSym(0, n))
	r.Mean, r.SD = est.computeInputMoments(r.theta)
	r.SE, r.SDSE, r.MeanCI, r.SDCI = make([]float64, n), make([]float64, n), mat.NewDense(n, 2, nil), mat.NewDense(n, 2, nil)
	for i := range n {
		r.MeanCI.SetRow(i, []float64{r.Mean[i], r.Mean[i]})
		if r.SDCI.SetRow(i, []float64{r.SD[i], r.SD[i]}); est.LinkAt(i).Base == nil {
			continue
		}
		r.Names[i] = est.InputName(i)
		for j, scale := 0, r.SD[i]/original.sd(i); j < n; j++ {
			r.Cov.Set(i, j, scale*r.Cov.At(i, j))
			r.Cov.Set(j, i, scale*r.Cov.At(j, i))
		}
	}
	var noise [4][]float64
	for _, e := range r.estimates {
		switch e.Kind {
		case problem.MeanParameter:
			r.Mean[e.Input], r.SE[e.Input] = e.Value, e.SE
			r.MeanCI.SetRow(e.Input, []float64{e.Low, e.High})
		case problem.SDParameter:
			r.SD[e.Input], r.SDSE[e.Input] = e.Value, e.SE
			r.SDCI.SetRow(e.Input, []float64{e.Low, e.High})
		case problem.NoiseParameter:
			for c, x := range [...]float64{e.Value, e.SE, e.Low, e.High} {
				noise[c] = append(noise[c], x)
			}
		}
	}
	if est.noiseCount > 0 {
		r.NoiseParameters, r.NoiseSE, r.NoiseCI = est.OrderAsWritten(noise[0]), est.OrderAsWritten(noise[1]), mat.NewDense(est.noiseCount, 2, nil)
		r.NoiseCI.SetCol(0, est.OrderAsWritten(noise[2]))
		r.NoiseCI.SetCol(1, est.OrderAsWritten(noise[3]))
	}
	est.addMomentErrors(r)
	r.Parameters, err = buildParameterTable(r.estimates)
	return err
}

// addMomentErrors sets the standard errors and intervals of the mean and the sd of each input that has estimated shape
// parameters: by the delta method, or from posterior draws.
func (est *estimator) addMomentErrors(r *Result) {
	const drawCount = 1000
	var inputs []int
	for _, e := range r.estimates {
		if e.Kind == problem.ShapeParameter && !slices.Contains(inputs, e.Input) {
			inputs = append(inputs, e.Input)
		}
	}
	if inputs == nil {
		return
	}
	n := len(r.Names)
	computeMoments := func(theta *parameters) []float64 {
		mean, sd := est.computeInputMoments(theta)
		return append(mean, sd...)
	}
	errors, draws := slices.Repeat([]float64{math.NaN()}, 2*n), make([][]float64, 2*n)
	if r.fit != nil {
		errors = est.propagateErrors(r.fit, false, computeMoments)
	}
	for draw := 0; r.sample != nil && draw < drawCount; draw++ {
		for j, x := range computeMoments(r.sample.selectDraw(est, draw)) {
			draws[j] = append(draws[j], x)
		}
	}
	summarize := func(j int, limits dist.Range, value float64) (se float64, interval []float64) {
		if slices.Sort(draws[j]); draws[j] != nil {
			return stat.StdDev(draws[j], nil), []float64{num.Quantile(draws[j], 0.025), num.Quantile(draws[j], 0.975)}
		}
		var e Estimate
		center := limits.Unconstrain(value)
		e.setInterval(limits, center, errors[j]/limits.Derivative(center), degreesOfFreedom{count: float64(len(est.Units))})
		return e.SE, []float64{e.Low, e.High}
	}
	for _, i := range inputs {
		var meanInterval, sdInterval []float64
		r.SE[i], meanInterval = summarize(i, dist.RealRange(), r.Mean[i])
		r.SDSE[i], sdInterval = summarize(n+i, dist.PositiveRange(), r.SD[i])
		r.MeanCI.SetRow(i, meanInterval)
		r.SDCI.SetRow(i, sdInterval)
	}
}
