// Products of scattered rows with a Matrix. See simd.h for how this file is included.
// Each result is summed in the order of the depth, so it does not depend on the other rows.
#pragma once

#include "matrix.h"

namespace {

struct Row {
  const void* input;  // floats, or bytes from `quantize`
  float scale;        // of those bytes
  float* output;
};

constexpr int kTileRows = 5;
constexpr size_t kBlockBytes = 64 << 10;  // of weights, which stay in L2 while all rows pass

// While one block is multiplied, the next is fetched from memory at an even pace.
struct Prefetch {
  uintptr_t address, stride;
  EC_INLINE void next() {
    for (int at = 0; at < kLine; at += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(address + at), 0, 2);
    address += stride;
  }
};

#define EC_EACH_SUM EC_EACH(r, R) EC_EACH(v, 2)

template <int R>
EC_INLINE void sum_floats(const uint8_t* line, int depth, const Row* rows, Prefetch& ahead,
                          Vec (&sums)[R][2]) {
  EC_EACH_SUM sums[r][v] = Vec{};
#pragma GCC unroll 2
  for (int64_t i = 0; i < depth; ++i, line += kLine) {
    const Vec weights[2] = {read<Vec>(line), read<Vec>(line + kLine / 2)};
    EC_EACH_SUM {
      const Vec input = splat(static_cast<const float*>(rows[r].input)[i]);
      sums[r][v] = fma(input, weights[v], sums[r][v]);
    }
    ahead.next();
  }
}

// Takes a total through one chunk of the depth.
template <Arithmetic kHow>
struct ChunkSum {
  EC_INLINE void begin(Ints total, Ints start) { sum = total + start; }
  EC_INLINE void add(Bits inputs, Bits weights) { sum = dot4<kHow>(sum, inputs, weights); }
  EC_INLINE void end(Ints& total) const { total = sum; }

  Ints sum;
};

#if defined(__x86_64__)
template <>
struct ChunkSum<kPairs> {
  EC_INLINE void begin(Ints, Ints start) { halves = Shorts(start); }
  EC_INLINE void add(Bits inputs, Bits weights) { halves += pair_products(inputs, weights); }
  EC_INLINE void end(Ints& total) const { total += pair_sums(halves); }

  Shorts halves;
};
#endif

template <int R, Arithmetic kHow>
EC_INLINE void sum_bytes(const uint8_t* line, int depth, const Row* rows, Prefetch& ahead,
                         Vec (&sums)[R][2]) {
  Ints totals[R][2];
  EC_EACH_SUM totals[r][v] = Ints{};
  for (int64_t chunk = 0; chunk < depth; chunk += kChunk) {
    ChunkSum<kHow> own[R][2];
    EC_EACH_SUM own[r][v].begin(totals[r][v], read<Ints>(line + v * kLine / 2));
    line += kLine;
    const int64_t stop = std::min<int64_t>(chunk + kChunk, depth);
    for (int64_t i = chunk; i < stop; i += 4, line += kLine) {
      const Bits weights[2] = {read<Bits>(line), read<Bits>(line + kLine / 2)};
      EC_EACH_SUM {
        const Bits input = Bits{} + read<uint32_t>(static_cast<const uint8_t*>(rows[r].input) + i);
        own[r][v].add(input, weights[v]);
      }
      ahead.next();
    }
    EC_EACH_SUM own[r][v].end(totals[r][v]);
  }
  EC_EACH_SUM sums[r][v] = __builtin_convertvector(totals[r][v], Vec) * rows[r].scale;
}

// `count` <= R rows times the panels from `first` to `stop`.
template <Arithmetic kHow, int R = kTileRows>
EC_TARGET void multiply_tile(const Matrix& m, int first, int stop, const Row* rows, int count,
                             Prefetch ahead) {
  constexpr bool kInt8 = kHow != kFloats;
  if constexpr (R > 1) {
    if (count < R) return multiply_tile<kHow, R - 1>(m, first, stop, rows, count, ahead);
  }
  for (int panel = first; panel < stop; ++panel) {
    Vec sums[R][2];
    if constexpr (kInt8) {
      sum_bytes<R, kHow>(&m.bytes[panel * m.panel_bytes], m.depth, rows, ahead, sums);
    } else {
      sum_floats<R>(&m.bytes[panel * m.panel_bytes], m.depth, rows, ahead, sums);
    }
    const int column = panel * kPanel, left = m.columns - column;
    const float *bias = &m.bias[column], *scale = &m.scale[column];
    EC_EACH_SUM {
      const Vec offset = load(bias + v * kLanes);
      sums[r][v] = kInt8 ? fma(sums[r][v], load(scale + v * kLanes), offset) : sums[r][v] + offset;
    }
    if (left >= kPanel) {
      EC_EACH_SUM store(rows[r].output + column + v * kLanes, sums[r][v]);
    } else {
      float last[R][kPanel];
      EC_EACH_SUM store(last[r] + v * kLanes, sums[r][v]);
      for (int r = 0; r < R; ++r) std::copy_n(last[r], left, rows[r].output + column);
    }
  }
}

// Each row's output = its input times the matrix, plus the bias. A task is a block of columns.
struct Gemm {
  const Matrix& matrix;
  const Row* rows;
  size_t count;

  // Blocks of nearly equal size, and the same number for each thread.
  int tasks(int threads) const {
    const size_t blocks = matrix.panels * matrix.panel_bytes / kBlockBytes + 1;
    return count ? std::min(ceil_div(static_cast<int>(blocks), threads) * threads, matrix.panels)
                 : 0;
  }

  void run_all() const {
    for (int task = 0, all = tasks(1); task < all; ++task) run(task, all);
  }

  void run(int task, int tasks) const {
    const int first = static_cast<int>(int64_t{matrix.panels} * task / tasks);
    const int stop = static_cast<int>(int64_t{matrix.panels} * (task + 1) / tasks);
    const size_t tiles = ceil_div(static_cast<int>(count), kTileRows);
    const size_t lines = (stop - first) * matrix.panel_bytes / kLine;
    const auto following =
        reinterpret_cast<uintptr_t>(matrix.bytes.get()) + stop * matrix.panel_bytes;
    const auto multiply = matrix.arithmetic == kDots ? multiply_tile<kDots>
                          : matrix.int8              ? multiply_tile<kPairs>
                                                     : multiply_tile<kFloats>;
    for (size_t tile = 0; tile < tiles; ++tile) {
      const size_t top = count * tile / tiles, bottom = count * (tile + 1) / tiles;
      const Prefetch ahead{following + lines * kLine * tile / tiles, (kLine + tiles - 1) / tiles};
      multiply(matrix, first, stop, &rows[top], static_cast<int>(bottom - top), ahead);
    }
  }
};

}  // namespace
