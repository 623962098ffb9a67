// A cut is a change that stands out from those round it, and lasts. Pans, fades, dissolves and
// timelapses change each frame as much as the next, and after a flash the picture comes back.
#include "shot_detector.h"

#include <algorithm>
#include <cmath>

#include "../guard.h"

namespace ec {
namespace {

// In milliseconds: the frames that are near a suspect, and how far to look past repeated ones.
constexpr int kNear = 210, kFarBack = 2100, kFarAhead = 1100;
constexpr int kRestless = 700;  // a jump is no cut if this much of the past has had others like it
constexpr int kMostKept = 512;  // frames, however close their times
// Changes of detail: the least of a jump within one view, and of a cut to another view.
constexpr int kJump = 110, kLargeJump = 400, kNewView = 600;
constexpr int kJumpBlocks = 14, kNewViewBlocks = 6;
// Changes of colours: enough for a cut if it stands out, and enough by itself.
constexpr int kNewColours = 200, kUnrelatedColours = 450;

using Changes = std::vector<const SketchChange*>;

template <class Field>
int largest(const Changes& changes, Field field) {
  int most = 0;
  for (const SketchChange* each : changes) most = std::max(most, field(*each));
  return most;
}

// Whether `own` is at least so many tenths of each of the others, in that field.
bool stands_out(const SketchChange& own, const Changes& others, int SketchChange::* field,
                int tenths) {
  return 10 * own.*field >= tenths * largest(others, [&](auto& each) { return each.*field; });
}

Changes joined(Changes all, const Changes& more) {
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

// A shot may be only a frame or two long, so one other cut may lie among the changes near a cut.
bool stands_out_with_another(const SketchChange& own, Changes near) {
  const auto is_cut = [](const SketchChange* each) {
    return each->detail >= kNewView && each->colours >= kNewColours;
  };
  const auto other = std::find_if(near.begin(), near.end(), is_cut);
  if (!is_cut(&own)) return false;
  if (other != near.end()) near.erase(other);
  return stands_out(own, near, &SketchChange::level, 50);
}

int changed_blocks(const SketchChange& change) {
  const auto changed = [](int block) { return block >= 2 * SketchChange::kLevel; };
  return static_cast<int>(std::count_if(change.blocks.begin(), change.blocks.end(), changed));
}

}  // namespace

bool ShotDetector::add(const Sketch& sketch, double time, bool follows) {
  const auto milliseconds = std::llround(std::clamp(1000 * time, -1e15, 1e15));
  const SketchChange own =
      seen_.empty() ? SketchChange() : SketchChange(seen_.back()->sketch, sketch);
  seen_.push_back(
      std::make_shared<Seen>(Seen{sketch, milliseconds, own, follows && !seen_.empty()}));
  bool suspect =
      seen_.back()->follows && own.detail >= kJump && changed_blocks(own) >= kNewViewBlocks;
  if (suspect) {
    const Side before = side(static_cast<int>(seen_.size()) - 1, -1);
    const bool is_new_view = own.detail >= kNewView;
    suspect = stands_out(own, before.near, &SketchChange::level, is_new_view ? 20 : 30) ||
              (is_new_view && stands_out(own, before.near, &SketchChange::colours, 30)) ||
              stands_out_with_another(own, before.near);
    if (before.far && !is_new_view)
      suspect = stands_out(own, {before.far}, &SketchChange::level, 30);
  }
  if (suspect) suspects_.push_back(seen_.back().get());
  const Seen* oldest = suspects_.empty() ? seen_.back().get() : suspects_.front();
  while (seen_.size() > 2 && seen_[0].get() != oldest && seen_[1].get() != oldest &&
         (seen_[1]->time < oldest->time - kFarBack || seen_.size() > kMostKept))
    seen_.pop_front();
  return suspect;
}

// Animation and rebuilt footage hold each picture for several frames, so repeats are passed over.
ShotDetector::Side ShotDetector::side(int at, int step) const {
  Side found;
  for (int i = at + step; i >= 0 && found.near.size() < 2; i += step) {
    if ((found.is_open = i == static_cast<int>(seen_.size()))) break;
    const Seen& other = *seen_[i];
    const long long apart = std::abs(other.time - seen_[at]->time);
    const bool is_next = i == at + step;
    if (apart > (step < 0 ? kFarBack : kFarAhead) && !(is_next && apart <= kFarBack)) break;
    if (other.change.is_repeat()) continue;
    // A change over frames that were left out is no less than any of theirs.
    if (!other.follows && (apart > kNear || other.time - seen_[i ? i - 1 : 0]->time > kNear)) break;
    if (apart > kNear) {
      if (found.near.empty()) found.far = &other.change;
      break;
    }
    found.near.push_back(&other.change);
  }
  return found;
}

bool ShotDetector::is_flash(int at) const {
  const Seen &own = *seen_[at], &last = *seen_[at - 1];
  const auto alike = [&](const Seen& a, const Seen& b) {
    return 2 * SketchChange(a.sketch, b.sketch).level < own.change.level;
  };
  for (size_t i = at + 1; i < seen_.size() && seen_[i]->time <= own.time + kNear; ++i) {
    if (alike(last, *seen_[i])) return true;
  }
  for (int i = at - 2; i >= 0 && seen_[i + 1]->time >= own.time - kNear; --i) {
    if (alike(*seen_[i], own)) return true;
  }
  return false;
}

// A change of frame rate, or deinterlacing, leaves one frame that mixes the two shots.
bool ShotDetector::is_blended_cut(int at, const Side& before, const Side& after) const {
  if (after.near.empty() || after.near[0] != &seen_[at + 1]->change) return false;
  const SketchChange &own = seen_[at]->change, &next = *after.near[0];
  const Changes others = joined(before.near, {after.near.begin() + 1, after.near.end()});
  return next.level < 2 * own.level && stands_out(own, others, &SketchChange::level, 40) &&
         stands_out(next, others, &SketchChange::level, 30) &&
         SketchChange(seen_[at - 1]->sketch, seen_[at + 1]->sketch).detail >= kNewView;
}

// At a jump cut whatever was moving leaps. Under a caption or an inset that comes up, it goes on.
bool ShotDetector::is_jump(int at, const Side& before, const Side& after) const {
  const SketchChange& own = seen_[at]->change;
  const Changes near = joined(before.near, after.near);
  if (!stands_out(own, near, &SketchChange::level, 32)) return false;
  if (!stands_out(own, near, &SketchChange::detail, 20)) return false;  // only the light changed
  int leaps = 0, motion = 0, goes_on = 0, others = 0;
  for (int block = 0; block < SketchChange::kBlocks; ++block) {
    const int usual = largest(near, [&](auto& each) { return each.blocks[block]; });
    leaps += own.blocks[block] > 2 * usual + 3 * SketchChange::kLevel / 2;
    motion += usual, goes_on += 2 * own.blocks[block] < 3 * usual ? usual : 0;
  }
  if (own.detail >= kLargeJump) return leaps >= kJumpBlocks;
  for (int i = at - 1; i >= 0 && seen_[i]->time >= seen_[at]->time - kRestless; --i)
    others += seen_[i]->follows && 2 * seen_[i]->change.level > own.level;
  return leaps >= kJumpBlocks && 5 * goes_on <= 4 * motion && others < 2;
}

int ShotDetector::judge(int at, bool ended) const {
  const SketchChange& own = seen_[at]->change;
  const bool may_wait = !ended && seen_.size() < kMostKept;
  if (may_wait && seen_.back()->time <= seen_[at]->time + kNear) return EC_UNDECIDED;
  if (is_flash(at)) return EC_NO_CUT;
  const Side before = side(at, -1), after = side(at, 1);
  const bool is_new_view = own.detail >= kNewView;
  bool is_cut;
  if (!before.near.empty() || !after.near.empty()) {
    const Changes near = joined(before.near, after.near);
    is_cut = (is_new_view && stands_out(own, near, &SketchChange::level, 23)) ||
             (is_new_view && own.colours >= kNewColours &&
              stands_out(own, near, &SketchChange::colours, 30)) ||
             stands_out_with_another(own, near) || is_jump(at, before, after) ||
             is_blended_cut(at, before, after);
  } else if (is_new_view && own.colours >= kUnrelatedColours) {
    is_cut = true;
  } else {  // slides, or a frame a second, where motion can pass for a jump
    if (may_wait && after.is_open) return EC_UNDECIDED;
    Changes far;
    for (const SketchChange* each : {before.far, after.far}) {
      if (each) far.push_back(each);
    }
    is_cut =
        is_new_view
            ? stands_out(own, far, &SketchChange::level, 23) ||
                  (own.colours >= kNewColours && stands_out(own, far, &SketchChange::colours, 20))
            : stands_out(own, far, &SketchChange::level, own.detail >= kLargeJump ? 40 : 100) &&
                  is_jump(at, before, after);
  }
  return is_cut ? EC_CUT : EC_NO_CUT;
}

int ShotDetector::verdict(bool ended) {
  if (suspects_.empty()) return EC_UNDECIDED;
  int at = 0;
  while (seen_[at].get() != suspects_.front()) ++at;
  const int found = judge(at, ended);
  if (found != EC_UNDECIDED) suspects_.pop_front();
  return found;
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

int ec_shots_verdict(ec_shots* shots, int ended) {
  return ec::guarded([&] { return shots->verdict(ended); });
}
