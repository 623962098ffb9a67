// The arithmetic that judging a frame and placing a hit share.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace ec {

using Vector = std::vector<float>;

// In several sums, so that the compiler may use vectors.
template <class Total = float>
Total dot(const float* a, const float* b, int width) {
  constexpr int kSums = 16;
  float sums[kSums] = {};
  Total total = 0;
  int at = 0;
  for (; at + kSums <= width; at += kSums) {
    for (int i = 0; i < kSums; ++i) sums[i] += a[at + i] * b[at + i];
  }
  for (; at < width; ++at) total += a[at] * b[at];
  for (const float each : sums) total += each;
  return total;
}

inline float dot(const Vector& a, const Vector& b) {
  return dot(a.data(), b.data(), static_cast<int>(a.size()));
}

// At a length of 1, unless it is all zeros.
inline Vector unit(const float* row, int width) {
  const float length = std::sqrt(dot(row, row, width));
  Vector scaled(row, row + width);
  for (float& each : scaled) each *= length > 1e-18f ? 1 / length : 1;
  return scaled;
}

inline void add_scaled(Vector& sum, const Vector& other, float scale) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += scale * other[i];
}

inline double sigmoid(double odds) { return 1 / (1 + std::exp(-odds)); }

}  // namespace ec
