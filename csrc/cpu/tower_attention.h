// One head of the tower's attention. See simd.h for how this file is included.
//
// Its products are in int16, which is twice as fast as fp32 and far finer than the int8 around it.
// Levels are as many as a sum in 32 bits allows. `store_pairs` has the order of a block's levels.
#pragma once

#include <vector>

#include "tower_ops.h"

namespace {

class Attention {
 public:
  // From `rows` queries to `tokens` keys and values.
  Attention(int rows, int tokens, int depth, bool dot)
      : queries(rows, depth),
        keys(tokens, depth),
        values(tokens, depth),
        multiply_(dot ? multiply_panel<kDots, int16_t> : multiply_panel<kPairs, int16_t>),
        rows_(rows),
        tokens_(tokens),
        depth_(depth),
        token_words_(tokens / kSide * kHalf + std::min(tokens % kSide, kHalf)),
        key_levels_(std::sqrt(kMostSum / static_cast<float>(depth))),
        share_levels_(std::min(5 * std::sqrt(kMostSum / static_cast<float>(tokens)), 32000.0f)),
        value_levels_(std::min(kMostSum / static_cast<float>(tokens) / share_levels_, 32000.0f)),
        query_pairs_(rows, depth),
        shares_(rows, tokens),
        key_pairs_(depth / 2, tokens),
        value_pairs_(token_words_, kSide),
        scores_(rows, tokens),
        factors_(rows) {}

  // From `queries`, `keys` and `values` to the blocks of `mixed` from `first` on, whose largest
  // magnitudes it notes in `peaks`.
  EC_TARGET void operator()(const Blocks<float>& mixed, int first, float* peaks) {
    const float query_step = peak_of(queries) / key_levels_, key_step = peak_of(keys) / key_levels_;
    round_queries_and_keys(1 / query_step, 1 / key_step);
    for (int at = 0; at < scores_.count; ++at)
      multiply_(query_pairs_(0), scores_.rows, depth_ / 2, key_pairs_(at), scores_(at), nullptr);
    const float softmax_scale = query_step * key_step / std::sqrt(static_cast<float>(depth_));
    const float value_step = peak_of(values) / value_levels_;
    for (int row = 0; row < rows_; ++row)
      factors_[row] =
          value_step * softmax_row(scores_, row, tokens_, softmax_scale, share_levels_, shares_);
    for (int at = 0; at < values.count; ++at) {
      round_values(at, 1 / value_step);
      multiply_(shares_(0), shares_.rows, token_words_, value_pairs_(0), mixed(first + at),
                nullptr);
      for (int row = 0; row < rows_; ++row) {
        Line line;
        scale_line(mixed(first + at, row), factors_[row], line);
        track_peaks(line, peaks + row * kLanes);
        store_line(mixed(first + at, row), line);
      }
    }
  }

  const Blocks<float> queries, keys, values;

 private:
  static constexpr int kHalf = kSide / 2;
  static constexpr float kMostSum = 2e9f;  // which leaves room for rounding

  static EC_INLINE void scale_line(const float* source, float factor, Line& x) {
    EC_EACH(v, kAcross) x[v] = load(source + v * kLanes) * factor;
  }

  static EC_INLINE float peak_of(const Blocks<float>& x) {
    Line most = {};
    for (const float *line = x(0), *stop = x(x.count - 1, x.rows - 1); line <= stop;
         line += kSide) {
      EC_EACH(v, kAcross) most[v] = vmax(magnitude(load(line + v * kLanes)), most[v]);
    }
    EC_EACH(v, kAcross) most[0] = vmax(most[v], most[0]);
    return std::max(max_lanes(most[0]), 1e-12f);
  }

  EC_INLINE void round_queries_and_keys(float query_factor, float key_factor) {
    for (int at = 0; at < keys.count; ++at) {
      Line line;
      for (int row = 0; row < rows_; ++row) {
        scale_line(queries(at, row), query_factor, line);
        store_pairs(query_pairs_(at, row), line);
      }
      for (int token = 0; token < tokens_; ++token) {
        uint32_t words[kHalf], *const column = &key_pairs_.at(at * kHalf, token);
        scale_line(keys(at, token), key_factor, line);
        store_pairs(words, line);
        EC_EACH(i, kHalf) column[i * kSide] = words[i];
      }
    }
  }

  // Tokens past the last have no share, so any value serves for them.
  EC_INLINE void round_values(int block, float factor) {
    for (int word = 0; word < token_words_; ++word) {
      const int token = word / kHalf * kSide + word % kHalf;
      Line low, high;
      scale_line(values(block, token), factor, low);
      scale_line(values(block, std::min(token + kHalf, tokens_ - 1)), factor, high);
      EC_EACH(v, kAcross) store(value_pairs_(0, word) + v * kLanes, paired(low[v], high[v]));
    }
  }

  decltype(&multiply_panel<kDots, int16_t>) const multiply_;
  const int rows_, tokens_, depth_, token_words_;
  const float key_levels_, share_levels_, value_levels_;
  const Blocks<int16_t> query_pairs_, shares_;
  const Blocks<uint32_t> key_pairs_;  // with tokens as columns
  const Blocks<float> value_pairs_, scores_;
  std::vector<float> factors_;
};

}  // namespace
