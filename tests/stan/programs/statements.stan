// One outcome for each way of writing a likelihood, and one parameter for each way of a prior.
functions {
  #include densities.stan
}
data {
  int<lower=1> N;
  matrix[N, 2] X;
  vector[N] plain, positive, times, weighted, mixed, custom, batch, w;
  array[N] int counts, ratings, censored, inflated, sliced, choice;
  array[N] vector[2] pairs;
}
parameters {
  real mu;
  real<lower=0.1, upper=5> spread;
  real<lower=0> sigma;
  vector[3] beta;
  real shrunk;
  real log_rate;
  real<lower=0, upper=1> share;
  real<lower=0, upper=share> part;
  simplex[3] p;
  ordered[2] cuts;
  cholesky_factor_corr[2] L;
}
transformed parameters {
  real rate = exp(log_rate);
  vector[N] eta = beta[1] + X * beta[2:3];
}
model {
  sigma ~ cauchy(0, 2);
  beta[1] ~ student_t(4, 0, 5);
  target += normal_lpdf(beta[2:3] | 0, 1);
  shrink_lp(shrunk);
  rate ~ gamma(2, 1);
  target += log_rate;
  share ~ beta(2, 2);
  p ~ dirichlet(rep_vector(2, 3));
  cuts ~ normal(0, 3);
  L ~ lkj_corr_cholesky(2);

  plain ~ normal(eta, sigma);
  counts ~ poisson_log_glm(X, beta[1], beta[2:3]);
  ratings ~ ordered_logistic(eta, cuts);
  choice ~ categorical(p);
  pairs ~ multi_normal_cholesky([mu, shrunk]', L);
  batch ~ logistic_batch(eta, spread);
  target += reduce_sum(some_trials_lupmf, sliced, 1, eta);
  for (n in 1:N) {
    positive[n] ~ normal(mu, spread) T[0, ];
    custom[n] ~ two_piece(mu, spread);
    target += w[n] * normal_lpdf(weighted[n] | mu, sigma);
    target += log_mix(share, normal_lpdf(mixed[n] | -2, 1), normal_lpdf(mixed[n] | mu, sigma));
    if (censored[n])
      target += exponential_lccdf(times[n] | rate);
    else
      times[n] ~ exponential(rate);
  }
  for (n in 1:N) {
    if (inflated[n] == 0)
      target += log_sum_exp(log(part), log1m(part) + poisson_lpmf(0 | rate));
    else
      target += log1m(part) + poisson_lpmf(inflated[n] | rate);
  }
  target += -0.01 * square(mean(X[, 1]) - mu * shrunk);
}
generated quantities {
  real ratio = exp(beta[2]);
  real next = normal_rng(mu, sigma);
}
