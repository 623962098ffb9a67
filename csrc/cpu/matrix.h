// Weights laid out for gemm.h, in fp32 or int8. See simd.h for how this file is included.
//
// A panel holds two vectors' worth of columns, in the order in which a product reads them.
//
// Without VNNI, x86 multiplies int8 twice as fast if sums stay in 16 bits. So a column has two
// 16-bit sums, each over half of a chunk of the depth, and both operands are scaled until each half
// has a norm of at most 181. By Cauchy-Schwarz the sum is then within 181^2 < 2^15, whatever the
// input. The other instruction sets scale alike, so that they give the same results.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "aligned.h"
#include "int_dot.h"

namespace {

using ec::allocate;
using ec::Memory;

constexpr int kPanel = 2 * kLanes;
constexpr int kLine = 4 * kPanel;  // bytes: a panel's floats at one depth, or its int8 at four
constexpr int kChunk = 128;
constexpr float kMostNorm = 177;   // rounding 64 values adds at most 4
constexpr float kMostWeight = 63;  // so that a pair of products cannot saturate
constexpr float kMostInput = 127;

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Writes x / scale + zero as bytes, and returns the scale. It is NaN if `x` is not finite.
EC_TARGET float quantize(const float* x, int depth, float most, int zero, uint8_t* levels) {
  float squares = 0, poison = 0;
  Vec peak{};
  for (int chunk = 0; chunk < depth; chunk += kChunk) {
    Total total;
    for (int i = chunk; i < std::min(chunk + kChunk, depth); i += 16) {
      EC_EACH(n, Total::kParts) {  // by a constant index, so that the parts stay in registers
        const int at = std::min(i + n * kLanes, depth);
        const Vec v = load_some(x + at, depth - at);
        total.parts[n] = fma(v, v, total.parts[n]);
        peak = vmax(vmax(v, -v), peak);
      }
    }
    float lanes[16], sums[4];
    std::memcpy(lanes, total.parts, sizeof lanes);
    fold<16, 4, false>(lanes, sums);
    squares = std::max({squares, sums[0] + sums[1], sums[2] + sums[3]});
    poison += (sums[0] + sums[1] + sums[2] + sums[3]) * 0.0f;
  }
  const float scale = std::max({std::sqrt(squares) / kMostNorm, max_lanes(peak) / most, 1e-12f});
  const float inverse = 1 / scale, shift = kRound + static_cast<float>(zero);
  for (int i = 0; i < depth; ++i) {
    const float shifted = std::fma(x[i], inverse, shift);
    uint32_t bits;
    std::memcpy(&bits, &shifted, sizeof bits);
    levels[i] = static_cast<uint8_t>(bits);
  }
  return scale + poison;
}

struct Matrix {
  // Column c is the `depth` floats at source + c * stride. `depth` is a multiple of 4.
  Matrix(const float* source, int column_count, int depth_count, size_t stride, Arithmetic how)
      : columns(column_count),
        depth(depth_count),
        panels(ceil_div(columns, kPanel)),
        arithmetic(how),
        int8(how != kFloats),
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
  const Arithmetic arithmetic;
  const bool int8;
  const size_t panel_bytes;
  const Memory<uint8_t> bytes;
  std::vector<float> scale, bias;

 private:
  // A chunk's first line is what its sums start from: it cancels kInputZero, in two halves modulo
  // 2^16, or else as one int32.
  void pack_levels(const uint8_t* levels, uint8_t* target) const {
    for (int chunk = 0; chunk < depth; chunk += kChunk) {
      const int count = std::min(kChunk, depth - chunk);
      int32_t starts[2] = {};
      for (int i = 0; i < count; ++i)
        starts[i / 2 % 2] -= kInputZero * static_cast<int8_t>(levels[chunk + i]);
      const uint32_t start = arithmetic == kDots ? starts[0] + starts[1]
                                                 : static_cast<uint32_t>(starts[1]) << 16 |
                                                       static_cast<uint16_t>(starts[0]);
      std::memcpy(target, &start, 4);
      target += kLine;
      for (int i = 0; i < count; i += 4, target += kLine)
        std::memcpy(target, levels + chunk + i, 4);
    }
  }
};

}  // namespace
