data { int N; array[N] int y; }
parameters { real mu; real<lower=0> tau; vector[N] a; }
model {
  [mu, tau] ~ normal(0, 5);
  a ~ normal(mu, tau);
  y ~ poisson_log(a);
}
