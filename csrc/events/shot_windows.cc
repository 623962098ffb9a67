// Each shot is a window by itself, so that its sentence owes nothing to its neighbours.
#include <map>

#include "common.h"

namespace ec {
namespace {

class ShotWindows final : public Windows {
 public:
  ShotWindows(int window, int width, const Cuts& cuts)
      : window_(window), width_(width), cuts_(cuts) {}

  void add_brief(double start, const float* row) override {
    briefs_[start].assign(row, row + width_);
  }

  void add(const float* rows, int count) override {
    for (const float* row = rows; count--; row += width_, ++frames_) {
      newest_.assign(row, row + width_);
      while (closed_ < cuts_.count() && cuts_.row(closed_) <= frames_) close();
      pool(row);
    }
  }

  void end() override {
    while (frames_ && closed_ <= cuts_.count()) close();
  }

  int due() const override {
    return ready_.empty() ? 0 : static_cast<int>(ready_[0].size() / width_);
  }
  void copy(float* rows) const override { std::copy(ready_[0].begin(), ready_[0].end(), rows); }

  Events report(const Events& events, const float*) override {
    const int shot = closed_ - static_cast<int>(ready_.size());
    ready_.pop_front();
    return {{{shot, shot + 1}, events.at(0).sentence, events[0].confidence}};
  }

 private:
  // A shot that outgrows the window is averaged down to half of it, as often as it takes.
  void pool(const float* row) {
    if (counts_.empty() || counts_.back() == stride_) {
      if (counts_.size() == window_) halve();
      if (counts_.empty() || counts_.back() == stride_) counts_.push_back(0);
      sums_.resize(counts_.size() * width_);
    }
    for (size_t i = 0; i < width_; ++i) sums_[sums_.size() - width_ + i] += row[i];
    ++counts_.back();
  }

  void halve() {
    std::vector<int> counts((counts_.size() + 1) / 2);
    std::vector<double> sums(counts.size() * width_);
    for (size_t row = 0; row < counts_.size(); ++row) {
      counts[row / 2] += counts_[row];
      for (size_t i = 0; i < width_; ++i) sums[row / 2 * width_ + i] += sums_[row * width_ + i];
    }
    counts_.swap(counts), sums_.swap(sums), stride_ *= 2;
  }

  void close() {
    std::vector<float> rows(sums_.size());
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i] = static_cast<float>(sums_[i] / counts_[i / width_]);
    if (const auto brief = briefs_.extract(closed_ ? cuts_[closed_ - 1] : 0)) rows = brief.mapped();
    if (rows.empty()) rows = newest_;  // its only row lies on a cut, to within rounding
    ready_.push_back(std::move(rows));
    sums_.clear(), counts_.clear(), stride_ = 1, ++closed_;
  }

  const size_t window_, width_;
  const Cuts& cuts_;
  int frames_ = 0, closed_ = 0;
  std::map<double, std::vector<float>> briefs_;  // by their starts
  std::vector<float> newest_;
  std::vector<double> sums_;  // of the open shot's rows, `stride_` at a time
  std::vector<int> counts_;
  int stride_ = 1;
  std::deque<std::vector<float>> ready_;
};

}  // namespace

std::unique_ptr<Windows> shot_windows(const ec_search_config& config, const Cuts& cuts) {
  return std::make_unique<ShotWindows>(config.window, config.width, cuts);
}

}  // namespace ec

int ec_rows_in_shot(const ec_cues* cues, int frames, double duration, double fps, double start,
                    double end, ec_span* span, int* brief) {
  constexpr double kRounding = 0.051;  // of times that were printed to a tenth of a second
  const double slack = std::min(kRounding, (end - start) / 4);
  const double *cuts = cues->cuts, *last = cuts + cues->cut_count;
  const double* next = std::upper_bound(cuts, last, start + slack);
  if (cuts == last || (next != last && *next < end - slack)) return 0;
  const double begins = next == cuts ? 0 : next[-1], *briefs = cues->brief_starts;
  const double* found = std::lower_bound(briefs, briefs + cues->brief_count, begins);
  const bool is_brief = found != briefs + cues->brief_count && *found == begins;
  *brief = is_brief ? static_cast<int>(found - briefs) : -1;
  const double rate = ec::row_rate(frames, duration, fps);
  const int first = std::min(ec::row_after(begins, rate), frames - 1);
  const int stop =
      std::clamp(next == last ? frames : ec::row_after(*next, rate), first + 1, frames);
  span->first = std::clamp(ec::row_after(start, rate), first, stop - 1);
  span->stop = std::clamp(ec::row_after(end, rate), span->first + 1, stop);
  return 1;
}
