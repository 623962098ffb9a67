#include "session.h"

#include <chrono>

namespace ec {

Session::Session(std::shared_ptr<Model> model, Request request, Effort effort)
    : model_(std::move(model)), request_(std::move(request)), effort_(effort) {
  const ec_search_config& config = request_.config;
  require(!config.paper && !config.top_k && request_.windows,
          "a session never sees the whole video, so it takes no top_k, no_windows or paper search");
}

// Buffers only ever delay a frame, so the one that came soonest tells the time best. Only recent
// ones count, since the two clocks drift apart, and the system's may be set.
void Session::note_arrival(double time) {
  constexpr size_t kRecent = 30;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  epochs_.push_back(now.count() - time);
  if (epochs_.size() > kRecent) epochs_.pop_front();
}

Report Session::report(eventcap_segment when, std::string sentence, double confidence) const {
  const double epoch = *std::min_element(epochs_.begin(), epochs_.end());
  when = {clock_.origin + when.start, clock_.origin + when.end};
  return {when, std::move(sentence), confidence, {epoch + when.start, epoch + when.end}};
}

std::vector<float> Session::features_of(const Sample& sample,
                                        const std::vector<uint8_t>& thumbnail) {
  std::vector<float> row(request_.config.width);
  const bool is_known = ec_views_find(views_.get(), thumbnail.data(), row.data());
  if (is_known && !sample.cut && model_->effort != Effort::kFull) return row;
  FrameSelector selector = selector_;  // kept only if the backbone succeeds
  if (selector.add(sample.pixels->data(), model_->folder.picture_size, sample.cut.has_value())) {
    row = model_->with_runner([&](ModelRunner& runner) { return runner.embed(*sample.pixels); });
    selector.give(selector.wanted(), row.data(), request_.config.width);
    checked(ec_views_add(views_.get(), thumbnail.data(), row.data()), "views");
  }
  row.clear();
  selector.take(row, 1);
  selector_ = std::move(selector);
  return row;
}

void Session::show(const std::vector<Sample>& samples) {
  for (const Sample& each : samples) {
    std::vector<uint8_t> thumbnail(3 * EC_THUMBNAIL_SIDE * EC_THUMBNAIL_SIDE);
    checked(ec_thumbnail(each.pixels->data(), model_->folder.picture_size, thumbnail.data()),
            "thumbnail");
    add_sample(each, features_of(each, thumbnail), thumbnail);
  }
}

void Session::add_frame(const Frame& frame) {
  require(input_ != Input::kFeatures, "this session has been given features, so takes no frames");
  const double start = clock_.check(frame);
  require(std::max(frame.length, start - clock_.newest_start) <= int{EC_LONGEST_PAUSE},
          "a frame lasts for hours; are its times in seconds?");
  request_.poll();
  if (input_ == Input::kNone) model_->load_backbone();
  input_ = Input::kFrames;
  const std::vector<Sample> samples = clock_.show(frame);
  if (!samples.empty() || epochs_.empty()) note_arrival(frame.time);
  show(samples);
}

void Session::add_features(const float* features, size_t frames, size_t width) {
  require(input_ != Input::kFrames, "this session has been given frames, so takes no features");
  require(!request_.config.shots, "features hold no cuts, which shots needs; give frames");
  const Clip clip = Video(model_, features, frames, width, 0).clip();  // which checks them
  request_.poll();
  input_ = Input::kFeatures;
  rows_ += frames;
  note_arrival(clock_.origin + rows_ / request_.config.fps);
  add_rows(clip.features.data(), clip.frames);
}

void Session::finish() {
  if (clock_.duration) show(clock_.finish());
  const double of_features = rows_ / request_.config.fps;
  close(clock_.duration + of_features);
  clock_.restart();
  clock_.origin += of_features;
  selector_ = FrameSelector(effort_);
  rows_ = 0;
  epochs_.clear();
}

}  // namespace ec
