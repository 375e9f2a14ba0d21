data {
  int<lower=1> N;
  vector[N] spread;
}
parameters {
  real log_s;
}
transformed parameters {
  real s = exp(log_s);
}
model {
  s ~ uniform(0, 1.2);
  target += log_s;
  spread ~ normal(0, s);
}
