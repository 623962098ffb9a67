#pragma once

#include "background.h"
#include "cuts.h"

namespace ec {

// Holds a video's thumbnails, and tells the search of each window what they and the cuts show.
class WindowMarks {
 public:
  WindowMarks(const Cuts& cuts, double fps) : cuts_(cuts), background_(fps) {}

  void add(const uint8_t* thumbnails, int count) {
    held_.insert(held_.end(), thumbnails, thumbnails + kBytes * count);
  }

  // The window is made of the rows `source`, `stride` at a time. Windows only move on, and the
  // background sees no further than they do, however many rows have been added.
  void describe(ec_span source, int stride, bool is_last, ec_window& window) {
    for (uint8_t thumbnail[kBytes]; background_.rows() < source.stop; background_.add(thumbnail))
      std::copy_n(at(background_.rows()), kBytes, thumbnail);
    if (is_last) background_.end();
    held_.erase(held_.begin(), at(source.first));
    first_ = source.first;
    marks_.clear(), thumbnails_.clear();
    for (int row = source.first; row < source.stop; row += stride) {
      const int scene = scene_of({row, std::min(row + stride, source.stop)});
      marks_.push_back(static_cast<uint8_t>(scene | (cuts_.at(row, stride) ? EC_AFTER_CUT : 0)));
      thumbnails_.insert(thumbnails_.end(), at(row), at(row + 1));
    }
    window.marks = marks_.data(), window.thumbnails = thumbnails_.data();
  }

  // EC_BACKGROUND only if all of these rows are.
  int scene_of(ec_span rows) const {
    for (int row = rows.first; row < rows.stop; ++row) {
      if (const int mark = background_.mark(row); mark != EC_BACKGROUND) return mark;
    }
    return EC_BACKGROUND;
  }

  void forget_before(int row) { background_.forget_before(row); }

 private:
  static constexpr size_t kBytes = EC_THUMBNAIL_BYTES;

  std::deque<uint8_t>::iterator at(int row) { return held_.begin() + (row - first_) * kBytes; }

  const Cuts& cuts_;
  Background background_;
  std::deque<uint8_t> held_;  // from `first_` on
  int first_ = 0;
  std::vector<uint8_t> marks_, thumbnails_;  // of the window
};

}  // namespace ec
