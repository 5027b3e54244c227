package adequacy

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// The tests.
const (
	outlierTest = iota
	trendTest
	scaleTest
	scatterTest
	serialTest
	shapeTest
	testCount
)

// testResult is the most significant of the comparisons that a test makes. pValue has Bonferroni's correction for them.
type testResult struct {
	Rejection
	pValue float64
}

func (t testResult) isSignificant() bool { return t.pValue <= RejectionLevel/testCount }

// minimumPValue accumulates the comparisons of one test.
type minimumPValue struct {
	best  testResult
	count int
}

// add records a comparison. It calls describe only if that is the most significant so far.
func (m *minimumPValue) add(pValue float64, describe func() Rejection) {
	if m.count++; m.count == 1 || pValue < m.best.pValue {
		m.best = testResult{describe(), pValue}
	}
}

func (m *minimumPValue) getResult() testResult {
	if m.count == 0 {
		return testResult{pValue: 1}
	}
	return testResult{m.best.Rejection, min(1, m.best.pValue*float64(m.count))}
}

// outputResiduals holds the marginal residuals of one output, with their rows and the model's values at the mean input.
type outputResiduals struct {
	name                 string
	residuals, predicted []float64
	rows                 []int
	// lagProducts sums the products of the residuals that are adjacent in a unit, and lagSquares the squares of the earlier ones.
	lagProducts, lagSquares float64
	// variance is the mean square of the residuals, but at least 1.
	variance float64
}

func (d *diagnoser) splitByOutput(r *residualSet) []outputResiduals {
	outputs := make([]outputResiduals, len(d.Outputs))
	for i, unit := range r.units {
		for offset, o := range unit.Observations {
			output, x := &outputs[o.Output], r.marginal[r.starts[i]+offset]
			if math.IsNaN(x) {
				continue
			}
			if last := len(output.rows) - 1; last >= 0 && output.rows[last] < o.Row {
				if _, isInUnit := slices.BinarySearch(unit.Rows, output.rows[last]); isInUnit {
					output.lagProducts += x * output.residuals[last]
					output.lagSquares += output.residuals[last] * output.residuals[last]
				}
			}
			output.residuals, output.predicted, output.rows = append(output.residuals, x), append(output.predicted, r.predicted[r.starts[i]+offset]), append(output.rows, o.Row)
		}
	}
	for k := range outputs {
		output := &outputs[k]
		output.name, output.variance = d.OutputLabel(k), max(1, vec.Dot(output.residuals, output.residuals)/float64(len(output.residuals)))
	}
	return slices.DeleteFunc(outputs, func(output outputResiduals) bool { return output.rows == nil })
}

func (d *diagnoser) runTests(r *residualSet, outliers []outlier) (results [testCount]testResult) {
	var tests [testCount]minimumPValue
	results[outlierTest].pValue = 1
	for _, o := range outliers {
		results[outlierTest].pValue = min(results[outlierTest].pValue, o.pValue)
	}
	for _, output := range d.splitByOutput(r) {
		output.testScale(&tests[scaleTest], len(r.marginal)-r.dof)
		output.testSerialCorrelation(&tests[serialTest])
		output.testShape(&tests[shapeTest])
		for j, name := range d.source.Latent.Signature().Covariates {
			output.testAlong(name, table.Gather(d.source.Covariates[j], output.rows), &tests[trendTest], &tests[scatterTest])
		}
		output.testAlong("the model's value", output.predicted, &tests[trendTest], &tests[scatterTest])
	}
	for t := outlierTest + 1; t < testCount; t++ {
		results[t] = tests[t].getResult()
	}
	return results
}

// testScale compares the sum of squares with its chi-square distribution, from which estimating meanCount means removes at
// most as many degrees of freedom.
func (o *outputResiduals) testScale(test *minimumPValue, meanCount int) {
	// A few rounded observations can agree exactly, which is no evidence of an overstated noise.
	const minDOFForLowerTail = 10
	n, sumSquares := float64(len(o.residuals)), vec.Dot(o.residuals, o.residuals)
	describe := func(cause string) func() Rejection {
		return func() Rejection {
			return Rejection{fmt.Sprintf("the residuals of %s are %s times as large as the fit implies", o.name, report.FormatDigits(math.Sqrt(sumSquares/n), 2)), cause}
		}
	}
	test.add(distuv.ChiSquared{K: n}.Survival(sumSquares), describe("a noise that is stated too small, or a source of variability that the model lacks; try noise=unknown(start)"))
	if dof := n - float64(meanCount); dof >= minDOFForLowerTail {
		test.add(distuv.ChiSquared{K: dof}.CDF(sumSquares), describe("a noise that is stated too large; try noise=unknown(start)"))
	}
}

// testAlong divides the residuals into bins of a variable, and tests each bin's mean and variance.
func (o *outputResiduals) testAlong(name string, variable []float64, trend, scatter *minimumPValue) {
	const maxBins, minBinSize, maxSampleSize = 6, 4, 1000
	var sample, edges []float64
	for i := 0; i < len(variable); i += 1 + len(variable)/maxSampleSize {
		sample = append(sample, variable[i])
	}
	slices.Sort(sample)
	for bin, count := 1, min(maxBins, len(sample)/minBinSize); bin < count; bin++ {
		if edge := sample[bin*len(sample)/count]; edge > sample[0] {
			edges = append(edges, edge)
		}
	}
	if edges = slices.Compact(edges); edges == nil {
		return
	}
	var counts, sums, squares [maxBins]float64
	for i, x := range o.residuals {
		bin := 0
		for bin < len(edges) && variable[i] >= edges[bin] {
			bin++
		}
		counts[bin], sums[bin], squares[bin] = counts[bin]+1, sums[bin]+x, squares[bin]+x*x
	}
	var statistic float64
	for bin, count := range counts[:len(edges)+1] {
		statistic += sums[bin] * sums[bin] / count / o.variance
		scatter.add(distuv.ChiSquared{K: count}.Survival(squares[bin]/o.variance), func() Rejection {
			return Rejection{fmt.Sprintf("the scatter of %s changes with %s", o.name, name), "the form of the noise; try combined_noise or unknown(start, by=column), or let another input vary"}
		})
	}
	trend.add(distuv.ChiSquared{K: float64(len(edges) + 1)}.Survival(statistic), func() Rejection {
		return Rejection{fmt.Sprintf("the residuals of %s have a trend in %s", o.name, name), "the form of the model, or an input that is fixed or held at a wrong value"}
	})
}

// testSerialCorrelation tests the regression of each residual on the previous one of its unit, for a positive slope.
func (o *outputResiduals) testSerialCorrelation(test *minimumPValue) {
	if o.lagSquares == 0 {
		return
	}
	test.add(dist.Phi(-o.lagProducts/math.Sqrt(o.lagSquares*o.variance)), func() Rejection {
		return Rejection{
			fmt.Sprintf("successive residuals of %s within a group have the correlation %s", o.name, report.FormatDigits(o.lagProducts/o.lagSquares, 2)),
			"an input that varies between groups but is not random in the model, or noise that drifts; let that input vary, or try correlated_noise",
		}
	})
}

// testShape is the Anderson-Darling test of normality, with the p-value of D'Agostino and Stephens (1986), table 4.9.
func (o *outputResiduals) testShape(test *minimumPValue) {
	// That formula holds above minStatistic, and has its minimum at maxStatistic.
	const minCount, minStatistic, maxStatistic = 20, 0.6, 150
	mean, sd := stat.MeanStdDev(o.residuals, nil)
	if len(o.residuals) < minCount || !(sd > 0) {
		return
	}
	n, lower, upper := float64(len(o.residuals)), slices.Sorted(slices.Values(o.residuals)), make([]float64, len(o.residuals))
	vec.Affine(lower, lower, 1/sd, -mean/sd)
	vec.Neg(upper, lower)
	for _, tail := range [][]float64{lower, upper} {
		vec.NormalCDF(tail, tail)
		vec.Log(tail, tail)
	}
	statistic := -n
	for i := range lower {
		statistic -= float64(2*i+1) / n * (lower[i] + upper[len(upper)-1-i])
	}
	statistic = min(max(statistic*(1+0.75/n+2.25/(n*n)), minStatistic), maxStatistic)
	pValue := math.Exp(1.2937 - 5.709*statistic + 0.0186*statistic*statistic)
	if statistic == minStatistic {
		pValue = 1
	}
	test.add(pValue, func() Rejection {
		return Rejection{
			fmt.Sprintf("the residuals of %s are not normal (skewness %s, excess kurtosis %s)", o.name,
				report.FormatDigits(stat.Skew(o.residuals, nil), 2), report.FormatDigits(stat.ExKurtosis(o.residuals, nil), 2)),
			"the family of an input's distribution or of the noise; try another, such as lognormal or student_noise",
		}
	})
}
