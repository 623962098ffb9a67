// Reads the index of an ONNX file, without any ONNX or protobuf library.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace ec {

struct OnnxTensor {
  std::string name;
  std::string file;  // of its values; empty if that is the graph's own
  std::vector<int64_t> shape;
  uint64_t type = 0, offset = 0, bytes = 0;
};

struct OnnxFile {
  std::vector<OnnxTensor> initializers;
  std::set<std::string> external_files;  // of any tensor, initializer or not
  float epsilon = 0;                     // of its layer norms
};

// Throws BadModel if the graph is damaged, or is more than a fixed sequence of arithmetic.
OnnxFile read_onnx(const std::filesystem::path& graph);

}  // namespace ec
