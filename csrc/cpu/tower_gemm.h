// Products of many rows at once, for the tower. See simd.h for how this file is included.
#pragma once

#include "int_dot.h"
#include "tower_weights.h"

namespace {

using ec::kSide;
constexpr int kAcross = kSide / kLanes;  // vectors
constexpr int kMostTileRows = 14;

// A matrix as (columns / 32, rows, 32), so that a tile's rows lie together. In floats, a block is
// also a panel: the right side of a product, with a row for each depth.
template <class T>
class Blocks {
 public:
  // Zeros, with at least a tile's rows.
  Blocks(int least_rows, int columns)
      : rows(std::max(least_rows, kMostTileRows)),
        count((columns + kSide - 1) / kSide),
        values_(ec::allocate<T>(size())) {
    std::fill_n(values_.get(), size(), T{});
  }

  Blocks(const T* row_major, int source_rows, int columns) : Blocks(source_rows, columns) {
    for (int row = 0; row < source_rows; ++row) {
      for (int first = 0; first < columns; first += kSide) {
        std::copy_n(row_major + static_cast<size_t>(row) * columns + first,
                    std::min(kSide, columns - first), (*this)(first / kSide, row));
      }
    }
  }

  T* operator()(int block, int row = 0) const {
    return &values_[(static_cast<size_t>(block) * rows + row) * kSide];
  }
  T& at(int row, int column) const { return (*this)(column / kSide, row)[column % kSide]; }

  const int rows, count;

 private:
  size_t size() const { return static_cast<size_t>(count) * rows * kSide; }

  ec::Memory<T> values_;
};

// The sums that stay in registers. SigLIP's 196 tokens are 14 times 14.
template <Arithmetic kHow>
constexpr int kTall = kLanes == 16 ? (kHow == kPairs ? 7 : 14) : (kHow == kPairs ? 4 : 6);
constexpr int kWide = kLanes == 4 ? 4 : 2;

// (rows, 32) `sums` = the blocks at `left` times a panel, to a depth of so many words of four
// bytes. Those of int8 stay int32. Meanwhile any panel at `ahead` is fetched from memory.
template <Arithmetic kHow, class T>
EC_TARGET void multiply_panel(const T* left, int rows, int words, const void* panel, float* sums,
                              const void* ahead) {
  constexpr int R = kTall<kHow>, V = kWide;
  constexpr int kWords = kSide * sizeof(T) / 4, kLineBytes = 4 * kSide;
  const int tiles = (rows + R - 1) / R;
  const size_t pace = kWords * kLineBytes / (tiles * kAcross / V) + 1;
  auto fetched = reinterpret_cast<uintptr_t>(ahead);
  for (int tile = 0; tile < tiles; ++tile) {
    const int top = std::min(tile * R, rows - R);  // the last tile may repeat some rows
    for (int part = 0; part < kLineBytes; part += V * sizeof(Vec)) {
      std::conditional_t<kHow == kFloats, Vec, Ints> own[R][V];
      EC_EACH(r, R) EC_EACH(v, V) own[r][v] = decltype(+own[0][0]){};
      const char* line = static_cast<const char*>(panel) + part;
      const char* block = reinterpret_cast<const char*>(left) + top * 4 * kWords;
      for (int done = 0; done < words; done += kWords, fetched += pace) {
        const char* word = block + static_cast<size_t>(done) * rows * 4;
        if (sizeof(T) == 1 || (sizeof(T) == 2 && ahead)) {
          EC_EACH(n, 2) __builtin_prefetch(reinterpret_cast<const void*>(fetched + 64 * n), 0, 2);
        }
        if constexpr (kLanes < 16) {  // so short a tile's rows are too few for the CPU to foresee
          const auto later = reinterpret_cast<uintptr_t>(word) + 2 * rows * 4 * kWords;
          EC_EACH(n, R * kWords / 16) __builtin_prefetch(reinterpret_cast<void*>(later + 64 * n));
        }
        const char* const stop = word + 4 * std::min(kWords, words - done);
        for (; word < stop; word += 4, line += kLineBytes) {
          Bits weights[V];
          EC_EACH(v, V) weights[v] = read<Bits>(line + v * sizeof(Vec));
          EC_EACH(r, R) {
            if constexpr (kHow == kFloats) {
              const Vec input = splat(read<float>(word + r * 4 * kWords));
              EC_EACH(v, V) own[r][v] = fma(input, Vec(weights[v]), own[r][v]);
            } else {
              const Bits input = Bits{} + read<uint32_t>(word + r * 4 * kWords);
              EC_EACH(v, V) {
                own[r][v] = sizeof(T) == 1 ? dot4<kHow>(own[r][v], input, weights[v])
                                           : dot2<kHow>(own[r][v], input, weights[v]);
              }
            }
          }
        }
      }
      float* const target = sums + top * kSide + part / 4;
      EC_EACH(r, R) EC_EACH(v, V) {
        store(target + r * kSide + v * kLanes,
              sizeof(T) == 2 ? __builtin_convertvector(own[r][v], Vec) : Vec(own[r][v]));
      }
    }
  }
}

// `product` = `depth` columns of `left` times a panel of floats.
EC_TARGET void multiply(const Blocks<float>& left, int depth, const float* panel, float* product) {
  multiply_panel<kFloats>(left(0), left.rows, depth, panel, product, nullptr);
}

Blocks<float> multiplied(const Blocks<float>& left, int depth, const Blocks<float>& right) {
  Blocks<float> product(left.rows, right.count * kSide);
  for (int block = 0; block < right.count; ++block)
    multiply(left, depth, right(block), product(block));
  return product;
}

}  // namespace
