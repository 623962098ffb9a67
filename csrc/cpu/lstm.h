// The LSTM cell between its products. See simd.h for how this file is included.
#pragma once

#include "simd.h"

namespace {

// The pointwise half of an LSTM cell, whose gates are the sum of `parts`: N vectors from element
// `at` on, each with `left` elements or a full set.
template <int N, int kParts>
EC_INLINE void update_cells(const float* const (&parts)[kParts], int width, int at, int left,
                            const float* cell, float* next_hidden, float* next_cell) {
  enum { kWrite, kForget, kNew, kRead };
  Vec gates[4][N], updated[N];
  EC_EACH(gate, 4) {
    EC_EACH(n, N) {
      const int i = gate * width + at + n * kLanes;
      gates[gate][n] = load_some(parts[0] + i, left);
      EC_EACH(part, kParts - 1) gates[gate][n] += load_some(parts[part + 1] + i, left);
    }
    gate == kNew ? tanh(gates[gate]) : sigmoid(gates[gate]);
  }
  EC_EACH(n, N) {
    updated[n] = gates[kForget][n] * load_some(cell + at + n * kLanes, left) +
                 gates[kWrite][n] * gates[kNew][n];
    store_some(next_cell + at + n * kLanes, left, updated[n]);
  }
  tanh(updated);
  EC_EACH(n, N) store_some(next_hidden + at + n * kLanes, left, gates[kRead][n] * updated[n]);
}

template <int kParts>
EC_TARGET void update_lstm(const float* const (&parts)[kParts], int width, const float* cell,
                           float* next_hidden, float* next_cell) {
  int at = 0;
  for (; at + kWays * kLanes <= width; at += kWays * kLanes)
    update_cells<kWays>(parts, width, at, kLanes, cell, next_hidden, next_cell);
  for (; at < width; at += kLanes)
    update_cells<1>(parts, width, at, width - at, cell, next_hidden, next_cell);
}

}  // namespace
