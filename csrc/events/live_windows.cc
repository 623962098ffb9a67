// The newest window is searched again every few seconds, closed events and all, since the search
// judges a change against the spread of what it sees. An event closes once its end is stable.
#include <deque>
#include <optional>

#include "common.h"

namespace ec {
namespace {

// In seconds.
constexpr double kHop = 2;          // between searches
constexpr double kLongestHop = 16;  // and when rows come together
constexpr double kWait = 6;         // from an event's end until it may close
constexpr double kTooLate = 22;     // an end that shows only now is passed over
constexpr double kSliver = 3;       // no more than this, left over of a closed event, is no event

class LiveWindows final : public Windows {
 public:
  LiveWindows(int window, int width, double fps)
      : window_(window),
        width_(width),
        hop_(rows_in(kHop, fps, 8)),
        longest_hop_(rows_in(kLongestHop, fps, 4)),
        wait_(rows_in(kWait, fps, 4)),
        too_late_(rows_in(kTooLate, fps, 1)),
        sliver_(rows_in(kSliver, fps, 8)) {}

  void add(const float* rows, int count) override {
    waiting_.insert(waiting_.end(), rows, rows + count * width_);
    advance();
  }

  void end() override { closing_ = true, advance(); }
  int due() const override { return (ended_ ? !done_ : frames_ - searched_ >= hop_) ? held() : 0; }
  void copy(float* rows) const override { std::copy_n(rows_.begin(), due() * width_, rows); }
  ec_span source() const override { return {frames_ - held(), frames_}; }

  Events report(const Events& found, const float*) override {
    const int start = frames_ - held(), count = static_cast<int>(found.size());
    Events events = found, closed;
    std::vector<int> ends;
    for (ec_event& each : events) {
      each.span = {start + each.span.first, start + each.span.stop};
      ends.push_back(each.span.stop);
    }
    std::optional<int> begun;  // where what has been passed over began, for the next event
    for (int i = 0; i < count; ++i) {
      ec_event event = events[i];
      ec_span& span = event.span;
      if (span.stop <= settled_) continue;
      const bool is_left_over = span.first < settled_;
      if (span.first - start <= sliver_ && open_ && *open_ < start) span.first = *open_;
      span.first = std::max(begun.value_or(span.first), settled_);
      begun.reset();
      const bool is_followed = i + 1 < count && events[i + 1].span.first == span.stop;
      const bool is_sliver = is_left_over && length(span) <= sliver_ && span.stop < frames_;
      if (is_sliver || (is_followed && span.stop < searched_ - too_late_)) {
        if (is_followed) begun = span.first;
        continue;
      }
      if (!ended_ && !is_stable(span.stop)) {
        open_ = span.first;
        return searched(ends, closed);
      }
      settled_ = span.stop;
      closed.push_back(event);
    }
    open_.reset();
    return searched(ends, closed);
  }

 private:
  // At least one row, and at most a `part`th of the window.
  int rows_in(double seconds, double fps, int part) const {
    return static_cast<int>(
        std::max(1.0, std::min(std::round(seconds * fps), 1.0 * window_ / part)));
  }

  int held() const { return std::min(frames_, window_); }

  // Rows that come together are searched less often, which lets a host catch up.
  void advance() {
    while (!due() && !waiting_.empty()) {
      const size_t count = std::min<size_t>(waiting_.size() / width_, longest_hop_);
      rows_.insert(rows_.end(), waiting_.begin(), waiting_.begin() + count * width_);
      waiting_.erase(waiting_.begin(), waiting_.begin() + count * width_);
      frames_ += static_cast<int>(count);
      rows_.erase(rows_.begin(), rows_.end() - held() * width_);
    }
    ended_ = closing_ && waiting_.empty();
  }

  bool is_stable(int stop) const {
    const auto agrees = [&](int end) { return std::abs(end - stop) <= 1; };
    const bool was_seen =
        stop > searched_ - hop_ || std::any_of(ends_.begin(), ends_.end(), agrees);
    return frames_ - stop >= wait_ && was_seen;
  }

  Events searched(std::vector<int>& ends, const Events& closed) {
    ends_.swap(ends);
    searched_ = frames_;
    done_ = ended_;
    advance();
    return closed;
  }

  const int window_;
  const size_t width_;
  const int hop_, longest_hop_, wait_, too_late_, sliver_;
  std::deque<float> rows_, waiting_;
  int frames_ = 0, searched_ = 0, settled_ = 0;
  bool closing_ = false, ended_ = false, done_ = false;
  std::optional<int> open_;  // where the oldest open event began, perhaps before the window
  std::vector<int> ends_;    // that the last search found
};

}  // namespace

std::unique_ptr<Windows> live_windows(const ec_search_config& config) {
  return std::make_unique<LiveWindows>(config.window, config.width, config.fps);
}

}  // namespace ec
