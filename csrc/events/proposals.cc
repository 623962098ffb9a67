// Event proposals: temporal actionness grouping (Zhao et al., 2017), and a fixed set.
#include "common.h"

namespace {

constexpr double kLevels[] = {0.3, 0.5, 0.7, 0.85};
constexpr int kBackgroundFifths[] = {0, 1, 2};
constexpr double kDuplicateIou = 0.8;
constexpr double kFlat = 1e-4;  // a curve that varies less than this holds only rounding noise

struct Group {
  ec_span span;
  double score;
};

std::vector<double> smoothed(const float* curve, int frames) {
  std::vector<double> smooth(frames);
  for (int t = 0; t < frames; ++t) {
    smooth[t] = 0.25 * curve[std::max(t - 1, 0)] + 0.5 * curve[t] +
                0.25 * curve[std::min(t + 1, frames - 1)];
  }
  return smooth;
}

std::vector<ec_span> runs_above(const std::vector<double>& curve, double level) {
  std::vector<ec_span> runs;
  for (int t = 0; t < static_cast<int>(curve.size()); ++t) {
    if (curve[t] < level) continue;
    if (runs.empty() || runs.back().stop != t) runs.push_back({t, t});
    ++runs.back().stop;
  }
  return runs;
}

// Each run with the runs after it, for as long as the gaps stay within their share.
//
// Going on to run j is too far from run i once excess(j), 5 * gaps - fifths * stop counted from
// the video's start, passes a bound of i's. A stack of the records of excess finds the first such j
// without a scan, which would be quadratic in a long video.
std::vector<ec_span> merged(const std::vector<ec_span>& runs, long long fifths) {
  std::vector<long long> gaps(runs.size(), 0);
  for (size_t j = 1; j < runs.size(); ++j) gaps[j] = gaps[j - 1] + runs[j].first - runs[j - 1].stop;
  const auto excess = [&](size_t j) { return 5 * gaps[j] - fifths * runs[j].stop; };
  std::vector<ec_span> spans(runs.size());
  std::vector<size_t> records;  // the farthest and largest first
  for (size_t i = runs.size(); i-- > 0;) {
    const long long bound = 5 * gaps[i] - fifths * runs[i].first;
    const auto within = std::partition_point(records.begin(), records.end(),
                                             [&](size_t j) { return excess(j) > bound; });
    const size_t too_far = within == records.begin() ? runs.size() : *std::prev(within);
    spans[i] = {runs[i].first, runs[too_far - 1].stop};
    while (!records.empty() && excess(records.back()) <= excess(i)) records.pop_back();
    records.push_back(i);
  }
  return spans;
}

}  // namespace

int ec_tag(const float* curve, int frames, ec_span* spans, int capacity) {
  if (frames < 1 || capacity < 1) return EC_BAD_ARGUMENT;
  if (!std::all_of(curve, curve + frames, [](float x) { return std::isfinite(x); }))
    return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    std::vector<double> height = smoothed(curve, frames);
    const double low = *std::min_element(height.begin(), height.end());
    const double range = *std::max_element(height.begin(), height.end()) - low;
    for (double& each : height) each = range < kFlat ? 1.0 : (each - low) / range;

    // A group scores its frames' height above the halfway line, so it gains nothing by taking in
    // background, and loses by leaving out part of the peak.
    std::vector<double> gain(frames + 1, 0.0);
    for (int t = 0; t < frames; ++t) gain[t + 1] = gain[t] + height[t] - 0.5;
    std::vector<Group> groups;
    for (const double level : kLevels) {
      const std::vector<ec_span> runs = runs_above(height, level);
      for (const int fifths : kBackgroundFifths) {
        for (const ec_span span : merged(runs, fifths))
          groups.push_back({span, gain[span.stop] - gain[span.first]});
      }
    }
    std::stable_sort(groups.begin(), groups.end(),
                     [](const Group& a, const Group& b) { return a.score > b.score; });

    int count = 0;
    for (const Group& group : groups) {
      const auto duplicates = [&](ec_span kept) {
        return ec::iou(kept, group.span) > kDuplicateIou;
      };
      if (count < capacity && std::none_of(spans, spans + count, duplicates))
        spans[count++] = group.span;
    }
    return count;
  });
}

// The predefined proposals of WSDEC (Duan et al., 2018).
int ec_fixed_proposals(int frames, ec_span* spans) {
  if (frames < 1) return EC_BAD_ARGUMENT;
  constexpr int kUnits = 24;
  constexpr struct {
    int length, stride;
  } kScales[] = {{24, 24}, {12, 6}, {8, 8}, {3, 3}};
  const auto frame_at = [frames](long long unit) {
    return static_cast<int>((unit * frames + kUnits / 2) / kUnits);
  };
  int count = 0;
  for (const auto scale : kScales) {
    for (int start = 0; start + scale.length <= kUnits; start += scale.stride) {
      const int first = std::min(frame_at(start), frames - 1);
      spans[count++] = {first, std::max(frame_at(start + scale.length), first + 1)};
    }
  }
  return count;
}
