// In the manner of BUGS: centred effects, a prior on their precision, and loops.
data {
  int<lower=1> N, J;
  array[N] int<lower=1, upper=J> clinic;
  array[N] int<lower=0> treated, size, events;
}
parameters {
  real alpha;
  real effect;
  real<lower=0> precision;
  array[J] real u;
}
transformed parameters {
  real<lower=0> sigma = inv_sqrt(precision);
}
model {
  alpha ~ normal(0, 10);
  effect ~ normal(0, 10);
  precision ~ gamma(2, 1);
  for (j in 1:J)
    u[j] ~ normal(0, sigma);
  for (n in 1:N) {
    real p = inv_logit(alpha + effect * treated[n] + u[clinic[n]]);
    events[n] ~ binomial(size[n], p);
  }
}
generated quantities {
  real odds_ratio = exp(effect);
}
