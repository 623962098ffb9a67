// The evidence head of training/models/captioner.py, on either side of its product.
// See simd.h for how this file is included.
#pragma once

#include "simd.h"

namespace {

// LayerNorm with neither gain nor bias.
EC_TARGET void standardize(const float* x, int width, float* y) {
  Total sum, squares;
  for (int i = 0; i < width; i += kLanes) sum[i] += load_some(x + i, width - i);
  const float mean = sum.sum() / width;
  for (int i = 0; i < width; i += kLanes) {
    store_some(y + i, width - i, load_some(x + i, width - i) - mean);
    const Vec centred = load_some(y + i, width - i);
    squares[i] = fma(centred, centred, squares[i]);
  }
  const float scale = 1 / std::sqrt(squares.sum() / width + 1e-5f);
  for (int i = 0; i < width; ++i) y[i] *= scale;
}

// Turns evidence z into the word bias z + penalty * min(z, 0). Returns whether all of it is finite.
EC_TARGET bool penalize(float* z, int words, float penalty) {
  Vec poison[1] = {};
  for (int i = 0; i < words; i += kLanes) {
    const Vec evidence = load_some(z + i, words - i);
    const Vec bias = fma(splat(penalty), vmin(evidence, Vec{}), evidence);
    store_some(z + i, words - i, bias);
    poison[0] += bias * 0.0f;
  }
  return sum_of(poison) == 0;
}

EC_TARGET void add_word_bias(const float* bias, int words, float* logits) {
  for (int i = 0; i < words; ++i) logits[i] += bias[i];
}

}  // namespace
