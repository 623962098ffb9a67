// A live video's events, as they close.
#include "session.h"

namespace ec {
namespace {

class EventSession final : public Session {
 public:
  // The quick effort would wait for later frames.
  EventSession(const std::shared_ptr<Model>& model, Request request)
      : Session(model, std::move(request), std::max(model->effort, Effort::kCareful)) {
    require(2 * (config_.event_length * config_.fps) <= config_.window,
            "a session's event_length can be at most half of the model's window");
  }

 private:
  void search() {
    while (timeline_.search_window(*model_)) {
      for (const TimedEvent& each : timeline_.take(false))
        found.push_back(report(each.when, model_->folder.decode(each.words), each.confidence));
    }
  }

  void add_rows(const float* rows, int count) override {
    for (int at = 0; at < count; at += config_.window) {
      timeline_.add(rows + static_cast<size_t>(at) * config_.width,
                    std::min(count - at, config_.window));
      search();
    }
  }

  void add_sample(const Sample& sample, const std::vector<float>& features,
                  const std::vector<uint8_t>& thumbnail) override {
    // A picture may be held for hours.
    for (size_t at = 0; at < std::max<size_t>(sample.rows, 1); at += config_.window) {
      const int count = static_cast<int>(std::min<size_t>(sample.rows - at, config_.window));
      Cues cues;
      std::vector<float> rows;
      if (sample.cut && !at) cues.cuts = {*sample.cut};
      if (!count) cues.brief_starts = {sample.cut.value_or(0)}, cues.brief_features = features;
      for (int row = 0; row < count; ++row) {
        rows.insert(rows.end(), features.begin(), features.end());
        cues.thumbnails.insert(cues.thumbnails.end(), thumbnail.begin(), thumbnail.end());
      }
      const ec_cues view = cues.view();
      timeline_.add(rows.data(), count, &view);
      search();
    }
  }

  void close(double duration) override {
    timeline_.end(duration);
    search();
    timeline_ = Timeline(request_, nullptr);
  }

  const ec_search_config& config_ = request_.config;
  Timeline timeline_{request_, nullptr};
};

}  // namespace

std::unique_ptr<Session> event_session(std::shared_ptr<Model> model, Request request) {
  return std::make_unique<EventSession>(model, std::move(request));
}

}  // namespace ec
