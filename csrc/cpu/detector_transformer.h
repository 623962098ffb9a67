// The detector's transformer and heads. See simd.h for how this file is included.
//
// Its products are in int16. A row of inputs and a column of weights are each scaled to a length
// of at most 2^15, so by Cauchy-Schwarz no level overflows 16 bits, and no sum 32.
#pragma once

#include "detector_resnet.h"
#include "tower_attention.h"

namespace {

// Rows in int16: the left side of a product.
class RoundedRows {
 public:
  RoundedRows(int rows, int most_depth) : pairs_(rows, most_depth), steps_(pairs_.rows) {}

  // Takes a row of `x`, plus that of `positions` if there are any.
  EC_TARGET void round(const Blocks<float>& x, const Blocks<float>* positions, int row, int depth) {
    Line line, squares = {};
    for (int block = 0; block < depth / kSide; ++block) {
      load_sum(x, positions, block, row, line);
      EC_EACH(v, kAcross) squares[v] = fma(line[v], line[v], squares[v]);
    }
    steps_[row] = std::max(std::sqrt(sum_of(squares)), 1e-12f) / 32000;
    const float factor = 1 / steps_[row];
    for (int block = 0; block < depth / kSide; ++block) {
      load_sum(x, positions, block, row, line);
      EC_EACH(v, kAcross) line[v] *= factor;
      store_pairs(pairs_(block, row), line);
    }
  }

  // Writes a panel of the layer's outputs to `block`, none of them below `least`.
  EC_TARGET void project(const ec::Int16Layer& layer, int panel, bool dot, float* block,
                         float least = -INFINITY) const {
    (dot ? multiply_panel<kDots, int16_t>
         : multiply_panel<kPairs, int16_t>)(pairs_(0), pairs_.rows, layer.depth / 2,
                                            layer.panel(panel), block, layer.panel(panel + 1));
    Line scale, bias;
    load_line(&layer.scale[panel * kSide], scale);
    load_line(&layer.bias[panel * kSide], bias);
    for (const float step : steps_) {
      EC_EACH(v, kAcross) {
        const Vec y = fma(load(block + v * kLanes), scale[v] * step, bias[v]);
        store(block + v * kLanes, vmax(splat(least), y));
      }
      block += kSide;
    }
  }

 private:
  static EC_INLINE void load_sum(const Blocks<float>& x, const Blocks<float>* more, int block,
                                 int row, Line& line) {
    load_line(x(block, row), line);
    if (more) EC_EACH(v, kAcross) line[v] += load((*more)(block, row) + v * kLanes);
  }

  const Blocks<int16_t> pairs_;
  std::vector<float> steps_;
};

// The activations of one forward pass.
class Transformer {
 public:
  Transformer(const ec::DetectorWeights& w, ec::ThreadPool& pool, int threads, bool dot)
      : w_(w),
        pool_(pool),
        dot_(dot),
        cells_(w, w.cell_positions, std::max({w.width, w.hidden, w.projection.depth})),
        queries_(w, w.query_positions, std::max(w.width, w.hidden)),
        logits_(w.queries, w.classes + 1) {
    for (int thread = 0; thread < threads; ++thread) {
      const int depth = w.width / w.heads;
      encoding_.emplace_back(w.cells, w.cells, depth, dot);
      decoding_.emplace_back(w.queries, w.queries, depth, dot);
      crossing_.emplace_back(w.queries, w.cells, depth, dot);
      peaks_.emplace_back(std::max(w.cells, w.queries) * kLanes);
    }
  }

  void operator()(const FeatureMap& map, float* detections, float* classes) {
    pool_.run(w_.cells, [&](int cell, int) { widen(map, cell); });
    apply(cells_, w_.projection, cells_.wide, cells_.x);
    for (const ec::DetectorWeights::Layer& layer : w_.encoder) {
      attend(layer.self, cells_, cells_, encoding_);
      feed_forward(layer, cells_);
    }
    round_for_attention(cells_);
    std::fill_n(queries_.x(0), queries_.x.rows * w_.width, 0.0f);
    for (const ec::DetectorWeights::Layer& layer : w_.decoder) {
      attend(layer.self, queries_, queries_, decoding_);
      attend(layer.cross, queries_, cells_, crossing_);
      feed_forward(layer, queries_);
    }
    for (int row = 0; row < w_.queries; ++row) normalize(queries_.x, row, w_.last_norm);
    apply(queries_, w_.classifier, queries_.x, logits_);
    apply(queries_, w_.box[0], queries_.x, queries_.wide, 0);
    apply(queries_, w_.box[1], queries_.wide, queries_.x, 0);
    apply(queries_, w_.box[2], queries_.x, queries_.wide);
    for (int row = 0; row < w_.queries; ++row) write(row, detections + 5 * row, classes + row);
  }

 private:
  struct Tokens {
    Tokens(const ec::DetectorWeights& w, const std::vector<float>& table, int widest)
        : count(static_cast<int>(table.size()) / w.width),
          positions(table.data(), count, w.width),
          x(count, w.width),
          change(count, w.width),
          wide(count, widest),
          plain(count, widest),
          placed(count, w.width) {}

    const int count;
    const Blocks<float> positions, x, change, wide;
    RoundedRows plain, placed;  // without and with the positions
  };

  EC_TARGET void widen(const FeatureMap& map, int cell) {
    for (int block = 0; block < map.channels / kSide; ++block) {
      Line line;
      load_levels(map.at(cell) + block * kSide, line);
      store_line(cells_.wide(block, cell), line);
    }
  }

  void apply(Tokens& own, const ec::Int16Layer& layer, const Blocks<float>& x,
             const Blocks<float>& y, float least = -INFINITY) {
    pool_.run(own.count, [&](int row, int) { own.plain.round(x, nullptr, row, layer.depth); });
    pool_.run(layer.columns / kSide,
              [&](int panel, int) { own.plain.project(layer, panel, dot_, y(panel), least); });
  }

  void round_for_attention(Tokens& own) {
    pool_.run(own.count, [&](int row, int) {
      own.plain.round(own.x, nullptr, row, w_.width);
      own.placed.round(own.x, &own.positions, row, w_.width);
    });
  }

  // `source` is `own`, or has been rounded.
  void attend(const ec::DetectorWeights::AttentionLayer& layer, Tokens& own, const Tokens& source,
              std::deque<Attention>& workers) {
    round_for_attention(own);
    pool_.run(w_.heads, [&](int head, int thread) {
      Attention& attention = workers[thread];
      const int blocks = attention.keys.count, first = head * blocks;
      for (int at = 0; at < blocks; ++at) {
        own.placed.project(layer.query, first + at, dot_, attention.queries(at));
        source.placed.project(layer.key, first + at, dot_, attention.keys(at));
        source.plain.project(layer.value, first + at, dot_, attention.values(at));
      }
      attention(own.wide, first, peaks_[thread].data());
    });
    add_and_normalize(own, layer.out, layer.norm);
  }

  void feed_forward(const ec::DetectorWeights::Layer& layer, Tokens& own) {
    apply(own, layer.fc1, own.x, own.wide, 0);
    add_and_normalize(own, layer.fc2, layer.norm);
  }

  // The layer's input is `wide`.
  void add_and_normalize(Tokens& own, const ec::Int16Layer& layer, const ec::FloatLayer& norm) {
    apply(own, layer, own.wide, own.change);
    pool_.run(own.count, [&](int row, int) { normalize(own.x, row, norm, &own.change); });
  }

  EC_TARGET void normalize(const Blocks<float>& x, int row, const ec::FloatLayer& norm,
                           const Blocks<float>* added = nullptr) const {
    for (int at = 0; added && at < w_.width; at += kLanes)
      store(&x.at(row, at), load(&x.at(row, at)) + load(&added->at(row, at)));
    normalize_row(x, row, w_.epsilon, 1, x);
    for (int at = 0; at < w_.width; at += kLanes) {
      store(&x.at(row, at),
            fma(load(&x.at(row, at)), load(&norm.weight[at]), load(&norm.bias[at])));
    }
  }

  EC_TARGET void write(int row, float* detection, float* label) const {
    int best = 0;  // the last class is "no object"
    for (int at = 1; at < w_.classes; ++at) {
      if (logits_.at(row, at) > logits_.at(row, best)) best = at;
    }
    const float factor = softmax_row(logits_, row, w_.classes + 1, 1, 1, logits_);
    detection[4] = std::min(logits_.at(row, best) * factor, 1.0f);
    *label = static_cast<float>(best);
    Vec centred[] = {load(queries_.wide(0, row))};
    sigmoid(centred);
    for (int axis = 0; axis < 2; ++axis) {
      const float middle = centred[0][axis], half = centred[0][axis + 2] / 2;
      detection[axis] = std::max(middle - half, 0.0f);
      detection[axis + 2] = std::min(middle + half, 1.0f);
    }
  }

  const ec::DetectorWeights& w_;
  ec::ThreadPool& pool_;
  const bool dot_;
  Tokens cells_, queries_;
  const Blocks<float> logits_;
  std::deque<Attention> encoding_, decoding_, crossing_;  // one for each thread
  std::vector<std::vector<float>> peaks_;                 // which attention notes, unread here
};

}  // namespace
