// One pass over a video of any length, a window at a time.
//
// Events that end before a window's last quarter are settled, and the next window starts where the
// first of the others does. So an event at a seam is searched again whole, not joined from halves.
// Only an event too long for that is cut: the next window starts inside it, and carries it on.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "common.h"

namespace ec {

class Track {
 public:
  Track(int window, int width) : window_(window), quarter_(window / 4), width_(width) {}

  void add(const float* rows, int count);
  void end() { ended_ = true; }

  // The frames of the next window, which is empty until enough rows are there.
  ec_span due() const;
  void copy(ec_span frames, float* rows) const;
  // Takes the events of that window, and returns those that nothing can change any more.
  Events settle(const Events& events);

  int frames() const { return frames_; }
  int settled() const { return settled_; }
  bool done() const { return ended_ && settled_ == frames_; }
  // The newest event, which the next window may still extend.
  const std::optional<ec_event>& held() const { return held_; }

 private:
  void extend(const ec_event& piece);
  void release(Events& finished);
  bool is_near(int frame) const { return frame - held_->span.stop <= quarter_ / 2; }

  const int window_, quarter_;
  const size_t width_;
  std::deque<float> rows_;  // from start_ on
  int start_ = 0, settled_ = 0, frames_ = 0;
  bool ended_ = false;
  std::optional<ec_event> held_;
  std::map<int, int> votes_;            // how many of its frames each sentence was found for
  std::optional<int> sentence_before_;  // of the event before it
};

}  // namespace ec
