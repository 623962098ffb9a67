// Vector maths for one instruction set. Included once by each isa_*.cc, which first defines
// EC_LANES (floats in a vector) and EC_TARGET (the attribute that enables its instructions).
// Attributes, not compiler flags, so that no wide instruction leaks into shared inline code.
#pragma once

#include <cstdint>
#include <cstring>

#define EC_INLINE EC_TARGET inline __attribute__((always_inline))

namespace {

constexpr int kLanes = EC_LANES;
typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));

EC_INLINE Vec splat(float x) { return x - Vec{}; }
EC_INLINE Vec vmax(Vec a, Vec b) { return a > b ? a : b; }
EC_INLINE Vec vmin(Vec a, Vec b) { return a < b ? a : b; }

EC_INLINE Vec load(const float* source) {
  Vec v;
  std::memcpy(&v, source, sizeof v);
  return v;
}

// The last `count` < kLanes elements of a row; the other lanes hold `fill`.
EC_INLINE Vec load_tail(const float* source, int count, float fill) {
  Vec v = splat(fill);
  for (int lane = 0; lane < count && lane < kLanes; ++lane) v[lane] = source[lane];
  return v;
}

EC_INLINE void store(float* target, Vec v) { std::memcpy(target, &v, sizeof v); }

// As `load` and `store`, where the row has only `left` elements left. Missing ones read as zero.
EC_INLINE Vec load_some(const float* source, int left) {
  return left >= kLanes ? load(source) : load_tail(source, left, 0);
}

EC_INLINE void store_some(float* target, int left, Vec v) {
  if (left >= kLanes) return store(target, v);
  for (int lane = 0; lane < left; ++lane) target[lane] = v[lane];
}

EC_INLINE float sum_lanes(Vec v) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += v[lane];
  return sum;
}

EC_INLINE float max_lanes(Vec v) {
  float most = v[0];
  for (int lane = 1; lane < kLanes; ++lane) most = v[lane] > most ? v[lane] : most;
  return most;
}

constexpr float kRound = 12582912.0f;  // 1.5 * 2^23: adding it leaves round(x) in the low bits

// 2^x for |x| <= 126, to a relative error of 3e-7.
EC_INLINE Vec exp2_in_range(Vec x) {
  const Vec shifted = x + kRound;
  const Vec f = x - (shifted - kRound);
  Vec p = splat(1.33908634e-3f);  // interpolates 2^f at the Chebyshev nodes of [-1/2, 1/2]
  p = p * f + 9.67603192e-3f;
  p = p * f + 5.55035711e-2f;
  p = p * f + 2.40221075e-1f;
  p = p * f + 6.93147188e-1f;
  p = p * f + 1.00000008f;
  return p * reinterpret_cast<Vec>((reinterpret_cast<Bits>(shifted) + 127u) << 23);
}

constexpr float kLog2e = 1.44269504f;

// e^x for x <= 0. It never goes denormal, which would be slow.
EC_INLINE Vec exp_nonpositive(Vec x) { return exp2_in_range(vmax(splat(-100.0f), x * kLog2e)); }

EC_INLINE Vec one_plus_exp2(Vec x) {
  return exp2_in_range(vmin(splat(60.0f), vmax(splat(-60.0f), x))) + 1.0f;
}

EC_INLINE Vec vtanh(Vec x) { return 1.0f - 2.0f / one_plus_exp2(x * (2 * kLog2e)); }
EC_INLINE Vec vsigmoid(Vec x) { return 1.0f / one_plus_exp2(x * -kLog2e); }

}  // namespace
