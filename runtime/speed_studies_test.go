package runtime_test

import (
	"slices"
	"strings"
)

// workload is a set of builtin calls whose cost grows with one size, N. A call's arguments are variables and literals,
// so that it is valid Go too.
type workload struct {
	name  string
	sizes []int
	// model defines g in the language. compiled is the same in Go; it ignores d if hasNoCovariates is set.
	model           string
	compiled        func(x, d []float64, n int) []float64
	hasNoCovariates bool
	setup           string
	calls           []string
}

func listWorkloads() []workload {
	const problemSetup = "points = columns(sample(X, 10000))\ndata = simulate(p, n=50)\nstart = mean(X)\ncandidates = table(d=linspace(0.5, 3, 50))\none = [1]\n"
	const distributions = "Normal Lognormal Uniform Triangular Gumbel Weibull Gamma Beta Student Truncated Mixture"
	modelCalls := []string{
		"evaluate(g, points, d=one)", "jacobian(g, points, d=one)", "propagate(g, X, d=1)", "sensitivity(g, X, n=4096, d=1)",
		`fisher(p, method="linear")`, `linearize(p, method="mse")`, "fisher(p)", "sobol(p)", "entropy(p)", "kl(p)", "identifiable(p)",
		"hadamard(p)", "check(p)", "simulate(p, n=1000)", "emulate(g, X, runs=250, d=1)",
	}
	solverCalls := slices.Concat(modelCalls, []string{"design(p, candidates, 8)", "invert(p, data)", "fit(g, data, start=start)", "calibrate(g, data, prior=X, noise=0.5, draws=1000)"})
	return []workload{{
		name: "rows", sizes: []int{10, 10_000, 100_000}, compiled: evaluateRiver,
		model: `model g(Ks, Zv; Q) {
			depth = (Q / (Ks * 300 * sqrt((55 - Zv) / 5000)))^0.6
			return Zv + depth, Q / (300 * depth)
		}`,
		setup: `X = normal([30, 50], sd=[3, 0.5])
			flows = table(Q=linspace(500, 2000, N))
			p = problem(g, X, noise=[0.1, 0.05], data=flows)
			data = simulate(p, n=N)
			estimatedNoise = problem(g, X, noise=[unknown(0.1), 0.05], data=flows)
			start = [25, 49]`,
		calls: []string{
			"problem(g, X, noise=0.1, data=flows)", `fisher(p, method="linear")`, "check(p)", "design(p, flows, 8)", "simulate(p, n=N)",
			"invert(p, data)", `invert(p, data, method="ecme")`, `invert(p, data, method="bayes", draws=200)`,
			"calibrate(g, data, prior=X, noise=0.5, draws=1000)", "fit(g, data, start=start)", "simulate_recovery(p, replicates=10)",
			"profile_likelihood(invert(p, data))", "compare_fits(invert(p, data), invert(estimatedNoise, data))",
		},
	}, {
		name: "inputs", sizes: []int{1, 20, 200}, compiled: evaluateManyInputs, calls: modelCalls,
		model: "model g(x[N]; d) = exp(0.1 * x[0] * x[N - 1]) + sum(sin(x * d) / (1..N))",
		setup: "X = normal(0.2 * ones(N), sd=0.1)\np = problem(g, X, noise=0.001, data=table(d=linspace(0.5, 3, 8)))\n" + problemSetup,
	}, {
		name: "outputs", sizes: []int{1, 10, 100}, compiled: evaluateManyOutputs, calls: solverCalls,
		model: "model g(a, k; d) = a * exp(-k * d * 2 * (1..N) / N)",
		setup: "X = normal([2, 1], sd=[0.2, 0.1])\np = problem(g, X, noise=0.01, data=table(d=[0.3, 1, 2]))\n" + problemSetup,
	}, {
		name: "operations", sizes: []int{10, 10_000, 100_000}, compiled: evaluateManyOperations, calls: solverCalls,
		model: "model g(y, k; d) {\nfor i in 1..ceil(N / 4) { y += (d - k * sin(y)) * (4 / N) }\nreturn y\n}",
		setup: "X = normal([1, 2], sd=0.05)\np = problem(g, X, noise=0.001, data=table(d=[0.5, 1, 1.5]))\n" + problemSetup,
	}, {
		name: "dimension", sizes: []int{1, 20, 200}, compiled: evaluateLogDensity, hasNoCovariates: true,
		model: "model g(x[N]) = -sum((x - 0.3 * sin(x))^2 * (1..N)) / 2",
		setup: "start = 0.1 * ones(N)\nwide = normal(start, sd=1)",
		calls: []string{"mcmc(g, start)", "variational(g, start)", "pmc(g, wide)"},
	}, {
		name: "states", sizes: []int{1, 20, 200}, compiled: evaluateDrift, hasNoCovariates: true,
		model: "model g(x[N]) = 0.1 * sin(x[mod(1..N, N)]) - 0.9 * x",
		setup: `X = normal(zeros(N), sd=1)
			y = sample(X, 20)
			start = ones(N)
			at = 1..10
			model derivative(y[N]; t) = g(y)`,
		calls: []string{"particlefilter(g, g, X, y, process=1, noise=10)", "ode(derivative, start, at)"},
	}, {
		name: "data", sizes: []int{10, 10_000, 100_000},
		setup: `X = normal(zeros(5), sd=1)
			A = sample(X, N)
			y = dot(A, 1..5) + sample(normal(0, sd=1), N)
			u = sample(uniform(0.1, 0.9), N)
			mask = u > 0
			t = table(a=y, b=A[:, 0], c=A[:, 1])
			write("t.csv", t)
			fitted = lsq(A, y)
			knots = sort(u)
			long = table(row=floor((0..N - 1) / 5), key=mod(1..N, 5), y=y)
			model residual(x; a) = x + exp(x) - a
			model implicit(a) = find_root(residual, 0, args=a)
			model total(x[5]) = sum(x)
			Normal = normal(0, sd=1); Lognormal = lognormal(mean=1, sd=1); Uniform = uniform(0, 1); Triangular = triangular(0, 1, 3)
			Gumbel = gumbel(0, 1); Weibull = weibull(2, 1); Gamma = gamma(3, rate=2); Beta = beta(2, 5); Student = student(5)
			Truncated = truncate(Gamma, lo=0.05); Mixture = mixture([0.5, 0.5], [Normal, Gamma])`,
		calls: slices.Concat(
			expandPattern("$(u)", `sin cos tan asin acos atan sinh cosh tanh exp expm1 log log1p log10 sqrt abs sign floor ceil erf lgamma isnan
				sum prod mean sd variance sort norm text json round cumsum diff argmin argmax unique logsumexp`),
			expandPattern("$(y, u)", "atan2 mod min max near columns concat"), expandPattern("$(mask)", "all any"), expandPattern("$(N)", "zeros ones"),
			expandPattern("$(A)", "cov cor pca collinearity partialcor"), expandPattern("$(A, y)", "lsq ridge"),
			expandPattern("logpdf($, u)", distributions), expandPattern("cdf($, u)", distributions), expandPattern("quantile($, u)", distributions), expandPattern("sample($, N)", distributions),
			[]string{
				"quantile(y, 0.5)", "linspace(0, 1, N)", "legendre(u, 5)", "predict(fitted, A)", "em(t)", "predictive(Normal, noise=1, data=y)",
				"interp(u, knots, y)", "reshape(A, 5, N)", `sort(t, by="a")`, `join_tables(t, t, by="a")`, `aggregate(long, total, by="row")`,
				`pivot_table(long, "row", "key", "y")`, "evaluate(implicit, y)", "find_root(residual, 0, args=2)",
				"table(a=y, b=u)", `write("t.csv", t)`, `read("t.csv")`, "append(t, t)", "plot(t)", `report("t.html", fitted)`,
			}),
	}, {
		name: "order", sizes: []int{10, 100, 1000},
		setup: `A = sample(normal(zeros(N), sd=1), N)
			S = dot(A, transpose(A)) + N * eye(N)
			x = sample(uniform([0, 0], [1, 1]), N)
			y = sin(5 * x[:, 0]) + x[:, 1]
			dy = y / 100
			X = normal(y, cov=S)
			half = 0..N / 2 - 1
			values = y[half]
			kernel = matern(2.5, length=0.5)
			surface = kriging(x, y, kernel=kernel, lambda=1e-4)
			p = problem(A, normal(zeros(N), sd=1), noise=normal(0, cov=S))
			model line(a, b; u, v) = a * u + b * v
			data = table(u=x[:, 0], v=x[:, 1], y=y + 0.01 * A[0])
			prior = normal([0, 0], sd=2)`,
		calls: slices.Concat(
			expandPattern("$(A)", "transpose inverse det svdvals rank cond pca collinearity"), expandPattern("$(S)", "chol eigvals"), expandPattern("$(A, A)", "dot times"),
			expandPattern("$(A, y)", "solve ridge"), expandPattern("$(p)", "fisher check"),
			[]string{
				"eye(N)", "diag(y)", "perturbation(A, y, dy)", "normal(y, cov=S)", "marginal(X, half)", "conditional(X, half, values)",
				"partialcor(X)", "entropy(X)", "kl(X, X)", "kriging(x, y)", "predict(surface, x)",
				"calibrate(line, data, prior=prior, discrepancy=kernel, draws=500)",
			}),
	}}
}

// expandPattern substitutes each of the words for the $ in pattern.
func expandPattern(pattern, words string) (calls []string) {
	for word := range strings.FieldsSeq(words) {
		calls = append(calls, strings.Replace(pattern, "$", word, 1))
	}
	return calls
}
