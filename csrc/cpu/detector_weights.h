// The weights of ../detector.h, read from its graph and laid out alike for every instruction set.
#pragma once

#include "tower_weights.h"

namespace ec {

// Its inputs and outputs are levels from 0 to 255, and its scales are in units of the output's.
struct Convolution {
  int kernel, stride;
  int zero;         // the input's level that stands for 0, and pads it
  Int8Layer layer;  // each row of the kernel starts a block of its depth
  Memory<int8_t> levels;
  // (panels, blocks, halves): the most that a sum's inputs may measure, for it to fit in 16 bits
  std::vector<int> limits;
};

// A linear layer in int16. A panel's word holds the depths i and i + 16 of a block.
struct Int16Layer {
  int depth, columns;  // the columns are filled up to whole panels
  Memory<int16_t> levels;
  std::vector<float> scale, bias;

  const int16_t* panel(int index) const {
    return &levels[static_cast<size_t>(index) * kSide * depth];
  }
};

struct DetectorWeights {
  struct Bottleneck {
    Convolution reduce, middle, expand;
    // Of the block's input, which is added. If empty, `expand` projects it instead, as more depth.
    std::vector<float> shortcut_scale;
  };
  struct AttentionLayer {
    Int16Layer query, key, value, out;
    FloatLayer norm;
  };
  struct Layer {
    AttentionLayer self, cross;  // only the decoder has the second
    Int16Layer fc1, fc2;
    FloatLayer norm;
  };

  int size, cells, queries, width, heads, hidden, classes;
  float epsilon;
  Convolution stem;
  std::vector<Bottleneck> blocks;
  Int16Layer projection;
  std::vector<float> cell_positions, query_positions;
  std::vector<Layer> encoder, decoder;
  FloatLayer last_norm;
  Int16Layer classifier, box[3];
};

// Throws BadModel if a tensor is missing or does not fit. Nothing if the graph is in fp32, or the
// kernel cannot take its widths.
std::optional<DetectorWeights> read_detector(const char* graph);

}  // namespace ec
