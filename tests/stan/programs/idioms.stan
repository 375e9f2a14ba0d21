// Independent small models, in ways of writing that are easy to misread.
data {
  int<lower=1> N;
  vector[N] spread, positive, scaled, steps, near, series, shifted, seen;
  array[N] int<lower=1, upper=2> face;
  array[N, 2] int<lower=0, upper=1> visits;
}
parameters {
  real log_s;
  real a;
  real<lower=0> sigma;
  real<lower=0, upper=1> p, psi;
  real<lower=0, upper=N> change;
  real b, rho, c, mu;
  vector[N] theta;
  real<lower=2> censored;
}
transformed parameters {
  real s = exp(log_s);
}
model {
  s ~ uniform(0, 1.2);
  target += log_s;
  spread ~ normal(0, s);

  target += normal_lpdf(positive | a, 1);
  a ~ std_normal();
  target += -N * normal_lccdf(0 | a, 1);

  sigma ~ exponential(1);
  for (n in 1:N) {
    scaled[n] / sigma ~ std_normal();
    target += -log(sigma);
  }

  vector[2] chances = [p, 1 - p]';
  for (n in 1:N)
    target += log(chances[face[n]]);

  for (n in 1:N) {
    if (n < change)
      steps[n] ~ normal(0, 1);
    else
      steps[n] ~ normal(1, 1);
  }

  b ~ std_normal();
  if (b < 0)
    target += negative_infinity();
  near ~ normal(b, 1);

  rho ~ std_normal();
  series[2:N] ~ normal(rho * series[1:N - 1], 1);

  theta ~ std_normal();
  vector[N] residual = shifted - theta;
  residual ~ std_normal();

  for (n in 1:N) {
    if (sum(visits[n]) > 0) {
      1 ~ bernoulli(psi);
      visits[n] ~ bernoulli(inv_logit(c));
    } else
      target += log_sum_exp(log(psi) + bernoulli_logit_lpmf(visits[n] | c), log1m(psi));
  }
  c ~ std_normal();

  mu ~ std_normal();
  seen ~ normal(mu, 1);
  censored ~ normal(mu, 1);
}
