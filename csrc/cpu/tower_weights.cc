// The tensors' names are given in engine/graphs/backbones/siglip.py and tower_int8.py.
#include "tower_weights.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>

#include "graph_tensors.h"
#include "thread_pool.h"
#include "tower_migration.h"

namespace ec {
namespace {

constexpr int kLargestVocabulary = 1 << 20;

class Reader : GraphTensors {
 public:
  Reader(const std::filesystem::path& path, const OnnxFile& graph, int threads)
      : GraphTensors(path, graph), threads_(threads) {
    w_.epsilon = graph.epsilon;
  }

  std::optional<TowerWeights> read() {
    const int width = w_.width = extent("rotation", 0);
    w_.tokens = extent("position_embedding", 0);
    w_.hidden = extent(in_block(0, "mlp.fc1.weight"), 1);
    const int64_t heads = values<int64_t>("heads_shape", {4})[2];
    expect(heads >= 1 && width % heads == 0, "heads_shape");
    w_.heads = static_cast<int>(heads);
    if (w_.heads > kSide || width / w_.heads % kSide || w_.hidden % kSide) return std::nullopt;

    w_.positions = values("position_embedding", {w_.tokens, width});
    w_.rotation = values("rotation", {width, width});
    w_.unrotation = values("unrotation", {width, width});
    read_blocks();
    has("token_embedding") ? read_text_layers() : read_image_layers();
    return std::move(w_);
  }

 private:
  static std::string in_block(size_t block, const char* name) {
    return "encoder.layers." + std::to_string(block) + "." + name;
  }

  FloatLayer linear(const std::string& name, int inputs, int outputs) const {
    return float_layer(name, {inputs, outputs}, outputs);
  }
  FloatLayer norm(const std::string& name) const { return float_layer(name, {w_.width}, w_.width); }

  void read_blocks() {
    const int width = w_.width, hidden = w_.hidden;
    size_t blocks = 0;
    while (has(in_block(blocks, "mlp.fc1.weight"))) ++blocks;
    w_.levels = allocate<int8_t>(blocks * width * (4 * width + 2 * hidden));
    w_.norm_scale = values(in_block(0, "mlp.fc1.input_scale"), {})[0];
    int8_t* unused = w_.levels.get();
    std::vector<const OnnxTensor*> unpacked;
    const auto next = [&](const char* part, int depth, int columns) {
      const std::string name = in_block(w_.blocks.size(), part);
      Int8Layer layer{depth,
                      columns,
                      unused,
                      std::vector<int32_t>(columns),
                      values(name + ".weight_scale", {columns}),
                      values(name + ".bias", {columns})};
      const OnnxTensor& levels = checked<int8_t>(name + ".weight", {depth, columns});
      unpacked.push_back(&levels), unused += levels.bytes;
      const float input_scale = values(name + ".input_scale", {})[0];
      for (float& scale : layer.scale) scale *= input_scale;
      return layer;
    };
    while (w_.blocks.size() < blocks) {
      w_.blocks.push_back(
          {next("self_attn.q_proj", width, width), next("self_attn.k_proj", width, width),
           next("self_attn.v_proj", width, width), next("self_attn.out_proj", width, width),
           next("mlp.fc1", width, hidden), next("mlp.fc2", hidden, width)});
    }
    pack_blocks(unpacked);
  }

  // This is most of the wait for a process's first query, so every thread helps.
  void pack_blocks(const std::vector<const OnnxTensor*>& stored) {
    std::vector<Int8Layer*> layers;
    for (auto& b : w_.blocks)
      layers.insert(layers.end(), {&b.query, &b.key, &b.value, &b.out, &b.fc1, &b.fc2});
    const size_t most = static_cast<size_t>(w_.width) * std::max(w_.width, w_.hidden);
    const Memory<int8_t> scratch = allocate<int8_t>(most * threads_);
    std::atomic<int> failed = -1;
    ThreadPool(threads_).run(static_cast<int>(layers.size()), [&](int at, int thread) {
      Int8Layer& layer = *layers[at];
      int8_t* const levels = scratch.get() + most * thread;
      if (!copy(*stored[at], levels)) return void(failed = at);
      pack_panels(levels, layer.depth, layer.columns, const_cast<int8_t*>(layer.levels),
                  layer.totals.data());
    });
    if (failed >= 0) expect(false, stored[failed]->name);
  }

  void read_text_layers() {
    w_.vocabulary = extent("token_embedding", 0, kLargestVocabulary);
    const OnnxTensor& table = checked<uint16_t>("token_embedding", {w_.vocabulary, w_.width});
    // The file is held open, so it may be replaced. pread suits threads and forked children alike.
    std::FILE* const opened = std::fopen(file_of(table).c_str(), "rbe");
    expect(opened, table.name);
    const std::shared_ptr<std::FILE> file(opened, std::fclose);
    const ssize_t bytes = w_.width * sizeof(uint16_t);
    w_.token_embedding = [file, bytes, first = table.offset](int token, uint16_t* row) {
      return pread(fileno(file.get()), row, bytes, first + token * bytes) == bytes;
    };
    expect(w_.token_embedding(w_.vocabulary - 1, std::vector<uint16_t>(w_.width).data()),
           table.name);
    w_.last_norm = norm("final_layer_norm");
    w_.head_out = linear("head", w_.width, w_.width);
  }

  void read_image_layers() {
    const int width = w_.width, grid = static_cast<int>(std::sqrt(w_.tokens));
    expect(grid * grid == w_.tokens, "position_embedding");
    w_.patch = static_cast<int>(std::sqrt(extent("patch_embedding.weight", 0) / 3));
    w_.size = grid * w_.patch;
    w_.patches = linear("patch_embedding", 3 * w_.patch * w_.patch, width);
    w_.last_norm = norm("post_layernorm");
    w_.probe = values("head.probe", {width, w_.heads});
    w_.head_value = float_layer("head.value", {w_.heads, width, width / w_.heads}, width);
    w_.head_out = linear("head.attention.out_proj", width, width);
    w_.head_norm = norm("head.layernorm");
    w_.head_fc1 = linear("head.mlp.fc1", width, w_.hidden);
    w_.head_fc2 = linear("head.mlp.fc2", w_.hidden, width);
  }

  const int threads_;
  TowerWeights w_;
};

}  // namespace

std::optional<TowerWeights> read_tower(const char* path, int threads) {
  OnnxFile graph = read_onnx(path);
  if (!name_numbered_tensors(graph.initializers)) return std::nullopt;
  return Reader(path, graph, std::clamp(threads, 1, 4)).read();
}

}  // namespace ec
