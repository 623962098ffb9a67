// Alerts: when each query's match begins in a live video, and when it ends.
#include "hits.h"
#include "session.h"

namespace ec {
namespace {

Query query_of(Model& model, const eventcap_query& wanted) {
  if (!wanted.rgb) {
    require(wanted.sentence, "a query needs a sentence or a picture");
    Query query = sentence_query(model, wanted.sentence);
    require(!query.direction.empty(), "alerts need a text tower, to tell that a sentence is absent",
            EVENTCAP_BAD_MODEL);
    return query;
  }
  model.load_backbone();
  FrameClock still(model.folder.fps, model.folder.picture_size);
  const Frame frame{wanted.rgb, wanted.width, wanted.height, wanted.stride, 0, 1e-3};
  still.check(frame);
  still.show(frame);
  const auto pixels = still.finish().at(0).pixels;
  return picture_query(
      model.with_runner([&](ModelRunner& runner) { return runner.embed(*pixels); }));
}

std::shared_ptr<const Snapshot> snapshot_of(const Picture& frame) {
  int shape[2];
  checked(ec_snapshot(frame.rgb->data(), frame.height, frame.width, shape, nullptr), "snapshot");
  const size_t height = shape[0], width = shape[1];
  Snapshot made{std::vector<uint8_t>(3 * width * height), width, height};
  ec_snapshot(frame.rgb->data(), frame.height, frame.width, shape, made.rgb.data());
  return std::make_shared<const Snapshot>(std::move(made));
}

class AlertSession final : public Session {
 public:
  // A picture that stood in for the next would delay an alert.
  AlertSession(std::shared_ptr<Model> model, Request request,
               const std::vector<eventcap_query>& queries, bool snapshots)
      : Session(std::move(model), std::move(request), Effort::kFull), snapshots_(snapshots) {
    const double given = request_.config.min_confidence;
    require(!queries.empty() && given < 1, "alerts need a query, and a min_confidence under 1");
    ec_alert match{};
    match.fps = request_.config.fps, match.min_confidence = given ? given : 0.5;
    for (const eventcap_query& each : queries) {
      request_.poll();
      watched_.push_back(
          {each.sentence ? each.sentence : "the picture", query_of(*model_, each), match});
      if (is_taught(watched_.back().query)) taught_.push_back(watched_.back().query.words);
    }
  }

 private:
  struct Watched {
    std::string name;
    Query query;
    ec_alert match;
    std::shared_ptr<const Snapshot> snapshot = {};  // of the match's best frame
    std::vector<float> backdrop = {};               // the query's setting as last seen in this shot
    double wall_start = 0;  // as its first alert said, so that the two can be paired
  };

  static bool is_taught(const Query& query) {
    return !query.words.empty() && query.localizer_weight > 0;
  }

  // The localizer's curve over the recent rows, for each query with words that it was taught.
  std::vector<float> fits(const float* row) {
    if (taught_.empty()) return {};
    const size_t width = request_.config.width;
    recent_.insert(recent_.end(), row, row + width);
    if (recent_.size() > width * request_.config.window)
      recent_.erase(recent_.begin(), recent_.begin() + width);
    return model_->with_runner([&](ModelRunner& runner) {
      runner.encode(recent_);
      return runner.localize(taught_);
    });
  }

  void tell(Watched& watched, int change) {
    if (!checked(change, "alert")) return;
    const ec_alert& match = watched.match;
    Report& alert =
        found.emplace_back(report({match.start, match.end}, watched.name, match.confidence));
    if (change == EC_ALERT_BEGIN) watched.wall_start = alert.wall.start;
    alert.wall = {watched.wall_start, std::max(alert.wall.end, watched.wall_start)};
    alert.alert = change == EC_ALERT_BEGIN ? EVENTCAP_ALERT_BEGIN : EVENTCAP_ALERT_END;
    alert.query = static_cast<int>(&watched - watched_.data());
    alert.snapshot = watched.snapshot;
  }

  void step(const float* row, int rows, double cut, const Picture* frame) {
    const std::vector<float> curves = fits(row);
    const float* curve_end = curves.data();
    std::shared_ptr<const Snapshot> snapshot;
    for (Watched& each : watched_) {
      const float* fit = nullptr;
      if (is_taught(each.query)) fit = (curve_end += curves.size() / taught_.size()) - 1;
      const ec_query query = each.query.view();
      float confidence;
      const int width = request_.config.width;
      if (cut >= 0 || !each.match.rows) each.backdrop.assign(width, 0);
      checked(ec_match_after(&query, each.backdrop.data(), row, 1, width, fit, &confidence),
              "match");
      const int change = ec_alert_step(&each.match, confidence, rows, cut);
      if (each.match.is_best && frame)
        each.snapshot = snapshot = snapshot ? snapshot : snapshot_of(*frame);
      tell(each, change);
    }
  }

  void add_rows(const float* rows, int count) override {
    for (int at = 0; at < count; ++at, rows += request_.config.width) step(rows, 1, -1, nullptr);
  }

  void add_sample(const Sample& sample, const std::vector<float>& features,
                  const std::vector<uint8_t>&) override {
    step(features.data(), static_cast<int>(sample.rows), sample.cut.value_or(-1),
         snapshots_ ? &sample.whole : nullptr);
  }

  void close(double duration) override {
    recent_.clear();
    for (Watched& each : watched_) tell(each, ec_alert_finish(&each.match, duration));
  }

  const bool snapshots_;
  std::vector<Watched> watched_;
  std::vector<Words> taught_;
  std::vector<float> recent_;
};

}  // namespace

std::unique_ptr<Session> alert_session(std::shared_ptr<Model> model, Request request,
                                       const std::vector<eventcap_query>& queries, bool snapshots) {
  return std::make_unique<AlertSession>(std::move(model), std::move(request), queries, snapshots);
}

}  // namespace ec
