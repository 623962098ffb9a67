// Runs the model's graphs, for one window at a time.
#pragma once

#include <optional>

#include "beam.h"

namespace ec {

class ModelRunner {
 public:
  ModelRunner(const Folder& folder, std::unique_ptr<Executor> executor);

  // (size, size, 3) of RGB to its features.
  std::vector<float> embed(const std::vector<uint8_t>& pixels);
  // EC_TEXT_TOKENS of them to the sentence's features.
  std::vector<float> embed_text(const std::vector<int>& tokens);

  // Runs the ISAB over at most `max_frames` rows. The calls below refer to them.
  void encode(const std::vector<float>& features);
  int frames() const { return frames_count_; }
  std::vector<float> unit_features();
  // `to_localize` says that every sentence will be localized next, so that one wait serves both.
  std::vector<Caption> caption(const std::vector<ec_span>& spans, int beams, const Call& poll,
                               bool to_localize);
  // W^v, (sentences, frames).
  std::vector<float> localize(const std::vector<Words>& sentences);

  const Folder& folder;

 private:
  Tensors padded_frames() const;
  Fetched<float> start_localizer(const Tensor& tokens);
  void store_curve(const Words& sentence, const std::vector<float>& curves, int row);
  void run_localizer(const std::vector<Words>& sentences);

  std::unique_ptr<Executor> executor_;
  Tensors frames_, localizer_, backbone_, text_;
  std::optional<BeamSearch> search_;
  std::map<Words, std::vector<float>> curves_;  // W^v, for the video last encoded
  Fetched<float> unit_;
  int frames_count_ = 0;
};

}  // namespace ec
