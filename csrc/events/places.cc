// Where a sentence happens, from the localizer's curve over a video of any length.
#include <algorithm>
#include <numeric>
#include <vector>

#include "../guard.h"
#include "../timeline.h"

int ec_tile(int frames, int window, int index, ec_span* seen, ec_span* kept) {
  if (frames < 1 || window < 1 || index < 0) return EC_BAD_ARGUMENT;
  const int margin = window / 8, hop = frames <= window ? window : window - 2 * margin;
  if (index > (frames - 1) / hop) return 0;
  *kept = {index * hop, index * hop + std::min(hop, frames - index * hop)};
  const int first = std::clamp(kept->first - margin, 0, std::max(frames - window, 0));
  *seen = {first, std::min(first + window, frames)};
  return 1;
}

int ec_places(const float* curve, int frames, int windowed, ec_event* places, int most) {
  if (most < 1) return EC_BAD_ARGUMENT;
  // A long video has many more proposals round each place, and more places.
  constexpr int kProposals = 32, kMostPlaces = 128;
  return ec::guarded([&] {
    std::vector<ec_span> spans(kProposals * (windowed ? std::min(most, kMostPlaces) : 1));
    const int proposals = ec_tag(curve, frames, spans.data(), static_cast<int>(spans.size()));
    int count = 0;
    for (int i = 0; i < proposals && count < most; ++i) {
      const ec_span span = spans[i];
      const auto overlaps = [&](const ec_event& other) {
        return span.first < other.span.stop && other.span.first < span.stop;
      };
      if (std::any_of(places, places + count, overlaps)) continue;
      const double total = std::accumulate(curve + span.first, curve + span.stop, 0.0);
      places[count++] = {span, 0, total / (span.stop - span.first)};
    }
    return proposals < 0 ? proposals : count;
  });
}
