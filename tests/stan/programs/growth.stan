// A nonlinear curve, whose lower level is bounded by its upper one.
data {
  int<lower=1> N;
  vector[N] age, height;
}
parameters {
  real<lower=0, upper=10> top;
  real<lower=0, upper=top> start;
  real<lower=0> speed;
  real<lower=0> sigma;
}
model {
  speed ~ lognormal(-1, 1);
  sigma ~ exponential(1);
  height ~ normal(top - (top - start) * exp(-speed * age), sigma);
}
