// What the tower does between its products. See simd.h for how this file is included.
#pragma once

#include <cmath>
#include <utility>

#include "tower_gemm.h"

namespace {

using Line = Vec[kAcross];  // a row's part of a block

EC_INLINE void load_line(const float* source, Line& x) {
  EC_EACH(v, kAcross) x[v] = load(source + v * kLanes);
}

EC_INLINE void store_line(float* target, const Line& x) {
  EC_EACH(v, kAcross) store(target + v * kLanes, x[v]);
}

// Rounds to the levels that `dot4` takes.
EC_INLINE void store_quantized(uint8_t* target, const Line& x) {
#if defined(__x86_64__) && EC_LANES == 8  // packing saturates, which saves half of the work
  Register whole[kAcross];
  EC_EACH(v, kAcross) whole[v] = _mm256_cvtps_epi32(vmin(splat(127), x[v]));
  const Register bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                            _mm256_packs_epi32(whole[2], whole[3]));
  const Register order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const Bits levels = Bits(_mm256_permutevar8x32_epi32(bytes, order)) ^ 0x80808080;
  std::memcpy(target, &levels, sizeof levels);
#else
  uint32_t bits[kSide];
  EC_EACH(v, kAcross) {
    const Vec shifted = vmin(splat(127), vmax(splat(-128), x[v])) + (kRound + kInputZero);
    std::memcpy(bits + v * kLanes, &shifted, sizeof shifted);
  }
#pragma GCC unroll 1  // left as a loop, it is vectorized
  for (int i = 0; i < kSide; ++i) target[i] = static_cast<uint8_t>(bits[i]);
#endif
}

// Rounds two vectors to the lower and the upper int16 of one.
EC_INLINE Vec paired(Vec low, Vec high) {
  return Vec((Bits(low + kRound) & 0xffff) | Bits(high + kRound) << 16);
}

// Rounds to the levels that `dot2` takes. Word i holds those of columns i and i + 16.
EC_INLINE void store_pairs(void* target, const Line& x) {
  EC_EACH(v, kAcross / 2) {
    store(static_cast<float*>(target) + v * kLanes, paired(x[v], x[v + kAcross / 2]));
  }
}

// Layer norm without a gain, times `factor`, as levels or as floats.
template <class T>
EC_TARGET void normalize_row(const Blocks<float>& x, int row, float epsilon, float factor,
                             const Blocks<T>& normed) {
  const float width = static_cast<float>(x.count * kSide);
  Line line, sums = {}, squares = {};
  for (int block = 0; block < x.count; ++block) {
    EC_EACH(v, kAcross) sums[v] += load(x(block, row) + v * kLanes);
  }
  const float mean = sum_of(sums) / width;
  for (int block = 0; block < x.count; ++block) {
    load_line(x(block, row), line);
    EC_EACH(v, kAcross) squares[v] = fma(line[v] - mean, line[v] - mean, squares[v]);
  }
  factor /= std::sqrt(sum_of(squares) / width + epsilon);
  for (int block = 0; block < x.count; ++block) {
    EC_EACH(v, kAcross) line[v] = (load(x(block, row) + v * kLanes) - mean) * factor;
    if constexpr (std::is_same_v<T, float>) {
      store_line(normed(block, row), line);
    } else {
      store_quantized(normed(block, row), line);
    }
  }
}

// Turns a row's first `count` scores, times `factor`, into `shares` of `top` times
// e^(score - the highest), as floats or levels. Returns one over their sum.
template <class T>
EC_INLINE float softmax_row(const Blocks<float>& scores, int row, int count, float factor,
                            float top, const Blocks<T>& shares) {
  std::fill(&scores.at(row, count - 1) + 1, scores(scores.count - 1, row) + kSide, -INFINITY);
  Vec most = splat(-INFINITY);
  for (int block = 0; block < scores.count; ++block) {
    EC_EACH(v, kAcross) most = vmax(load(scores(block, row) + v * kLanes), most);
  }
  const float highest = max_lanes(most);
  Line line, sums = {};
  for (int block = 0; block < scores.count; ++block) {
    load_line(scores(block, row), line);
    // Any smaller, and its products with the values could be denormal, which is slow.
    EC_EACH(v, kAcross) line[v] = vmax(splat(-60), (line[v] - highest) * (factor * kLog2e));
    exp2_in_range(line);
    EC_EACH(v, kAcross) sums[v] += line[v] *= top;
    if constexpr (std::is_same_v<T, float>) {
      store_line(shares(block, row), line);
    } else {
      store_pairs(shares(block, row), line);
    }
  }
  return 1 / sum_of(sums);
}

// By the tanh formula.
template <int N>
EC_INLINE void gelu(Vec (&x)[N]) {
  Vec gate[N];
  EC_EACH(n, N) gate[n] = x[n] * fma(x[n] * x[n], splat(0.044715f), splat(1));
  sigmoid(gate, 1.59576912f);
  EC_EACH(n, N) x[n] *= gate[n];
}

template <size_t kApart, size_t... kLane>
EC_INLINE Vec butterflies(Vec x, std::index_sequence<kLane...>) {
  return fma(x, Vec{(kLane & kApart ? -1.0f : 1.0f)...}, Vec{x[kLane ^ kApart]...});
}

// A line times Hadamard's matrix, which is here the square root of 32 times a rotation.
template <int kApart = 1>
EC_INLINE void hadamard(Vec* x) {
  EC_EACH(v, kAcross) {
    if constexpr (kApart < kLanes) {
      x[v] = butterflies<kApart>(x[v], std::make_index_sequence<kLanes>());
    } else if (!(v & kApart / kLanes)) {
      const Vec first = x[v], second = x[v + kApart / kLanes];
      x[v] = first + second, x[v + kApart / kLanes] = first - second;
    }
  }
  if constexpr (2 * kApart < kSide) hadamard<2 * kApart>(x);
}

EC_INLINE Vec magnitude(Vec x) { return Vec(Bits(x) & 0x7fffffff); }

// Keeps the largest magnitude that each lane has seen.
EC_INLINE void track_peaks(const Vec* x, float* peaks) {
  Vec most = load(peaks);
  EC_EACH(v, kAcross) most = vmax(magnitude(x[v]), most);
  store(peaks, most);
}

// y += x times `weight`, in the columns from `first` to `stop`. The shapes are (rows, columns),
// (rows, depth) and (depth, columns). Each weight is read once, and in the order of memory.
EC_TARGET void add_product(const float* x, int rows, int depth, const float* weight, int columns,
                           int first, int stop, float* y) {
  constexpr int kDeep = 8;
  for (int i = 0; i < depth; i += kDeep, weight += kDeep * columns) {
    for (int row = 0; row < rows; ++row) {
      Vec inputs[kDeep];
      EC_EACH(n, kDeep) inputs[n] = splat(x[row * depth + i + n]);
      for (int at = first; at < stop; at += kLanes) {
        Vec sums = load(y + row * columns + at);
        EC_EACH(n, kDeep) sums = fma(inputs[n], load(weight + n * columns + at), sums);
        store(y + row * columns + at, sums);
      }
    }
  }
}

}  // namespace
