// The chance that each frame lies within an event, from the localizer's curve.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace ec {

// Forward-backward in a hidden Markov model of two states: in the event, and out of it.
//
// A localizer that learned from sentences alone gives a noisy curve, and the sigmoid narrows each
// of its peaks, so spans cut straight from it are fragments. Here weak evidence is pooled over
// many frames, while strong evidence keeps its edges.
inline std::vector<float> presence(const std::vector<float>& fit) {
  constexpr double kSwitch = 0.1;    // the chance that the next frame is in the other state
  constexpr double kEvidence = 0.5;  // neighbouring frames are far from independent
  constexpr double kOfPeak = 0.2;    // a frame speaks for the event above this, and above the mean
  const auto logit = [](double chance) {
    chance = std::clamp(chance, 1e-12, 1 - 1e-6);
    return std::log(chance / (1 - chance));
  };
  const size_t frames = fit.size();
  double mean = 0;
  for (const float each : fit) mean += logit(each) / static_cast<double>(frames);
  const double level = std::max(mean, logit(kOfPeak * *std::max_element(fit.begin(), fit.end())));

  // All of these are odds.
  const auto carried = [&](double odds) {
    return (odds * (1 - kSwitch) + kSwitch) / (odds * kSwitch + 1 - kSwitch);
  };
  std::vector<double> own(frames), from_before(frames, 1);
  for (size_t t = 0; t < frames; ++t) {
    own[t] = std::exp(kEvidence * (logit(fit[t]) - level));
    if (t) from_before[t] = carried(from_before[t - 1] * own[t - 1]);
  }
  std::vector<float> chances(frames);
  double from_after = 1;
  for (size_t t = frames; t-- > 0;) {
    const double odds = from_before[t] * own[t] * from_after;
    chances[t] = static_cast<float>(odds / (1 + odds));
    from_after = carried(from_after * own[t]);
  }
  return chances;
}

}  // namespace ec
