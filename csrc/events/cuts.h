#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "../cues.h"

namespace ec {

// The first row that shows a shot which begins at `seconds`, or a later one.
inline int row_after(double seconds, double fps) {
  return static_cast<int>(std::clamp(std::ceil(seconds * fps - 0.5 - 1e-6), 0.0, 2e9));
}

// The cuts of a video so far. Cut i ends shot i.
class Cuts {
 public:
  explicit Cuts(double fps) : fps_(fps) {}

  // False, and nothing is added, unless they rise.
  bool add(const double* times, int count) {
    double last = times_.empty() ? 0 : times_.back();
    for (int i = 0; i < count; last = times[i++]) {
      if (!(last <= times[i] && std::isfinite(times[i]))) return false;
    }
    times_.insert(times_.end(), times, times + count);
    return true;
  }

  int count() const { return forgotten_ + static_cast<int>(times_.size()); }
  double operator[](int cut) const { return times_[cut - forgotten_]; }
  int row(int cut) const { return row_after((*this)[cut], fps_); }

  // The cut that is nearest to the start of `row`, if there is one. Where rows are averaged
  // `stride` at a time, each cut belongs to the nearest such start.
  std::optional<double> at(int row, int stride = 1) const {
    const auto is_early = [&](double time) { return row_after(time, fps_) < row - stride / 2; };
    std::optional<double> nearest;
    for (auto each = std::partition_point(times_.begin(), times_.end(), is_early);
         each != times_.end() && row_after(*each, fps_) <= row + (stride - 1) / 2; ++each) {
      if (!nearest || std::fabs(*each * fps_ - row) < std::fabs(*nearest * fps_ - row))
        nearest = *each;
    }
    return nearest;
  }

  void forget_before(double seconds) {
    for (; !times_.empty() && times_.front() < seconds; ++forgotten_) times_.pop_front();
  }

 private:
  const double fps_;
  std::deque<double> times_;
  int forgotten_ = 0;
};

}  // namespace ec
