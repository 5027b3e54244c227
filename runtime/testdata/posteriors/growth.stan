data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0.5, upper=1> rate; real<lower=0> sigma; }
model {
  [a, b, sigma] ~ normal(0, 5);
  y ~ student_t(4, a - b * pow(rate, x), sigma);
}
