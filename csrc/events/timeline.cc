// From the windows' events to the video's: which of them to keep, and their times in seconds.
#include <climits>
#include <map>
#include <numeric>

#include "common.h"
#include "window_marks.h"

namespace {

using ec::Events;

// From the most confident down, an event is kept unless it overlaps a kept one with `no_overlaps`,
// or `top_k` are kept already. They keep their order.
Events select(const Events& events, const ec_search_config& config) {
  std::vector<size_t> order(events.size()), kept;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t i, size_t j) { return ec::more_confident(events[i], events[j]); });
  std::map<int, int> first_by_stop;
  for (const size_t i : order) {
    const auto [first, stop] = events[i].span;
    const auto after = first_by_stop.upper_bound(first);
    if (config.no_overlaps && after != first_by_stop.end() && after->second < stop) continue;
    first_by_stop[stop] = first;
    kept.push_back(i);
    if (static_cast<int>(kept.size()) == config.top_k) break;
  }
  std::sort(kept.begin(), kept.end());
  Events selected;
  for (const size_t i : kept) selected.push_back(events[i]);
  return selected;
}

}  // namespace

struct ec_timeline {
  ec_timeline(const ec_search_config& config, int frames, double duration, bool live)
      : c_(config),
        live_(live),
        frames_(frames),
        duration_(duration),
        rate_(ec::row_rate(frames, duration, c_.fps)),
        cuts_(rate_),
        marks_(cuts_, rate_) {
    if (c_.shots) {
      windows_ = ec::shot_windows(c_, cuts_);
    } else if (live) {
      windows_ = ec::live_windows(c_);
    } else if (!frames || frames > c_.window) {
      windows_ = ec::sliding_windows(c_, c_.event_length * rate_);
    }
  }

  int add(const float* rows, int count, const ec_cues* cues) {
    if (ended_ || count < 0 || count > INT_MAX / 2 - added_ || (c_.shots && !cues) ||
        (cues && !cuts_.add(cues->cuts, cues->cut_count)))
      return EC_BAD_ARGUMENT;
    if (count && added_ && has_cues_ != (cues != nullptr)) return EC_BAD_ARGUMENT;
    if (count) has_cues_ = cues;
    if (cues && !c_.shots && !c_.paper) marks_.add(cues->thumbnails, count);
    added_ += count;
    if (!windows_) return EC_OK;
    for (int i = 0; cues && i < cues->brief_count; ++i)
      windows_->add_brief(cues->brief_starts[i], cues->brief_features + size_t{1} * i * c_.width);
    windows_->add(rows, count);
    return EC_OK;
  }

  void end(double duration) {
    if (!windows_) return;
    windows_->end();
    ended_ = true, frames_ = added_, duration_ = duration;
  }

  int window(float* rows, ec_window* window) {
    const double length = c_.event_length ? c_.event_length * rate_ / stride() : 0;
    *window = {due(), length ? std::clamp<double>(length, 1, c_.window) : 0, nullptr, nullptr};
    if (!due()) return 0;
    if (windows_) windows_->copy(rows);
    const ec_span source = windows_ ? windows_->source() : ec_span{0, added_};
    if (has_cues_ && !c_.paper && ec::length(source))
      marks_.describe(source, stride(), source.stop == added_ && (ended_ || !windows_), *window);
    return due();
  }

  int report(Events events, const float* unit) {
    int stop = 0;
    for (const ec_event& each : events) {
      if (each.span.first < stop || ec::length(each.span) < 1 || each.span.stop > due())
        return EC_BAD_ARGUMENT;
      if (windows_) stop = each.span.stop;  // a lone window's may overlap
    }
    if (!due()) return EC_BAD_ARGUMENT;
    ended_ |= !windows_;
    for (const ec_event& each : windows_ ? windows_->report(events, unit) : events) {
      // A window in which nothing happens gives an event: the camera may not be known as fixed.
      if (each.confidence >= c_.min_confidence && marks_.scene_of(each.span) != EC_BACKGROUND)
        final_.push_back(each);
      marks_.forget_before(each.span.first - c_.window);
      if (live_) newest_start_ = timed(each).start;
    }
    return EC_OK;
  }

  const std::vector<ec_timed_event>& take(bool all) {
    // These can be selected only once all are there. The others overlap only if that is asked for.
    const bool at_end = c_.top_k || !windows_;
    Events events;
    if (all || (at_end && ended_ && !due() && !taken_)) {
      events = result();
    } else if (!at_end) {
      events.assign(final_.begin() + taken_, final_.end());
    }
    if (live_) final_.clear();
    if (!events.empty()) taken_ = final_.size();
    timed_.clear();
    for (const ec_event& each : events) timed_.push_back(timed(each));
    cuts_.forget_before(newest_start_);
    return timed_;
  }

 private:
  int due() const { return windows_ ? windows_->due() : ended_ ? 0 : frames_; }

  int stride() const { return windows_ ? windows_->stride() : 1; }

  Events result() const {
    Events events = final_;
    const auto outer_first = [](const ec_event& a, const ec_event& b) {
      return std::pair(a.span.first, b.span.stop) < std::pair(b.span.first, a.span.stop);
    };
    if (windows_) std::stable_sort(events.begin(), events.end(), outer_first);
    return select(events, c_);
  }

  ec_timed_event timed(const ec_event& event) const {
    const auto [first, stop] = event.span;
    if (c_.shots) {
      return {first ? cuts_[first - 1] : 0, first < cuts_.count() ? cuts_[first] : duration_,
              event.sentence, event.confidence};
    }
    double seconds[] = {first / c_.fps, stop == frames_ ? duration_ : stop / c_.fps};
    if (frames_ && !live_)
      ec_span_seconds(&event.span, frames_, duration_, c_.window, c_.fps, seconds);
    if (first) seconds[0] = cuts_.at(first, stride()).value_or(seconds[0]);
    if (stop != frames_) seconds[1] = cuts_.at(stop, stride()).value_or(seconds[1]);
    return {seconds[0], seconds[1], event.sentence, event.confidence};
  }

  const ec_search_config c_;
  const bool live_;
  int frames_, added_ = 0;  // `frames_` is 0 until it is known
  double duration_;
  const double rate_;  // rows a second
  ec::Cuts cuts_;
  ec::WindowMarks marks_;
  bool has_cues_ = false;
  double newest_start_ = 0;               // of a live video's closed events
  std::unique_ptr<ec::Windows> windows_;  // null if the video is one window
  bool ended_ = false;
  Events final_;
  size_t taken_ = 0;  // of `final_`
  std::vector<ec_timed_event> timed_;
};

// Rows are spread evenly over the duration. But a long video's first events come out before its
// duration is known, so its rows are at the model's frame rate if that fits.
int ec_span_seconds(const ec_span* span, int frames, double duration, int window, double fps,
                    double* seconds) {
  if (frames > window && ec::fits_rate(frames, duration, fps)) {
    seconds[0] = span->first / fps;
    seconds[1] = span->stop == frames ? duration : span->stop / fps;
  } else {
    seconds[0] = duration * (static_cast<double>(span->first) / frames);
    seconds[1] = duration * (static_cast<double>(span->stop) / frames);
  }
  return EC_OK;
}

int ec_timeline_new(const ec_search_config* config, int frames, double duration, int live,
                    ec_timeline** timeline) {
  if (config->window < 1 || config->width < 1 || !(config->fps > 0) ||
      !(config->event_length >= 0) || frames < 0)
    return EC_BAD_ARGUMENT;
  return ec::create<ec_timeline>(timeline, *config, frames, duration, live);
}

void ec_timeline_free(ec_timeline* timeline) { delete timeline; }

int ec_timeline_add(ec_timeline* timeline, const float* rows, int count, const ec_cues* cues) {
  return ec::guarded([&] { return timeline->add(rows, count, cues); });
}

int ec_timeline_end(ec_timeline* timeline, double duration) {
  return ec::guarded([&] { return timeline->end(duration), EC_OK; });
}

int ec_timeline_window(ec_timeline* timeline, float* rows, ec_window* window) {
  return ec::guarded([&] { return timeline->window(rows, window); });
}

int ec_timeline_report(ec_timeline* timeline, const ec_event* events, int count,
                       const float* unit) {
  if (count < 0) return EC_BAD_ARGUMENT;
  return ec::guarded([&] { return timeline->report({events, events + count}, unit); });
}

int ec_timeline_take(ec_timeline* timeline, int all, const ec_timed_event** events) {
  return ec::guarded([&] {
    const auto& taken = timeline->take(all);
    *events = taken.data();
    return static_cast<int>(taken.size());
  });
}
