// The captioner's weights from a model folder, for ec_decoder_open.
#pragma once

#include "decoder.h"
#include "folder.h"

namespace ec {

class StepWeights {
 public:
  explicit StepWeights(const Folder& folder);
  StepWeights(const StepWeights&) = delete;

  ec_decoder_args args{};  // points into this object; `int8` and `threads` are left to the caller

 private:
  std::vector<std::vector<float>> tensors_;
};

}  // namespace ec
