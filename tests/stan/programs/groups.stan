data {
  int<lower=0> N, J;
  array[N] int<lower=1, upper=J> g;
  vector[N] y;
}
parameters {
  real Intercept;
  real<lower=0> tau;
  vector[J] z;
}
model {
  target += normal_lpdf(Intercept | 0, 3) + normal_lpdf(tau | 0, 2);
  target += std_normal_lpdf(z);
  for (n in 1:N)
    y[n] ~ normal(Intercept + tau * z[g[n]], 1);
}
