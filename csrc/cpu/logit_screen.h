// Finds a beam's likely words without computing every logit in full. Only int8 uses it.
// See simd.h for how this file is included.
//
// Logits are first estimated from h2's projection on the output weights' principal directions. What
// the projection leaves out of h2 tells how far off they may be. Words within a few sigma of the
// best are then scored in full, and the others enter only the softmax's total.
#pragma once

#include "advance.h"
#include "evidence.h"
#include "pca.h"

namespace {

class LogitScreen {
 public:
  static bool is_worthwhile(int vocabulary, int width) {
    return vocabulary >= 1024 && width >= 128 && width <= 2 * kMostRank;
  }

  // `sigma` is the standard deviation of an estimate's error. With more than this, too few words
  // would be ruled out, and the total would be too rough.
  static bool takes(float sigma) { return sigma <= 0.9f; }

  // `output` is `weight` and its bias, in int8.
  LogitScreen(const float* weight, const Matrix& output)
      : LogitScreen(weight, output,
                    principal_directions(weight, output.columns, output.depth, rank_of(output))) {}

  // Trained weights lie mostly in a few directions. With others, estimates tell no words apart.
  bool tells_words_apart() const { return kept_ >= 0.6f; }

  // From h2 in int8 to `rank` floats.
  void project(const Row* rows, size_t count) const { Gemm{projection_, rows, count}.run_all(); }

  EC_TARGET float sigma(const float* hidden, const float* projected) const {
    const float whole = dot(hidden, hidden, projection_.depth);
    const float rest = std::fabs(whole - dot(projected, projected, rank));
    return std::sqrt(rest * leftover_ + whole * rounding_);
  }

  // From those floats to the estimates, which take `room` floats. It overwrites the rows' inputs.
  void estimate(Row* rows, size_t count) const {
    uint8_t levels[EC_MAX_BEAMS][kMostRank];
    for (size_t i = 0; i < count; ++i) {
      rows[i].scale = quantize(static_cast<const float*>(rows[i].input), rank, kMostInput,
                               kInputZero, levels[i]);
      rows[i].input = levels[i];
    }
    Gemm{reduced_, rows, count}.run_all();
  }
  size_t room() const { return ceil_div(reduced_.columns, 64) * 64; }

  // Scores the special tokens, and at least the `wanted` best words, for a `row` of h2 in int8.
  // Returns false if too many could be among them. `word_bias` is null, or is added to every logit.
  EC_TARGET bool shortlist(const Row& row, float* estimates, const float* word_bias, float sigma,
                           int wanted, Shortlist& list) const {
    constexpr float kMargin = 5;  // in sigmas
    const int padded = static_cast<int>(room());
    if (word_bias) add_word_bias(word_bias, reduced_.columns, estimates);
    std::fill_n(estimates, EC_FIRST_WORD, -INFINITY);
    std::fill(estimates + reduced_.columns, estimates + padded, -INFINITY);
    const float cut = reached_by(wanted, estimates, padded) - kMargin * sigma;
    if (cut == -INFINITY) return false;

    // One pass without branches notes the blocks that have words at the cut or above, and sums
    // e^(estimate - cut), in which those words count as if they were at the cut.
    int firsts[Shortlist::kMost], blocks = 0;
    uint64_t chosen[Shortlist::kMost];
    Total total;
    for (int first = 0; first < padded && blocks < Shortlist::kMost; first += kBlock) {
      uint64_t mask = 0;
      EC_EACH(n, kWays) {
        const Vec x = load(estimates + first + n * kLanes);
        mask |= uint64_t{lanes_at_least(x, cut)} << (n * kLanes);
        total[n * kLanes] += rough_exp(x - cut);
      }
      firsts[blocks] = first, chosen[blocks] = mask;
      blocks += mask != 0;
    }

    int count = 0;
    for (; count < EC_FIRST_WORD; ++count) list.words[count] = count;
    for (int block = 0; block < blocks; ++block) {
      for (uint64_t mask = chosen[block]; mask; mask &= mask - 1) {
        if (count == Shortlist::kMost - 1) return false;
        const int word = list.words[count++] = firsts[block] + __builtin_ctzll(mask);
        __builtin_prefetch(&terms_[word]);
        for (size_t at = 0; at < stride_; at += 64)
          __builtin_prefetch(&levels_[word * stride_ + at]);
      }
    }
    for (int i = 0; i < count; ++i) list.logits[i] = score(row, list.words[i]);
    for (int i = 0; word_bias && i < count; ++i) list.logits[i] += word_bias[list.words[i]];

    // The others count as one more word. e^error averages e^(sigma^2 / 2).
    const float all = total.sum();
    const float rest = std::max(all - (count - EC_FIRST_WORD) * rough_exp(Vec{})[0], 0.0f);
    list.logits[count] = cut + std::log(rest) + sigma * sigma / 2;
    const float highest = highest_of(list.logits, count + 1);
    list.log_total = highest + std::log(sum_of_exp(list.logits, count + 1, highest));
    list.count = count;
    return true;
  }

  const int rank;

 private:
  static constexpr int kMostRank = 512;
  static int rank_of(const Matrix& output) { return output.depth / 32 * 12; }

  LogitScreen(const float* weight, const Matrix& output, const std::vector<float>& directions)
      : LogitScreen(weight, output, directions,
                    times_transposed(weight, output.columns, directions.data(), rank_of(output),
                                     output.depth)) {}

  LogitScreen(const float* weight, const Matrix& output, const std::vector<float>& directions,
              const std::vector<float>& reduced)
      : rank(rank_of(output)),
        projection_(directions.data(), rank, output.depth, output.depth, output.arithmetic),
        reduced_(reduced.data(), output.columns, rank, rank, output.arithmetic),
        stride_(ceil_div(output.depth, 64) * 64),
        levels_(allocate<uint8_t>(output.columns * stride_)),
        terms_(output.columns) {
    const size_t width = output.depth, words = output.columns;
    reduced_.add_bias(output.bias.data());
    std::memset(levels_.get(), 0, words * stride_);
    double energy = 0;
    for (size_t word = 0; word < words; ++word) {
      quantize(weight + word * width, output.depth, kMostWeight, 0, &levels_[word * stride_]);
      for (size_t i = 0; i < width; ++i) {
        terms_[word].zero_sum += kInputZero * static_cast<int8_t>(levels_[word * stride_ + i]);
        energy += weight[word * width + i] * weight[word * width + i];
      }
      terms_[word].scale = output.scale[word], terms_[word].bias = output.bias[word];
      energy += 0 * output.bias[word];  // damage makes `kept_` NaN, and so shows in full
    }
    rounding_ = static_cast<float>(1e-3 * energy / (words * width));
    const double whole = energy;
    for (const float each : reduced) energy -= each * each;
    kept_ = static_cast<float>(1 - energy / whole);
    leftover_ = static_cast<float>(std::fabs(energy) / (words * (width - rank)));
  }

  // A value that at least `wanted` of `x` reach, and seldom many more.
  static EC_INLINE float reached_by(int wanted, const float* x, int count) {
    constexpr int kGroups = 32, N = kGroups / kLanes;
    if (wanted > kGroups) return -INFINITY;
    Vec most[N];
    EC_EACH(n, N) most[n] = splat(-INFINITY);
    for (int i = 0; i < count; i += kGroups) {
      EC_EACH(n, N) most[n] = vmax(load(x + i + n * kLanes), most[n]);
    }
    float maxima[kGroups], reached = -INFINITY;
    EC_EACH(n, N) store(maxima + n * kLanes, most[n]);
    for (const float each : maxima) {
      uint64_t reaching = 0;
      EC_EACH(n, N) reaching |= uint64_t{lanes_at_least(most[n], each)} << (n * kLanes);
      reached = std::max(reached, __builtin_popcountll(reaching) >= wanted ? each : -INFINITY);
    }
    return reached;
  }

  // e^min(x, 0), to within 4% and without bias: x is written straight into a float's bits.
  static EC_INLINE Vec rough_exp(Vec x) {
    constexpr float kOne = 1 << 23;
    const Vec bits = fma(vmin(vmax(x, splat(-60.0f)), Vec{}), splat(kLog2e * kOne),
                         splat((127 - 0.0573f) * kOne));
    return Vec(__builtin_convertvector(bits, Ints));
  }

  // The very logit that the product with `output` gives.
  EC_INLINE float score(const Row& row, int word) const {
    Ints sums{};
    for (size_t line = 0; line < stride_; line += 64) EC_EACH(part, 16 / kLanes) {
        const size_t i = line + part * sizeof(Bits);
        sums = dot4<kPairs>(sums, read<Bits>(static_cast<const uint8_t*>(row.input) + i),
                            read<Bits>(&levels_[word * stride_ + i]));
      }
    int total = -terms_[word].zero_sum;
    int32_t lanes[kLanes];
    std::memcpy(lanes, &sums, sizeof sums);
#pragma GCC unroll 1  // left as a loop, it is vectorized
    for (const int32_t lane : lanes) total += lane;
    return std::fma(static_cast<float>(total) * row.scale, terms_[word].scale, terms_[word].bias);
  }

  struct Terms {
    float scale, bias;
    int zero_sum;  // what kInputZero adds to the word's sum
  };

  Matrix projection_, reduced_;
  const size_t stride_;           // whole cache lines, padded with zeros
  const Memory<uint8_t> levels_;  // the output weights, a word at a time
  std::vector<Terms> terms_;
  float kept_ = 0;      // the principal directions' share of the weights' energy
  float leftover_ = 0;  // a weight's mean square outside the principal directions
  float rounding_ = 0;  // the share of its whole mean square that int8 gets wrong
};

}  // namespace
