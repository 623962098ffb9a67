// The searches of one encoded window. Each round captions its proposals and localizes the
// sentences, and the localizer's curves then give the next round's proposals.
#include <map>
#include <optional>
#include <set>

#include "boundaries.h"

namespace ec {
namespace {

enum class Method {
  kChangePoints,  // the proposals are the events themselves, and each round moves their cuts
  kLocalizer,     // each round adds proposals, and the events are picked among them
  kPaper,         // Algorithm 2 of EC-SL: regroup the curve of the best caption with TAG
  kSegments       // the caller's proposals, which are localized only to calibrate them
};

class WindowSearch final : public ec_search {
 public:
  WindowSearch(const ec_search_config& config, Method method, const ec_window& window,
               Spans segments)
      : c_(config),
        method_(method),
        window_(window),
        frames_(window.frames),
        proposals_(std::move(segments)) {
    if (method == Method::kSegments) c_.rounds = 0;
    will_localize = method == Method::kSegments ? c_.calibrated && !proposals_.empty()
                                                : method != Method::kPaper;
  }

  int next(const float* answer) override {
    if (request_ == EC_NEEDS_UNIT) return request_ = cut(answer);
    if (request_ == EC_NEEDS_CAPTIONS) return request_ = localize();
    if (request_ == EC_NEEDS_FIT) return request_ = c_.rounds-- ? refine(answer) : finish(answer);
    return request_ = start();
  }

 private:
  static std::pair<int, int> key(ec_span span) { return {span.first, span.stop}; }

  int start() {
    if (method_ == Method::kChangePoints) return EC_NEEDS_UNIT;
    if (method_ != Method::kSegments)
      proposals_ = spans_from(EC_FIXED_PROPOSALS,
                              [&](ec_span* out) { return ec_fixed_proposals(frames_, out); });
    return caption();
  }

  int cut(const float* unit) {
    gram_ = checked_gram(unit, frames_, c_.width);
    set_boundaries(0, nullptr, 0);
    return caption();
  }

  void set_boundaries(int sentences, const float* fit, double fit_weight) {
    const double penalty = c_.change_penalty + fit_weight * c_.event_penalty;
    const ec_boundary_args args{frames_, c_.width,   sentences, nullptr,
                                fit,     fit_weight, penalty,   window_.event_frames};
    proposals_ = boundaries(args, *gram_, window_);
  }

  // No span is captioned twice.
  int caption() {
    asked.clear();
    for (const ec_span span : proposals_) {
      if (captions_.try_emplace(key(span)).second) asked.push_back({span, 0, 0});
    }
    return EC_NEEDS_CAPTIONS;
  }

  int localize() {
    for (const ec_event& each : asked) captions_[key(each.span)] = each;
    std::set<std::pair<int, int>> seen;
    events_.clear();
    for (const ec_span span : proposals_) {
      if (method_ == Method::kSegments || seen.insert(key(span)).second)
        events_.push_back(captions_[key(span)]);
    }
    if (method_ == Method::kPaper) {
      std::stable_sort(events_.begin(), events_.end(), more_confident);
      asked = c_.rounds ? Events{events_[0]} : events_;
      return c_.rounds ? EC_NEEDS_FIT : EC_DONE;
    }
    if (!will_localize) return asked = events_, EC_DONE;
    asked.clear();
    fit_rows_.clear();
    for (const ec_event& each : events_) {
      if (fit_rows_.try_emplace(each.sentence, asked.size()).second) asked.push_back(each);
    }
    return EC_NEEDS_FIT;
  }

  int refine(const float* fit) {
    if (method_ == Method::kPaper) {
      proposals_ = tag(fit, frames_, EC_PAPER_PROPOSALS);
    } else if (method_ == Method::kLocalizer) {
      for (size_t row = 0; row < asked.size(); ++row) {
        const Spans more = tag(fit + row * frames_, frames_, EC_SENTENCE_PROPOSALS);
        proposals_.insert(proposals_.end(), more.begin(), more.end());
      }
    } else if (proposals_.size() > 1) {  // a lone sentence has nothing to be told apart from
      set_boundaries(static_cast<int>(asked.size()), fit,
                     1 / std::max(c_.feature_weight, EC_LEAST_FEATURE_WEIGHT));
    }
    return caption();
  }

  int finish(const float* fit) {
    asked = method_ == Method::kLocalizer ? pick(fit) : events_;
    if (method_ == Method::kChangePoints && !window_.event_frames)
      asked.resize(or_throw(ec_join_repeats(asked.data(), static_cast<int>(asked.size()))));
    if (!c_.calibrated) return EC_DONE;
    for (auto& [span, sentence, confidence] : asked) {
      double evidence[2];
      const float* curve = fit + fit_rows_.at(sentence) * frames_ + span.first;
      or_throw(ec_calibrate(c_.calibration, curve, length(span), &confidence, evidence));
    }
    return EC_DONE;
  }

  Events pick(const float* fit) const {
    Spans spans;
    std::vector<int> rows, indices(events_.size());
    for (const ec_event& each : events_) {
      spans.push_back(each.span);
      rows.push_back(static_cast<int>(fit_rows_.at(each.sentence)));
    }
    const ec_pick_args args{frames_, static_cast<int>(spans.size()),      spans.data(), rows.data(),
                            fit,     static_cast<float>(c_.event_penalty)};
    indices.resize(or_throw(ec_pick_events(&args, indices.data())));
    Events picked;
    for (const int index : indices) picked.push_back(events_[index]);
    return picked;
  }

  ec_search_config c_;  // whose `rounds` counts down
  const Method method_;
  const ec_window window_;
  const int frames_;
  int request_ = -1;  // the kind of the last one
  Spans proposals_;
  Events events_;             // the distinct proposals, with their captions
  std::optional<Gram> gram_;  // of the unit features
  std::map<std::pair<int, int>, ec_event> captions_;
  std::map<int, size_t> fit_rows_;  // by sentence
};

}  // namespace
}  // namespace ec

using ec::Method;

int ec_event_search_new(const ec_search_config* config, const ec_window* window,
                        ec_search** search) {
  const ec_span whole{0, window->frames};
  if (whole.stop < 1 || config->rounds < 0) return EC_BAD_ARGUMENT;
  if (config->shots) return ec_segment_search_new(config, whole.stop, &whole, 1, search);
  const Method dense = config->change_points ? Method::kChangePoints : Method::kLocalizer;
  return ec::create<ec::WindowSearch>(search, *config, config->paper ? Method::kPaper : dense,
                                      *window, ec::Spans());
}

int ec_segment_search_new(const ec_search_config* config, int frames, const ec_span* segments,
                          int count, ec_search** search) {
  const auto inside = [&](ec_span each) {
    return 0 <= each.first && each.first < each.stop && each.stop <= frames;
  };
  if (count < 0 || !std::all_of(segments, segments + count, inside)) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    return ec::create<ec::WindowSearch>(search, *config, Method::kSegments,
                                        ec_window{frames, 0, nullptr, nullptr},
                                        ec::Spans(segments, segments + count));
  });
}

int ec_search_next(ec_search* search, const float* answer, ec_request* request) {
  return ec::guarded([&] {
    const int kind = search->next(answer);
    *request = {static_cast<int>(search->asked.size()), search->will_localize,
                search->asked.data()};
    return kind;
  });
}

void ec_search_free(ec_search* search) { delete search; }
