package runtime_test

import (
	"flag"
	"fmt"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/runtime"
)

var rankReplicates = flag.Int("rank-replicates", 20, "data sets for each model of TestPosteriorRanksAreUniform")

// TestPosteriorRanksAreUniform is simulation-based calibration (Talts and others, 2018): if truth is drawn from the
// prior and data from the model, the truth's rank among the draws of a correct posterior is uniform.
func TestPosteriorRanksAreUniform(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	// Each script sets truth and r; the first len(truth) columns of r.draws are ranked.
	for name, script := range map[string]string{
		"centered hierarchy": `truth = [sample(normal(0, sd=2), 1)[0], sample(lognormal(meanlog=0, sdlog=0.7), 1)[0]]
			y = sample(normal(truth[0], sd=sqrt(truth[1]^2 + 1)), 5)
			model f(mu, tau, a[5]) = -mu^2 / 8 + logpdf(lognormal(meanlog=0, sdlog=0.7), tau) + sum(logpdf(normal(mu, sd=tau), a)) - sum((y - a)^2) / 2
			r = mcmc(f, concat(0, 1, zeros(5)), lo=concat(-inf, 0, -inf * ones(5)), draws=400, warmup=300)`,
		"ordered mixture": `truth = sort(sample(normal(0, sd=2), 2))
			y = sample(mixture([0.3, 0.7], [normal(truth[0], sd=1), normal(truth[1], sd=1)]), 12)
			model f(mu[2]) = -sum(mu^2) / 8 + sum(log(0.3 * exp(-(y - mu[0])^2 / 2) + 0.7 * exp(-(y - mu[1])^2 / 2)))
			r = mcmc(f, [-1, 1], ordered="mu", draws=400, warmup=300)`,
		"Cauchy location": `truth = sample(student(1), 1)
			y = truth[0] + sample(student(1), 2)
			model f(mu) = -log(1 + mu^2) - sum(log(1 + (y - mu)^2))
			r = mcmc(f, [0], draws=400, warmup=300)`,
		"calibrated decay": `truth = sample(lognormal(meanlog=0, sdlog=0.7), 2)
			model g(a, k; t) = a * exp(-k * t)
			t = linspace(0.2, 3, 6)
			data = table(t=t, y=truth[0] * exp(-truth[1] * t) + sample(normal(0, sd=0.2), 6))
			r = calibrate(g, data, prior=joint(a=lognormal(meanlog=0, sdlog=0.7), k=lognormal(meanlog=0, sdlog=0.7)), noise=0.2, method="bayes", draws=400, warmup=300)`,
		"calibrated saturation": `truth = sample(uniform(0.5, 4), 2)
			model g(v, k; x) = v * x / (k + x)
			x = linspace(0.5, 4, 6)
			data = table(x=x, y=truth[0] * x / (truth[1] + x) * (1 + sample(normal(0, sd=0.15), 6)))
			r = calibrate(g, data, prior=joint(v=uniform(0.5, 4), k=uniform(0.5, 4)), noise=proportional(0.15), method="bayes", draws=400, warmup=300)`,
	} {
		t.Run(name, func(t *testing.T) {
			binCount := min(max(*rankReplicates/20, 4), 20)
			counts := [2][]float64{make([]float64, binCount), make([]float64, binCount)}
			for replicate := range *rankReplicates {
				ranks, err := runtime.New(runtime.Options{Seed: uint64(replicate + 1)}).Eval(t.Context(),
					script+"\n[mean(r.draws[r.names[0]] < truth[0]), mean(r.draws[r.names[len(truth) - 1]] < truth[len(truth) - 1])]")
				if err != nil {
					t.Fatal(replicate, err)
				}
				for j, rank := range ranks.([]float64) {
					counts[j][min(int(rank*float64(binCount)), binCount-1)]++
				}
			}
			for j, bins := range counts {
				expected, statistic := float64(*rankReplicates)/float64(binCount), 0.0
				for _, count := range bins {
					statistic += (count - expected) * (count - expected) / expected
				}
				pValue := distuv.ChiSquared{K: float64(binCount - 1)}.Survival(statistic)
				summary := fmt.Sprintf("parameter %d: ranks %v, p-value %.3g", j, bins, pValue)
				if t.Log(summary); pValue < 1e-3 {
					t.Error(summary)
				}
			}
		})
	}
}
