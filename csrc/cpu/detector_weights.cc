// The tensors' names are given in engine/graphs/backbones/detr_layers.py and detr_int8.py.
#include "detector_weights.h"

#include "graph_tensors.h"

namespace ec {
namespace {

constexpr int whole_blocks(int count) { return (count + kSide - 1) / kSide * kSide; }

// See `UnsignedShortSums`. No input is negative, so weights of each sign are bounded on their own.
int limit_of(const int8_t* block, int half) {
  constexpr int kBytes = 2 * kSide;  // of a line's half
  uint16_t positive[kBytes] = {}, negative[kBytes] = {};
  for (int line = 0; line < kSide / 4; ++line) {
    const int8_t* const levels = block + (2 * line + half) * kBytes;
#pragma GCC unroll 1
    for (int i = 0; i < kBytes; ++i) {
      const int16_t above = std::max<int16_t>(levels[i], 0), below = levels[i] - above;
      positive[i] += above * above, negative[i] += below * below;
    }
  }
  int most = 1;
  for (int i = 0; i < kBytes; i += 2)
    most = std::max({most, positive[i] + positive[i + 1], negative[i] + negative[i + 1]});
  return std::min(INT16_MAX * INT16_MAX / 4 / most, UINT16_MAX - 1);
}

class Reader : GraphTensors {
 public:
  using GraphTensors::GraphTensors;

  std::optional<DetectorWeights> read(float epsilon) {
    if (!has("conv1.levels")) return std::nullopt;
    const int width = w_.width = extent("cell_positions", 1);
    w_.epsilon = epsilon;
    w_.size = number("pixels_shape", {4}, 1, 1);
    w_.heads = number("heads_shape", {4}, 2, 1);
    w_.cells = extent("cell_positions", 0, 2 * kWidest), w_.queries = extent("query_positions", 0);
    w_.hidden = extent("model.encoder.layers.0.fc1.levels", 1);
    w_.classes = extent("class_labels_classifier.levels", 1) - 1;
    expect(width % w_.heads == 0, "heads_shape");
    expect(w_.classes > 0, "class_labels_classifier.levels");
    if (width / w_.heads % kSide || w_.hidden % kSide) return std::nullopt;

    const int channels = read_resnet();
    if (!fits_) return std::nullopt;
    w_.projection = linear("model.input_projection", channels, width);
    w_.cell_positions = values("cell_positions", {w_.cells, width});
    w_.query_positions = values("query_positions", {w_.queries, width});
    w_.encoder = layers("model.encoder.layers.", false);
    w_.decoder = layers("model.decoder.layers.", true);
    w_.last_norm = norm("model.decoder.layernorm");
    w_.classifier = linear("class_labels_classifier", width, w_.classes + 1);
    for (int at = 0; at < 3; ++at)
      w_.box[at] = linear("bbox_predictor.layers." + std::to_string(at), width, at < 2 ? width : 4);
    return std::move(w_);
  }

 private:
  int number(const std::string& name, const Shape& shape, int index, int least) const {
    const int64_t found = values<int64_t>(name, shape)[index];
    expect(found >= least && found <= kWidest, name);
    return static_cast<int>(found);
  }

  // Returns the channels of its output.
  int read_resnet() {
    w_.stem = convolution("conv1", 7, 2, 3, number("conv1.zero", {1}, 0, 0));
    int channels = w_.stem.layer.columns, side = (w_.size + 3) / 4;
    for (int stage = 1; stage <= 4; ++stage) {
      for (int at = 0;; ++at) {
        const std::string name = "layer" + std::to_string(stage) + "." + std::to_string(at) + ".";
        if (!has(name + "conv1.levels")) break;
        const int stride = stage > 1 && at == 0 ? 2 : 1;
        const bool projects = stride > 1 || !has(name + "conv3.shortcut_scale");
        DetectorWeights::Bottleneck& block = w_.blocks.emplace_back();
        block.reduce = convolution(name + "conv1", 1, 1, channels);
        block.middle = convolution(name + "conv2", 3, stride, block.reduce.layer.columns);
        const int inputs = block.middle.layer.columns + (projects ? channels : 0);
        block.expand = convolution(name + "conv3", 1, 1, inputs);
        if (!projects) block.shortcut_scale = values(name + "conv3.shortcut_scale", {channels});
        expect(projects || block.expand.layer.columns == channels, name + "conv3.levels");
        channels = block.expand.layer.columns, side = (side + stride - 1) / stride;
      }
    }
    expect(side * side == w_.cells, "cell_positions");
    return channels;
  }

  Convolution convolution(const std::string& name, int kernel, int stride, int inputs,
                          int zero = 0) {
    const int columns = extent(name + ".levels", 3), span = whole_blocks(kernel * inputs);
    const int depth = kernel * span;
    std::vector<int8_t> rows = values<int8_t>(name + ".levels", {kernel, kernel, inputs, columns});
    Convolution made{kernel, stride, zero, {}, allocate<int8_t>(size_t{1} * depth * columns), {}};
    made.layer = {depth,
                  columns,
                  made.levels.get(),
                  std::vector<int32_t>(columns),
                  values(name + ".scale", {columns}),
                  values(name + ".bias", {columns})};
    if (!(fits_ = fits_ && columns % kSide == 0)) return made;
    const size_t given = rows.size() / kernel, filling = size_t{1} * span * columns - given;
    for (int row = kernel; row > 0; --row) rows.insert(rows.begin() + row * given, filling, 0);
    pack_panels(rows.data(), depth, columns, made.levels.get(), made.layer.totals.data());
    for (size_t at = 0; at < rows.size(); at += kSide * kSide) {
      for (int half = 0; half < 2; ++half) made.limits.push_back(limit_of(&made.levels[at], half));
    }
    return made;
  }

  Int16Layer linear(const std::string& name, int depth, int columns) const {
    const std::vector<int16_t> rows = values<int16_t>(name + ".levels", {depth, columns});
    const int filled = whole_blocks(columns);
    Int16Layer made{depth, filled, allocate<int16_t>(size_t{1} * depth * filled),
                    values(name + ".scale", {columns}), values(name + ".bias", {columns})};
    made.scale.resize(filled), made.bias.resize(filled);
    for (int word = 0; word < depth / 2; ++word) {
      constexpr int kHalf = kSide / 2;
      const int16_t* const low = &rows[(word / kHalf * kSide + word % kHalf) * size_t{1} * columns];
      for (int first = 0; first < columns; first += kSide) {
        int16_t* __restrict line = &made.levels[size_t{1} * first * depth + 2 * word * kSide];
        const int count = std::min(kSide, columns - first);
        for (int i = 0; i < count; ++i)
          line[2 * i] = low[first + i], line[2 * i + 1] = low[kHalf * columns + first + i];
        std::fill(line + 2 * count, line + 2 * kSide, 0);
      }
    }
    return made;
  }

  FloatLayer norm(const std::string& name) const { return float_layer(name, {w_.width}, w_.width); }

  DetectorWeights::AttentionLayer attention(const std::string& name) const {
    const auto part = [&](const char* own) { return linear(name + own, w_.width, w_.width); };
    return {part(".q_proj"), part(".k_proj"), part(".v_proj"), part(".out_proj"),
            norm(name + "_layer_norm")};
  }

  std::vector<DetectorWeights::Layer> layers(const std::string& prefix, bool cross) const {
    std::vector<DetectorWeights::Layer> made;
    for (std::string name; has((name = prefix + std::to_string(made.size())) + ".fc1.levels");) {
      DetectorWeights::Layer& layer = made.emplace_back();
      layer.self = attention(name + ".self_attn");
      if (cross) layer.cross = attention(name + ".encoder_attn");
      layer.fc1 = linear(name + ".fc1", w_.width, w_.hidden);
      layer.fc2 = linear(name + ".fc2", w_.hidden, w_.width);
      layer.norm = norm(name + ".final_layer_norm");
    }
    return made;
  }

  DetectorWeights w_;
  bool fits_ = true;  // every convolution so far has whole panels
};

}  // namespace

std::optional<DetectorWeights> read_detector(const char* path) {
  const OnnxFile graph = read_onnx(path);
  return Reader(path, graph).read(graph.epsilon);
}

}  // namespace ec
