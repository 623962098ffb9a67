// From captioned proposals to events: picking among them, joining repeats, and calibration.
#include <numeric>

#include "common.h"

namespace {

std::vector<double> scores_of(const ec_pick_args& a) {
  std::vector<double> scores(a.candidates);
  for (int i = 0; i < a.candidates; ++i) {
    const float* fit = a.fit + static_cast<size_t>(a.sentences[i]) * a.frames;
    // A general sentence fits nothing very well, and would lose its frames to its neighbours'.
    const double peak = std::max(*std::max_element(fit, fit + a.frames), 1e-6f);
    scores[i] =
        std::accumulate(fit + a.spans[i].first, fit + a.spans[i].stop, 0.0) / peak - a.penalty;
  }
  return scores;
}

}  // namespace

// Weighted interval scheduling.
int ec_pick_events(const ec_pick_args* args, int* picked) {
  const ec_pick_args& a = *args;
  const auto inside = [&](ec_span span) {
    return 0 <= span.first && span.first < span.stop && span.stop <= a.frames;
  };
  if (a.candidates < 1 || !std::all_of(a.spans, a.spans + a.candidates, inside)) {
    return EC_BAD_ARGUMENT;
  }
  return ec::guarded([&] {
    std::vector<int> order(a.candidates), previous(a.candidates, -1);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int i, int j) { return a.spans[i].stop < a.spans[j].stop; });

    std::vector<double> total = scores_of(a);  // becomes: of the best set that ends with each
    int last = order[0];
    for (const int i : order) {
      double before = 0;
      for (const int j : order) {
        if (a.spans[j].stop > a.spans[i].first) break;
        if (a.sentences[j] != a.sentences[i] && total[j] > before) {
          before = total[j];
          previous[i] = j;
        }
      }
      total[i] += before;
      if (total[i] > total[last]) last = i;
    }
    int count = 0;
    for (int i = last; i >= 0; i = previous[i]) picked[count++] = i;
    std::reverse(picked, picked + count);
    return count;
  });
}

// Neighbours that the captioner cannot tell apart are one event, though not so far that a video in
// which things plainly change ends up as a single one.
int ec_join_repeats(ec_event* events, int count) {
  if (count < 1) return EC_BAD_ARGUMENT;
  constexpr double kFewest = 0.4;  // times the root of the frames: 3 in 30, and 5 in 128
  const double fewest =
      std::ceil(kFewest * std::sqrt(events[count - 1].span.stop - events[0].span.first));
  const auto length = [&](int from, int to) {
    return events[to].span.stop - events[from].span.first;
  };
  for (; count > fewest; --count) {
    int at = -1;  // the first of the shortest pair
    for (int i = 0; i + 1 < count; ++i) {
      const bool repeats = events[i].sentence == events[i + 1].sentence &&
                           events[i].span.stop == events[i + 1].span.first;
      if (repeats && (at < 0 || length(i, i + 1) < length(at, at + 1))) at = i;
    }
    if (at < 0) break;
    if (length(at + 1, at + 1) > length(at, at)) events[at].confidence = events[at + 1].confidence;
    events[at].span.stop = events[at + 1].span.stop;
    std::copy(events + at + 2, events + count, events + at + 1);
  }
  return count;
}

int ec_calibrate(const double* weights, const float* fit, int frames, double* confidence,
                 double* evidence) {
  if (frames < 1) return EC_BAD_ARGUMENT;
  evidence[0] = std::log(std::max(*confidence, 1e-6));
  evidence[1] = std::log(std::max(std::accumulate(fit, fit + frames, 0.0) / frames, 1e-6));
  const double logit = weights[0] + weights[1] * evidence[0] + weights[2] * evidence[1];
  *confidence = (1 + std::tanh(logit / 2)) / 2;
  return EC_OK;
}
