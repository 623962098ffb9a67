// The tower of ../tower.h. See simd.h for how this file is included.
#pragma once

#include <deque>
#include <mutex>

#include "isa.h"
#include "thread_pool.h"
#include "tower_head.h"
#include "tower_layers.h"

namespace {

class Tower final : public ec_tower {
 public:
  Tower(ec::TowerWeights&& weights, int threads, bool dot)
      : w_(std::move(weights)),
        threads_(threads),
        dot_(dot),
        input_depth_(w_.vocabulary ? w_.width : 3 * w_.patch * w_.patch),
        projection_(w_.vocabulary ? Blocks(w_.rotation.data(), w_.width, w_.width)
                                  : rotated(w_.patches.weight, input_depth_)),
        positions_(rotated(with_bias(w_.positions, w_.patches.bias), w_.tokens)),
        head_(w_),
        pool_(threads) {}

  int embed(const void* inputs, int count, int input_bytes, float* features, int width,
            Regions regions) override {
    const int wanted = w_.tokens * (w_.vocabulary ? int{sizeof(int32_t)} : input_depth_);
    if (count < 0 || input_bytes != wanted || width != w_.width) return EC_BAD_ARGUMENT;
    if (regions.each < 0 || (regions.each && w_.vocabulary)) return EC_BAD_ARGUMENT;
    std::unique_ptr<Pass> pass = borrow();
    for (size_t at = 0; at < static_cast<size_t>(count); ++at, features += width) {
      const unsigned char* input = static_cast<const unsigned char*>(inputs) + at * input_bytes;
      if (!w_.vocabulary) {
        embed_image(*pass, input);
        head_.pool(pass->stream, features, regions, pool_);
        regions.boxes += 4 * regions.each, regions.features += width * regions.each;
      } else if (!embed_text(*pass, reinterpret_cast<const int32_t*>(input), features)) {
        return EC_BAD_ARGUMENT;
      }
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(pass));
    return EC_OK;
  }

 private:
  using Block = ec::TowerWeights::Block;

  // The activations of one forward pass.
  struct Pass {
    Pass(const Tower& tower, const ec::TowerWeights& w, int rows)
        : tokens(rows),
          stream(rows, w.width),
          wide(rows, std::max({w.width, w.hidden, tower.input_depth_})),
          normed(rows, w.width),
          levels(rows, std::max(w.width, w.hidden)),
          peaks(rows),
          factors(rows) {
      for (int thread = 0; thread < tower.threads_; ++thread)
        workers.emplace_back(w, rows, tower.dot_);
      if (w.vocabulary && rows > 1) last_token = std::make_unique<Pass>(tower, w, 1);
    }

    const int tokens;
    Blocks<float> stream, wide;  // `wide` has the input, the heads' output or the MLP's
    Levels normed, levels;       // those two, quantized
    std::vector<float> peaks, factors;
    std::deque<LayerWorker> workers;
    std::unique_ptr<Pass> last_token;
  };

  static std::vector<float> with_bias(std::vector<float> rows, const std::vector<float>& bias) {
    for (size_t i = 0; i < rows.size() && !bias.empty(); ++i) rows[i] += bias[i % bias.size()];
    return rows;
  }

  static EC_INLINE float from_fp16(uint32_t half) {
    const uint32_t bits = (half & 0x8000) << 16 | (half & 0x7fff) << 13;
    return read<float>(&bits) * 0x1p112f;  // the two formats' exponents are this far apart
  }

  Blocks<float> rotated(const std::vector<float>& x, int rows) const {
    return multiplied({x.data(), rows, w_.width}, w_.width,
                      {w_.rotation.data(), w_.width, w_.width});
  }

  std::unique_ptr<Pass> borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Pass>(*this, w_, w_.tokens);
    std::unique_ptr<Pass> pass = std::move(idle_.back());
    idle_.pop_back();
    return pass;
  }

  void embed_image(Pass& pass, const unsigned char* pixels) {
    const int grid = w_.size / w_.patch, span = 3 * w_.patch;
    for (int y = 0; y < w_.size; ++y) {
      for (int x = 0; x < grid; ++x) {
        const int token = y / w_.patch * grid + x, first = y % w_.patch * span;
        for (int i = 0; i < span; ++i)
          pass.wide.at(token, first + i) = *pixels++ * (2.0f / 255) - 1;
      }
    }
    project_input(pass);
    for (const Block& block : w_.blocks) {
      attend(pass, block);
      finish_block(pass, block);
    }
  }

  // False if a token is not in the vocabulary, or cannot be read.
  EC_TARGET bool embed_text(Pass& pass, const int32_t* tokens, float* features) {
    std::vector<uint16_t> embedding(w_.width);
    for (int row = 0; row < w_.tokens; ++row) {
      if (tokens[row] < 0 || tokens[row] >= w_.vocabulary) return false;
      const bool repeats = row && tokens[row] == tokens[row - 1];  // as the padding does
      if (!repeats && !w_.token_embedding(tokens[row], embedding.data())) return false;
      for (int i = 0; i < w_.width; ++i) pass.wide.at(row, i) = from_fp16(embedding[i]);
    }
    project_input(pass);
    for (const Block& block : w_.blocks) {
      attend(pass, block);
      if (&block != &w_.blocks.back()) finish_block(pass, block);
    }
    // Only the last token is pooled, so after the last attention the others are dropped.
    Pass& last = pass.last_token ? *pass.last_token : pass;
    for (int i = 0; i < w_.width; ++i) {
      last.stream.at(0, i) = pass.stream.at(w_.tokens - 1, i);
      last.wide.at(0, i) = pass.wide.at(w_.tokens - 1, i);
    }
    last.peaks[0] = pass.peaks.back();
    finish_block(last, w_.blocks.back());
    head_.project(last.stream, features, pool_);
    return true;
  }

  // From `wide` to the residual stream.
  void project_input(Pass& pass) {
    pool_.run(pass.stream.count, [&](int block, int) {
      float* const target = pass.stream(block);
      multiply(pass.wide, input_depth_, projection_(block), target);
      for (int i = 0; i < w_.tokens * kSide; ++i) target[i] += positions_(block)[i];
    });
  }

  void attend(Pass& pass, const Block& block) {
    normalize(pass);
    pool_.run(w_.heads, [&](int head, int thread) {
      pass.workers[thread].attend(block, pass.normed, head, pass.wide);
    });
    gather_peaks(pass);
  }

  // All that follows attention: its output projection, and the MLP.
  void finish_block(Pass& pass, const Block& block) {
    add_to_stream(pass, block.out);
    normalize(pass);
    pool_.run(w_.hidden / kSide, [&](int panel, int thread) {
      pass.workers[thread].fc1(block.fc1, pass.normed, panel, pass.wide);
    });
    gather_peaks(pass);
    add_to_stream(pass, block.fc2);
  }

  void normalize(Pass& pass) {
    pool_.run(pass.tokens, [&](int row, int) {
      normalize_row(pass.stream, row, w_.epsilon, 1 / w_.norm_scale, pass.normed);
    });
    measure(pass.normed, w_.width);
  }

  void measure(Levels& x, int depth) {
    if (kHasShortSums && !dot_)
      pool_.run(depth / kSide, [&](int block, int) { ShortSums::measure(x, block); });
  }

  static void gather_peaks(Pass& pass) {
    std::fill(pass.peaks.begin(), pass.peaks.end(), 1e-12f);
    for (LayerWorker& worker : pass.workers) worker.merge_peaks(pass.peaks.data());
  }

  // Each row of `wide` is quantized by its own peak.
  void add_to_stream(Pass& pass, const ec::Int8Layer& layer) {
    for (int row = 0; row < pass.tokens; ++row) pass.factors[row] = 127 / pass.peaks[row];
    pool_.run(layer.depth / kSide, [&](int block, int) { round_block(pass, block); });
    measure(pass.levels, layer.depth);
    pool_.run(pass.stream.count, [&](int panel, int thread) {
      pass.workers[thread].add_to_stream(layer, pass.levels, pass.peaks.data(), panel, pass.stream);
    });
  }

  EC_TARGET void round_block(const Pass& pass, int block) const {
    const float* source = pass.wide(block);
    uint8_t* target = pass.levels(block);
    for (const float factor : pass.factors) {
      Line line;
      EC_EACH(v, kAcross) line[v] = load(source + v * kLanes) * factor;
      store_quantized(target, line);
      source += kSide, target += kSide;
    }
  }

  const ec::TowerWeights w_;
  const int threads_;
  const bool dot_;
  const int input_depth_;
  const Blocks<float> projection_, positions_;  // with the stream's rotation
  const PoolingHead head_;
  ec::ThreadPool pool_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Pass>> idle_;
};

}  // namespace
