package runtime_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

// formatHeatStudy returns a script that defines g and data for a rod of stateCount nodes, with a diffusivity k and a
// heat loss h, observed at one node at 20 times.
func formatHeatStudy(stateCount int) string {
	return fmt.Sprintf(`n = %[1]d
model heat(u[%[1]d]; t, k, h) { w = zeros(n + 2); w[1:n + 1] = u; return k * (n + 1)^2 * (w[:n] - 2 * u + w[2:]) - h * u }
initial = sin(pi * (1..n) / (n + 1)) + sin(3 * pi * (1..n) / (n + 1))
model g(k, h; t) { y = ode(heat, initial, t, args=[k, h])[%[2]d]; return y }
times = (1..20) / 20
data = table(t=times, y=evaluate(g, dot(ones(20, 1), [[0.1, 0.5]]), table(t=times))[:, 0] + 0.01 * sample(normal(0, sd=1), 20))
prior = joint(k=lognormal(mean=0.15, sd=0.1), h=lognormal(mean=0.4, sd=0.3))
`, stateCount, stateCount/5)
}

// formatOscillatorStudy returns a script that defines g and data for a predator-prey model, observed at timeCount times.
func formatOscillatorStudy(timeCount int) string {
	return fmt.Sprintf(`n = %d
model rates(y[2]; t, a, b, c, d) = [(a - b * y[1]) * y[0], (d * y[0] - c) * y[1]]
model g(a, b, c, d; t) { y = ode(rates, [30, 4], t, args=[a, b, c, d])[0]; return y }
times = 20 * (1..n) / n
data = table(t=times, y=evaluate(g, dot(ones(n, 1), [[0.55, 0.028, 0.8, 0.024]]), table(t=times))[:, 0] + sample(normal(0, sd=1), n))
prior = lognormal(mean=[0.5, 0.03, 0.9, 0.025], sd=[0.1, 0.01, 0.2, 0.01])
`, timeCount)
}

// BenchmarkStudies times whole studies at two sizes, to show how their time and memory grow.
func BenchmarkStudies(b *testing.B) {
	const calibrateHeat, calibrateOscillator = "r = calibrate(g, data, prior=prior, noise=0.01)", "r = calibrate(g, data, prior=prior, noise=1)"
	for _, study := range []struct{ name, setup, call string }{
		{"calibrate_heat/20", formatHeatStudy(20), calibrateHeat},
		{"calibrate_heat/200", formatHeatStudy(200), calibrateHeat},
		{"calibrate_times/100", formatOscillatorStudy(100), calibrateOscillator},
		{"calibrate_times/1000", formatOscillatorStudy(1000), calibrateOscillator},
		{
			"fisher/400",
			"H = sample(normal(zeros(400), sd=1), 400)\nA = sample(normal(zeros(400), sd=1), 400)\nS = dot(A, transpose(A)) + 400 * eye(400)",
			`r = fisher(problem(H, normal(zeros(400), sd=1), noise=normal(0, cov=S)), method="linear")`,
		},
		{
			"kriging/2000",
			"x = sample(uniform(zeros(3), ones(3)), 2000)\nat = sample(uniform(zeros(3), ones(3)), 2000)\ny = sin(x[:, 0]) + x[:, 1] * x[:, 2]",
			"r = predict(kriging(x, y, kernel=matern(2.5, length=0.5), lambda=1e-4), at)",
		},
	} {
		b.Run(study.name, func(b *testing.B) {
			in := runtime.New(runtime.Options{})
			if _, err := in.Eval(b.Context(), study.setup); err != nil {
				b.Fatal(err)
			}
			if !benchmarkStatement(b, in, study.call) {
				b.Skip("over ", *callTimeout)
			}
			if strings.HasPrefix(study.name, "calibrate") {
				result, err := in.Eval(b.Context(), "[len(r.draws), min(r.ess)]")
				if err != nil {
					b.Fatal(err)
				}
				counts := result.([]float64)
				b.ReportMetric(counts[0], "draws")
				b.ReportMetric(counts[1], "ess")
			}
		})
	}
}
