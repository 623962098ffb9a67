// SigLIP's two pooling heads, from the rotated residual stream. See simd.h for how this file is
// included.
//
// The rotation commutes with layer norm, so it is undone for each head's mixture of the tokens,
// and not for every token.
#pragma once

#include <vector>

#include "tower_ops.h"

namespace {

class PoolingHead {
 public:
  explicit PoolingHead(const ec::TowerWeights& weights)
      : w_(weights),
        unrotation_(w_.unrotation.data(), w_.width, w_.width),
        probe_(rotated_probe()) {}

  // From a text tower's last token, which it overwrites.
  EC_TARGET void project(const Blocks<float>& token, float* features) const {
    normalize_row(token, 0, w_.epsilon, 1, token);
    const Floats normed = scaled(multiplied(token, w_.width, unrotation_), 0, 1, w_.last_norm);
    write_normalized(applied(w_.head_out, normed), features);
  }

  // Attention pooling over an image tower's `stream`, which it overwrites.
  EC_TARGET void pool(const Blocks<float>& stream, float* features) const {
    const int width = w_.width;
    Floats x = applied(w_.head_out, values(stream));
    const Blocks<float> row(x.data(), 1, width);
    normalize_row(row, 0, w_.epsilon, 1, row);
    Floats hidden = applied(w_.head_fc1, scaled(row, 0, 1, w_.head_norm));
    for (int at = 0; at < w_.hidden; at += kSide) {
      Line line;
      load_line(&hidden[at], line);
      gelu(line);
      store_line(&hidden[at], line);
    }
    const Floats change = applied(w_.head_fc2, hidden);
    for (int i = 0; i < width; ++i) x[i] += change[i];
    write_normalized(x, features);
  }

 private:
  using Floats = std::vector<float>;

  static void write_normalized(const Floats& x, float* features) {
    double squares = 0;
    for (const float each : x) squares += double{each} * each;
    for (const float each : x) *features++ = static_cast<float>(each / std::sqrt(squares));
  }

  // The last norm's shift adds the same to every token's score, so only its gain matters here.
  Blocks<float> rotated_probe() const {
    if (w_.vocabulary) return {0, kSide};
    const Blocks<float> gained(w_.probe.data(), w_.width, w_.heads);
    for (int i = 0; i < w_.width; ++i) {
      for (int head = 0; head < w_.heads; ++head) gained.at(i, head) *= w_.last_norm.weight[i];
    }
    return multiplied(unrotation_, w_.width, gained);
  }

  static Floats applied(const ec::FloatLayer& layer, const Floats& x) {
    Floats y = layer.bias;
    add_product(x.data(), static_cast<int>(x.size()), layer.weight.data(),
                static_cast<int>(y.size()), y.data());
    return y;
  }

  // A normalized row, times `factor`, with a norm's gain and shift.
  static Floats scaled(const Blocks<float>& x, int row, float factor, const ec::FloatLayer& norm) {
    Floats y = norm.bias;
    for (int i = 0; i < x.count * kSide; ++i) y[i] += x.at(row, i) * factor * norm.weight[i];
    return y;
  }

  EC_TARGET Floats values(const Blocks<float>& stream) const {
    const int width = w_.width, depth = width / w_.heads;
    for (int row = 0; row < w_.tokens; ++row) normalize_row(stream, row, w_.epsilon, 1, stream);
    const Blocks<float> scores = multiplied(stream, width, probe_);
    const Blocks<float> shares(w_.heads, w_.tokens);
    float factors[kSide];
    for (int head = 0; head < w_.heads; ++head) {
      for (int row = 0; row < w_.tokens; ++row) shares.at(head, row) = scores.at(row, head);
      factors[head] = softmax_row(shares, head, w_.tokens, 1, 1, shares);
    }
    const Blocks<float> mixed =
        multiplied(multiplied(shares, w_.tokens, stream), width, unrotation_);
    Floats y = w_.head_value.bias;
    for (int head = 0; head < w_.heads; ++head) {
      add_product(scaled(mixed, head, factors[head], w_.last_norm).data(), width,
                  &w_.head_value.weight[static_cast<size_t>(head) * width * depth], depth,
                  &y[head * depth]);
    }
    return y;
  }

  const ec::TowerWeights& w_;
  const Blocks<float> unrotation_, probe_;
};

}  // namespace
