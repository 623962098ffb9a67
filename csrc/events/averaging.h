#pragma once

#include "track.h"

namespace ec {

// Hands a track the mean of every `stride` rows, unless the whole video fits one window.
class Averaging {
 public:
  Averaging(Track& track, int window, int width, int stride)
      : track_(track), window_(window), width_(width), stride_(stride), sum_(width) {}

  void add(const float* rows, int count) {
    frames_ += count;
    if (stride_ == 1) return track_.add(rows, count);
    early_.insert(early_.end(), rows, rows + count * width_);
    if (frames_ <= window_) return;
    for (size_t at = 0; at < early_.size(); at += width_) {
      for (size_t i = 0; i < width_; ++i) sum_[i] += early_[at + i];
      if (++summed_ == stride_) pass_on();
    }
    early_.clear();
  }

  void end() {
    if (frames_ <= window_) stride_ = 1;
    track_.add(early_.data(), static_cast<int>(early_.size() / width_));
    early_.clear();
    if (summed_) pass_on();
    track_.end();
  }

  int stride() const { return stride_; }

  ec_span as_added(ec_span span) const {
    return {span.first * stride_, std::min(span.stop * stride_, frames_)};
  }

 private:
  void pass_on() {
    std::vector<float> row(width_);
    for (size_t i = 0; i < width_; ++i) row[i] = static_cast<float>(sum_[i] / summed_);
    track_.add(row.data(), 1);
    sum_.assign(width_, 0.0);
    summed_ = 0;
  }

  Track& track_;
  const int window_;
  const size_t width_;
  int stride_, frames_ = 0, summed_ = 0;
  std::vector<float> early_;  // rows that wait until the video is known to be long
  std::vector<double> sum_;
};

}  // namespace ec
