// The weights of ../tower.h, read from its graph and laid out alike for every instruction set.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "aligned.h"

namespace ec {

// The columns in a panel of weights, and in a block of rows.
constexpr int kSide = 32;

// A linear layer in int8. `levels` are quantized values. A panel holds four depths of each of its
// columns, then the next four.
struct Int8Layer {
  int depth, columns;
  const int8_t* levels;
  std::vector<int32_t> totals;     // of each column's levels
  std::vector<float> scale, bias;  // `scale` includes the input's

  const int8_t* panel(int index) const {
    return levels + static_cast<size_t>(index) * kSide * depth;
  }
};

struct FloatLayer {
  std::vector<float> weight, bias;  // (in, out) and (out)
};

struct TowerWeights {
  struct Block {
    Int8Layer query, key, value, out, fc1, fc2;
  };

  int tokens, width, heads, hidden;
  int size = 0, patch = 0;    // of an image tower
  int vocabulary = 0;         // of a text tower
  float epsilon, norm_scale;  // of the layer norms, and the quantization scale of their output
  FloatLayer patches;
  // Reads a token's row in fp16, or returns false. The table stays in its file, since loading
  // all of it would take a fifth of the wait for a first query.
  std::function<bool(int token, uint16_t* row)> token_embedding;
  std::vector<float> positions, rotation, unrotation;
  Memory<int8_t> levels;  // of every block, in the order of their use
  std::vector<Block> blocks;
  FloatLayer last_norm, head_out;  // a norm's weight is its gain
  // An image tower's attention pooling.
  std::vector<float> probe;
  FloatLayer head_value, head_norm, head_fc1, head_fc2;
};

// Throws BadModel if a tensor is missing or does not fit. Nothing if the kernel cannot take its
// widths.
std::optional<TowerWeights> read_tower(const char* graph, int threads);

}  // namespace ec
