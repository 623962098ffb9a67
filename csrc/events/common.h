// What the parts of ../search.h share.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "../guard.h"
#include "../search.h"
#include "cuts.h"

struct ec_search {
  virtual ~ec_search() = default;
  // Fills `asked`, and returns the kind of the request.
  virtual int next(const float* answer) = 0;

  std::vector<ec_event> asked;
  bool will_localize = false;
};

namespace ec {

using Spans = std::vector<ec_span>;
using Events = std::vector<ec_event>;

inline int length(ec_span span) { return span.stop - span.first; }

inline double iou(ec_span a, ec_span b) {
  const double shared = std::max(0, std::min(a.stop, b.stop) - std::max(a.first, b.first));
  return shared / (length(a) + length(b) - shared);
}

inline bool more_confident(const ec_event& a, const ec_event& b) {
  return a.confidence > b.confidence;
}

inline bool fits_rate(int frames, double duration, double fps) {
  return std::fabs(duration * fps - frames) < 1;
}

// Rows a second. `frames` is 0 if the video's length is not known.
inline double row_rate(int frames, double duration, double fps) {
  return !frames || fits_rate(frames, duration, fps) ? fps : frames / duration;
}

// The spans that a kernel writes, given room for `capacity`.
template <class Kernel>
Spans spans_from(int capacity, Kernel kernel) {
  Spans spans(capacity);
  spans.resize(or_throw(kernel(spans.data())));
  return spans;
}

inline Spans tag(const float* curve, int frames, int most) {
  return spans_from(most, [&](ec_span* out) { return ec_tag(curve, frames, out, most); });
}

// Says which window of a stream of rows to search next, and joins the windows' events.
class Windows {
 public:
  virtual ~Windows() = default;
  virtual void add(const float* rows, int count) = 0;
  virtual void add_brief(double /*start*/, const float* /*row*/) {}
  virtual void end() = 0;
  virtual int due() const = 0;  // the rows of the next window, or 0
  virtual void copy(float* rows) const = 0;
  virtual int stride() const { return 1; }  // how many added rows each of those stands for
  // The added rows that the next window is made of, or none if it is out of their order.
  virtual ec_span source() const { return {}; }
  // Returns the events that are now final, with spans that count from the first row.
  virtual Events report(const Events& events, const float* unit) = 0;
};

std::unique_ptr<Windows> sliding_windows(const ec_search_config& config, double event_frames);
std::unique_ptr<Windows> live_windows(const ec_search_config& config);
// Its events' spans count shots, not rows.
std::unique_ptr<Windows> shot_windows(const ec_search_config& config, const Cuts& cuts);

}  // namespace ec
