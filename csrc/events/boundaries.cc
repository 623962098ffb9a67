// Where events begin and end: penalized change-point detection, with a penalty that adapts to the
// video. `spread` is the frames' variance. The constants are in squared error of unit features.
#include "boundaries.h"

#include "passes.h"

namespace {

using ec::length, ec::Spans;

constexpr double kStrongCuts = 0.6;  // times the root of the frames: the video's strongest changes
constexpr double kShare = 0.65;      // of what those save on average, which is the penalty of a cut
constexpr double kEditedSpread = 0.35;   // from here on there are cuts, at the full penalty
constexpr double kAboveSpread = 2;       // frames' worth of spread, which chance alone can save
constexpr double kLeastPenalty = 0.5;    // more than someone who keeps doing one thing saves
constexpr double kStill = 0.1;           // more than sensor noise saves
constexpr double kShortCost = 1;         // over its frames: what an event pays for being short
constexpr double kMontageSpread = 0.55;  // from here on the shots are of unrelated things
constexpr int kLongClip = 20;            // frames; a shorter montage may well be one event

// What each span costs: how unlike its frames are, less how well one sentence fits them all.
class Costs {
 public:
  Costs(const ec::Gram& gram, const ec_boundary_args& a)
      : frames_(a.frames), costs_((frames_ + 1) * frames_, 0.0) {
    std::vector<double> sums(frames_ + 1, 0.0);
    for (int sentence = 0; sentence < a.sentences; ++sentence) {
      const float* fit = a.fit + sentence * frames_;
      // A general sentence fits nothing very well, and would lose its frames to its neighbours'.
      const double peak = std::max(*std::max_element(fit, fit + frames_), 1e-6f);
      for (size_t t = 0; t < frames_; ++t) sums[t + 1] = sums[t] + a.fit_weight * fit[t] / peak;
      each([&](ec_span span, double& cost) {
        cost = std::min(cost, sums[span.first] - sums[span.stop]);
      });
    }
    each([&](ec_span span, double& cost) { cost += gram.error(span); });
  }

  template <class Change>
  void each(Change change) {
    for (int stop = 1; stop <= static_cast<int>(frames_); ++stop) {
      for (int first = 0; first < stop; ++first)
        change({first, stop}, costs_[stop * frames_ + first]);
    }
  }

  double of(ec_span span) const { return costs_[span.stop * frames_ + span.first]; }

  double of(const Spans& spans) const {
    double total = 0;
    for (const ec_span span : spans) total += of(span);
    return total;
  }

  Spans with_penalty(ec_span whole, double penalty) const {
    Row row(whole);
    for (int stop = whole.first + 1; stop <= whole.stop; ++stop)
      extend(row, row, whole, stop, penalty);
    Spans spans;
    for (int stop = whole.stop; stop > whole.first; stop = row.last_start[stop])
      spans.push_back({row.last_start[stop], stop});
    return {spans.rbegin(), spans.rend()};
  }

  Spans in_parts(ec_span whole, double wanted) const {
    const int parts = static_cast<int>(std::clamp<double>(std::round(wanted), 1, length(whole)));
    std::vector<Row> rows(parts + 1, Row(whole));
    for (int part = 1; part <= parts; ++part) {
      rows[part].best[whole.first] = INFINITY;
      for (int stop = whole.first + part; stop <= whole.stop; ++stop)
        extend(rows[part], rows[part - 1], whole, stop, 0);
    }
    Spans spans(parts);
    for (int part = parts, stop = whole.stop; part > 0; stop = spans[--part].first)
      spans[part - 1] = {rows[part].last_start[stop], stop};
    return spans;
  }

 private:
  struct Row {  // for each stop, the best way to it
    explicit Row(ec_span whole) : best(whole.stop + 1, INFINITY), last_start(whole.stop + 1) {
      best[whole.first] = 0;
    }
    std::vector<double> best;
    std::vector<int> last_start;
  };

  void extend(Row& row, const Row& before, ec_span whole, int stop, double penalty) const {
    double best = INFINITY;
    for (int first = whole.first; first < stop; ++first) {
      if (const double cost = before.best[first] + of({first, stop}); cost < best) {
        best = cost;
        row.last_start[stop] = first;
      }
    }
    row.best[stop] = best + penalty;
  }

  size_t frames_;
  std::vector<double> costs_;
};

struct Part {
  ec_span span;
  bool is_stay;
};

// What is left of a window without a fixed camera's empty scene, unless nothing would be.
std::vector<Part> parts_of(const ec::Gram& gram, const uint8_t* marks) {
  std::vector<Part> parts;
  if (!marks) {
    for (const ec_span span : ec::passes(gram).value_or(Spans{})) parts.push_back({span, true});
  }
  for (int row = 0; marks && row < gram.frames(); ++row) {
    const bool is_stay = marks[row] & EC_STAY;
    if (marks[row] & EC_BACKGROUND) continue;
    if (parts.empty() || parts.back().span.stop < row || parts.back().is_stay != is_stay)
      parts.push_back({{row, row}, is_stay});
    ++parts.back().span.stop;
  }
  if (parts.empty()) parts.push_back({{0, gram.frames()}, marks != nullptr});
  return parts;
}

Spans divide(const ec_boundary_args& a, const ec_window& window) {
  const ec_span whole{0, a.frames};
  const ec::Gram gram(a.features, a.frames, a.width);
  Costs costs(gram, a);
  const double spread = gram.error(whole) / a.frames;
  const double strong = std::max(std::round(kStrongCuts * std::sqrt(a.frames)), 2.0);
  const double saving = (costs.of(whole) - costs.of(costs.in_parts(whole, strong + 1))) / strong;
  const double least = std::min(std::max(kAboveSpread * spread, kLeastPenalty), a.penalty);
  const double edited = a.penalty * std::pow(spread / kEditedSpread, 2);
  const double relative = std::max(kShare * saving, least);
  const double penalty = std::min(std::max(relative, edited), a.penalty);
  costs.each([](ec_span span, double& cost) { cost += kShortCost / length(span); });

  const std::vector<Part> parts = parts_of(gram, window.marks);
  const bool passes = parts.size() > 1 || parts[0].is_stay;
  const auto is_still = [&] {
    return !passes &&
           costs.with_penalty(whole, std::max(kAboveSpread * spread, kStill)).size() == 1;
  };
  const bool has_length = a.event_rows > 0 && !is_still();
  if (has_length) {
    costs.each([&](ec_span span, double& cost) {
      cost += spread * std::pow(std::log(length(span) / a.event_rows), 2);
    });
  }
  Spans spans;
  for (const auto [part, is_stay] : parts) {
    // What passes a fixed camera is one event however it turns, unless it changes as much as a cut
    // does.
    const Spans own = has_length ? costs.in_parts(part, length(part) / a.event_rows)
                                 : costs.with_penalty(part, is_stay ? a.penalty : penalty);
    spans.insert(spans.end(), own.begin(), own.end());
  }
  // No one cut between brief shots saves its penalty, least of all if they recur. Yet no one
  // sentence describes them all.
  const bool is_montage = !passes && a.frames >= kLongClip && spread >= kMontageSpread;
  if (is_montage && !has_length && spans.size() == 1) return costs.with_penalty(whole, relative);
  return spans;
}

}  // namespace

Spans ec::boundaries(const ec_boundary_args& args, const ec_window& window) {
  ec_boundary_args a = args;
  const auto all_finite = [&](const float* values, size_t columns) {
    return std::all_of(values, values + a.frames * columns,
                       [](float x) { return std::isfinite(x); });
  };
  if (a.frames < 1 || a.width < 1 || a.sentences < 0 || !(a.penalty >= 0) || !(a.event_rows >= 0) ||
      !all_finite(a.features, a.width) || !all_finite(a.fit, a.sentences)) {
    throw KernelError{EC_BAD_ARGUMENT};
  }
  if (a.event_rows) a.event_rows = std::clamp<double>(a.event_rows, 1, a.frames);
  return divide(a, window);
}

int ec_boundaries(const ec_boundary_args* args, ec_span* spans) {
  return ec::guarded([&] {
    const Spans found = ec::boundaries(*args, {});
    std::copy(found.begin(), found.end(), spans);
    return static_cast<int>(found.size());
  });
}
