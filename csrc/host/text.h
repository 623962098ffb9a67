// What comes before and after the text tower: the tokenizer, and a query's judge.
#pragma once

#include <functional>
#include <memory>

#include "failure.h"
#include "folder.h"
#include "query.h"

namespace ec {

class QueryEncoder {
 public:
  // Whether the folder was exported with all that this needs.
  static bool is_in(const Folder& folder);

  explicit QueryEncoder(const Folder& folder);
  ~QueryEncoder();

  // EC_TEXT_TOKENS of them. `readable` says whether any stands for part of the sentence.
  std::vector<int> tokens(const std::string& sentence, bool* readable) const;
  // Writes the sentence's `direction` too. Fails for a negation that cannot be read.
  using Embed = std::function<std::vector<float>(const std::vector<int>& tokens)>;
  Owned<ec_judge> judge(const std::string& sentence, const Embed& embed,
                        std::vector<float>& direction) const;
  float localizer_weight(const Words& words) const;

 private:
  struct Pieces;
  std::unique_ptr<Pieces> pieces_;
  int width_;
  Owned<ec_lexicon> lexicon_;
  std::vector<float> statistics_;
  double rest_ = 0;
  std::vector<double> localizer_weights_;
};

}  // namespace ec
