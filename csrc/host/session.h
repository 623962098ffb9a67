// A live video: frames or features in, and events or alerts out.
#pragma once

#include <deque>

#include "live.h"
#include "pipeline.h"

namespace ec {

struct Snapshot {
  std::vector<uint8_t> rgb;
  size_t width, height;
};

// What an eventcap_event holds.
struct Report {
  eventcap_segment when;
  std::string sentence;
  double confidence;
  eventcap_segment wall = {};
  int alert = 0, query = 0;
  std::shared_ptr<const Snapshot> snapshot = {};
};

// After a refusal it is as it was. After any other failure it may have taken a part of the input.
class Session {
 public:
  virtual ~Session() = default;

  void add_frame(const Frame& frame);
  void add_features(const float* features, size_t frames, size_t width);
  void finish();

  std::vector<Report> found;  // for the caller to take

 protected:
  // `effort` chooses among the pictures whose view has changed.
  Session(std::shared_ptr<Model> model, Request request, Effort effort);

  // From seconds since the first row.
  Report report(eventcap_segment when, std::string sentence, double confidence) const;

  const std::shared_ptr<Model> model_;
  const Request request_;

 private:
  enum class Input { kNone, kFrames, kFeatures };

  virtual void add_rows(const float* rows, int count) = 0;
  virtual void add_sample(const Sample& sample, const std::vector<float>& features,
                          const std::vector<uint8_t>& thumbnail) = 0;
  // Any later row starts afresh.
  virtual void close(double duration) = 0;

  void note_arrival(double time);
  std::vector<float> features_of(const Sample& sample, const std::vector<uint8_t>& thumbnail);
  void show(const std::vector<Sample>& samples);

  const Effort effort_;
  Input input_ = Input::kNone;
  FrameClock clock_{model_->folder.fps, model_->folder.picture_size};
  FrameSelector selector_{effort_};
  Owned<ec_views> views_ = own(ec_views_free, ec_views_new, request_.config.width);
  size_t rows_ = 0;            // of features
  std::deque<double> epochs_;  // the Unix time of 0:00, by each of the last samples
};

std::unique_ptr<Session> event_session(std::shared_ptr<Model> model, Request request);

std::unique_ptr<Session> alert_session(std::shared_ptr<Model> model, Request request,
                                       const std::vector<eventcap_query>& queries, bool snapshots);

}  // namespace ec
