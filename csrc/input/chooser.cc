// At the quick effort, sketches choose a few frames as anchors. Where two anchors' features are
// far apart, frames between them are embedded until the change has its place. Each other frame gets
// a blend of the embedded frames near it: copies would make one frame's quirks look like an event.
#include "chooser.h"

#include <algorithm>
#include <cmath>

#include "../guard.h"

namespace ec {
namespace {

// An anchor comes after the longest stride, or after the shortest if the picture is this far off.
constexpr int kLongestStride = 6;
constexpr int kShortestStride = 2;
constexpr int kFarOff = 750;
constexpr int kSettled = 3;   // frames. A picture that stays this long is embedded.
constexpr int kFollowed = 2;  // frames after something small comes in, to see it go
// Gaps between features are 1 less their cosine. One is bisected if it is wide for this video.
constexpr double kNarrowGap = 0.16;
constexpr double kWideFactor = 1.5;
constexpr double kUnrelated = 0.5;  // and no blend spans this
constexpr int kPlainCut = 150;      // per cent of the next largest jump, which needs no bisection
constexpr int kBlended = 10;
constexpr double kHalfway = 12;  // frames apart, at which a weight's root is halved

double gap(const std::vector<float>& a, const std::vector<float>& b) {
  double ab = 0, aa = 0, bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double x = a[i], y = b[i];
    ab += x * y, aa += x * x, bb += y * y;
  }
  return aa * bb > 0 ? 1 - ab / std::sqrt(aa * bb) : 0;
}

}  // namespace

void Chooser::choose(Look& look) {
  wanted_.push_back(look.frame);
  look.chosen = true;
}

bool Chooser::add_sparsely(const uint8_t* rgb, int size) {
  const Sketch sketch(rgb, size);
  const auto seen = frames_ ? lookout_.watch(sketch.changes(newest_)) : Lookout::kNothing;
  const bool is_new = !frames_ || seen || !sketch.same(open_.back().sketch);
  if (is_new) {
    const int jump = frames_ ? sketch.distance(newest_) : 0;
    Look& added = open_.emplace_back();
    added.frame = frames_, added.sketch = sketch, added.jump = jump;
    added.sudden = seen || following_;
  } else {
    ++open_.back().rows;
  }
  newest_ = sketch;
  // Whatever is still being followed does not start the count again.
  following_ = following_ ? following_ - 1 : seen == Lookout::kSmall ? kFollowed : 0;

  Look& look = open_.back();
  const int stride = frames_ - anchored_at_;
  const bool due = !frames_ || look.sudden || stride >= kLongestStride ||
                   frames_ - look.frame + 1 >= kSettled ||
                   (stride >= kShortestStride && look.sketch.distance(anchor_) > kFarOff);
  if (due && !look.chosen) {
    choose(look);
    anchor_ = look.sketch, anchored_at_ = frames_;
  }
  return is_new;
}

bool Chooser::add(const uint8_t* rgb, int size) {
  bool kept;
  if (effort_ == Effort::kQuick) {
    kept = add_sparsely(rgb, size);
  } else {
    Look& look = open_.emplace_back();
    look.frame = frames_;
    look.duplicate_of = effort_ == Effort::kCareful ? duplicates_.match(rgb, size) : 0;
    if ((kept = !look.duplicate_of)) choose(look);
  }
  ++frames_;
  advance();
  return kept;
}

void Chooser::end() {
  if (effort_ == Effort::kQuick && frames_ && !open_.back().chosen) choose(open_.back());
}

int Chooser::wanted() {
  if (wanted_.empty()) return -1;
  const int frame = wanted_.front();
  wanted_.pop_front();
  return frame;
}

bool Chooser::give(int frame, const float* features, int width) {
  const auto awaited = [&](const Look& look) {
    return look.frame == frame && look.chosen && look.features.empty();
  };
  const auto look = std::find_if(open_.begin(), open_.end(), awaited);
  if (look == open_.end() || width < 1 || (width_ && width_ != static_cast<size_t>(width)))
    return false;
  width_ = width;
  look->features.assign(features, features + width);
  advance();
  return true;
}

size_t Chooser::next_chosen(size_t after) const {
  while (++after < open_.size() && !open_[after].chosen) {
  }
  return after;
}

// Anchors get theirs in order. A look that bisects a gap has that gap's limit from the start.
void Chooser::set_limits() {
  for (Look& look : open_) {
    if (!look.chosen || look.limit) continue;
    if (look.features.empty()) return;
    look.limit = std::max(kNarrowGap, kWideFactor * usual_gap_);
    if (!anchor_features_.empty())
      usual_gap_ += (gap(anchor_features_, look.features) - usual_gap_) / 4;
    anchor_features_ = look.features;
  }
}

// Chooses a look between the two, or else says where the later one's side begins.
void Chooser::bisect(size_t left, size_t right) {
  Look &a = open_[left], &b = open_[right];
  int total = 0, largest = 0, second = 0;
  size_t cut = right;
  for (size_t i = left + 1; i <= right; ++i) {
    const int jump = open_[i].jump;
    total += jump, second = std::max(second, std::min(largest, jump));
    if (jump > largest) largest = jump, cut = i;
  }
  if (b.sudden) {
    cut = right;
  } else if (100 * largest < kPlainCut * second && gap(a.features, b.features) > b.limit) {
    size_t middle = left + 1;  // of the motion, and not of the time
    for (int moved = open_[middle].jump; middle + 1 < right; moved += open_[++middle].jump) {
      if (2 * moved + open_[middle + 1].jump >= total) break;
    }
    open_[middle].limit = b.limit;
    return choose(open_[middle]);
  }
  b.split = static_cast<int>(cut - left - 1);
}

// Weighs the embedded looks by how alike and how near they are. `nearest` is the one on its side.
std::vector<float> Chooser::blend(const Look& look, const Look& nearest, const Look& next) const {
  std::vector<const Look*> sources = {&next, &open_.front()};
  for (const Look& each : recent_) sources.push_back(&each);
  std::vector<double> sums(width_);
  double total = 0;
  for (const Look* source : sources) {
    if (source != &nearest &&
        (source->sudden || gap(source->features, nearest.features) > kUnrelated))
      continue;
    const double far = (look.sketch.distance(source->sketch) + 20) *
                       (1 + std::abs(look.frame - source->frame) / kHalfway);
    const double weight = 1 / (far * far);
    total += weight;
    for (size_t i = 0; i < width_; ++i) sums[i] += weight * source->features[i];
  }
  std::vector<float> row(width_);
  for (size_t i = 0; i < width_; ++i) row[i] = static_cast<float>(sums[i] / total);
  return row;
}

// Makes the rows of the looks before `right`, which then leads.
void Chooser::finish(size_t right) {
  for (size_t i = 1; i < right; ++i) {
    Look& look = open_[i];
    const bool is_early = static_cast<int>(i) <= open_[right].split;
    look.features = blend(look, open_[is_early ? 0 : right], open_[right]);
    ready_.push_back(std::move(look));
  }
  recent_.push_front(std::move(open_.front()));
  recent_.resize(std::min<size_t>(recent_.size(), kBlended - 1));
  open_.erase(open_.begin(), open_.begin() + right);
}

void Chooser::advance() {
  if (effort_ == Effort::kQuick) {
    set_limits();
    for (size_t left = 0, right; (right = next_chosen(left)) < open_.size(); left = right) {
      const Look& b = open_[right];
      if (b.limit && b.split < 0 && !b.features.empty() && !open_[left].features.empty())
        bisect(left, right);
    }
  }
  while (!open_.front().features.empty()) {
    Look& first = open_.front();
    if (first.rows) ready_.push_back(first);
    first.rows = 0;
    const size_t right = next_chosen(0);
    if (open_.size() > 1 && open_[1].duplicate_of) {
      open_[1].features =
          (open_[1].duplicate_of > 1 ? recent_[open_[1].duplicate_of - 2] : first).features;
      ready_.push_back(std::move(open_[1]));
      open_.erase(open_.begin() + 1);
    } else if (right == open_.size() || open_[right].features.empty() ||
               (effort_ == Effort::kQuick && open_[right].split < 0)) {
      return;
    } else {
      finish(right);
    }
  }
}

int Chooser::take(std::vector<float>& rows, int most) {
  int count = 0;
  for (; count < most && !ready_.empty(); ++count) {
    Look& look = ready_.front();
    rows.insert(rows.end(), look.features.begin(), look.features.end());
    if (!--look.rows) ready_.pop_front();
  }
  return count;
}

}  // namespace ec

struct ec_chooser : ec::Chooser {
  using Chooser::Chooser;
};

int ec_chooser_new(int effort, ec_chooser** chooser) {
  if (effort < 0 || effort > static_cast<int>(ec::Effort::kFull)) return EC_BAD_ARGUMENT;
  return ec::create<ec_chooser>(chooser, static_cast<ec::Effort>(effort));
}

void ec_chooser_free(ec_chooser* chooser) { delete chooser; }

int ec_chooser_add(ec_chooser* chooser, const unsigned char* rgb, int size) {
  if (size < 1 || size > 4096) return EC_BAD_ARGUMENT;
  return ec::guarded([&] { return int{chooser->add(rgb, size)}; });
}

int ec_chooser_end(ec_chooser* chooser) {
  return ec::guarded([&] { return chooser->end(), EC_OK; });
}

int ec_chooser_wanted(ec_chooser* chooser, int* frame) { return (*frame = chooser->wanted()) >= 0; }

int ec_chooser_give(ec_chooser* chooser, int frame, const float* features, int width) {
  return ec::guarded(
      [&] { return chooser->give(frame, features, width) ? EC_OK : EC_BAD_ARGUMENT; });
}

int ec_chooser_take(ec_chooser* chooser, float* rows, int most) {
  return ec::guarded([&] {
    std::vector<float> taken;
    const int count = chooser->take(taken, most);
    std::copy(taken.begin(), taken.end(), rows);
    return count;
  });
}
