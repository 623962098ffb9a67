#include "hit_span.h"

#include <numeric>

#include "common.h"

namespace ec {
namespace {

constexpr size_t kChanges = 40;       // within shots, at which a span may end
constexpr size_t kLikeliest = 300;    // spans, that an overlap is expected with
constexpr double kLongestWhole = 32;  // seconds of a shot that is taken whole or not at all
// What fails to match is below even odds, and this far below the peak. Within a take the view
// flickers more.
constexpr float kBelowShot = 1.5f, kBelowInTake = 2.5f, kLowInTake = -1;
constexpr float kAsGood = 1;

// A log-linear model of where a person would put a sentence's span.
constexpr struct {
  double evidence = 0.33;    // that the odds have one level inside, and a lower one outside
  double similarity = 0.63;  // its mean inside, as a z-score among these moments
  double peak = 0.53;        // how near its best moment comes to the best of all
  double share = -1.05, share_of_take = 0.43;  // the logarithm of its share of the moments
  double cut = 0.28;                           // for each end: whether it is on a cut,
  double edge = 1.14;                          // whether it is the video's own,
  double room = 0.72;                          // and how many moments have no nearer end
} kWeights;

// The video's own events at every scale: neighbours are merged by Ward's rule, the most alike
// first, and the last boundaries to go are kept.
std::vector<int> change_points(const Neighbourhood& near) {
  struct Scene {
    int first, frames;
    Vector mean;
    double cost;  // of merging it with the one before
  };
  std::vector<Scene> scenes;
  const auto cost_of = [&](size_t at) {
    const Scene &a = scenes[at - 1], &b = scenes[at];
    double squares = 0;
    for (int i = 0; i < near.width; ++i)
      squares += (a.mean[i] - b.mean[i]) * (a.mean[i] - b.mean[i]);
    return squares * a.frames * b.frames / (a.frames + b.frames);
  };
  for (int t = 0; t < near.count; ++t) {
    scenes.push_back({t, 1, unit(near.moments[t].features, near.width), INFINITY});
    if (t) scenes[t].cost = cost_of(t);
  }
  std::vector<int> found;
  while (scenes.size() > 1) {
    const auto cheaper = [](const Scene& a, const Scene& b) { return a.cost < b.cost; };
    const size_t at = std::min_element(scenes.begin() + 1, scenes.end(), cheaper) - scenes.begin();
    Scene &a = scenes[at - 1], &b = scenes[at];
    if (scenes.size() <= kChanges) found.push_back(b.first);
    a.frames += b.frames;
    const float share = static_cast<float>(b.frames) / a.frames;
    for (int i = 0; i < near.width; ++i) a.mean[i] += share * (b.mean[i] - a.mean[i]);
    scenes.erase(scenes.begin() + at);
    if (at > 1) scenes[at - 1].cost = cost_of(at - 1);
    if (at < scenes.size()) scenes[at].cost = cost_of(at);
  }
  return found;
}

struct End {
  int at;
  double score;
};

std::vector<End> ends_of(const Neighbourhood& near) {
  std::vector<int> places = change_points(near);
  for (int at = 0; at <= near.count; ++at) {
    if (at == 0 || at == near.count || near.moments[at].begins_shot) places.push_back(at);
  }
  std::sort(places.begin(), places.end());
  places.erase(std::unique(places.begin(), places.end()), places.end());
  std::vector<End> ends;
  for (size_t i = 0; i < places.size(); ++i) {
    const int at = places[i], before = i ? places[i - 1] : -1;
    const int after = at < near.count ? places[i + 1] : at + 1;
    const double kind = at == 0            ? kWeights.edge * !near.open_start
                        : at == near.count ? kWeights.edge * !near.open_end
                                           : kWeights.cut * near.moments[at].begins_shot;
    ends.push_back({at, kind + kWeights.room * std::log((after - before) / 2.0)});
  }
  return ends;
}

// The running sums of a curve's z-scores. One that varies less than `noise` stays nearly flat.
template <class Curve>
std::vector<double> standard_sums(int count, double noise, Curve curve) {
  double mean = 0, variance = noise * noise;
  for (int t = 0; t < count; ++t) mean += curve(t) / count;
  for (int t = 0; t < count; ++t) variance += std::pow(curve(t) - mean, 2) / count;
  std::vector<double> sums(count + 1);
  for (int t = 0; t < count; ++t) sums[t + 1] = sums[t] + (curve(t) - mean) / std::sqrt(variance);
  return sums;
}

struct Candidate {
  ec_span span;
  double score;
};

// Each moment is compared with the rest of the neighbourhood, so a setting that never changes
// says nothing.
std::vector<Candidate> likeliest(const Neighbourhood& near, const std::vector<End>& ends,
                                 double top) {
  const int count = near.count;
  const Verdict* verdicts = near.verdicts;
  const auto level = standard_sums(
      count, 0.05, [&](int t) { return std::exp(std::min(verdicts[t].odds - top, 0.0) / 2); });
  const auto similarity =
      standard_sums(count, 0.003, [&](int t) { return 1.0 * verdicts[t].similarity; });
  std::vector<Candidate> all;
  for (auto start = ends.begin(); start != ends.end(); ++start) {
    double peak = -4;
    for (auto end = start + 1; end != ends.end(); ++end) {
      for (int t = end[-1].at; t < end->at; ++t) peak = std::max(peak, verdicts[t].steady - top);
      const int first = start->at, stop = end->at;
      const double inside = stop - first;
      // The correlation of the curve with the span.
      const double r =
          inside < count ? (level[stop] - level[first]) / std::sqrt(inside * (count - inside)) : 0;
      const double share = near.is_edited ? kWeights.share : kWeights.share_of_take;
      const double score = kWeights.evidence * std::copysign(std::log((1.02 - r * r) / 1.02), r) +
                           kWeights.similarity * (similarity[stop] - similarity[first]) / inside +
                           kWeights.peak * peak + share * std::log(inside / count) + start->score +
                           end->score;
      if (std::isfinite(score)) all.push_back({{first, stop}, score});
    }
  }
  std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.score > b.score; });
  all.resize(std::min(all.size(), kLikeliest));
  return all;
}

struct Bounds {
  ec_span within;             // the run round the peak in which nothing fails to match
  std::vector<bool> may_end;  // before each moment
};

Bounds bounds_of(const Neighbourhood& near, int peak) {
  const Verdict* verdicts = near.verdicts;
  const float top = verdicts[peak].steady;
  const auto is_denied = [&](int t) { return verdicts[t].is_denied && !verdicts[peak].is_denied; };
  const auto is_low = [&](int t) {
    return verdicts[t].steady < std::min(kLowInTake, top - kBelowInTake);
  };
  Bounds bounds{{0, near.count}, std::vector<bool>(near.count + 1, true)};
  bool after_match = false;
  for (int first = 0, stop = 0; first < near.count; first = stop) {
    float best = -INFINITY;
    int low = 0, denied = 0;
    for (; stop < near.count && (stop == first || !near.moments[stop].begins_shot); ++stop)
      best = std::max(best, verdicts[stop].steady), low += is_low(stop), denied += is_denied(stop);
    const double seconds = near.moments[stop - 1].end - near.moments[first].start;
    const bool is_whole =
        near.is_edited && seconds <= kLongestWhole && !denied && 3 * low <= 2 * (stop - first);
    // A run of shots that match about as well as the best is one hit.
    const bool matches = best >= std::max(0.0f, top - kAsGood);
    bounds.may_end[first] = !(matches && after_match), after_match = matches;
    for (int t = first; t < stop; ++t) {
      // One low frame among matches is only noise.
      const bool is_gap =
          is_low(t) && (t == first || t + 1 == stop || is_low(t - 1) || is_low(t + 1));
      if (best < std::min(0.0f, top - kBelowShot) || is_denied(t) || (is_gap && !is_whole)) {
        if (t < peak) bounds.within.first = t + 1;
        if (t > peak) bounds.within.stop = std::min(bounds.within.stop, t);
      }
      // Nor does a hit stop in the middle of a view that goes on matching.
      if (t > first)
        bounds.may_end[t] = !is_whole && std::min(verdicts[t - 1].steady, verdicts[t].steady) < 0;
    }
  }
  return bounds;
}

}  // namespace

ec_span hit_span(const Neighbourhood& near, int peak) {
  const auto [within, may_end] = bounds_of(near, peak);
  const auto inner = may_end.begin() + within.first + 1;
  if (std::count(inner, inner + length(within) - 1, true) == 0) return within;

  const std::vector<End> ends = ends_of(near);
  std::vector<int> firsts{within.first}, stops{within.stop};
  for (const End& each : ends) {
    if (within.first < each.at && each.at < within.stop && may_end[each.at])
      (each.at <= peak ? firsts : stops).push_back(each.at);
  }
  std::vector<Candidate> truths = likeliest(near, ends, near.verdicts[peak].steady);
  for (Candidate& each : truths) each.score = std::exp(each.score);
  Candidate best{within, 0};
  for (const int first : firsts) {
    for (const int stop : stops) {
      double expected = 0;
      for (const Candidate& truth : truths)
        expected += truth.score * iou({first, stop}, truth.span);
      if (expected > best.score) best = {{first, stop}, expected};
    }
  }
  return best.span;
}

}  // namespace ec
