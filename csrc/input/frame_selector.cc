// At the quick effort, signatures choose a few frames as anchors. Where two anchors' features are
// far apart, frames between them are embedded until the change has its place. Each other frame gets
// a blend of the embedded frames near it: copies would make one frame's quirks look like an event.
#include "frame_selector.h"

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

void FrameSelector::choose(Still& still) {
  wanted_.push_back(still.frame);
  still.chosen = true;
}

bool FrameSelector::add_sparsely(const uint8_t* rgb, int size, bool new_shot) {
  const FrameSignature signature(rgb, size);
  const auto seen = frames_ ? motion_.watch(signature.changes(newest_)) : MotionDetector::kNothing;
  const bool is_new = !frames_ || new_shot || seen || !signature.same(open_.back().signature);
  if (is_new) {
    const int jump = frames_ ? signature.distance(newest_) : 0;
    Still& added = open_.emplace_back();
    added.frame = frames_, added.signature = signature, added.jump = jump;
    added.sudden = seen || following_;
  } else {
    ++open_.back().rows;
  }
  newest_ = signature;
  // Whatever is still being followed does not start the count again.
  following_ = following_ ? following_ - 1 : seen == MotionDetector::kSmall ? kFollowed : 0;

  Still& still = open_.back();
  const int stride = frames_ - anchored_at_;
  const bool due = !frames_ || new_shot || still.sudden || stride >= kLongestStride ||
                   frames_ - still.frame + 1 >= kSettled ||
                   (stride >= kShortestStride && still.signature.distance(anchor_) > kFarOff);
  if (due && !still.chosen) {
    choose(still);
    anchor_ = still.signature, anchored_at_ = frames_;
  }
  return is_new;
}

bool FrameSelector::add(const uint8_t* rgb, int size, bool new_shot) {
  bool kept;
  if (effort_ == Effort::kQuick) {
    kept = add_sparsely(rgb, size, new_shot);
  } else {
    Still& still = open_.emplace_back();
    still.frame = frames_;
    if (new_shot) duplicates_ = {};
    still.duplicate_of = effort_ == Effort::kCareful ? duplicates_.match(rgb, size) : 0;
    if ((kept = !still.duplicate_of)) choose(still);
  }
  ++frames_;
  advance();
  return kept;
}

void FrameSelector::end() {
  if (effort_ == Effort::kQuick && frames_ && !open_.back().chosen) choose(open_.back());
}

int FrameSelector::wanted() {
  if (wanted_.empty()) return -1;
  const int frame = wanted_.front();
  wanted_.pop_front();
  return frame;
}

bool FrameSelector::give(int frame, const float* features, int width) {
  const auto awaited = [&](const Still& still) {
    return still.frame == frame && still.chosen && still.features.empty();
  };
  const auto still = std::find_if(open_.begin(), open_.end(), awaited);
  if (still == open_.end() || width < 1 || (width_ && width_ != static_cast<size_t>(width)))
    return false;
  width_ = width;
  still->features.assign(features, features + width);
  advance();
  return true;
}

size_t FrameSelector::next_chosen(size_t after) const {
  while (++after < open_.size() && !open_[after].chosen) {
  }
  return after;
}

// Anchors get theirs in order. A still that bisects a gap has that gap's limit from the start.
void FrameSelector::set_limits() {
  for (Still& still : open_) {
    if (!still.chosen || still.limit) continue;
    if (still.features.empty()) return;
    still.limit = std::max(kNarrowGap, kWideFactor * usual_gap_);
    if (!anchor_features_.empty())
      usual_gap_ += (gap(anchor_features_, still.features) - usual_gap_) / 4;
    anchor_features_ = still.features;
  }
}

// Chooses a still between the two, or else says where the later one's side begins.
void FrameSelector::bisect(size_t left, size_t right) {
  Still &a = open_[left], &b = open_[right];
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

// Weighs the embedded stills by how alike and how near they are. `nearest` is the one on its side.
std::vector<float> FrameSelector::blend(const Still& still, const Still& nearest,
                                        const Still& next) const {
  std::vector<const Still*> sources = {&next, &open_.front()};
  for (const Still& each : recent_) sources.push_back(&each);
  std::vector<double> sums(width_);
  double total = 0;
  for (const Still* source : sources) {
    if (source != &nearest &&
        (source->sudden || gap(source->features, nearest.features) > kUnrelated))
      continue;
    const double far = (still.signature.distance(source->signature) + 20) *
                       (1 + std::abs(still.frame - source->frame) / kHalfway);
    const double weight = 1 / (far * far);
    total += weight;
    for (size_t i = 0; i < width_; ++i) sums[i] += weight * source->features[i];
  }
  std::vector<float> row(width_);
  for (size_t i = 0; i < width_; ++i) row[i] = static_cast<float>(sums[i] / total);
  return row;
}

// Makes the rows of the stills before `right`, which then leads.
void FrameSelector::finish(size_t right) {
  for (size_t i = 1; i < right; ++i) {
    Still& still = open_[i];
    const bool is_early = static_cast<int>(i) <= open_[right].split;
    still.features = blend(still, open_[is_early ? 0 : right], open_[right]);
    ready_.push_back(std::move(still));
  }
  recent_.push_front(std::move(open_.front()));
  recent_.resize(std::min<size_t>(recent_.size(), kBlended - 1));
  open_.erase(open_.begin(), open_.begin() + right);
}

void FrameSelector::advance() {
  if (effort_ == Effort::kQuick) {
    set_limits();
    for (size_t left = 0, right; (right = next_chosen(left)) < open_.size(); left = right) {
      const Still& b = open_[right];
      if (b.limit && b.split < 0 && !b.features.empty() && !open_[left].features.empty())
        bisect(left, right);
    }
  }
  while (!open_.front().features.empty()) {
    Still& first = open_.front();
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

int FrameSelector::take(std::vector<float>& rows, int most) {
  int count = 0;
  for (; count < most && !ready_.empty(); ++count) {
    Still& still = ready_.front();
    rows.insert(rows.end(), still.features.begin(), still.features.end());
    if (!--still.rows) ready_.pop_front();
  }
  return count;
}

}  // namespace ec

struct ec_selector : ec::FrameSelector {
  using FrameSelector::FrameSelector;
};

int ec_selector_new(int effort, ec_selector** selector) {
  if (effort < 0 || effort > static_cast<int>(ec::Effort::kFull)) return EC_BAD_ARGUMENT;
  return ec::create<ec_selector>(selector, static_cast<ec::Effort>(effort));
}

void ec_selector_free(ec_selector* selector) { delete selector; }

int ec_selector_add(ec_selector* selector, const unsigned char* rgb, int size, int new_shot) {
  if (size < 1 || size > 4096) return EC_BAD_ARGUMENT;
  return ec::guarded([&] { return int{selector->add(rgb, size, new_shot)}; });
}

int ec_selector_end(ec_selector* selector) {
  return ec::guarded([&] { return selector->end(), EC_OK; });
}

int ec_selector_wanted(ec_selector* selector, int* frame) {
  return (*frame = selector->wanted()) >= 0;
}

int ec_selector_give(ec_selector* selector, int frame, const float* features, int width) {
  return ec::guarded(
      [&] { return selector->give(frame, features, width) ? EC_OK : EC_BAD_ARGUMENT; });
}

int ec_selector_take(ec_selector* selector, float* rows, int most) {
  return ec::guarded([&] {
    std::vector<float> taken;
    const int count = selector->take(taken, most);
    std::copy(taken.begin(), taken.end(), rows);
    return count;
  });
}
