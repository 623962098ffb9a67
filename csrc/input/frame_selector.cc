// At the quick effort, a shot is taken about ten frames at a time. Of each such block, frames are
// embedded for as long as one more brings the others enough nearer to an embedded one. Each other
// frame gets a blend of those near it: copies would make one frame's quirks look like an event.
#include "frame_selector.h"

#include <algorithm>
#include <cmath>

#include "../guard.h"

namespace ec {
namespace {

constexpr int kBlock = 10;     // frames, of which at least one is embedded unless nothing changes
constexpr int kWorth = 550;    // what embedding a frame must save, in distances summed over rows
constexpr int kFar = 1 << 16;  // the distance from an embedded frame, where there is none
constexpr int kFollowed = 3;   // frames that are embedded when something arrives, to see it go
constexpr int kFaint = 60;     // a distance that does not tell it from the empty view
constexpr int kFewest = 3;  // of a video that moves: one frame's quirks would be its whole sentence
constexpr size_t kRecent = 10;
constexpr double kHalfway = 12;  // frames apart, at which a weight's root is halved

}  // namespace

void FrameSelector::choose(Still& still) {
  wanted_.push_back(still.frame);
  still.chosen = true, ++chosen_;
  if (effort_ == Effort::kQuick && !still.faint) anchors_.push_front(still.signature);
}

// Greedy facility location.
void FrameSelector::close_block(int fewest) {
  std::vector<Still*> stills;
  bool is_due = block_rows_ >= kBlock;
  for (Still& each : open_) {
    if (each.block != block_) continue;
    is_due = is_due && !each.chosen;
    if (!each.chosen) stills.push_back(&each);
  }
  std::vector<int> nearest(stills.size(), kFar), apart;
  for (size_t i = 0; i < stills.size(); ++i) {
    const FrameSignature& own = stills[i]->signature;
    for (const FrameSignature& each : anchors_)
      nearest[i] = std::min(nearest[i], own.distance(each));
    for (const Still* other : stills) apart.push_back(own.distance(other->signature));
  }
  for (int worth = is_due ? -1 : kWorth; !stills.empty(); worth = kWorth) {
    std::vector<int> saved(stills.size());
    for (size_t at = 0; at < apart.size(); ++at) {
      const size_t i = at % stills.size();
      saved[at / stills.size()] += stills[i]->rows * std::max(nearest[i] - apart[at], 0);
    }
    const size_t best = std::max_element(saved.begin(), saved.end()) - saved.begin();
    if (saved[best] <= (chosen_ < fewest ? std::min(worth, 0) : worth)) break;
    choose(*stills[best]);
    for (size_t i = 0; i < stills.size(); ++i)
      nearest[i] = std::min(nearest[i], apart[best * stills.size() + i]);
  }
  anchors_.resize(std::min(anchors_.size(), kRecent));
  ++block_, block_rows_ = 0;
}

// The view as it was is embedded too, or its rows would be blends of what came into it.
void FrameSelector::follow_arrival() {
  following_ = kFollowed, before_ = newest_;
  const auto shows_it = [&](const FrameSignature& each) { return each.distance(before_) < kFaint; };
  if (!open_.empty() && open_.back().block == block_ && !open_.back().chosen &&
      std::none_of(anchors_.begin(), anchors_.end(), shows_it))
    choose(open_.back());
}

bool FrameSelector::add_sparsely(const uint8_t* rgb, int size, bool new_shot) {
  const FrameSignature signature(rgb, size);
  if (new_shot) {
    close_block();
    ++shot_, following_ = 0, motion_ = {}, anchors_.clear();
  }
  const bool is_first = new_shot || !frames_;
  const bool arrived = !is_first && motion_.sees_arrival(signature.changes(newest_));
  if (arrived && !following_) follow_arrival();
  const bool is_new = is_first || arrived || !signature.same(still_);
  if (is_new) {
    if (block_rows_ >= kBlock) close_block();
    Still& added = open_.emplace_back();
    added.frame = frames_, added.shot = shot_, added.block = block_;
    added.signature = still_ = signature;
    added.faint = following_ && signature.distance(before_) < kFaint;
    if (following_) choose(added);
    ++block_rows_;
  } else if (open_.empty()) {
    ready_.emplace_back().features = last_row_;
  } else if (Still& still = open_.back(); ++still.rows, still.block == block_) {
    ++block_rows_;
    if (still.rows == kBlock) close_block();  // so that a still video's rows keep coming
  }
  newest_ = signature;
  following_ = std::max(following_ - 1, 0);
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
  if (effort_ != Effort::kQuick) return;
  close_block(kFewest);
  ++shot_;
  advance();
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

// Weighs the shot's embedded stills by how alike and how near they are: the recent ones, and those
// up to the end of the next one's block. False if they are not all known yet.
bool FrameSelector::blend(Still& still) const {
  std::vector<const Still*> sources;
  for (const Still& each : open_) {
    if (each.shot != still.shot || (!sources.empty() && each.block > sources[0]->block)) break;
    if (each.block == block_) return false;
    if (!each.chosen || each.faint) continue;
    if (each.features.empty()) return false;
    sources.push_back(&each);
  }
  if (sources.empty() && still.shot == shot_) return false;
  for (const Still& each : recent_) {
    if (each.shot == still.shot) sources.push_back(&each);
  }
  std::vector<double> sums(width_);
  double total = 0;
  for (const Still* source : sources) {
    const double far = (still.signature.distance(source->signature) + 20) *
                       (1 + std::abs(still.frame - source->frame) / kHalfway);
    const double weight = 1 / (far * far);
    total += weight;
    for (size_t i = 0; i < width_; ++i) sums[i] += weight * source->features[i];
  }
  for (const double sum : sums) still.features.push_back(static_cast<float>(sum / total));
  return true;
}

void FrameSelector::advance() {
  for (; !open_.empty(); open_.pop_front()) {
    Still& still = open_.front();
    // An open block keeps its stills, or what is chosen would depend on when the answers come.
    if (effort_ == Effort::kQuick && still.block == block_) return;
    if (still.duplicate_of) {
      still.features = recent_[still.duplicate_of - 1].features;
    } else if (still.chosen ? still.features.empty() : !blend(still)) {
      return;
    } else if (still.chosen && !still.faint) {
      recent_.push_front(still);
      recent_.resize(std::min(recent_.size(), kRecent));
    }
    last_row_ = still.features;
    ready_.push_back(std::move(still));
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
