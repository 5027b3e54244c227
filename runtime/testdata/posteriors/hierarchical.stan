data { int N; array[N] int g; vector[N] x; vector[N] y; }
transformed data { array[N] int group; for (n in 1:N) group[n] = g[n] + 1; }
parameters { real mu; real b; real<lower=0> tau; real<lower=0> sigma; vector[30] a; }
model {
  [mu, b, tau, sigma] ~ normal(0, 5);
  a ~ normal(mu, tau);
  y ~ normal(a[group] + b * x, sigma);
}
