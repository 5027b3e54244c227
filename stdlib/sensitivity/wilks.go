package sensitivity

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
)

// minNormalVariance is the variance of a binomial count from which its normal approximation gives the ranks.
const minNormalVariance = 1000

// findWilksRanks returns the ranks, from 0, of two order statistics of n independent samples that enclose the quantile of
// a level with a probability of at least 95%, whatever the distribution. Each end gets half of the 5%, unless it needs
// more to exist at all: so the largest of 59 samples bounds the 95% quantile, which is Wilks' formula. A rank of -1 or n
// means that there is no bound on that side.
func findWilksRanks(n int, level float64) (lower, upper int) {
	const risk = 0.05
	count := distuv.Binomial{N: float64(n), P: level} // of the samples below the quantile
	if count.Variance() > minNormalVariance {
		halfWidth := dist.Z95*count.StdDev() + 0.5
		return int(count.Mean()-halfWidth) - 1, int(math.Ceil(count.Mean() + halfWidth))
	}
	if level < 0.5 {
		upper, lower = findWilksRanks(n, 1-level)
		return n - 1 - lower, n - 1 - upper
	}
	if level == 1 {
		return n - 1, n
	}
	// The order statistic of rank r is below the quantile just if the count exceeds r.
	upper, upperRisk := n, 0.0
	for ; upper > 0; upper-- {
		next := upperRisk + count.Prob(float64(upper))
		if next > risk/2 && (upper < n || next > risk) {
			break
		}
		upperRisk = next
	}
	lowerLimit := min(risk/2, risk-upperRisk)
	lower = max(0, int(count.Mean()-10*count.StdDev()-30)) - 1
	for lowerRisk := count.Prob(float64(lower + 1)); lowerRisk <= lowerLimit; lowerRisk += count.Prob(float64(lower + 1)) {
		lower++
	}
	return lower, upper
}

// findIntervalLevels returns the levels of the sample quantiles that bound the quantile of a level, for a sample that is
// worth effectiveCount independent ones. A level outside [0, 1] means that there is no bound on that side.
func findIntervalLevels(effectiveCount int, level float64) [2]float64 {
	if effectiveCount < 2 {
		return [2]float64{-1, 2}
	}
	lower, upper := findWilksRanks(effectiveCount, level)
	return [2]float64{float64(lower) / float64(effectiveCount-1), float64(upper) / float64(effectiveCount-1)}
}
