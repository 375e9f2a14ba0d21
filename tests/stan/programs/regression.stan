data {
  int<lower=0> N;
  vector[N] centred;
  vector[N] y;
}
parameters {
  real Intercept;
  real x;
}
transformed parameters {
  real rise = 2 * x;
}
model {
  Intercept ~ normal(0, 3);
  x ~ std_normal();
  y ~ normal(Intercept + x * centred, 1);
}
generated quantities {
  real factor = exp(x);
  real next = normal_rng(Intercept, 1);
}
