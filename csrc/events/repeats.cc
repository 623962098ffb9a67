// Neighbours that the captioner cannot tell apart are one event, though not so far that a video in
// which things plainly change ends up as a single one.
#include <algorithm>
#include <cmath>

#include "../search.h"

int ec_join_repeats(ec_event* events, int count) {
  if (count < 1) return EC_BAD_ARGUMENT;
  constexpr double kFewest = 0.4;  // times the root of the frames: 3 in 30, and 5 in 128
  const double fewest =
      std::ceil(kFewest * std::sqrt(events[count - 1].span.stop - events[0].span.first));
  const auto length = [&](int from, int to) {
    return events[to].span.stop - events[from].span.first;
  };
  for (; count > fewest; --count) {
    int at = -1;  // the first of the shortest pair
    for (int i = 0; i + 1 < count; ++i) {
      const bool repeats = events[i].sentence == events[i + 1].sentence &&
                           events[i].span.stop == events[i + 1].span.first;
      if (repeats && (at < 0 || length(i, i + 1) < length(at, at + 1))) at = i;
    }
    if (at < 0) break;
    if (length(at + 1, at + 1) > length(at, at)) events[at].confidence = events[at + 1].confidence;
    events[at].span.stop = events[at + 1].span.stop;
    std::copy(events + at + 2, events + count, events + at + 1);
  }
  return count;
}
