// tower_short_sums.h for inputs that follow a ReLU. See simd.h for how this file is included.
//
// They are mostly 0 and never negative, so they take all 8 bits and still seldom overflow a sum.
// The left side is laid out as (tiles, blocks, 4 rows, 32).
#pragma once

#include "tower_short_sums.h"

namespace {

#if defined(__x86_64__) && EC_LANES == 8
struct UnsignedShortSums {
  // At least a quarter of the largest squared norm of a sum's inputs in a tile's block, or else
  // UINT16_MAX.
  static EC_INLINE int measure(const uint8_t* lines) {
    const Register zero = {};
    Register squares[kShortRows];
    EC_EACH(r, kShortRows) {
      const Register x = read<Register>(lines + r * kSide);
      squares[r] = _mm256_maddubs_epi16(x, _mm256_avg_epu8(_mm256_avg_epu8(x, zero), zero));
    }
    EC_EACH(n, 2) {
      const Register a = squares[2 * n], b = squares[2 * n + 1];
      squares[n] = _mm256_adds_epu16(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    }
    const Register halves = _mm256_adds_epu16(_mm256_unpacklo_epi64(squares[0], squares[1]),
                                              _mm256_unpackhi_epi64(squares[0], squares[1]));
    const __m128i sums =
        _mm_adds_epu16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return UINT16_MAX - _mm_extract_epi16(_mm_minpos_epu16(~sums), 0);
  }

  static EC_TARGET void multiply(const uint8_t* lines, const int* measures, int tiles, int blocks,
                                 const int8_t* panel, const int* limits, float* sums) {
    static constexpr uint32_t kStarts[2 * kLanes] = {};
    constexpr int kBytes = kSide * kSide;
    const size_t pace = kBytes / (2 * tiles) + 1;
    auto fetched = reinterpret_cast<uintptr_t>(panel + blocks * kBytes);  // the next panel
    for (int tile = 0; tile < tiles; ++tile, sums += kShortRows * kSide) {
      EC_EACH(n, kShortRows * kAcross) store(sums + n * kLanes, Vec{});
      for (int block = 0; block < blocks; ++block, lines += kShortRows * kSide, ++measures) {
#pragma GCC unroll 1
        for (int half = 0; half < 2; ++half, fetched += pace) {
          const int8_t* const weights = panel + block * kBytes + half * 2 * sizeof(Vec);
          __builtin_prefetch(reinterpret_cast<const void*>(fetched), 0, 2);
          if (__builtin_expect(*measures <= limits[2 * block + half], 1)) {
            ShortSums::add_short(lines, weights, kStarts, sums + half * 2 * kLanes);
          } else {
            add_wide(lines, weights, sums + half * 2 * kLanes);
          }
        }
      }
    }
  }

 private:
  static EC_TARGET __attribute__((noinline)) void add_wide(const uint8_t* lines,
                                                           const int8_t* weights, float* sums) {
    Ints own[kShortRows][2];
    EC_EACH(r, kShortRows) EC_EACH(v, 2) own[r][v] = read<Ints>(sums + r * kSide + v * kLanes);
    EC_EACH(word, kSide / 4) {
      Bits levels[2];
      EC_EACH(v, 2) levels[v] = read<Bits>(weights + word * 4 * kSide + v * sizeof(Vec));
      EC_EACH(r, kShortRows) {
        const Bits input = Bits{} + read<uint32_t>(lines + r * kSide + 4 * word);
        EC_EACH(v, 2) own[r][v] = dot4<kPairs>(own[r][v], input, levels[v]);
      }
    }
    EC_EACH(r, kShortRows) EC_EACH(v, 2) store(sums + r * kSide + v * kLanes, Vec(own[r][v]));
  }
};
#else
struct UnsignedShortSums {
  static int measure(const uint8_t*) { return 0; }
  static void multiply(const uint8_t*, const int*, int, int, const int8_t*, const int*, float*) {}
};
#endif

}  // namespace
