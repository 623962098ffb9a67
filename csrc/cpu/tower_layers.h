// One thread's share of the tower's layers: a panel of a product, or a head of attention. Each is
// finished while it is still in the cache. See simd.h for how this file is included.
#pragma once

#include "tower_attention.h"
#include "tower_short_sums.h"

namespace {

class LayerWorker {
 public:
  LayerWorker(const ec::TowerWeights& w, int tokens, bool dot)
      : multiply_(dot ? multiply_panel<kDots, uint8_t> : multiply_panel<kPairs, uint8_t>),
        in_short_sums_(kHasShortSums && !dot),
        short_sums_(std::max(w.width, w.hidden)),
        tokens_(tokens),
        sums_(tokens_, kSide),
        attention_(tokens_, tokens_, w.width / w.heads, dot),
        peaks_(sums_.rows * kLanes) {}

  // Writes the head's columns of `mixed`.
  EC_TARGET void attend(const ec::TowerWeights::Block& layers, const Levels& x, int head,
                        const Blocks<float>& mixed) {
    const int blocks = attention_.keys.count, first = head * blocks;
    for (int at = 0, panel = first; at < blocks; ++at, ++panel) {
      project(layers.query, x, panel, attention_.queries(at), layers.key.panel(panel));
      project(layers.key, x, panel, attention_.keys(at), layers.value.panel(panel));
      const bool last = panel + 1 == x.count;
      project(layers.value, x, panel, attention_.values(at),
              last ? layers.out.levels : layers.query.panel(panel + 1));
    }
    attention_(mixed, first, peaks_.data());
  }

  // Writes a block of `hidden`: GELU, and then the rotation.
  EC_TARGET void fc1(const ec::Int8Layer& layer, const Levels& x, int panel,
                     const Blocks<float>& hidden) {
    const Columns columns = product(layer, x, panel, layer.panel(panel + 1));
    constexpr int kRows = std::max(kWays / kAcross, 1);
    for (int top = 0; top < tokens_; top += kRows) {
      const int row = std::min(top, sums_.rows - kRows);
      Vec lines[kRows * kAcross];
      EC_EACH(n, kRows * kAcross) lines[n] = columns(sums_(0, row + n / kAcross), n % kAcross);
      gelu(lines);
      EC_EACH(n, kRows * kAcross) lines[n] *= 0.176776695f;  // one over the square root of 32
      EC_EACH(r, kRows) hadamard(lines + r * kAcross);
      EC_EACH(r, kRows) track_peaks(lines + r * kAcross, &peaks_[(row + r) * kLanes]);
      EC_EACH(n, kRows * kAcross) store(hidden(panel, row) + n * kLanes, lines[n]);
    }
  }

  // Adds to a block of `stream`. Each row of `x` is in units of its peak.
  EC_TARGET void add_to_stream(const ec::Int8Layer& layer, const Levels& x, const float* peaks,
                               int panel, const Blocks<float>& stream) {
    const Columns columns = product(layer, x, panel, layer.panel(panel + 1));
    for (int row = 0; row < tokens_; ++row) {
      float* const target = stream(panel, row);
      EC_EACH(v, kAcross) {
        store(target + v * kLanes,
              load(target + v * kLanes) + columns(sums_(0, row), v, peaks[row]));
      }
    }
  }

  // Raises each row's peak to the largest magnitude that it has written since the last call.
  EC_TARGET void merge_peaks(float* peaks) {
    for (int row = 0; row < tokens_; ++row)
      peaks[row] = std::max(peaks[row], max_lanes(load(&peaks_[row * kLanes])));
    std::fill(peaks_.begin(), peaks_.end(), 0.0f);
  }

 private:
  // Turns a panel's sums into floats.
  struct Columns {
    EC_INLINE Vec operator()(const float* sums, int v, float unit = 1) const {
      const Ints exact = read<Ints>(sums + v * kLanes) - zeros[v];
      return fma(__builtin_convertvector(exact, Vec), scale[v] * unit, bias[v]);
    }

    Ints zeros[kAcross];
    Line scale, bias;
  };

  EC_INLINE Columns product(const ec::Int8Layer& layer, const Levels& x, int panel,
                            const int8_t* ahead) {
    Columns columns = {};
    if (in_short_sums_) {
      short_sums_(x, layer.depth, layer.panel(panel), sums_(0), ahead);
    } else {
      multiply_(x(0), x.rows, layer.depth / 4, layer.panel(panel), sums_(0), ahead);
      EC_EACH(v, kAcross) {
        columns.zeros[v] = read<Ints>(&layer.totals[panel * kSide + v * kLanes]) * kInputZero;
      }
    }
    load_line(&layer.scale[panel * kSide], columns.scale);
    load_line(&layer.bias[panel * kSide], columns.bias);
    return columns;
  }

  EC_TARGET void project(const ec::Int8Layer& layer, const Levels& x, int panel, float* block,
                         const int8_t* ahead) {
    const Columns columns = product(layer, x, panel, ahead);
    for (int row = 0; row < tokens_; ++row) {
      EC_EACH(v, kAcross) store(block + row * kSide + v * kLanes, columns(sums_(0, row), v));
    }
  }

  decltype(&multiply_panel<kDots, uint8_t>) const multiply_;
  const bool in_short_sums_;
  ShortSums short_sums_;
  const int tokens_;
  const Blocks<float> sums_;
  Attention attention_;
  std::vector<float> peaks_;  // (rows, lanes)
};

}  // namespace
