// Finds a beam's likely words without computing every logit in full. Only int8 uses it.
// See simd.h for how this file is included.
//
// Logits are first estimated from h2's projection on the output weights' principal directions. What
// the projection leaves out of h2 tells how far off they may be. Words within that doubt of the
// best are then scored in full, and the others enter only the softmax's total.
#pragma once

#include <functional>

#include "advance.h"
#include "directions.h"

namespace {

class Screen {
 public:
  // The doubt is the standard deviation of an estimate's error. Above this, too few words would be
  // ruled out, and the total would be too rough.
  static constexpr float kMostDoubt = 1;

  static bool pays(int vocabulary, int width) { return vocabulary >= 1024 && width >= 128; }

  // `output` is `weight` and its bias, in int8.
  Screen(const float* weight, const Matrix& output)
      : Screen(weight, output,
               principal_directions(weight, output.columns, output.depth, rank_of(output))) {}

  EC_TARGET float doubt(const float* hidden, const float* projected) const {
    const float rest =
        dot(hidden, hidden, projection.depth) - dot(projected, projected, projection.columns);
    return std::sqrt(std::fabs(rest) * leftover_);
  }

  // `row` has h2 in int8 as its input, and the estimates as its output. Scores the special tokens,
  // and at least the `wanted` best words. Returns false if too many are in doubt.
  EC_TARGET bool shortlist(const Row& row, float doubt, int wanted, Shortlist& list) const {
    constexpr float kMargin = 3;  // in doubts
    const int vocabulary = estimate.columns;
    float* logits = row.output;
    std::fill_n(logits, EC_FIRST_WORD, -INFINITY);
    const float cut = reached_by(wanted, logits, vocabulary) - kMargin * doubt;
    for (list.count = 0; list.count < EC_FIRST_WORD; ++list.count)
      list.words[list.count] = list.count;

    Vec others{};
    for (int first = 0; first < vocabulary; first += kBlock) {
      uint64_t chosen = 0;
      EC_EACH(n, kWays) {
        const int at = first + n * kLanes, left = vocabulary - at;
        const Vec x = left >= kLanes ? load(logits + at) : load_tail(logits + at, left, -INFINITY);
        chosen |= uint64_t{lanes_at_least(x, cut)} << (n * kLanes);
        others += x >= cut ? Vec{} : rough_exp(x - cut);
      }
      for (; chosen; chosen &= chosen - 1) {
        if (list.count == Shortlist::kMost || cut == -INFINITY) return false;
        const int word = list.words[list.count++] = first + __builtin_ctzll(chosen);
        for (size_t at = 0; at < stride_; at += 64)
          __builtin_prefetch(&levels_[word * stride_ + at]);
      }
    }

    float scored[Shortlist::kMost + 1];
    for (int i = 0; i < list.count; ++i)
      scored[i] = logits[list.words[i]] = score(row, list.words[i]);
    // e^error averages e^(doubt^2 / 2).
    scored[list.count] = cut + std::log(sum_lanes(others)) + doubt * doubt / 2;
    const float highest = highest_of(scored, list.count + 1);
    list.log_total = highest + std::log(sum_of_exp(scored, list.count + 1, highest));
    return true;
  }

  Matrix projection, estimate;

 private:
  static int rank_of(const Matrix& output) { return output.depth / 16 * 4; }

  Screen(const float* weight, const Matrix& output, const std::vector<float>& directions)
      : Screen(weight, output, directions,
               times_transposed(weight, output.columns, directions.data(), rank_of(output),
                                output.depth)) {}

  Screen(const float* weight, const Matrix& output, const std::vector<float>& directions,
         const std::vector<float>& reduced)
      : projection(directions.data(), rank_of(output), output.depth, output.depth, false),
        estimate(reduced.data(), output.columns, rank_of(output), rank_of(output), true),
        output_(output),
        stride_(ceil_div(output.depth, 64) * 64),
        levels_(allocate<uint8_t>(output.columns * stride_)),
        zero_sums_(output.columns) {
    const size_t width = output.depth, words = output.columns;
    estimate.add_bias(output.bias.data());
    std::memset(levels_.get(), 0, words * stride_);
    double energy = 0;
    for (size_t word = 0; word < words; ++word) {
      quantize(weight + word * width, output.depth, kMostWeight, 0, &levels_[word * stride_]);
      for (size_t i = 0; i < width; ++i) {
        zero_sums_[word] += kInputZero * static_cast<int8_t>(levels_[word * stride_ + i]);
        energy += weight[word * width + i] * weight[word * width + i];
      }
      energy += 0 * output.bias[word];  // damage makes every doubt NaN, and so shows in full
    }
    for (const float each : reduced) energy -= each * each;
    leftover_ = static_cast<float>(std::fabs(energy) / (words * (width - rank_of(output))));
  }

  // A value that at least `wanted` of `x` reach, and seldom many more.
  static EC_INLINE float reached_by(int wanted, const float* x, int count) {
    if (wanted > kBlock) return -INFINITY;
    Vec most[kWays];
    EC_EACH(n, kWays) most[n] = splat(-INFINITY);
    for (int i = 0; i + kBlock <= count; i += kBlock) {
      EC_EACH(n, kWays) most[n] = vmax(load(x + i + n * kLanes), most[n]);
    }
    float maxima[kBlock], reached = -INFINITY;
    EC_EACH(n, kWays) store(maxima + n * kLanes, most[n]);
    for (const float each : maxima) {
      uint64_t reaching = 0;
      EC_EACH(n, kWays) reaching |= uint64_t{lanes_at_least(most[n], each)} << (n * kLanes);
      reached = std::max(reached, __builtin_popcountll(reaching) >= wanted ? each : -INFINITY);
    }
    return reached;
  }

  // e^x for x <= 0, to within 4% and without bias: x is written straight into a float's bits.
  static EC_INLINE Vec rough_exp(Vec x) {
    constexpr float kOne = 1 << 23;
    const Vec bits = vmin(vmax(x, splat(-60.0f)), Vec{}) * (kLog2e * kOne) + (127 - 0.0573f) * kOne;
    return Vec(__builtin_convertvector(bits, Ints));
  }

  // The very logit that the product with `output_` gives.
  EC_INLINE float score(const Row& row, int word) const {
    Ints sums{};
    for (size_t i = 0; i < stride_; i += sizeof(Bits)) {
      sums += pair_sums(pair_products(read<Bits>(static_cast<const uint8_t*>(row.input) + i),
                                      read<Bits>(&levels_[word * stride_ + i])));
    }
    int total = -zero_sums_[word];
    for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
    return std::fma(static_cast<float>(total) * row.scale, output_.scale[word], output_.bias[word]);
  }

  const Matrix& output_;
  const size_t stride_;           // whole cache lines, padded with zeros
  const Memory<uint8_t> levels_;  // the output weights, a word at a time
  std::vector<int> zero_sums_;    // what kInputZero adds to each word's sum
  float leftover_ = 0;            // a weight's mean square outside the principal directions
};

}  // namespace
