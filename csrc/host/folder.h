// A model folder, as docs/model-folder.md describes it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "search.h"

namespace ec {

using Words = std::vector<int>;

struct Sizes {
  int features, vocabulary, width, concepts, inducing, max_frames, max_words;
  bool copy_concepts;
};

struct BeamRules {
  int min_words, no_repeat;
  double length_penalty;
};

class Folder {
 public:
  explicit Folder(std::filesystem::path path);

  bool lists(const std::string& name) const { return hashes_.count(name) > 0; }
  // The path of a file that the manifest lists, once its hash has been checked.
  std::filesystem::path verified(const std::string& name) const;
  // Fails, saying which flags of the export would add the file.
  void require_listed(const std::string& name, const std::string& flags) const;

  // Reads tensors of weights.safetensors by name as fp32, and fails unless they have the given
  // shape.
  using ReadTensor =
      std::function<std::vector<float>(const std::string&, const std::vector<uint64_t>&)>;
  ReadTensor weights() const;

  // Only the words that the model knows.
  Words encode(const std::string& sentence) const;
  std::string decode(const Words& words) const;

  Sizes sizes{};
  BeamRules beam_rules{};
  ec_search_config search{};  // without a caller's options
  double fps = 0;
  int picture_size = 0;  // 0 if the model names no backbone
  std::string precision;

 private:
  void read_manifest();
  void read_vocabulary();

  std::filesystem::path path_;
  std::map<std::string, std::string> hashes_;
  std::vector<std::string> words_;
  std::unordered_map<std::string, int> ids_;
};

}  // namespace ec
