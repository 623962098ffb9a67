#pragma once

#include "common.h"
#include "gram.h"

namespace ec {

// What each span costs: how unlike its frames are, less how well one sentence fits them all.
class Costs {
 public:
  Costs(const Gram& gram, const ec_boundary_args& a)
      : frames_(a.frames), costs_((frames_ + 1) * frames_, 0.0), shares_(frames_, 1.0) {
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

  // A span that begins at this row pays only a share of any penalty.
  void discount(int row, double share) { shares_[row] = share; }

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
      if (const double cost = before.best[first] + of({first, stop}) + shares_[first] * penalty;
          cost < best) {
        best = cost;
        row.last_start[stop] = first;
      }
    }
    row.best[stop] = best;
  }

  size_t frames_;
  std::vector<double> costs_, shares_;
};

}  // namespace ec
