data { int N; vector[N] y; }
parameters { ordered[3] mu; vector<lower=0>[3] s; simplex[3] w; }
model {
  vector[N] density = rep_vector(0, N);
  for (k in 1:3) density += w[k] / s[k] * exp(-square((y - mu[k]) / s[k]) / 2);
  target += sum(log(density));
  mu ~ normal(0, 5);
  s ~ lognormal(0, 0.5);
  w ~ dirichlet([3, 3, 3]');
}
