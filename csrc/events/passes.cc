// A fixed camera, told from features alone, for clips that have no thumbnails.
//
// An empty scene is one picture that fills half of the time, and comes back after something has
// moved through it. A cut to another scene differs too much, and a slide or a title does not move.
#include "passes.h"

#include <algorithm>

namespace ec {
namespace {

// Distances are 1 - cosine.
constexpr double kStill = 0.05;            // a third of the frames are this near the empty scene
constexpr double kForeground = 0.12;       // a frame further from it has something in it
constexpr double kClearForeground = 0.25;  // and a pass has a frame this far
constexpr double kSameScene = 0.65;        // but most of its frames are nearer than this
constexpr double kMoving = 0.04;           // the least spread of the frames of a pass

double at_rank(std::vector<double> values, size_t rank) {
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

// Each frame's distance from the one that has the most like it. Empty if none has enough.
std::vector<double> distances_from_background(const Gram& gram) {
  std::vector<double> best, distances(gram.frames());
  double tightest = kStill;
  for (int i = 0; i < gram.frames(); ++i) {
    for (int j = 0; j < gram.frames(); ++j) distances[j] = gram.distance(i, j);
    if (const double radius = at_rank(distances, gram.frames() / 3); radius < tightest) {
      tightest = radius;
      best = distances;
    }
  }
  return best;
}

std::vector<ec_span> foreground_runs(const std::vector<double>& distances) {
  std::vector<ec_span> runs;
  for (int t = 0; t < static_cast<int>(distances.size()); ++t) {
    if (distances[t] <= kForeground) continue;
    if (runs.empty() || t - runs.back().stop > 1) runs.push_back({t, t});
    runs.back().stop = t + 1;
  }
  const auto faint = [&](ec_span run) {
    return *std::max_element(distances.begin() + run.first, distances.begin() + run.stop) <
           kClearForeground;
  };
  runs.erase(std::remove_if(runs.begin(), runs.end(), faint), runs.end());
  return runs;
}

}  // namespace

std::optional<std::vector<ec_span>> passes(const Gram& gram) {
  const std::vector<double> distances = distances_from_background(gram);
  const std::vector<ec_span> runs = foreground_runs(distances);
  const auto is_inside = [&](ec_span run) { return 0 < run.first && run.stop < gram.frames(); };
  if (std::none_of(runs.begin(), runs.end(), is_inside)) return std::nullopt;

  std::vector<double> away;
  double moved = 0;
  for (const ec_span run : runs) {
    away.insert(away.end(), distances.begin() + run.first, distances.begin() + run.stop);
    moved += gram.error(run);
  }
  const auto is_empty = [](double distance) { return distance <= kForeground; };
  const bool is_fixed =
      2 * std::count_if(distances.begin(), distances.end(), is_empty) >= gram.frames() &&
      at_rank(away, away.size() * 3 / 4) < kSameScene && moved >= kMoving * away.size();
  return is_fixed ? std::optional(runs) : std::nullopt;
}

}  // namespace ec
