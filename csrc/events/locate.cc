// A query's hits in one video, the most confident first.
#include "../locate.h"

#include <numeric>

#include "common.h"
#include "hit_span.h"
#include "judge.h"
#include "presence.h"

namespace ec {
namespace {

constexpr int kNeighbourhood = 256;  // round a peak, in which its hit's ends are looked for
constexpr float kSameView = 3.2f;    // how far a picture's odds may fall within one hit
// The empty view fails to match if its odds are below this, and this far below the hit's.
constexpr float kEmptyView = 1;
constexpr float kAlike = 0.8f;  // frames of one shot, whose odds are then averaged

// The `index`th window that the localizer runs on, and the frames to keep of its curve. The kept
// frames tile the video.
struct Tile {
  Tile(int frames, int window, int index) {
    const int margin = window / 8, hop = frames <= window ? window : window - 2 * margin;
    kept = {std::min(index * hop, frames), std::min((index + 1) * hop, frames)};
    const int first = std::clamp(kept.first - margin, 0, std::max(frames - window, 0));
    seen = {first, std::min(first + window, frames)};
  }
  ec_span seen, kept;
};

// The moments round `peak` that no hit has yet.
ec_span gap_around(int peak, int count, const Spans& hits) {
  ec_span free{0, count};
  for (const ec_span each : hits) {
    if (each.stop <= peak) free.first = std::max(free.first, each.stop);
    if (each.first > peak) free.stop = std::min(free.stop, each.first);
  }
  return free;
}

class LocateSearch final : public ec_search {
 public:
  LocateSearch(const ec_search_config& config, const float* features, int frames, double duration,
               const ec_cues* cues, const ec_query& query)
      : c_(config),
        query_(query),
        frames_(frames),
        thumbnails_(cues ? cues->thumbnails : nullptr),
        moments_(moments_of(config, features, frames, duration, cues)),
        count_(static_cast<int>(moments_.size())),
        top_k_(std::clamp(config.top_k, 1, count_)) {}

  // It returns after each hit, if only with an empty request, so that the host can cancel.
  int next(const float* curves) override {
    const bool needs_fit = query_.has_words && (!query_.direction || query_.localizer_weight > 0);
    if (needs_fit && fit_.empty()) return fit_.resize(frames_), ask_for_fit();
    take_fit(curves);
    if (!query_.direction) return by_localizer(), EC_DONE;
    if (peaks_.empty()) judge_moments();
    return add_hit() ? EC_NEEDS_QUERY_FIT : EC_DONE;
  }

  std::vector<ec_timed_event> hits;

 private:
  int ask_for_fit() {
    for (int index = 0; length(Tile(frames_, c_.window, index).kept) > 0; ++index)
      asked.push_back({Tile(frames_, c_.window, index).seen, 0, 0});
    return EC_NEEDS_QUERY_FIT;
  }

  void take_fit(const float* curves) {
    for (int index = 0; index < static_cast<int>(asked.size()); ++index) {
      const Tile tile(frames_, c_.window, index);
      for (int t = tile.seen.first; t < tile.seen.stop; ++t, ++curves) {
        if (tile.kept.first <= t && t < tile.kept.stop) fit_[t] = std::isnan(*curves) ? 0 : *curves;
      }
    }
    asked.clear();
  }

  void keep(ec_span span, double confidence) {
    taken_.push_back(span);
    if (confidence >= c_.min_confidence)
      hits.push_back({moments_[span.first].start, moments_[span.stop - 1].end, 0, confidence});
  }

  // Separate spans where the curve is high.
  void by_localizer() {
    if (fit_.empty()) return;
    // A long video has many more proposals round each hit, and more hits.
    constexpr int kProposals = 32, kMostHits = 128;
    const int most = kProposals * (frames_ > c_.window ? std::min<int>(top_k_, kMostHits) : 1);
    std::vector<int> moment_of;
    for (int at = 0; at < count_; ++at) {
      if (moments_[at].row >= 0) moment_of.push_back(at);
    }
    // The calibrated models are the starter and those tuned from it. Its localizer learned from
    // labelled frames, so its curve is taken as it is.
    const Vector curve = c_.calibrated ? fit_ : presence(fit_);
    for (const ec_span rows : tag(curve.data(), frames_, most)) {
      const ec_span span{moment_of[rows.first], moment_of[rows.stop - 1] + 1};
      const auto overlaps = [&](ec_span hit) { return iou(span, hit) > 0; };
      if (taken_.size() == top_k_ || std::any_of(taken_.begin(), taken_.end(), overlaps)) continue;
      keep(span, std::accumulate(&fit_[rows.first], fit_.data() + rows.stop, 0.0) / length(rows));
    }
  }

  // A frame's odds are steadied by its neighbours', but only by those that show the same view.
  void judge_moments() {
    std::vector<bool> follows;
    Vector before, backdrop, most;
    for (const Moment& each : moments_) {
      Vector frame = unit(each.features, c_.width);
      if (each.after_cut || backdrop.empty()) backdrop.assign(c_.width, 0), before = backdrop;
      const float fit = fit_.empty() || each.row < 0 ? 0 : fit_[each.row];
      const auto [shown, allowed] = odds_of(query_, frame, fit, backdrop.data());
      verdicts_.push_back({shown, 0, dot(query_.direction, frame.data(), c_.width), allowed < 0});
      most.push_back(allowed), follows.push_back(!query_.is_picture && dot(frame, before) > kAlike);
      before = std::move(frame);
    }
    follows.push_back(false);
    for (int at = 0; at < count_; ++at) {
      const int first = at - follows[at], stop = at + 1 + follows[at + 1];
      float sum = 0;
      for (int t = first; t < stop; ++t) sum += verdicts_[t].odds;
      verdicts_[at].steady = std::min(sum / static_cast<float>(stop - first), most[at]);
      peaks_.push_back(verdicts_[at].steady);
    }
  }

  ec_span same_view(int peak, ec_span free) const {
    const float least = verdicts_[peak].odds - kSameView;
    ec_span span{peak, peak + 1};
    while (span.first > free.first && verdicts_[span.first - 1].odds >= least) --span.first;
    while (span.stop < free.stop && verdicts_[span.stop].odds >= least) ++span.stop;
    return span;
  }

  // Before a fixed camera, what matches far better than the empty view is there only for its stay.
  ec_span within_stay(int peak, ec_span free) const {
    const int first = std::max(peak - kNeighbourhood / 2, 0);
    const int rows = std::min(peak + kNeighbourhood / 2, count_) - first;
    const auto is_cut = [](const Moment& each) { return each.after_cut; };
    const auto begin = moments_.begin() + first;
    if (!thumbnails_ || begin->row < 0 || std::any_of(begin + 1, begin + rows, is_cut)) return free;
    constexpr size_t kBytes = 3 * EC_THUMBNAIL_SIDE * EC_THUMBNAIL_SIDE;
    const Spans stays = spans_from(rows, [&](ec_span* out) {
      return ec_stays(thumbnails_ + begin->row * kBytes, rows, c_.fps, out);
    });
    const auto stay_at = [&](int row) {
      const auto holds = [&](ec_span each) { return each.first <= row && row < each.stop; };
      return std::find_if(stays.begin(), stays.end(), holds);
    };
    const auto own = stay_at(peak - first);
    if (own == stays.end()) return free;
    const float bar = std::min(verdicts_[peak].steady - kEmptyView, kEmptyView);
    float lead = 0;
    for (int row = 0; row < rows; ++row) {
      if (stay_at(row) == stays.end()) lead += bar - verdicts_[first + row].steady;
    }
    if (!(lead > 0)) return free;
    return {own->first ? std::max(free.first, first + own->first) : free.first,
            own->stop < rows ? std::min(free.stop, first + own->stop) : free.stop};
  }

  ec_span span_round(int peak, ec_span free) const {
    const int centred = std::min(peak - kNeighbourhood / 2, free.stop - kNeighbourhood);
    const int first = std::max(centred, free.first);
    const int stop = std::min(first + kNeighbourhood, free.stop);
    const bool is_edited = std::any_of(moments_.begin() + 1, moments_.end(),
                                       [](const Moment& each) { return each.begins_shot; });
    const ec_span span = hit_span({stop - first, c_.width, &moments_[first], &verdicts_[first],
                                   is_edited, first > free.first, stop < free.stop},
                                  peak - first);
    return {first + span.first, first + span.stop};
  }

  // The best hit apart from those so far. Returns whether there may be another.
  bool add_hit() {
    const int peak =
        static_cast<int>(std::max_element(peaks_.begin(), peaks_.end()) - peaks_.begin());
    const double confidence = sigmoid(peaks_[peak]);
    if (std::isinf(peaks_[peak]) || !(confidence >= c_.min_confidence)) return false;
    const ec_span free = gap_around(peak, count_, taken_);
    ec_span span =
        query_.is_picture ? same_view(peak, free) : span_round(peak, within_stay(peak, free));
    keep(span, confidence);
    if (!query_.is_picture) {  // the frame beside a hit shares its peak, unless a cut is between
      span.first -= span.first > 0 && !moments_[span.first].begins_shot;
      span.stop += span.stop < count_ && !moments_[span.stop].begins_shot;
    }
    std::fill(peaks_.begin() + span.first, peaks_.begin() + span.stop, -INFINITY);
    return taken_.size() < top_k_;
  }

  const ec_search_config c_;
  const ec_query query_;
  const int frames_;
  const unsigned char* const thumbnails_;
  const std::vector<Moment> moments_;
  const int count_;
  const size_t top_k_;
  Vector fit_;                     // the localizer's curve for each row, if it has a say
  std::vector<Verdict> verdicts_;  // of each moment
  Vector peaks_;                   // the steadied odds of those that no hit has taken
  Spans taken_;
};

}  // namespace
}  // namespace ec

int ec_locate_search_new(const ec_search_config* config, const float* features, int frames,
                         double duration, const ec_cues* cues, const ec_query* query,
                         ec_search** search) {
  if (frames < 1 || config->width < 1 || config->window < 1) return EC_BAD_ARGUMENT;
  if (!ec::fits_rate(frames, duration, config->fps)) cues = nullptr;  // they are on another clock
  return ec::create<ec::LocateSearch>(search, *config, features, frames, duration, cues, *query);
}

int ec_hits(const ec_search* search, const ec_timed_event** hits) {
  const auto* own = dynamic_cast<const ec::LocateSearch*>(search);
  if (!own) return EC_BAD_ARGUMENT;
  return *hits = own->hits.data(), static_cast<int>(own->hits.size());
}
