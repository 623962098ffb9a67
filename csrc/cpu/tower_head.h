// SigLIP's two pooling heads, from the rotated residual stream. See simd.h for how this file is
// included.
//
// The rotation commutes with layer norm, so it is undone for each head's mixture of the tokens,
// and not for every token.
#pragma once

#include <vector>

#include "isa.h"
#include "thread_pool.h"
#include "tower_ops.h"

namespace {

class PoolingHead {
 public:
  explicit PoolingHead(const ec::TowerWeights& weights)
      : w_(weights),
        unrotation_(w_.unrotation.data(), w_.width, w_.width),
        probe_(rotated_probe()) {}

  // From a text tower's last token, which it overwrites.
  EC_TARGET void project(const Blocks<float>& token, float* features, ec::ThreadPool& pool) const {
    normalize_row(token, 0, w_.epsilon, 1, token);
    const Floats normed = scaled(multiplied(token, w_.width, unrotation_), 0, 1, w_.last_norm);
    write_normalized(applied(w_.head_out, normed, w_.width, pool), 0, features);
  }

  // Attention pooling over an image tower's `stream`, which it overwrites. A region takes the mean
  // of the patches under its box in place of the attention's mixtures.
  EC_TARGET void pool(const Blocks<float>& stream, float* features,
                      const ec_tower::Regions& regions, ec::ThreadPool& pool) const {
    const int width = w_.width, rows = 1 + regions.each;
    Floats x = applied(w_.head_out, values(stream, regions, pool), width, pool), normed;
    const Blocks<float> plain(x.data(), rows, width);
    for (int row = 0; row < rows; ++row) {
      normalize_row(plain, row, w_.epsilon, 1, plain);
      append(normed, scaled(plain, row, 1, w_.head_norm));
    }
    Floats hidden = applied(w_.head_fc1, normed, width, pool);
    for (size_t at = 0; at < hidden.size(); at += kSide) {
      Line line;
      load_line(&hidden[at], line);
      gelu(line);
      store_line(&hidden[at], line);
    }
    const Floats change = applied(w_.head_fc2, hidden, w_.hidden, pool);
    for (size_t i = 0; i < x.size(); ++i) x[i] += change[i];
    write_normalized(x, 0, features);
    for (int at = 0; at < regions.each; ++at)
      write_normalized(x, 1 + at, regions.features + at * width);
  }

 private:
  using Floats = std::vector<float>;

  static void append(Floats& rows, const Floats& row) {
    rows.insert(rows.end(), row.begin(), row.end());
  }

  void write_normalized(const Floats& rows, int row, float* features) const {
    const float* const x = &rows[row * w_.width];
    double squares = 0;
    for (int i = 0; i < w_.width; ++i) squares += double{x[i]} * x[i];
    for (int i = 0; i < w_.width; ++i) features[i] = static_cast<float>(x[i] / std::sqrt(squares));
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

  // A layer over the rows of `x`, each of `depth`.
  static Floats applied(const ec::FloatLayer& layer, const Floats& x, int depth,
                        ec::ThreadPool& pool) {
    constexpr int kShare = 384;  // columns, whose weights and sums stay in the first cache
    const int rows = static_cast<int>(x.size()) / depth;
    const int columns = static_cast<int>(layer.bias.size());
    Floats y;
    for (int row = 0; row < rows; ++row) append(y, layer.bias);
    pool.run((columns + kShare - 1) / kShare, [&](int part, int) {
      add_product(x.data(), rows, depth, layer.weight.data(), columns, part * kShare,
                  std::min((part + 1) * kShare, columns), y.data());
    });
    return y;
  }

  // A normalized row, times `factor`, with a norm's gain and shift.
  static Floats scaled(const Blocks<float>& x, int row, float factor, const ec::FloatLayer& norm) {
    Floats y = norm.bias;
    for (int i = 0; i < x.count * kSide; ++i) y[i] += x.at(row, i) * factor * norm.weight[i];
    return y;
  }

  // Writes each patch's area under a box into a row of `shares`. Returns one over their sum.
  float cover(const float* box, const Blocks<float>& shares, int row) const {
    const int grid = w_.size / w_.patch;
    const auto extent = [&](int axis, int at) {
      constexpr float kMargin = 1e-4f;  // gives a box without area the patch that it lies in
      const float low = std::max(box[axis] - kMargin, static_cast<float>(at) / grid);
      const float high = std::min(box[axis + 2] + kMargin, static_cast<float>(at + 1) / grid);
      return std::max(high - low, 0.0f);
    };
    float total = 0;
    for (int token = 0; token < w_.tokens; ++token)
      total += shares.at(row, token) = extent(0, token % grid) * extent(1, token / grid);
    return 1 / total;
  }

  // The attention's output: a row for the picture, and one for each region.
  EC_TARGET Floats values(const Blocks<float>& stream, const ec_tower::Regions& regions,
                          ec::ThreadPool& pool) const {
    const int width = w_.width, heads = w_.heads, depth = width / heads, rows = 1 + regions.each;
    for (int row = 0; row < w_.tokens; ++row) normalize_row(stream, row, w_.epsilon, 1, stream);
    const Blocks<float> scores = multiplied(stream, width, probe_);
    const Blocks<float> shares(heads + regions.each, w_.tokens);
    Floats factors;
    for (int head = 0; head < heads; ++head) {
      for (int row = 0; row < w_.tokens; ++row) shares.at(head, row) = scores.at(row, head);
      factors.push_back(softmax_row(shares, head, w_.tokens, 1, 1, shares));
    }
    for (int at = 0; at < regions.each; ++at)
      factors.push_back(cover(regions.boxes + 4 * at, shares, heads + at));
    const Blocks<float> mixed =
        multiplied(multiplied(shares, w_.tokens, stream), width, unrotation_);
    Floats means, y(rows * width);
    for (int row = heads; row < heads + regions.each; ++row)
      append(means, scaled(mixed, row, factors[row], w_.last_norm));
    std::vector<Floats> inputs(heads), outputs(heads);
    for (int head = 0; head < heads; ++head) {
      append(inputs[head] = scaled(mixed, head, factors[head], w_.last_norm), means);
      outputs[head].resize(rows * depth);
    }
    pool.run(heads, [&](int head, int) {
      float* const own = outputs[head].data();
      for (int row = 0; row < rows; ++row)
        std::copy_n(&w_.head_value.bias[head * depth], depth, own + row * depth);
      add_product(inputs[head].data(), rows, width, &w_.head_value.weight[head * width * depth],
                  depth, 0, depth, own);
      for (int row = 0; row < rows; ++row)
        std::copy_n(own + row * depth, depth, &y[row * width + head * depth]);
    });
    return y;
  }

  const ec::TowerWeights& w_;
  const Blocks<float> unrotation_, probe_;
};

}  // namespace
