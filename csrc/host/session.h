// A live video: frames or features in, and events out as they close.
#pragma once

#include "pipeline.h"

namespace ec {

// After a refusal it is as it was. After any other failure it may have taken a part of the input.
class Session {
 public:
  Session(std::shared_ptr<Model> model, Request request);

  void add_frame(const Frame& frame);
  void add_features(const float* features, size_t frames, size_t width);
  void finish();

  const std::shared_ptr<Model> model;
  TimedEvents closed;  // for the caller to take

 private:
  enum class Input { kNone, kFrames, kFeatures };

  void search();
  int add_rows(const float* rows, int count);
  void add_sample(const Sample& sample);

  Request request_;
  Input input_ = Input::kNone;
  Timeline timeline_{request_, nullptr};
  // The quick effort would wait for later frames.
  FrameSelector selector_{std::max(model->effort, Effort::kCareful)};
  FrameClock clock_{model->folder.fps, model->folder.picture_size};
  size_t rows_ = 0;
};

}  // namespace ec
