// The instructions that multiply int8 and int16. See simd.h for how this file is included.
//
// Whichever is used, the sums are exact. Weights have 7 bits, so a pair of products fits in 16.
// The optional ones (VNNI, sdot) are in assembly, so that one build runs with or without them.
#pragma once

#include "simd.h"

namespace {

// How a product is computed: in fp32, in int8 by pairs, or by an instruction for dot products.
enum Arithmetic { kFloats, kPairs, kDots };

constexpr Arithmetic arithmetic_for(bool int8, bool dot) {
  return !int8 ? kFloats : dot ? kDots : kPairs;
}

template <class T>
EC_INLINE T read(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

// dot4: adds to each lane the products of its four inputs and four weights.
// dot2: the same of two and two in int16. Every lane has the same inputs.
// lanes_at_least: a bit for each lane.
#if defined(__x86_64__)
constexpr int kInputZero = 128;  // the instructions take their inputs unsigned
typedef uint16_t Shorts __attribute__((vector_size(4 * kLanes)));

#if EC_LANES == 8
#define EC_X86(name) _mm256_##name
typedef __m256i Register;
EC_INLINE unsigned lanes_at_least(Vec a, float b) { return _mm256_movemask_ps(Vec(a >= b)); }
#else
#define EC_X86(name) _mm512_##name
typedef __m512i Register;
EC_INLINE unsigned lanes_at_least(Vec a, float b) {
  return _mm512_cmp_ps_mask(a, splat(b), _CMP_GE_OQ);
}
#endif

EC_INLINE Shorts pair_products(Bits inputs, Bits weights) {
  return Shorts(EC_X86(maddubs_epi16)(Register(inputs), Register(weights)));
}
EC_INLINE Ints pair_sums(Shorts a) {
  return Ints(EC_X86(madd_epi16)(Register(a), EC_X86(set1_epi16)(1)));
}

template <Arithmetic kHow>
EC_INLINE Ints dot4(Ints sums, Bits inputs, Bits weights) {
  if constexpr (kHow == kDots) {
#if EC_LANES == 16
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#elif __GNUC__ >= 11 || __clang_major__ >= 12  // older ones come with assemblers that lack it
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
#endif
  }
  sums += pair_sums(pair_products(inputs, weights));
  asm("" : "+v"(sums));  // or GCC reorders the sums until they no longer fit in registers
  return sums;
}

template <Arithmetic kHow>
EC_INLINE Ints dot2(Ints sums, Bits inputs, Bits weights) {
  if constexpr (kHow == kDots) {
#if EC_LANES == 16
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#elif __GNUC__ >= 11 || __clang_major__ >= 12
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
#endif
  }
  sums += Ints(EC_X86(madd_epi16)(Register(inputs), Register(weights)));
  asm("" : "+v"(sums));
  return sums;
}
#else
constexpr int kInputZero = 0;

EC_INLINE unsigned lanes_at_least(Vec a, float b) {
  return vaddvq_u32(uint32x4_t(a >= b) & uint32x4_t{1, 2, 4, 8});
}

template <Arithmetic kHow>
EC_INLINE Ints dot4(Ints sums, Bits inputs, Bits weights) {
  if constexpr (kHow == kDots) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums)
        : "w"(inputs), "w"(weights));
    return sums;
  }
  const auto a = int8x16_t(inputs), b = int8x16_t(weights);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
  return Ints(vpadalq_s16(int32x4_t(sums), pairs));
}

template <Arithmetic>
EC_INLINE Ints dot2(Ints sums, Bits inputs, Bits weights) {
  const auto both = int32x4_t(weights);
  const int32x4_t low = vmlal_laneq_s16(int32x4_t(sums), vmovn_s32(both), int16x8_t(inputs), 0);
  return Ints(vmlal_laneq_s16(low, vshrn_n_s32(both, 16), int16x8_t(inputs), 1));
}
#endif

}  // namespace
