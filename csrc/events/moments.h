// A video as a search sees it: its rows and its brief shots, in order of time.
#pragma once

#include <vector>

#include "../cues.h"
#include "../search.h"

namespace ec {

struct Moment {
  const float* features;
  int row;                   // or -1 for a brief shot
  double start, end;         // in seconds; a cut's own time where there is one
  bool after_cut;            // or the first of all
  bool begins_shot = false;  // also where the features jump, as in a dissolve
};

// `cues` may be null.
std::vector<Moment> moments_of(const ec_search_config& config, const float* features, int frames,
                               double duration, const ec_cues* cues);

}  // namespace ec
