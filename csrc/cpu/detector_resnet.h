// The detector's ResNet in int8. See simd.h for how this file is included.
//
// A task gathers what the kernel covers for a few dozen pixels, and multiplies that by each panel
// of weights. Scale, bias, shortcut and ReLU are applied while the sums are in the cache.
#pragma once

#include <deque>

#include "detector_short_sums.h"
#include "detector_weights.h"
#include "thread_pool.h"
#include "tower_ops.h"

namespace {

// A level from 0 to 255 is stored as `dot4` takes it: less kBelow.
using Stored = std::conditional_t<kInputZero != 0, uint8_t, int8_t>;
constexpr int kBelow = 128 - kInputZero;

// (side, side, channels) of levels.
struct FeatureMap {
  void reshape(int new_side, int new_channels) {
    side = new_side, channels = new_channels;
    // A gather reads whole blocks, and prefetches go further.
    values.resize(std::max(values.size(), size_t{1} * side * side * channels + 2 * kSide));
  }
  Stored* at(int pixel) { return &values[size_t{1} * pixel * channels]; }
  const Stored* at(int pixel) const { return &values[size_t{1} * pixel * channels]; }

  int side = 0, channels = 0;
  std::vector<Stored> values;
};

EC_INLINE void load_levels(const Stored* source, Line& x) {
#if defined(__x86_64__) && EC_LANES == 8  // GCC would widen in two steps
  EC_EACH(v, kAcross) {
    const __m128i bytes = _mm_cvtsi64_si128(read<int64_t>(source + v * kLanes));
    x[v] = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
  }
#else
  float levels[kSide];
#pragma GCC unroll 1  // left as a loop, it is vectorized
  for (int i = 0; i < kSide; ++i) levels[i] = static_cast<float>(source[i] + kBelow);
  load_line(levels, x);
#endif
}

// One thread's share of a convolution.
class ConvolutionWorker {
 public:
  static constexpr int kMostRows = 64;

  struct Job {
    const ec::Convolution& weights;
    const FeatureMap& input;
    FeatureMap& output;
    const FeatureMap* shortcut = nullptr;
    const float* shortcut_scale = nullptr;  // if it is added, and not projected
    int shortcut_stride = 1;
  };

  explicit ConvolutionWorker(bool dot) : dot_(dot), sums_(kMostRows, kSide) {}

  // Writes `count` pixels from `first` on, in the panels from `panel` to `stop`.
  EC_TARGET void operator()(const Job& job, int first, int count, int panel, int stop) {
    const ec::Convolution& w = job.weights;
    in_short_sums_ = kHasShortSums && !dot_ && !w.zero;
    blocks_ = w.layer.depth / kSide;
    const int tiles = tiles_of(in_short_sums_ ? count : std::max(count, kMostTileRows));
    rows_ = tiles * kShortRows;
    left_.resize(std::max<size_t>(left_.size(), rows_ * w.layer.depth));
    for (int row = 0; row < rows_; ++row) {
      const int pixel = first + std::min(row, count - 1);
      const int y = pixel / job.output.side, x = pixel % job.output.side;
      const int next = gather(job.input, w.kernel, w.zero, y * w.stride, x * w.stride, row, 0);
      if (job.shortcut && !job.shortcut_scale)
        gather(*job.shortcut, 1, 0, y * job.shortcut_stride, x * job.shortcut_stride, row, next);
    }
    measures_.resize(in_short_sums_ ? tiles * blocks_ : 0);
    for (size_t at = 0; at < measures_.size(); ++at)
      measures_[at] = UnsignedShortSums::measure(&left_[at * kShortRows * kSide]);
    for (; panel < stop; ++panel) {
      if (in_short_sums_) {
        UnsignedShortSums::multiply(left_.data(), measures_.data(), tiles, blocks_,
                                    w.layer.panel(panel), &w.limits[2 * panel * blocks_], sums_(0));
      } else {
        (dot_ ? multiply_panel<kDots, uint8_t>
              : multiply_panel<kPairs, uint8_t>)(left_.data(), rows_, w.layer.depth / 4,
                                                 w.layer.panel(panel), sums_(0),
                                                 w.layer.panel(panel + 1));
      }
      finish(job, first, count, panel * kSide);
    }
  }

 private:
  // Copies what is around (y, x) to a row of the left side, from `block` on. Returns the next.
  EC_INLINE int gather(const FeatureMap& map, int kernel, int zero, int y, int x, int row,
                       int block) {
    const int channels = map.channels, left = x - kernel / 2, top = y - kernel / 2;
    const int lines = (kernel * channels + kSide - 1) / kSide;
    const int step = (in_short_sums_ ? kShortRows : rows_) * kSide;
    const int start =
        in_short_sums_ ? row / kShortRows * blocks_ * kShortRows + row % kShortRows : row;
    uint8_t* target = &left_[start * kSide + block * step];
    for (int at = top; at < top + kernel; ++at) {
      const bool inside = at >= 0 && at < map.side;
      const int from = std::max(left, 0), to = std::min(left + kernel, map.side);
      const Stored* source = inside ? map.at(at * map.side + from) : nullptr;
      if (!inside || to - from < kernel) {
        edge_.assign(lines * kSide, static_cast<Stored>(zero - kBelow));
        if (inside) std::copy_n(source, (to - from) * channels, &edge_[(from - left) * channels]);
        source = edge_.data();
      }
      for (int line = 0; line < lines; ++line, target += step)
        std::memcpy(target, source + line * kSide, kSide);
    }
    return block + kernel * lines;
  }

  EC_INLINE void finish(const Job& job, int first, int count, int column) {
    const ec::Int8Layer& layer = job.weights.layer;
    Ints offsets[kAcross];
    Line scale, bias, shortcut_scale = {};
    EC_EACH(v, kAcross) {
      const int at = column + v * kLanes;
      offsets[v] = read<Ints>(&layer.totals[at]) * (kBelow - job.weights.zero);
      scale[v] = load(&layer.scale[at]);
      bias[v] = load(&layer.bias[at]) - 128;  // so that `store_quantized` cuts at 0: the ReLU
    }
    const Stored* added = job.shortcut_scale ? job.shortcut->at(first) + column : nullptr;
    if (added) load_line(job.shortcut_scale + column, shortcut_scale);
    uint8_t* const target = reinterpret_cast<uint8_t*>(job.output.at(first) + column);
    const float* const sums = sums_(0);
    for (int row = 0, stride = layer.columns; row < count; ++row) {
      Line line, levels;
      EC_EACH(v, kAcross) {
        const Ints exact = read<Ints>(sums + row * kSide + v * kLanes) + offsets[v];
        line[v] = fma(__builtin_convertvector(exact, Vec), scale[v], bias[v]);
      }
      // The next panel but one starts a new cache line, of maps that are too large to be near.
      __builtin_prefetch(target + row * stride + 2 * kSide, 1);
      if (added) {
        __builtin_prefetch(added + row * stride + 2 * kSide);
        load_levels(added + row * stride, levels);
        EC_EACH(v, kAcross) line[v] = fma(levels[v], shortcut_scale[v], line[v]);
      }
      store_quantized(target + row * stride, line);
    }
  }

  const bool dot_;
  bool in_short_sums_ = false;
  int rows_ = 0, blocks_ = 0;
  std::vector<uint8_t> left_;
  std::vector<Stored> edge_;
  std::vector<int> measures_;
  const Blocks<float> sums_;
};

// The activations of one forward pass.
class ResNet {
 public:
  ResNet(const ec::DetectorWeights& w, ec::ThreadPool& pool, int threads, bool dot)
      : w_(w), pool_(pool) {
    for (int thread = 0; thread < threads; ++thread) workers_.emplace_back(dot);
  }

  const FeatureMap& operator()(const uint8_t* pixels) {
    x_.reshape(w_.size, 3);
    std::transform(pixels, pixels + 3 * w_.size * w_.size, x_.at(0),
                   [](uint8_t level) { return static_cast<Stored>(level - kBelow); });
    convolve({w_.stem, x_, y_});
    x_.reshape((y_.side + 1) / 2, y_.channels);
    pool_.run(x_.side, [&](int row, int) { max_pool(row); });
    for (const ec::DetectorWeights::Bottleneck& block : w_.blocks) {
      const float* scale = block.shortcut_scale.empty() ? nullptr : block.shortcut_scale.data();
      convolve({block.reduce, x_, y_});
      convolve({block.middle, y_, narrow_});
      convolve({block.expand, narrow_, y_, &x_, scale, block.middle.stride});
      std::swap(x_, y_);
    }
    return x_;
  }

 private:
  void convolve(const ConvolutionWorker::Job& job) {
    const int stride = job.weights.stride, side = (job.input.side + stride - 1) / stride;
    job.output.reshape(side, job.weights.layer.columns);
    const int pixels = side * side, tiles = tiles_of(pixels), panels = job.output.channels / kSide;
    const int chunks = (pixels + ConvolutionWorker::kMostRows - 1) / ConvolutionWorker::kMostRows;
    // Deep maps have too few pixels to keep the threads evenly busy, so their panels are shared
    // out.
    const int parts = std::clamp(8 * static_cast<int>(workers_.size()) / chunks, 1, panels);
    pool_.run(chunks * parts, [&](int task, int thread) {
      const int chunk = task % chunks, part = task / chunks;
      const int first = static_cast<int>(int64_t{tiles} * chunk / chunks) * kShortRows;
      const int stop = static_cast<int>(int64_t{tiles} * (chunk + 1) / chunks) * kShortRows;
      workers_[thread](job, first, std::min(stop, pixels) - first, panels * part / parts,
                       panels * (part + 1) / parts);
    });
  }

  // A row of `x_`, from 3 x 3 pixels of `y_` at a stride of 2.
  EC_TARGET void max_pool(int row) {
    typedef Stored Bytes __attribute__((vector_size(kSide)));
    const auto near = [&](int at, int by) { return std::clamp(2 * at + by, 0, y_.side - 1); };
    for (int column = 0; column < x_.side; ++column) {
      const Stored* sources[9];
      EC_EACH(n, 9) sources[n] = y_.at(near(row, n / 3 - 1) * y_.side + near(column, n % 3 - 1));
      for (int first = 0; first < x_.channels; first += kSide) {
        Bytes most, other;
        std::memcpy(&most, sources[8] + first, kSide);
        EC_EACH(n, 8) {
          std::memcpy(&other, sources[n] + first, kSide);
          most = other > most ? other : most;
        }
        std::memcpy(x_.at(row * x_.side + column) + first, &most, kSide);
      }
    }
  }

  const ec::DetectorWeights& w_;
  ec::ThreadPool& pool_;
  std::deque<ConvolutionWorker> workers_;
  FeatureMap x_, y_, narrow_;
};

}  // namespace
