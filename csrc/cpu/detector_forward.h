// The detector of ../detector.h. See simd.h for how this file is included.
#pragma once

#include <mutex>

#include "detector_transformer.h"
#include "isa.h"

namespace {

class Detector final : public ec_detector {
 public:
  Detector(ec::DetectorWeights&& weights, int threads, bool dot)
      : w_(std::move(weights)), threads_(threads), dot_(dot), pool_(threads) {}

  int detect(const void* pixels, int count, int size, float* detections, float* classes,
             int queries) override {
    if (count < 0 || size != w_.size || queries != w_.queries) return EC_BAD_ARGUMENT;
    std::unique_ptr<Pass> pass = borrow();
    for (size_t at = 0; at < static_cast<size_t>(count); ++at) {
      const uint8_t* const picture = static_cast<const uint8_t*>(pixels) + at * size * size * 3;
      pass->transformer(pass->resnet(picture), detections + at * queries * 5,
                        classes + at * queries);
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(pass));
    return EC_OK;
  }

 private:
  struct Pass {
    explicit Pass(Detector& d)
        : resnet(d.w_, d.pool_, d.threads_, d.dot_),
          transformer(d.w_, d.pool_, d.threads_, d.dot_) {}

    ResNet resnet;
    Transformer transformer;
  };

  std::unique_ptr<Pass> borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Pass>(*this);
    std::unique_ptr<Pass> pass = std::move(idle_.back());
    idle_.pop_back();
    return pass;
  }

  const ec::DetectorWeights w_;
  const int threads_;
  const bool dot_;
  ec::ThreadPool pool_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Pass>> idle_;
};

}  // namespace
