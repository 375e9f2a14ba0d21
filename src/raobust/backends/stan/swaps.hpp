// The terms of a site under another family, computed from slots of the tape. swaps.py lays them out.

namespace raobust {

// In the order of NAMED_FAMILIES.
enum Family { kNormal, kStudentT, kLaplace, kNegativeBinomial, kBetaBinomial };

// {family, weight, n}, then for the value and each argument: a power, n slots, intercepts and slopes.
class Swap {
 public:
  explicit Swap(const std::vector<double>& numbers) : x_(numbers), n_(numbers[2]) {}

  double weight() const { return x_[1]; }

  template <class Visit>
  void each_slot(Visit visit) const {
    for (size_t k = 0; start(k) < x_.size(); ++k)
      for (size_t i = 0; i < n_; ++i)
        if (slot(k, i) >= 0) visit(slot(k, i));
  }

  var total() const {
    using namespace stan::math;
    switch (Family(x_[0])) {
      case kNormal:
        return normal_lpdf<true>(real(0), real(1), real(2));
      case kStudentT:
        // The gamma functions of the degrees of freedom would take most of the time.
        if (is_fixed(1)) return student_t_lpdf<true>(real(0), fixed<double>(1), real(2), real(3));
        return student_t_lpdf<true>(real(0), real(1), real(2), real(3));
      case kLaplace:
        return double_exponential_lpdf<true>(real(0), real(1), real(2));
      case kNegativeBinomial:
        return neg_binomial_2_lpmf<true>(fixed<int>(0), real(1), real(2));
      default:
        return beta_binomial_lpmf<true>(fixed<int>(0), fixed<int>(1), real(2), real(3));
    }
  }

 private:
  const std::vector<double>& x_;
  size_t n_;

  size_t start(size_t k) const { return 3 + k * (1 + 3 * n_); }
  long slot(size_t k, size_t i) const { return x_[start(k) + 1 + i]; }
  const double* intercepts(size_t k) const { return &x_[start(k) + 1 + n_]; }

  bool is_fixed(size_t k) const {
    for (size_t i = 0; i < n_; ++i)
      if (slot(k, i) >= 0) return false;
    return true;
  }

  template <class T>
  std::vector<T> fixed(size_t k) const {
    return std::vector<T>(intercepts(k), intercepts(k) + n_);
  }

  std::vector<var> real(size_t k) const {
    std::vector<var> found(n_);
    for (size_t i = 0; i < n_; ++i) {
      double intercept = intercepts(k)[i], slope = intercepts(k)[n_ + i];
      if (slot(k, i) < 0) {
        found[i] = intercept;
        continue;
      }
      var source = tape.nodes[slot(k, i)];
      if (!source.vi_) throw std::domain_error("a statement did not run");
      if (x_[start(k)] < 0) source = stan::math::inv(source);
      found[i] = intercept == 0 && slope == 1 ? source : stan::math::fma(source, slope, intercept);
    }
    return found;
  }
};

}  // namespace raobust
