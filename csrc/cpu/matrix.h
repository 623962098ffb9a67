// Weights laid out for product.h, in fp32 or int8. See simd.h for how this file is included.
//
// A panel holds two vectors' worth of columns, in the order in which a product reads them.
//
// In int8, AVX2 multiplies twice as fast if sums stay in 16 bits. So a column has two 16-bit sums,
// each over half of a chunk of the depth, and both operands are scaled until each half has a norm
// of at most 181. By Cauchy-Schwarz the sum is then within 181^2 < 2^15, whatever the input.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "simd.h"

namespace {

constexpr int kPanel = 2 * kLanes;
constexpr int kLine = 4 * kPanel;  // bytes: a panel's floats at one depth, or its int8 at four
constexpr int kChunk = 128;
constexpr float kMostNorm = 177;   // rounding 64 values adds at most 4
constexpr float kMostWeight = 63;  // so that a pair of products cannot saturate
constexpr float kMostInput = 127;
constexpr int kInputZero = 128;  // the instruction takes its inputs unsigned

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

template <class T>
using Memory = std::unique_ptr<T[], decltype(&std::free)>;

// Every step reads all the weights, which in small pages are more than the TLB holds.
template <class T>
Memory<T> allocate(size_t count) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t bytes = count * sizeof(T);
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes < kHugePage ? 64 : kHugePage, bytes)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<T*>(memory), std::free};
}

// Writes x / scale + zero as bytes, and returns the scale. It is NaN if `x` is not finite.
EC_TARGET float quantize(const float* x, int depth, float most, int zero, uint8_t* levels) {
  float squares = 0;
  Vec peak{}, poison{};
  for (int chunk = 0; chunk < depth; chunk += kChunk) {
    Vec sum{};
    for (int i = chunk; i < std::min(chunk + kChunk, depth); i += kLanes) {
      const Vec v = load_some(x + i, depth - i);
      sum += v * v;
      peak = vmax(vmax(v, -v), peak);
    }
    float halves[2] = {};
    for (int lane = 0; lane < kLanes; ++lane) halves[lane / 2 % 2] += sum[lane];
    squares = std::max({squares, halves[0], halves[1]});
    poison += sum * 0.0f;
  }
  const float scale = std::max({std::sqrt(squares) / kMostNorm, max_lanes(peak) / most, 1e-12f});
  const float inverse = 1 / scale, shift = kRound + static_cast<float>(zero);
  for (int i = 0; i < depth; ++i) {
    const float shifted = x[i] * inverse + shift;
    uint32_t bits;
    std::memcpy(&bits, &shifted, sizeof bits);
    levels[i] = static_cast<uint8_t>(bits);
  }
  return scale + sum_lanes(poison);
}

struct Matrix {
  // Column c is the `depth` floats at source + c * stride. `depth` is a multiple of 4.
  Matrix(const float* source, int column_count, int depth_count, size_t stride, bool in_int8)
      : columns(column_count),
        depth(depth_count),
        panels(ceil_div(columns, kPanel)),
        int8(in_int8),
        panel_bytes(size_t{kLine} * (int8 ? depth / 4 + ceil_div(depth, kChunk) : depth)),
        bytes(allocate<uint8_t>(panels * panel_bytes)),
        scale(panels * kPanel),
        bias(panels * kPanel) {
    std::memset(&bytes[(panels - 1) * panel_bytes], 0, panel_bytes);
    std::vector<uint8_t> levels(depth);
    for (int column = 0; column < columns; ++column) {
      const float* weights = source + column * stride;
      uint8_t* target = &bytes[column / kPanel * panel_bytes + column % kPanel * 4];
      if (int8) {
        scale[column] = quantize(weights, depth, kMostWeight, 0, levels.data());
        pack_levels(levels.data(), target);
      } else {
        for (int i = 0; i < depth; ++i) std::memcpy(target + size_t{kLine} * i, weights + i, 4);
      }
    }
  }

  void add_bias(const float* values) {
    for (int column = 0; column < columns; ++column) bias[column] += values[column];
  }

  const int columns, depth, panels;
  const bool int8;
  const size_t panel_bytes;
  const Memory<uint8_t> bytes;
  std::vector<float> scale, bias;

 private:
  // A chunk's first line is what its sums start from: it cancels kInputZero, modulo 2^16.
  void pack_levels(const uint8_t* levels, uint8_t* target) const {
    for (int chunk = 0; chunk < depth; chunk += kChunk) {
      const int count = std::min(kChunk, depth - chunk);
      uint16_t start[2] = {};
      for (int i = 0; i < count; ++i)
        start[i / 2 % 2] -= kInputZero * static_cast<int8_t>(levels[chunk + i]);
      std::memcpy(target, start, 4);
      target += kLine;
      for (int i = 0; i < count; i += 4, target += kLine)
        std::memcpy(target, levels + chunk + i, 4);
    }
  }
};

}  // namespace
