// How one frame's sketch differs from another's. All in integers, so that machines agree.
#pragma once

#include <array>
#include <cstdint>

#include "../shots.h"

namespace ec {

using Sketch = std::array<uint8_t, EC_SKETCH_BYTES>;

struct SketchChange {
  static constexpr int kBlocks = 64;
  static constexpr int kLevel = 64;  // one level of 255, in `blocks` and `level`

  SketchChange() = default;
  SketchChange(const Sketch& a, const Sketch& b);

  // Whether it is one picture shown again, but for an encoder's noise.
  bool is_repeat() const;

  std::array<int, kBlocks> blocks{};  // the mean difference of luma, in each block of 8 by 8
  int level = 0;                      // the mean difference of luma, plus that of chroma
  // Thousandths of their detail that differ, whatever the light. Unrelated pictures give about 750.
  int detail = 0;
  int colours = 0;  // thousandths of their histograms that differ, which motion hardly changes
};

}  // namespace ec
