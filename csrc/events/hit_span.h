// Where a hit starts and ends, round the frame that fits its query best.
#pragma once

#include "../kernels.h"

namespace ec {

// The frames round a peak. The pointers are to the first.
struct Neighbourhood {
  int frames, width;
  const float *features, *similarity;
  const float* fit;           // may be null
  bool open_start, open_end;  // the video goes on there, so nothing says that an event ends
};

// The span that holds `peak` and is expected to overlap the true one most.
ec_span hit_span(const Neighbourhood& near, int peak);

}  // namespace ec
