// Reads a graph's tensors by their names, for the kernels that stand in for a runtime.
#pragma once

#include <algorithm>
#include <fstream>
#include <map>
#include <type_traits>

#include "../guard.h"
#include "../input/onnx_file.h"
#include "tower_weights.h"

namespace ec {

// As onnx.proto numbers them. uint16_t stands for fp16.
template <class T>
constexpr uint64_t kOnnxType = std::is_same_v<T, float>      ? 1
                               : std::is_same_v<T, int8_t>   ? 3
                               : std::is_same_v<T, int16_t>  ? 5
                               : std::is_same_v<T, uint16_t> ? 10
                                                             : 7;

// Four rows' columns, one after another. Compilers vectorize it as long as it does nothing else.
inline void interleave(const int8_t* __restrict rows, size_t stride, int8_t* __restrict line) {
#pragma GCC unroll 1
  for (int column = 0; column < kSide; ++column) {
    line[4 * column] = rows[column];
    line[4 * column + 1] = rows[stride + column];
    line[4 * column + 2] = rows[2 * stride + column];
    line[4 * column + 3] = rows[3 * stride + column];
  }
}

// From (depth, columns) to the panels of an Int8Layer.
inline void pack_panels(const int8_t* source, int depth, int columns, int8_t* panels,
                        int32_t* totals) {
  for (int block = 0; block < depth; block += kSide, source += kSide * columns) {
    for (int first = 0; first < columns; first += kSide) {
      int8_t* const lines = panels + static_cast<size_t>(first) * depth + block * kSide;
      int16_t sums[kSide] = {};
      for (int at = 0; at < kSide; ++at) {
        const int8_t* const row = source + at * columns + first;
        if (at % 4 == 0) interleave(row, columns, lines + at * kSide);
#pragma GCC unroll 1
        for (int column = 0; column < kSide; ++column) sums[column] += row[column];
      }
      for (int column = 0; column < kSide; ++column) totals[first + column] += sums[column];
    }
  }
}

// Throws BadModel where a tensor is missing or does not fit.
class GraphTensors {
 public:
  GraphTensors(const std::filesystem::path& path, const OnnxFile& graph)
      : path_(path), weights_(std::filesystem::path(path).replace_extension(".weights")) {
    for (const OnnxTensor& each : graph.initializers) tensors_.emplace(each.name, each);
  }

 protected:
  static constexpr int kWidest = 1 << 13;
  using Shape = std::vector<int64_t>;

  static void expect(bool holds, const std::string& name) {
    if (!holds)
      throw BadModel("its tensor " + name + " is missing, cut short or of another shape or type");
  }

  bool has(const std::string& name) const { return tensors_.count(name); }

  const OnnxTensor& tensor(const std::string& name) const {
    expect(has(name), name);
    return tensors_.at(name);
  }

  int extent(const std::string& name, size_t axis, int most = kWidest) const {
    const Shape& shape = tensor(name).shape;
    expect(axis < shape.size() && shape[axis] >= 1 && shape[axis] <= most, name);
    return static_cast<int>(shape[axis]);
  }

  template <class T>
  const OnnxTensor& checked(const std::string& name, const Shape& shape) const {
    const OnnxTensor& stored = tensor(name);
    size_t count = 1;
    for (const int64_t each : shape) count *= each;
    expect(
        stored.type == kOnnxType<T> && stored.shape == shape && stored.bytes == count * sizeof(T),
        name);
    expect(stored.file.empty() || stored.file == weights_.filename(), name);
    return stored;
  }

  const std::filesystem::path& file_of(const OnnxTensor& stored) const {
    return stored.file.empty() ? path_ : weights_;
  }

  bool copy(const OnnxTensor& stored, void* into) const {
    std::ifstream file(file_of(stored), std::ios::binary);
    return file.seekg(stored.offset).read(static_cast<char*>(into), stored.bytes).good();
  }

  template <class T = float>
  std::vector<T> values(const std::string& name, const Shape& shape) const {
    const OnnxTensor& stored = checked<T>(name, shape);
    std::vector<T> read(stored.bytes / sizeof(T));
    expect(copy(stored, read.data()), name);
    return read;
  }

  FloatLayer float_layer(const std::string& name, const Shape& weight, int outputs) const {
    return {values(name + ".weight", weight), values(name + ".bias", {outputs})};
  }

 private:
  const std::filesystem::path path_, weights_;
  std::map<std::string, OnnxTensor> tensors_;
};

}  // namespace ec
