// The caller's last word on a video's events: how sure, how many, and whether they may overlap.
#include <algorithm>
#include <map>
#include <vector>

#include "../guard.h"
#include "../timeline.h"

int ec_select_events(const ec_event* events, int count, double min_confidence, int no_overlaps,
                     int top_k, int* kept) {
  if (count < 0 || top_k < 0) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    std::vector<int> order;
    for (int i = 0; i < count; ++i) {
      if (events[i].confidence >= min_confidence) order.push_back(i);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](int i, int j) { return events[i].confidence > events[j].confidence; });
    std::map<int, int> first_by_stop;
    int taken = 0;
    for (const int i : order) {
      if (no_overlaps) {
        const auto [first, stop] = events[i].span;
        const auto after = first_by_stop.upper_bound(first);
        if (after != first_by_stop.end() && after->second < stop) continue;
        first_by_stop[stop] = first;
      }
      kept[taken++] = i;
      if (taken == top_k) break;
    }
    std::sort(kept, kept + taken);
    return taken;
  });
}
