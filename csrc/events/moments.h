// A video as a search sees it: its rows and its brief shots, in order of time.
#pragma once

#include <vector>

#include "../cues.h"
#include "../search.h"

namespace ec {

struct Moment {
  const float* features;
  int row;            // or -1 for a brief shot
  double start, end;  // in seconds; a cut's own time where there is one
  bool begins_shot;
};

// `cues` may be null, and then a shot begins wherever the features jump.
std::vector<Moment> moments_of(const ec_search_config& config, const float* features, int frames,
                               double duration, const ec_cues* cues);

}  // namespace ec
