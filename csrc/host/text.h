// What comes before and after the text tower: the tokenizer, and a query's direction.
#pragma once

#include <memory>

#include "folder.h"

namespace ec {

class QueryEncoder {
 public:
  // Whether the folder was exported with all that this needs.
  static bool is_in(const Folder& folder);

  explicit QueryEncoder(const Folder& folder);
  ~QueryEncoder();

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
