real two_piece_lpdf(real y, real centre, real scale) {
  real z = (y - centre) / scale;
  return -log(3 * scale) - (z < 0 ? -z : z / 2);
}
real logistic_batch_lpdf(vector y, vector centre, real scale) {
  vector[rows(y)] z = (y - centre) / scale;
  return -sum(z + 2 * log1p_exp(-z)) - rows(y) * log(scale);
}
real some_trials_lpmf(array[] int y, int start, int end, vector eta) {
  return bernoulli_logit_lupmf(y | eta[start:end]);
}
void shrink_lp(real coefficient) {
  coefficient ~ double_exponential(0, 2);
}
