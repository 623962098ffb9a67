// The layers of ../encoder.h, on one thread. See simd.h for how this file is included.
#pragma once

#include "../encoder.h"
#include "advance.h"
#include "attend.h"
#include "evidence.h"
#include "pca.h"

namespace {

using Floats = std::vector<float>;

class Linear {
 public:
  Linear(const ec_layer& layer, int outputs, int inputs, Arithmetic how)
      : matrix_(layer.weight, outputs, inputs, inputs, how) {
    matrix_.add_bias(layer.bias);
  }

  void operator()(const float* x, size_t count, float* y) const {
    const size_t depth = matrix_.depth;
    std::vector<uint8_t> levels(matrix_.int8 ? count * depth : 0);
    std::vector<Row> rows(count);
    for (size_t at = 0; at < count; ++at) {
      rows[at] = {x + at * depth, 1, y + at * matrix_.columns};
      if (!matrix_.int8) continue;
      uint8_t* own = &levels[at * depth];
      rows[at].scale = quantize(x + at * depth, matrix_.depth, kMostInput, kInputZero, own);
      rows[at].input = own;
    }
    Gemm{matrix_, rows.data(), count}.run_all();
  }

  Floats operator()(const float* x, size_t count) const {
    Floats y(count * matrix_.columns);
    (*this)(x, count, y.data());
    return y;
  }

 private:
  Matrix matrix_;
};

// NaN stays, so that damaged weights show.
EC_TARGET void relu(float* x, size_t count) {
  for (size_t i = 0; i < count; ++i) x[i] = x[i] < 0 ? 0 : x[i];
}

EC_TARGET void l2_normalize(float* rows, size_t count, int width) {
  for (float* row = rows; row < rows + count * width; row += width) {
    const float scale = 1 / std::sqrt(dot(row, row, width) + 1e-12f * width);
    for (int i = 0; i < width; ++i) row[i] *= scale;
  }
}

// Returns the highest score.
EC_TARGET float softmax(float* scores, int count) {
  const float highest = highest_of(scores, count);
  Total total;
  for (int i = 0; i < count; i += kLanes) {
    Vec term[] = {load_some(scores + i, count - i) - highest};
    exp_nonpositive(term);
    store_some(scores + i, count - i, term[0]);
    total[i] += load_some(scores + i, count - i);
  }
  const float scale = 1 / total.sum();
  for (int i = 0; i < count; ++i) scores[i] *= scale;
  return highest;
}

EC_INLINE float logistic(float x) {
  Vec lanes[] = {splat(x)};
  sigmoid(lanes);
  return lanes[0][0];
}

// Adds `count` rows, `stride` apart and each times its weight, to the `width` floats of `sum`.
template <int N = kWays>
EC_TARGET void add_weighted(const float* rows, size_t stride, const float* weights, int count,
                            int width, float* sum) {
  int i = 0;
  for (; N == 1 ? i < width : i + N * kLanes <= width; i += N * kLanes) {
    const int left = N == 1 ? width - i : kLanes;
    Vec sums[N];
    EC_EACH(n, N) sums[n] = load_some(sum + i + n * kLanes, left);
    for (int at = 0; at < count; ++at) {
      const float* row = rows + at * stride + i;
      EC_EACH(n, N) sums[n] = fma(splat(weights[at]), load_some(row + n * kLanes, left), sums[n]);
    }
    EC_EACH(n, N) store_some(sum + i + n * kLanes, left, sums[n]);
  }
  if (i < width) add_weighted<1>(rows + i, stride, weights, count, width - i, sum + i);
}

struct KeyValues {
  const float *keys, *values;  // (count, width)
  int count, width;
};

// Adds to `mixed` one head's attention, over the `depth` columns from `first`. Returns its highest
// score. `scores` has room for a row each.
EC_TARGET float attend_head(const float* query, float scale, const KeyValues& over, int first,
                            int depth, float* scores, float* mixed) {
  const size_t width = over.width;
  for (int at = 0; at < over.count; ++at)
    scores[at] = scale * dot(query + first, over.keys + at * width + first, depth);
  const float highest = softmax(scores, over.count);
  add_weighted(over.values + first, width, scores, over.count, depth, mixed + first);
  return highest;
}

struct AddAndNorm {
  AddAndNorm(const ec_layer& layer, int width)
      : gain(layer.weight, layer.weight + width), bias(layer.bias, layer.bias + width) {}

  // y = LayerNorm(x + branch). It overwrites `branch`, and `y` may be `x`.
  EC_TARGET void operator()(const float* x, float* branch, size_t count, float* y) const {
    const int width = static_cast<int>(gain.size());
    for (size_t at = 0; at < count; ++at, x += width, branch += width, y += width) {
      for (int i = 0; i < width; ++i) branch[i] += x[i];
      standardize(branch, width, y);
      for (int i = 0; i < width; ++i) y[i] = y[i] * gain[i] + bias[i];
    }
  }

  const Floats gain, bias;
};

// The block of training/models/isab.py. Its caller applies `key` and `value`.
struct Mab {
  Mab(const ec_mab_weights& w, int width, Arithmetic how)
      : query(w.query, width, width, how),
        key(w.key, width, width, how),
        value(w.value, width, width, how),
        merge(w.merge, width, width, how),
        ffn_in(w.ffn_in, width, width, how),
        ffn_out(w.ffn_out, width, width, how),
        attention_norm(w.attention_norm, width),
        ffn_norm(w.ffn_norm, width) {}

  // In place.
  void operator()(float* x, size_t count, const KeyValues& over) const {
    const int depth = over.width / EC_ATTENTION_HEADS;
    const float scale = 1 / std::sqrt(static_cast<float>(depth));
    Floats branch = query(x, count), mixed(branch.size()), scores(over.count);
    for (size_t row = 0; row < branch.size(); row += over.width) {
      for (int first = 0; first < over.width; first += depth)
        attend_head(&branch[row], scale, over, first, depth, scores.data(), &mixed[row]);
    }
    merge(mixed.data(), count, branch.data());
    attention_norm(x, branch.data(), count, x);
    ffn_in(x, count, mixed.data());
    relu(mixed.data(), mixed.size());
    ffn_out(mixed.data(), count, branch.data());
    ffn_norm(x, branch.data(), count, x);
  }

  const Linear query, key, value, merge, ffn_in, ffn_out;
  const AddAndNorm attention_norm, ffn_norm;
};

}  // namespace
