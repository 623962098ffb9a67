// The tower's int8 products on AVX2 without VNNI. See simd.h for how this file is included.
//
// Widening each pair of products to 32 bits takes a second multiplication. Here a block's products
// are added up modulo 2^16 instead, 16 to a sum, and widened once. By Cauchy-Schwarz that is exact
// if the norms of the inputs and the weights multiply to less than 2^15. Where they do not, which
// is seldom, the block is summed in 32 bits. So the results are those of `multiply_panel`.
#pragma once

#include <vector>

#include "tower_gemm.h"

namespace {

constexpr int kShortRows = 4;

constexpr int tiles_of(int rows) { return (rows + kShortRows - 1) / kShortRows; }
constexpr int top_of(int tile, int rows) { return std::min(tile * kShortRows, rows - kShortRows); }

// Quantized rows: the left side of an int8 product.
struct Levels : Blocks<uint8_t> {
  Levels(int least_rows, int columns)
      : Blocks(least_rows, columns), squares(tiles_of(rows) * count) {}

  std::vector<int> squares;  // (tiles, blocks): the largest squared norm of a sum's inputs
};

#if defined(__x86_64__) && EC_LANES == 8
constexpr bool kHasShortSums = true;

class ShortSums {
 public:
  explicit ShortSums(int most_depth) : terms_(most_depth / kSide) {}

  // To be called once a block of `x` is written.
  static EC_TARGET void measure(Levels& x, int block) {
    for (int tile = 0; tile < tiles_of(x.rows); ++tile) {
      float most = 0;
      EC_EACH(r, kShortRows) {
        const Shorts pairs = read<Shorts>(x(block, top_of(tile, x.rows) + r));
        const Shorts low = (pairs & 255) - kInputZero, high = (pairs >> 8) - kInputZero;
        const Bits squares = Bits(low * low + high * high);
        const Vec first[] = {__builtin_convertvector(Ints(squares & 0xffff), Vec)};
        const Vec second[] = {__builtin_convertvector(Ints(squares >> 16), Vec)};
        most = std::max({most, sum_of(first), sum_of(second)});
      }
      x.squares[tile * x.count + block] = static_cast<int>(most);
    }
  }

  // As `multiply_panel`, but with kInputZero already taken off the inputs.
  EC_TARGET void operator()(const Levels& x, int depth, const int8_t* panel, float* sums,
                            const int8_t* ahead) {
    const int blocks = depth / kSide, tiles = tiles_of(x.rows);
    for (int block = 0; block < blocks; ++block) prepare(panel + block * kBytes, terms_[block]);
    const size_t pace = kBytes / (2 * tiles) + 1, stride = x(1) - x(0);
    auto fetched = reinterpret_cast<uintptr_t>(ahead);
    for (int tile = 0; tile < tiles; ++tile) {
      const int top = top_of(tile, x.rows), *const squares = &x.squares[tile * x.count];
      float* const target = sums + top * kSide;
      EC_EACH(n, kShortRows * kAcross) store(target + n * kLanes, Vec{});
      const uint8_t* lines = x(0, top);
      for (int block = 0; block < blocks; ++block, lines += stride) {
        const int8_t* const weights = panel + block * kBytes;
        const auto later = reinterpret_cast<uintptr_t>(lines) + 2 * stride;
        EC_EACH(n, 2) __builtin_prefetch(reinterpret_cast<void*>(later + 64 * n));
        if (__builtin_expect(squares[block] > terms_[block].most_squares, 0)) {
          add_wide(lines, weights, target);
          continue;
        }
#pragma GCC unroll 1
        for (int v = 0; v < kAcross; v += 2, fetched += pace) {
          __builtin_prefetch(reinterpret_cast<const void*>(fetched), 0, 2);
          add_short(lines, weights + v * sizeof(Vec), terms_[block].starts + v * kLanes,
                    target + v * kLanes);
        }
      }
    }
  }

  // Adds a tile's block times half of a panel's.
  static EC_INLINE void add_short(const uint8_t* lines, const int8_t* weights,
                                  const uint32_t* starts, float* sums) {
    Shorts own[kShortRows][2];
    EC_EACH(r, kShortRows) EC_EACH(v, 2) own[r][v] = read<Shorts>(starts + v * kLanes);
    EC_EACH(word, kWords) {
      Bits levels[2];
      EC_EACH(v, 2) levels[v] = read<Bits>(weights + word * kLineBytes + v * sizeof(Vec));
      EC_EACH(r, kShortRows) {
        const Bits input = Bits{} + read<uint32_t>(lines + r * kSide + 4 * word);
        Shorts pairs[2] = {pair_products(input, levels[0]), pair_products(input, levels[1])};
        // These fix the order, or GCC moves the sums out of the registers.
        asm volatile("" : "+x"(pairs[0]), "+x"(pairs[1]));
        EC_EACH(v, 2) own[r][v] += pairs[v];
        asm volatile("" : "+x"(own[r][0]), "+x"(own[r][1]));
      }
    }
    EC_EACH(r, kShortRows)
    EC_EACH(v, 2) add_to(sums + r * kSide + v * kLanes, pair_sums(own[r][v]));
  }

 private:
  static constexpr int kWords = kSide / 4, kLineBytes = 4 * kSide, kBytes = kSide * kSide;

  struct Terms {
    uint32_t starts[kSide];  // two for each column, which cancel kInputZero
    int most_squares;        // of inputs that cannot overflow with these weights
  };

  static EC_INLINE Bits zeros() { return Bits{} + 0x01010101u * kInputZero; }

  static EC_INLINE void prepare(const int8_t* weights, Terms& terms) {
    Shorts most = {};
    EC_EACH(v, kAcross) {
      Shorts start = {}, squares = {};  // 16 squares of 7 bits fit
      EC_EACH(word, kWords) {
        const Bits levels = read<Bits>(weights + word * kLineBytes + v * sizeof(Vec));
        const Bits sizes = Bits(_mm256_abs_epi8(Register(levels)));
        start -= pair_products(zeros(), levels);
        squares += pair_products(sizes, sizes);
      }
      std::memcpy(terms.starts + v * kLanes, &start, sizeof start);
      most = squares > most ? squares : most;
    }
    int largest = 1;
    EC_EACH(lane, 2 * kLanes) largest = std::max<int>(largest, most[lane]);
    terms.most_squares = INT16_MAX * INT16_MAX / largest;
  }

  static EC_INLINE void add_to(float* sums, Ints more) {
    store(sums, Vec(read<Ints>(sums) + more));
  }

  static EC_TARGET __attribute__((noinline)) void add_wide(const uint8_t* lines,
                                                           const int8_t* weights, float* sums) {
    for (int v = 0; v < kAcross; ++v) {
      Ints own[kShortRows] = {}, offset = {};
      for (int word = 0; word < kWords; ++word) {
        const Bits levels = read<Bits>(weights + word * kLineBytes + v * sizeof(Vec));
        offset = dot4<kPairs>(offset, zeros(), levels);
        EC_EACH(r, kShortRows) {
          own[r] =
              dot4<kPairs>(own[r], Bits{} + read<uint32_t>(lines + r * kSide + 4 * word), levels);
        }
      }
      EC_EACH(r, kShortRows) add_to(sums + r * kSide + v * kLanes, own[r] - offset);
    }
  }

  std::vector<Terms> terms_;
};
#else
constexpr bool kHasShortSums = false;

struct ShortSums {
  explicit ShortSums(int) {}
  static void measure(Levels&, int) {}
  void operator()(const Levels&, int, const int8_t*, float*, const int8_t*) {}
};
#endif

}  // namespace
