// Where events begin and end: penalized change-point detection, with a penalty that adapts to the
// video. `spread` is the frames' variance. The constants are in squared error of unit features.
#include "boundaries.h"

#include "costs.h"
#include "motion.h"
#include "passes.h"

namespace {

using ec::Costs, ec::length, ec::Spans;

constexpr double kStrongCuts = 0.6;  // times the root of the frames: the video's strongest changes
constexpr double kShare = 0.65;      // of what those save on average, which is the penalty of a cut
constexpr double kEditedSpread = 0.35;   // from here on there are cuts, at the full penalty
constexpr double kAboveSpread = 2;       // frames' worth of spread, which chance alone can save
constexpr double kLeastPenalty = 0.5;    // more than someone who keeps doing one thing saves
constexpr double kStill = 0.1;           // more than sensor noise saves
constexpr double kShortCost = 1;         // over its frames: what an event pays for being short
constexpr double kMontageSpread = 0.55;  // from here on the shots are of unrelated things
constexpr int kLongClip = 20;            // frames; a shorter montage may well be one event

// With thumbnails and cuts.
constexpr double kMotion = 0.3;      // its variance, in a long take in which something keeps moving
constexpr double kShortMotion = 24;  // times that, beside kShortCost: a gesture is no event
constexpr double kPerLog = 0.6;      // a hard cut's penalty grows with the log of the frames

struct Part {
  ec_span span;
  bool is_stay;
};

// What is left of a window without a fixed camera's empty scene, unless nothing would be.
std::vector<Part> parts_of(const ec::Gram& gram, const uint8_t* marks) {
  std::vector<Part> parts;
  if (!marks) {
    for (const ec_span span : ec::passes(gram).value_or(Spans{})) parts.push_back({span, true});
  }
  for (int row = 0; marks && row < gram.frames(); ++row) {
    const bool is_stay = marks[row] & EC_STAY;
    if (marks[row] & EC_BACKGROUND) continue;
    if (parts.empty() || parts.back().span.stop < row || parts.back().is_stay != is_stay)
      parts.push_back({{row, row}, is_stay});
    ++parts.back().span.stop;
  }
  if (parts.empty()) parts.push_back({{0, gram.frames()}, marks != nullptr});
  return parts;
}

// Returns the variance that it adds.
double add_motion(Costs& costs, const ec_window& window) {
  const ec::Gram motion(ec::motion_features(window).data(), window.frames, ec::kMotionWidth);
  costs.each([&](ec_span span, double& cost) { cost += kMotion * motion.error(span); });
  return kMotion * motion.error({0, window.frames}) / window.frames;
}

// A boundary on a hard cut pays less than `penalty`, except among shots of unrelated things, where
// the cuts that matter are plain. One beside a cut, which would give an event a glimpse of its
// neighbour's shot, pays double.
void prefer_cuts(Costs& costs, const ec_window& window, double spread, double stir,
                 double penalty) {
  const auto is_cut = [&](int row) {
    return 0 < row && row < window.frames && (window.marks[row] & EC_AFTER_CUT);
  };
  const double at_cut =
      std::max((spread + stir) * (1 + kPerLog * std::log(window.frames)), kLeastPenalty);
  const double related =
      std::clamp((kMontageSpread - spread) / (kMontageSpread - kEditedSpread), 0.0, 1.0);
  for (int row = 1; row < window.frames && at_cut < penalty; ++row) {
    if (is_cut(row)) costs.discount(row, 1 - related * (1 - at_cut / penalty));
  }
  costs.each([&](ec_span span, double& cost) {
    const auto [first, stop] = span;
    if (!is_cut(first) && (is_cut(first - 1) || is_cut(first + 1))) cost += penalty;
    const bool is_whole_shots =
        (!first || is_cut(first)) && (stop == window.frames || is_cut(stop));
    if (!is_whole_shots) cost += kShortMotion * stir / length(span);
  });
}

Spans divide(const ec_boundary_args& a, const ec::Gram& gram, const ec_window& window) {
  const ec_span whole{0, a.frames};
  Costs costs(gram, a);
  const double spread = gram.error(whole) / a.frames;
  const double stir = window.marks ? add_motion(costs, window) : 0;
  const double strong = std::max(std::round(kStrongCuts * std::sqrt(a.frames)), 2.0);
  const double saving = (costs.of(whole) - costs.of(costs.in_parts(whole, strong + 1))) / strong;
  const double least = std::min(std::max(kAboveSpread * (spread + stir), kLeastPenalty), a.penalty);
  const double edited = a.penalty * std::pow(spread / kEditedSpread, 2);
  const double relative = std::max(kShare * saving, least);
  const double penalty = std::min(std::max(relative, edited), a.penalty);
  costs.each([](ec_span span, double& cost) { cost += kShortCost / length(span); });
  if (window.marks) prefer_cuts(costs, window, spread, stir, penalty);

  const std::vector<Part> parts = parts_of(gram, window.marks);
  const bool passes = parts.size() > 1 || parts[0].is_stay;
  const auto is_still = [&] {
    return !passes &&
           costs.with_penalty(whole, std::max(kAboveSpread * spread, kStill)).size() == 1;
  };
  const bool has_length = a.event_rows > 0 && !is_still();
  if (has_length) {
    costs.each([&](ec_span span, double& cost) {
      cost += spread * std::pow(std::log(length(span) / a.event_rows), 2);
    });
  }
  Spans spans;
  for (const auto [part, is_stay] : parts) {
    // What passes a fixed camera is one event however it turns, unless it changes as much as a cut
    // does.
    const Spans own = has_length ? costs.in_parts(part, length(part) / a.event_rows)
                                 : costs.with_penalty(part, is_stay ? a.penalty : penalty);
    spans.insert(spans.end(), own.begin(), own.end());
  }
  // No one cut between brief shots saves its penalty, least of all if they recur. Yet no one
  // sentence describes them all.
  const bool is_montage = !passes && a.frames >= kLongClip && spread >= kMontageSpread;
  if (is_montage && !has_length && spans.size() == 1) return costs.with_penalty(whole, relative);
  return spans;
}

bool all_finite(const float* values, size_t rows, size_t columns) {
  return std::all_of(values, values + rows * columns, [](float x) { return std::isfinite(x); });
}

}  // namespace

ec::Gram ec::checked_gram(const float* features, int frames, int width) {
  if (frames < 1 || width < 1 || !all_finite(features, frames, width))
    throw KernelError{EC_BAD_ARGUMENT};
  return Gram(features, frames, width);
}

Spans ec::boundaries(const ec_boundary_args& args, const Gram& gram, const ec_window& window) {
  ec_boundary_args a = args;
  if (a.sentences < 0 || !(a.penalty >= 0) || !(a.event_rows >= 0) ||
      !all_finite(a.fit, a.frames, a.sentences)) {
    throw KernelError{EC_BAD_ARGUMENT};
  }
  if (a.event_rows) a.event_rows = std::clamp<double>(a.event_rows, 1, a.frames);
  return divide(a, gram, window);
}

int ec_boundaries(const ec_boundary_args* args, ec_span* spans) {
  return ec::guarded([&] {
    const ec::Gram gram = ec::checked_gram(args->features, args->frames, args->width);
    const Spans found = ec::boundaries(*args, gram, {});
    std::copy(found.begin(), found.end(), spans);
    return static_cast<int>(found.size());
  });
}
