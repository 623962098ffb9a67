#include "track.h"

namespace ec {

void Track::add(const float* rows, int count) {
  rows_.insert(rows_.end(), rows, rows + count * width_);
  frames_ += count;
}

ec_span Track::due() const {
  // A full window waits for one more row, since the last one is settled to its very end.
  if (frames_ - start_ > window_) return {start_, start_ + window_};
  return {start_, ended_ ? frames_ : start_};
}

void Track::copy(ec_span frames, float* rows) const {
  std::copy_n(rows_.begin() + (frames.first - start_) * width_,
              (frames.stop - frames.first) * width_, rows);
}

// The event keeps the sentence that most of it was given, but never repeats the one before.
void Track::extend(const ec_event& piece) {
  held_->span.stop = piece.span.stop;
  const int votes = votes_[piece.sentence] += piece.span.stop - piece.span.first;
  if (votes > votes_[held_->sentence] && piece.sentence != sentence_before_) {
    held_->sentence = piece.sentence;
    held_->confidence = piece.confidence;
  }
}

void Track::release(Events& finished) {
  if (!held_) return;
  finished.push_back(*held_);
  sentence_before_ = held_->sentence;
  held_.reset();
  votes_.clear();
}

Events Track::settle(const Events& events) {
  const int stop = due().stop, limit = stop == frames_ ? stop : stop - quarter_;
  int settled = limit, start = limit;
  Events finished;
  for (ec_event event : events) {
    ec_span& span = event.span;
    span = {start_ + span.first, start_ + span.stop};
    if (span.stop <= settled_) continue;
    if (span.first >= limit) break;

    // Only a window that starts inside a cut event has frames before settled_.
    const int shared = settled_ - span.first;
    const bool carries_on = shared > std::min(quarter_ / 2, span.stop - settled_);
    if (shared > 0 && !carries_on) held_->span.stop = span.first;
    if (span.stop > limit) {
      if (span.first - start_ >= quarter_) {  // any less would make too little progress
        settled = start = span.first;
        break;
      }
      span.stop = limit;
      start = limit - quarter_;
    }
    // Windows too small to overlap have only the sentence to go by.
    const bool repeats =
        !quarter_ && held_ && held_->sentence == event.sentence && is_near(span.first);
    if (!carries_on && !repeats) {
      release(finished);
      held_ = event;
    }
    extend(event);
  }
  if (held_ && (settled == frames_ || !is_near(settled))) release(finished);
  rows_.erase(rows_.begin(), rows_.begin() + (start - start_) * width_);
  start_ = start;
  settled_ = settled;
  return finished;
}

}  // namespace ec
