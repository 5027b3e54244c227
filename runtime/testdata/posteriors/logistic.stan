data { int N; array[N] int y; vector[N] x1, x2, x3, x4, x5; }
transformed data { matrix[N, 5] X = append_col(append_col(append_col(append_col(x1, x2), x3), x4), x5); }
parameters { real a; vector[5] b; }
model {
  a ~ normal(0, 5);
  b ~ normal(0, 5);
  y ~ bernoulli_logit_glm(X, a, b);
}
