// Whether a query is in a video at all, on one scale for every video.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace ec {

// In several sums, so that the compiler may use vectors.
inline double dot(const float* a, const float* b, int width) {
  constexpr int kSums = 8;
  double sums[kSums] = {}, total = 0;
  int at = 0;
  for (; at + kSums <= width; at += kSums) {
    for (int i = 0; i < kSums; ++i) sums[i] += static_cast<double>(a[at + i]) * b[at + i];
  }
  for (; at < width; ++at) total += static_cast<double>(a[at]) * b[at];
  for (const double each : sums) total += each;
  return total;
}

// Never 0, so that a row of zeros can be divided by it.
inline float length_of(const float* row, int width) {
  const auto length = static_cast<float>(std::sqrt(dot(row, row, width)));
  return length > 1e-30f ? length : 1;
}

// The mean of a curve over any run of its steps, which is cut at both ends.
class Means {
 public:
  explicit Means(const std::vector<float>& curve) : sums_(curve.size() + 1) {
    for (size_t t = 0; t < curve.size(); ++t) sums_[t + 1] = sums_[t] + curve[t];
  }
  double operator()(int first, int stop) const {
    first = std::max(first, 0), stop = std::min(stop, static_cast<int>(sums_.size()) - 1);
    return (sums_[stop] - sums_[first]) / (stop - first);
  }

 private:
  std::vector<double> sums_;
};

// The first of `length` steps round `at`, moved to lie within [first, stop) if they can.
inline int centred(int at, int length, int first, int stop) {
  return std::max(std::min(at - length / 2, stop - length), first);
}

// The log-odds that the query is at each step of `step` frames. A sentence counts for more where
// the minutes round it are on its subject too; a picture stands by itself.
inline std::vector<float> log_odds(const std::vector<float>& similarity, int step, bool picture) {
  // Logistic regressions on queries that are present and absent, moved so that 0 is the threshold.
  constexpr double kSlope = 49, kMatch = 0.074, kPictureSlope = 32, kPictureMatch = 0.79;
  constexpr int kPeakFrames = 3, kContextFrames = 120;
  constexpr double kContextShare = 0.35;
  const int steps = static_cast<int>(similarity.size());
  const int peak = std::max(kPeakFrames / step, 1), context = kContextFrames / step;
  const Means mean(similarity);
  const auto round = [&](int at, int length) {
    const int first = centred(at, length, 0, steps);
    return mean(first, first + length);
  };
  std::vector<float> odds(steps);
  for (int t = 0; t < steps; ++t) {
    const double mixed = (1 - kContextShare) * round(t, peak) + kContextShare * round(t, context);
    odds[t] = static_cast<float>(picture ? kPictureSlope * (similarity[t] - kPictureMatch)
                                         : kSlope * (mixed - kMatch));
  }
  return odds;
}

inline double sigmoid(double odds) { return 1 / (1 + std::exp(-odds)); }

}  // namespace ec
