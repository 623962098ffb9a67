// Beam search over many proposals at once.
#pragma once

#include "runner.h"

namespace ec {

struct Caption {
  Words words;
  double confidence;
};

class BeamSearch {
 public:
  // `frames` holds the ISAB's keys, values and weight, at addresses that stay the same.
  BeamSearch(Executor& executor, const Folder& folder, const Tensors& frames, int beams);

  // Is given each part's sentences as the localizer's tokens, and how many of them are not
  // padding, to start more work before the one wait.
  using OnSentences = std::function<void(const Tensor& tokens, int count)>;

  // `poll` is called before each step, and throws to cancel.
  std::vector<Caption> operator()(const std::vector<ec_span>& spans, const Call& poll,
                                  const OnSentences& on_sentences);

  const int beams;

 private:
  Call make_step(int rows);
  void reset(std::vector<ec_span> spans, int rows);
  void search(const std::vector<ec_span>& spans, const Call& poll);

  Executor& executor_;
  const Folder& folder_;
  const Tensors& frames_;
  Tensors graph_, state_;
  std::map<int, Call> steps_;
};

}  // namespace ec
