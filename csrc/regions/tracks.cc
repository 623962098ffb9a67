// Tracks that each follow one thing. engine/kinds/densevidcap/tracks.py says why, and is the
// oracle.
#include <algorithm>
#include <climits>
#include <cmath>
#include <vector>

#include "../guard.h"
#include "../regions.h"
#include "sums.h"

namespace {

constexpr float kPull = 0.5f;  // what the highest gain is worth beside a cosine, in following
constexpr int kBrief = 4;  // frames. A glimpse is often a mistake, so it must add as much as these

struct Track {
  std::vector<int> cells;  // one from each of a run of frames
  double gain = 0;
  // Between the sum, which prefers the scenery, and the mean, which prefers a glimpse.
  double value() const { return gain / std::sqrt(cells.size()); }
};

class Tracker {
 public:
  explicit Tracker(const ec_track_args& a)
      : a_(a),
        cells_(a.frames * a.regions),
        said_(static_cast<size_t>(a.frames) * a.concepts),
        gains_(cells_),
        taken_(cells_) {}

  Track best() {
    for (int cell = 0; cell < cells_; ++cell) {
      const float *p = of(cell), *said = said_at(cell);
      const auto added = [&](int i) { return std::max(p[i] * p[i], said[i]) - said[i]; };
      const float gain = taken_[cell] ? 0 : ec::sum_of(a_.concepts, added);
      gains_[cell] = std::isfinite(gain) ? gain : 0;
    }
    const float pull = kPull / std::max(*std::max_element(gains_.begin(), gains_.end()), 1e-30f);
    Track best = follow(0, pull);
    for (int seed = 1; seed < cells_; ++seed) {
      if (Track track = follow(seed, pull); track.value() > best.value()) best = std::move(track);
    }
    return best;
  }

  void take(const Track& track, unsigned char* members) {
    const int word = main_word(track);
    double mean = 0;
    for (const int cell : track.cells) mean += strength(cell, word) / track.cells.size();
    for (const int cell : track.cells) {
      // Against the track's mean too, or a frame that hardly shows the thing would join whole.
      const double least = (1 - a_.growth) * std::max(mean, strength(cell, word));
      grow(cell, word, a_.growth > 0 ? least : INFINITY, members);
    }
  }

 private:
  const float* of(int cell) const {
    return a_.probabilities + static_cast<size_t>(cell) * a_.concepts;
  }

  float* said_at(int cell) { return &said_[static_cast<size_t>(cell / a_.regions) * a_.concepts]; }

  double strength(int cell, int word) const { return of(cell)[word] * of(cell)[word]; }

  Track follow(int seed, float pull) const {
    const float* cosines = a_.similarities + static_cast<size_t>(seed) * cells_;
    const auto score = [&](int cell) { return cosines[cell] + pull * gains_[cell]; };
    Track track{{seed}};
    for (const int way : {-1, 1}) {
      for (int frame = seed / a_.regions + way; frame >= 0 && frame < a_.frames; frame += way) {
        int next = frame * a_.regions;
        for (int cell = next + 1; cell < (frame + 1) * a_.regions; ++cell) {
          if (score(cell) > score(next)) next = cell;
        }
        if (a_.least_cosine > 0 && cosines[next] < a_.least_cosine) break;
        track.cells.push_back(next);
      }
    }
    std::sort(track.cells.begin(), track.cells.end());  // so that equal tracks have equal sums
    for (const int cell : track.cells) track.gain += gains_[cell];
    return track;
  }

  int main_word(const Track& track) {
    std::vector<double> added(a_.concepts);
    for (const int cell : track.cells) {
      const float* said = said_at(cell);
      for (int i = 0; i < a_.concepts; ++i) added[i] += std::max(strength(cell, i) - said[i], 0.0);
    }
    return static_cast<int>(std::max_element(added.begin(), added.end()) - added.begin());
  }

  void grow(int cell, int word, double least, unsigned char* members) {
    members[cell] = taken_[cell] = 1;
    const float* p = of(cell);
    float* said = said_at(cell);
    for (int i = 0; i < a_.concepts; ++i)
      said[i] = std::max(said[i], (1 - a_.repeat) * p[i] * p[i]);
    const auto visit = [&](bool inside, int next) {
      if (inside && !taken_[next] && strength(next, word) >= least)
        grow(next, word, least, members);
    };
    const int region = cell % a_.regions, column = region % a_.columns;
    visit(column > 0, cell - 1);
    visit(column + 1 < a_.columns && region + 1 < a_.regions, cell + 1);
    visit(region >= a_.columns, cell - a_.columns);
    visit(region + a_.columns < a_.regions, cell + a_.columns);
  }

  const ec_track_args& a_;
  const int cells_;
  std::vector<float> said_;   // (frames, concepts): the highest strength in the tracks so far
  std::vector<float> gains_;  // what each cell would add to that
  std::vector<unsigned char> taken_;
};

}  // namespace

int ec_region_tracks(const ec_track_args* args, unsigned char* members) {
  const ec_track_args& a = *args;
  if (a.frames < 1 || a.regions < 1 || a.frames > INT_MAX / a.regions || a.concepts < 1 ||
      a.columns < 1 || a.count < 1)
    return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    const size_t cells = static_cast<size_t>(a.frames) * a.regions;
    std::fill_n(members, a.count * cells, 0);
    Tracker tracker(a);
    for (int found = 0; found < a.count; ++found) {
      const Track track = tracker.best();
      const int frames = std::max<int>(track.cells.size(), std::min(a.frames, kBrief));
      if (found && track.gain < a.least_gain * frames) return found;
      tracker.take(track, members + found * cells);
    }
    return a.count;
  });
}
