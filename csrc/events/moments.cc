#include "moments.h"

#include "cuts.h"
#include "vectors.h"

namespace ec {

std::vector<Moment> moments_of(const ec_search_config& config, const float* features, int frames,
                               double duration, const ec_cues* cues) {
  const size_t width = config.width;
  const int cuts = cues ? cues->cut_count : 0;
  std::vector<Moment> moments;
  for (int shot = 0, row = 0, brief = 0; shot <= cuts; ++shot) {
    const double start = shot ? std::min(cues->cuts[shot - 1], duration) : 0;
    const double end = shot < cuts ? std::min(cues->cuts[shot], duration) : duration;
    const int first = row;
    const int stop =
        shot < cuts ? std::min(row_after(cues->cuts[shot], config.fps), frames) : frames;
    for (; row < stop; ++row) {
      const ec_span span{row, row + 1};
      double times[2] = {row / config.fps, (row + 1) / config.fps};
      if (!cuts) ec_span_seconds(&span, frames, duration, config.window, config.fps, times);
      moments.push_back({features + row * width, row, row == first ? start : times[0],
                         row + 1 == stop ? end : times[1], row == first});
    }
    for (; cues && brief < cues->brief_count && cues->brief_starts[brief] < end; ++brief) {
      if (row == first)
        moments.push_back({cues->brief_features + brief * width, -1, start, end, true});
    }
  }
  constexpr float kSameShot = 0.72f;  // the cosine of neighbouring rows
  Vector before(width);
  for (Moment& each : moments) {
    Vector frame = unit(each.features, config.width);
    each.begins_shot = each.after_cut || dot(frame, before) < kSameShot;
    before = std::move(frame);
  }
  return moments;
}

}  // namespace ec
