// Finds hard cuts in the sketches of successive frames. A frame that differs much from the one
// before is a *suspect*, and gets its verdict once a few more have come.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sketch_change.h"

namespace ec {

class ShotDetector {
 public:
  // Returns whether the frame is a suspect. Unless it `follows` the one added before, some were
  // left out between them, and it is none. Seeing more of the past makes no more suspects.
  bool add(const Sketch& sketch, double time, bool follows = true);
  // On the oldest suspect that has had none: EC_CUT, EC_NO_CUT, or before the end EC_UNDECIDED.
  int verdict(bool ended);

 private:
  struct Seen {
    Sketch sketch;
    long long time;       // in milliseconds
    SketchChange change;  // from the frame before
    bool follows;
  };
  // The changes on one side of a suspect, but for repeats.
  struct Side {
    std::vector<const SketchChange*> near;  // the nearest first
    const SketchChange* far = nullptr;      // the first, if none is near
    bool is_open = false;                   // frames yet to come may add a far one
  };

  Side side(int at, int step) const;
  bool is_flash(int at) const;
  bool is_blended_cut(int at, const Side& before, const Side& after) const;
  bool is_jump(int at, const Side& before, const Side& after) const;
  int judge(int at, bool ended) const;

  std::deque<std::shared_ptr<const Seen>> seen_;  // shared, so that a copy is cheap
  std::deque<const Seen*> suspects_;
};

}  // namespace ec
