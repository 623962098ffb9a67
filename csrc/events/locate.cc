// A query's hits in one video, the most confident first.
#include "../locate.h"

#include <numeric>

#include "common.h"
#include "hit_span.h"
#include "match_odds.h"

namespace ec {
namespace {

constexpr int kNeighbourhood = 256;  // round a peak, in which its hit's ends are looked for
constexpr double kSpread = 0.03;     // of a usual sentence's similarities, which all are given
constexpr float kTaught = 0.16f;     // the similarity that a taught word's perfect fit is worth
constexpr float kUnfit = 0.15f, kFit = 0.45f;  // the localizer's curve where that begins and ends
constexpr float kSameView = 0.1f;  // how far a picture's similarity may fall within one hit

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

// The frames round `peak` that no hit has yet.
ec_span gap_around(int peak, int frames, const Events& hits) {
  ec_span free{0, frames};
  for (const ec_event& each : hits) {
    if (each.span.stop <= peak) free.first = std::max(free.first, each.span.stop);
    if (each.span.first > peak) free.stop = std::min(free.stop, each.span.first);
  }
  return free;
}

ec_span same_view(const std::vector<float>& similarity, int peak, ec_span free) {
  const float least = similarity[peak] - kSameView;
  ec_span span{peak, peak + 1};
  while (span.first > free.first && similarity[span.first - 1] >= least) --span.first;
  while (span.stop < free.stop && similarity[span.stop] >= least) ++span.stop;
  return span;
}

class LocateSearch final : public ec_search {
 public:
  LocateSearch(const ec_search_config& config, const float* features, int frames,
               const ec_query& query)
      : c_(config),
        query_(query),
        features_(features),
        frames_(frames),
        top_k_(std::clamp(config.top_k, 1, frames)),
        fit_(frames, NAN) {
    for (int t = 0; query.direction && t < frames; ++t)
      similarity_.push_back(
          static_cast<float>(dot(row(t), query.direction, c_.width) / length_of(row(t), c_.width)));
  }

  // It returns after each hit, if only with an empty request, so that the host can cancel.
  int next(const float* curves) override {
    for (const Tile& tile : pending_) {
      for (int t = tile.seen.first; t < tile.seen.stop; ++t, ++curves) {
        if (tile.kept.first <= t && t < tile.kept.stop) fit_[t] = std::isnan(*curves) ? 0 : *curves;
      }
    }
    pending_.clear();
    asked.clear();
    if (similarity_.empty() ? by_localizer() : by_similarity()) return EC_NEEDS_QUERY_FIT;
    const auto is_sure = [&](const ec_event& hit) { return hit.confidence >= c_.min_confidence; };
    std::copy_if(hits_.begin(), hits_.end(), std::back_inserter(asked), is_sure);
    return EC_DONE;
  }

 private:
  const float* row(int frame) const { return features_ + static_cast<size_t>(frame) * c_.width; }

  // Asks for the tiles of `span` that the localizer has not seen, and returns whether there are
  // any.
  bool ask_for_fit(ec_span span) {
    for (int index = 0; query_.has_words; ++index) {
      const Tile tile(frames_, c_.window, index);
      if (tile.kept.first >= span.stop) break;
      if (tile.kept.stop <= span.first || !std::isnan(fit_[tile.kept.first])) continue;
      pending_.push_back(tile);
      asked.push_back({tile.seen, 0, 0});
    }
    return !asked.empty();
  }

  // Separate spans where the curve is high. These two return whether there is more to do.
  bool by_localizer() {
    if (ask_for_fit({0, frames_})) return true;
    // A long video has many more proposals round each hit, and more hits.
    constexpr int kProposals = 32, kMostHits = 128;
    const int most = kProposals * (frames_ > c_.window ? std::min<int>(top_k_, kMostHits) : 1);
    for (const ec_span span : tag(fit_.data(), frames_, most)) {
      const auto overlaps = [&](const ec_event& hit) {
        return span.first < hit.span.stop && hit.span.first < span.stop;
      };
      if (hits_.size() == top_k_ || std::any_of(hits_.begin(), hits_.end(), overlaps)) continue;
      const double total =
          std::accumulate(fit_.begin() + span.first, fit_.begin() + span.stop, 0.0);
      hits_.push_back({span, 0, total / length(span)});
    }
    return false;
  }

  // The best hit apart from those so far. The localizer runs only where there is one to refine.
  bool by_similarity() {
    // The text tower may make nothing of a word that the model was taught, so there the localizer
    // adds its say.
    const bool is_taught = query_.has_words && query_.localizer_weight > 0;
    if (is_taught && ask_for_fit({0, frames_})) return true;
    std::vector<float> similarity = similarity_;
    for (int t = 0; is_taught && t < frames_; ++t) {
      const float fit = std::clamp((fit_[t] - kUnfit) / (kFit - kUnfit), 0.0f, 1.0f);
      similarity[t] += kTaught * std::min(query_.localizer_weight, 1.0f) * fit;
    }
    std::vector<float> odds = log_odds(similarity, 1, query_.is_picture);
    const int margin = !query_.is_picture;  // the frame beside a hit shares its peak
    for (const ec_event& hit : hits_) {
      std::fill(odds.begin() + std::max(hit.span.first - margin, 0),
                odds.begin() + std::min(hit.span.stop + margin, frames_), -INFINITY);
    }
    const int peak = static_cast<int>(std::max_element(odds.begin(), odds.end()) - odds.begin());
    const double confidence = sigmoid(odds[peak]);
    if (std::isinf(odds[peak]) || confidence < c_.min_confidence) return false;

    const ec_span free = gap_around(peak, frames_, hits_);
    if (query_.is_picture) {
      hits_.push_back({same_view(similarity, peak, free), 0, confidence});
    } else {
      const int first = centred(peak, kNeighbourhood, free.first, free.stop);
      const int stop = std::min(first + kNeighbourhood, free.stop);
      if (ask_for_fit({first, stop})) return true;
      const ec_span span = hit_span(
          {stop - first, c_.width, row(first), &similarity[first],
           query_.has_words ? &fit_[first] : nullptr, first > free.first, stop < free.stop},
          peak - first);
      hits_.push_back({{first + span.first, first + span.stop}, 0, confidence});
    }
    return hits_.size() < top_k_;
  }

  const ec_search_config c_;
  const ec_query query_;
  const float* const features_;
  const int frames_;
  const size_t top_k_;
  std::vector<float> similarity_,
      fit_;  // `fit_` is the localizer's curve, or NaN where it has not run
  std::vector<Tile> pending_;
  Events hits_;
};

}  // namespace
}  // namespace ec

int ec_locate_search_new(const ec_search_config* config, const float* features, int frames,
                         const ec_query* query, ec_search** search) {
  if (frames < 1 || config->width < 1 || config->window < 1) return EC_BAD_ARGUMENT;
  return ec::create<ec::LocateSearch>(search, *config, features, frames, *query);
}

int ec_direction(float* features, int width, const float* statistics, int rows, double rest) {
  if (!rows) return EC_OK;
  if (width < 1 || rows < 2 || !(rest > 0)) return EC_BAD_ARGUMENT;
  const auto row = [&](int at) { return statistics + static_cast<size_t>(at) * width; };
  for (int i = 0; i < width; ++i) features[i] -= row(0)[i];
  const double shared = ec::dot(features, row(1), width);
  for (int i = 0; i < width; ++i) features[i] -= static_cast<float>(shared * row(1)[i]);
  double variance = rest * ec::dot(features, features, width);
  for (int at = 2; at < rows; ++at) variance += std::pow(ec::dot(features, row(at), width), 2);
  const double scale = variance > 0 ? ec::kSpread / std::sqrt(variance) : 0;
  for (int i = 0; i < width; ++i) features[i] *= static_cast<float>(scale);
  return EC_OK;
}

int ec_match(const ec_query* query, const float* features, int frames, int width, const float* fit,
             float* confidences) {
  if (frames < 0 || width < 1 || !query->direction) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    for (int t = 0; t < frames; ++t, features += width) {
      auto similarity = static_cast<float>(ec::dot(features, query->direction, width) /
                                           ec::length_of(features, width));
      if (fit) {
        similarity += ec::kTaught * std::min(query->localizer_weight, 1.0f) *
                      std::clamp((fit[t] - ec::kUnfit) / (ec::kFit - ec::kUnfit), 0.0f, 1.0f);
      }
      confidences[t] = ec::sigmoid(ec::log_odds({similarity}, 1, query->is_picture)[0]);
    }
    return EC_OK;
  });
}
