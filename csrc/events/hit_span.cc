#include "hit_span.h"

#include <numeric>

#include "common.h"
#include "match_odds.h"

namespace ec {
namespace {

constexpr size_t kMostCuts = 41;  // with the two ends
constexpr double kFlat = 1e-6;    // a curve that varies less than this holds only rounding noise

// A log-linear model of where a person would put a sentence's span. docs/search.md has its fit.
constexpr struct {
  double evidence = 1.2;  // that the similarity has one level inside, and a lower one outside
  double peak = 1.1;      // how near its best frame comes to the best of all
  double fit = 1.4;       // the correlation of the span with the localizer's curve
  double length = -2.0, length_squared = -0.12;  // of the logarithm of its share of the frames
  double cut = 0.2;    // for each end: how unlike the scenes on its two sides are,
  double edge = 0.75;  // whether it is the video's own,
  double room = 0.32;  // and how many frames have no nearer cut
} kWeights;

struct Cut {
  int frame;
  double strength;
};

// The video's own events at every scale: neighbours are merged by Ward's rule, the most alike
// first, and the last cuts to go are kept. A cut's strength is the logarithm of what it cost.
std::vector<Cut> strongest_cuts(const Neighbourhood& near) {
  struct Scene {
    int first, frames;
    std::vector<float> mean;
    double cost;  // of merging it with the one before
  };
  std::vector<Scene> scenes;
  const auto cost_of = [&](size_t at) {
    const Scene &a = scenes[at - 1], &b = scenes[at];
    double squares = 0;
    for (int i = 0; i < near.width; ++i) squares += std::pow(a.mean[i] - b.mean[i], 2);
    return squares * a.frames * b.frames / (a.frames + b.frames);
  };
  for (int t = 0; t < near.frames; ++t) {
    const float* row = near.features + static_cast<size_t>(t) * near.width;
    scenes.push_back({t, 1, {row, row + near.width}, INFINITY});
    const float length = length_of(row, near.width);
    for (float& each : scenes[t].mean) each /= length;
    if (t) scenes[t].cost = cost_of(t);
  }
  std::vector<Cut> cuts;
  while (scenes.size() > 1) {
    const auto cheaper = [](const Scene& a, const Scene& b) { return a.cost < b.cost; };
    const size_t at = std::min_element(scenes.begin() + 1, scenes.end(), cheaper) - scenes.begin();
    Scene &a = scenes[at - 1], &b = scenes[at];
    if (scenes.size() < kMostCuts) cuts.push_back({b.first, std::log(b.cost + 1e-3)});
    a.frames += b.frames;
    const float share = static_cast<float>(b.frames) / a.frames;
    for (int i = 0; i < near.width; ++i) a.mean[i] += share * (b.mean[i] - a.mean[i]);
    scenes.erase(scenes.begin() + at);
    if (at > 1) scenes[at - 1].cost = cost_of(at - 1);
    if (at < scenes.size()) scenes[at].cost = cost_of(at);
  }
  std::sort(cuts.begin(), cuts.end(), [](Cut a, Cut b) { return a.frame < b.frame; });
  return cuts;
}

// Each place at which a span may end, with what the model gives it for that.
std::vector<Cut> ends_of(const Neighbourhood& near) {
  std::vector<Cut> ends = strongest_cuts(near);
  double mean = 0;
  for (const Cut& each : ends) mean += each.strength / ends.size();
  for (Cut& each : ends) each.strength = kWeights.cut * (each.strength - mean);
  ends.insert(ends.begin(), {0, near.open_start ? 0 : kWeights.edge});
  ends.push_back({near.frames, near.open_end ? 0 : kWeights.edge});
  for (size_t at = 0; at < ends.size(); ++at) {
    const int before = at ? ends[at - 1].frame : -1;
    const int after = at + 1 < ends.size() ? ends[at + 1].frame : near.frames + 1;
    ends[at].strength += kWeights.room * std::log((after - before) / 2.0);
  }
  return ends;
}

std::vector<float> standardized(const float* curve, int frames) {
  std::vector<float> z(frames);
  if (!curve) return z;
  const double mean = std::accumulate(curve, curve + frames, 0.0) / frames;
  double variance = 0;
  for (int t = 0; t < frames; ++t) variance += std::pow(curve[t] - mean, 2) / frames;
  for (int t = 0; t < frames; ++t)
    z[t] = static_cast<float>((curve[t] - mean) / (std::sqrt(variance) + kFlat));
  return z;
}

struct Candidate {
  ec_span span;
  double probability;  // up to a factor
};

std::vector<Candidate> candidates_in(const Neighbourhood& near) {
  const int frames = near.frames;
  const std::vector<float> z = standardized(near.similarity, frames);
  const Means level(z), fit(standardized(near.fit, frames));
  const std::vector<Cut> ends = ends_of(near);
  std::vector<Candidate> all;
  for (auto start = ends.begin(); start != ends.end(); ++start) {
    double peak = -INFINITY;
    for (auto end = start + 1; end != ends.end(); ++end) {
      for (int t = end[-1].frame; t < end->frame; ++t) peak = std::max(peak, level(t - 1, t + 2));
      const int first = start->frame, stop = end->frame, inside = stop - first;
      // This turns the mean of a standardized curve over the span into its correlation with it.
      const double lever = inside < frames ? std::sqrt(1.0 * inside / (frames - inside)) : 0;
      const double r = lever * level(first, stop), share = std::log(1.0 * inside / frames);
      const double evidence = std::copysign(std::log((1.02 - r * r) / 1.02), r);
      const double score = kWeights.evidence * evidence + kWeights.peak * peak +
                           kWeights.fit * lever * fit(first, stop) +
                           (kWeights.length + kWeights.length_squared * share) * share +
                           start->strength + end->strength;
      all.push_back({{first, stop}, std::exp(score)});
    }
  }
  return all;
}

}  // namespace

ec_span hit_span(const Neighbourhood& near, int peak) {
  const std::vector<Candidate> all = candidates_in(near);
  Candidate best{{0, near.frames}, 0};
  for (const auto& [span, ignored] : all) {
    if (peak < span.first || span.stop <= peak) continue;
    double expected = 0;
    for (const Candidate& truth : all) expected += truth.probability * iou(span, truth.span);
    if (expected > best.probability) best = {span, expected};
  }
  return best.span;
}

}  // namespace ec
