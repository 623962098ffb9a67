// What an ONNX file would make a runtime open, read without any ONNX or protobuf library.
#pragma once

#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>

namespace ec {

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The files that the graph's tensors are stored in. Throws a Refusal if the graph is damaged, or is
// more than a fixed sequence of arithmetic.
std::set<std::string> external_files(const std::filesystem::path& graph);

}  // namespace ec
