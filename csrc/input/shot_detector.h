// Finds hard cuts in the sketches of successive frames. A frame that differs much from the one
// before is a *suspect*, and gets its verdict once a few more have come.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>

#include "../shots.h"

namespace ec {

using Sketch = std::array<uint8_t, EC_SKETCH_BYTES>;

class ShotDetector {
 public:
  // Returns whether the frame is a suspect. Unless it `follows` the one added before, some were
  // left out between them.
  bool add(const Sketch& sketch, double time, bool follows = true);
  // On the oldest suspect that has had none: EC_CUT, EC_NO_CUT, or before the end EC_UNDECIDED.
  int verdict(bool ended);

 private:
  struct Seen {
    std::shared_ptr<const Sketch> sketch;
    long long time;  // in milliseconds
    int change;      // from the frame before
    bool follows, suspect;
  };

  std::deque<Seen> seen_;
};

}  // namespace ec
