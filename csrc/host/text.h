// Reads a sentence for the backbone's text tower. The counterpart of engine/kinds/queries.py.
#pragma once

#include <memory>

#include "folder.h"

namespace ec {

class TextReader {
 public:
  // Whether the folder was exported with all that this needs.
  static bool is_in(const Folder& folder);

  explicit TextReader(const Folder& folder);
  ~TextReader();

  // EC_TEXT_TOKENS of them. `readable` says whether any stands for part of the sentence.
  std::vector<int> tokens(const std::string& sentence, bool* readable) const;
  // From the text graph's features.
  std::vector<float> direction(std::vector<float> features) const;
  float localizer_weight(const Words& words) const;

 private:
  struct Pieces;
  std::unique_ptr<Pieces> pieces_;
  std::vector<float> statistics_;
  double rest_ = 0;
  std::vector<double> localizer_weights_;
};

}  // namespace ec
