// Two tracks over one video. The fine one sees every frame. The coarse one sees them averaged, and
// finds what is longer than a window even where the fine one took it apart.
#include "averaging.h"

namespace ec {
namespace {

constexpr int kEventsInAWindow = 3;  // at least, when the caller chooses their length
constexpr int kStride = 8;           // frames in a coarse row
// Averaged far enough, any stretch of video looks like one event. So the mean of a coarse event's
// frames must explain this share of them, each taken at unit length.
constexpr double kLeastCoherence = 0.35;

class SlidingWindows final : public Windows {
 public:
  SlidingWindows(int window, int width, bool coarse, int stride)
      : fine_(window, width),
        coarse_(window, width),
        input_(fine_, window, width, stride),
        window_(window),
        width_(width),
        is_coarse_on_(coarse),
        row_sum_(width),
        unit_sum_(width) {
    unit_sums_[0] = unit_sum_;
  }

  void add(const float* rows, int count) override { input_.add(rows, count); }
  void end() override { input_.end(); }
  int due() const override { return length(next().due()); }
  void copy(float* rows) const override { next().copy(next().due(), rows); }
  int stride() const override { return input_.stride(); }

  ec_span source() const override {
    return &next() == &fine_ ? input_.as_added(fine_.due()) : ec_span{};
  }

  Events report(const Events& events, const float* unit) override {
    Events finished = &next() == &fine_ ? report_fine(events, unit) : report_coarse(events);
    for (ec_event& each : finished) each.span = input_.as_added(each.span);
    return finished;
  }

 private:
  // Coarse windows go first, so that their rows never pile up.
  const Track& next() const { return length(coarse_.due()) ? coarse_ : fine_; }

  Events report_coarse(const Events& events) {
    Events finished;
    for (ec_event event : coarse_.settle(events)) {
      if (snap_to_fine(event.span)) finished.push_back(event);
    }
    forget_sums();
    return finished;
  }

  Events report_fine(const Events& events, const float* unit) {
    const ec_span window = fine_.due();
    const int from = fine_.settled();
    std::vector<float> rows(length(window) * width_);
    fine_.copy(window, rows.data());
    const Events finished = fine_.settle(events);
    if (!is_coarse_on_ || fine_.frames() <= window_) return finished;
    for (const ec_event& event : finished) spans_.push_back(event.span);
    for (int frame = from; frame < fine_.settled(); ++frame) {
      const size_t at = (frame - window.first) * width_;
      for (size_t i = 0; i < width_; ++i) {
        row_sum_[i] += rows[at + i];
        unit_sum_[i] += unit[at + i];
      }
      if ((frame + 1) % kStride == 0 || frame + 1 == fine_.frames()) add_row(frame % kStride + 1);
    }
    if (fine_.done()) coarse_.end();
    return finished;
  }

  void add_row(int frames) {
    std::vector<float> row(width_);
    for (size_t i = 0; i < width_; ++i) row[i] = static_cast<float>(row_sum_[i] / frames);
    std::fill(row_sum_.begin(), row_sum_.end(), 0.0);
    coarse_.add(row.data(), 1);
    unit_sums_[coarse_.frames()] = unit_sum_;
  }

  // Of the rows before the next window, only the ends of the held event are needed again.
  void forget_sums() {
    const auto& held = coarse_.held();
    for (auto each = unit_sums_.begin(); each->first < coarse_.due().first;) {
      const bool needed =
          held && (each->first == held->span.first || each->first == held->span.stop);
      each = needed ? std::next(each) : unit_sums_.erase(each);
    }
  }

  double coherence(ec_span rows, int frames) const {
    const std::vector<double>&first = unit_sums_.at(rows.first), &stop = unit_sums_.at(rows.stop);
    double squares = 0;
    for (size_t i = 0; i < width_; ++i) squares += (stop[i] - first[i]) * (stop[i] - first[i]);
    return squares / frames / frames;
  }

  // A coarse event takes its exact ends from the fine events whose middles it holds.
  // False if it adds nothing to them.
  bool snap_to_fine(ec_span& coarse) {
    const ec_span rough{coarse.first * kStride, std::min(coarse.stop * kStride, fine_.settled())};
    std::optional<ec_span> joined;
    int longest = 0;
    for (; !spans_.empty(); spans_.pop_front()) {
      const ec_span span = spans_.front();
      const int middle = span.first + length(span) / 2;
      if (middle >= rough.stop) break;
      if (middle < rough.first) continue;
      joined = {joined ? joined->first : span.first, span.stop};
      longest = std::max(longest, length(span));
    }
    if (!joined || length(*joined) <= std::max(window_, length(rough) / 2)) return false;
    if (longest > length(*joined) / 2) return false;  // the fine track has found it already
    if (coherence(coarse, length(rough)) < kLeastCoherence) return false;
    coarse = *joined;
    return true;
  }

  Track fine_, coarse_;
  Averaging input_;
  const int window_;
  const size_t width_;
  const bool is_coarse_on_;
  std::deque<ec_span> spans_;               // fine events that the coarse track has not passed
  std::vector<double> row_sum_, unit_sum_;  // of the coarse row in the making; of all frames
  std::map<int, std::vector<double>> unit_sums_;  // unit_sum_ as it was before each coarse row
};

}  // namespace

// Events too long for a window are looked for in averaged rows. What the coarse track adds always
// overlaps other events, and is of no chosen length.
std::unique_ptr<Windows> sliding_windows(const ec_search_config& c, double event_frames) {
  const double stride = std::ceil(kEventsInAWindow * event_frames / c.window);
  return std::make_unique<SlidingWindows>(
      c.window, c.width, c.overlaps && !c.no_overlaps && !c.event_length,
      static_cast<int>(std::clamp<double>(stride, 1, EC_MOST_FRAMES)));
}

}  // namespace ec
