// Written to brms's conventions, as for: Y | cens(cens) ~ dose + week + (1 + week | patient)
data {
  int<lower=1> N, K, N_1;
  vector[N] Y, Z_1_2;
  array[N] int cens, J_1;
  matrix[N, K] X;
  int prior_only;
}
transformed data {
  row_vector[K] centre = rep_row_vector(1.0 / N, N) * X;
  matrix[N, K] Xc = X - rep_matrix(centre, N);
}
parameters {
  vector[K] b;
  real Intercept;
  real<lower=0> sigma;
  vector<lower=0>[2] sd_1;
  matrix[2, N_1] z_1;
  cholesky_factor_corr[2] L_1;
}
transformed parameters {
  vector[N_1] r_1_1 = sd_1[1] * z_1[1]';
  vector[N_1] r_1_2 = sd_1[2] * (L_1[2] * z_1)';
  real lprior = normal_lpdf(b | 0, 2) + student_t_lpdf(Intercept | 3, 0, 2.5);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5) - student_t_lccdf(0 | 3, 0, 2.5);
  lprior += student_t_lpdf(sd_1 | 3, 0, 2.5) - 2 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += lkj_corr_cholesky_lpdf(L_1 | 1);
}
model {
  target += lprior + std_normal_lpdf(to_vector(z_1));
  if (!prior_only) {
    vector[N] mu = Intercept + Xc * b + r_1_1[J_1] + r_1_2[J_1] .* Z_1_2;
    for (n in 1:N) {
      if (cens[n] == 1)
        target += normal_lccdf(Y[n] | mu[n], sigma);
      else
        target += normal_lpdf(Y[n] | mu[n], sigma);
    }
  }
}
generated quantities {
  real b_Intercept = Intercept - centre * b;
  vector[1] cor_1 = [L_1[2, 1]]';
}
