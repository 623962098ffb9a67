#include "shot_detector.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "../guard.h"

namespace ec {
namespace {

constexpr int kSide = EC_SKETCH_SIDE, kBlock = 8, kLeast = 200, kUnrelated = 750, kRepeat = 4;
constexpr int kFlash = 150, kMemory = 2200;

// In thousandths of their detail.
int change(const Sketch& a, const Sketch& b) {
  long long differs = 0, detail = 2 * 64 * kSide * kSide;
  for (int block = 0; block < 64; ++block) {
    const int corner = block / 8 * kBlock * kSide + block % 8 * kBlock;
    int sum_a = 0, sum_b = 0;
    for (int i = 0; i < 64; ++i)
      sum_a += a[corner + i / 8 * kSide + i % 8], sum_b += b[corner + i / 8 * kSide + i % 8];
    for (int i = 0; i < 64; ++i) {
      const int at = corner + i / 8 * kSide + i % 8, x = 64 * a[at] - sum_a, y = 64 * b[at] - sum_b;
      differs += std::abs(x - y), detail += std::abs(x) + std::abs(y);
    }
    differs += 4 * std::abs(sum_a - sum_b);
  }
  return static_cast<int>(std::min(1000 * differs / detail, 1000LL));
}

}  // namespace

bool ShotDetector::add(const Sketch& sketch, double time, bool follows) {
  const int own = seen_.empty() ? 0 : change(*seen_.back().sketch, sketch);
  const bool suspect = follows && own >= kLeast && 2 * own >= 3 * seen_.back().change;
  seen_.push_back(
      {std::make_shared<Sketch>(sketch), std::llround(1000 * time), own, follows, suspect});
  const auto open = std::find_if(seen_.begin(), seen_.end(), [](auto& s) { return s.suspect; });
  const long long from = (open == seen_.end() ? seen_.back() : *open).time - kMemory;
  while (seen_.size() > 3 && seen_[2].time < from) seen_.pop_front();
  return suspect;
}

int ShotDetector::verdict(bool ended) {
  const int count = static_cast<int>(seen_.size());
  int at = 0;
  while (at < count && !seen_[at].suspect) ++at;
  if (at == count || (!ended && seen_.back().time < seen_[at].time + kFlash)) return EC_UNDECIDED;
  Seen& own = seen_[at];
  own.suspect = false;
  int around = 0;
  for (const int step : {-1, 1}) {
    for (int i = at + step, moves = 0; i >= 0 && i < count; i += step) {
      const bool near = std::abs(seen_[i].time - own.time) <= kFlash;
      if (!near && own.change >= kUnrelated) break;
      if (moves < 1 + near && seen_[i].change > kRepeat)
        around = std::max(around, seen_[i].change), ++moves;
      if (near && 2 * change(*seen_[step > 0 ? at - 1 : at].sketch, *seen_[i].sketch) < own.change)
        return EC_NO_CUT;
    }
  }
  return 10 * own.change >= (own.change >= 550 ? 16 : 30) * around ? EC_CUT : EC_NO_CUT;
}

}  // namespace ec

struct ec_shots : ec::ShotDetector {};

int ec_shots_new(ec_shots** shots) { return ec::create<ec_shots>(shots); }

void ec_shots_free(ec_shots* shots) { delete shots; }

int ec_shots_add(ec_shots* shots, const unsigned char* sketch, double time, int follows) {
  ec::Sketch own;
  std::copy_n(sketch, own.size(), own.begin());
  return ec::guarded([&] { return int{shots->add(own, time, follows)}; });
}

int ec_shots_verdict(ec_shots* shots, int ended) { return shots->verdict(ended); }
