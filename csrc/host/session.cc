#include "session.h"

namespace ec {

Session::Session(std::shared_ptr<Model> owner, Request request)
    : model(std::move(owner)), request_(std::move(request)) {
  const ec_search_config& config = request_.config;
  require(!config.paper && !config.top_k && request_.windows,
          "a session never sees the whole video, so it takes no top_k, no_windows or paper search");
  require(2 * (config.event_length * config.fps) <= config.window,
          "a session's event_length can be at most half of the model's window");
}

void Session::search() {
  while (timeline_.search_window(*model))
    for (TimedEvent& each : timeline_.take(false)) {
      each.when = {clock_.origin + each.when.start, clock_.origin + each.when.end};
      closed.push_back(std::move(each));
    }
}

int Session::add_rows(const float* rows, int count) {
  const int taken = std::min(count, request_.config.window);
  timeline_.add(rows, taken);
  rows_ += taken;
  search();
  return taken;
}

void Session::add_sample(const Sample& sample) {
  const size_t stop = rows_ + sample.rows;
  if (stop == rows_) return;
  const std::vector<uint8_t>& pixels = *sample.pixels;
  FrameSelector selector = selector_;  // kept only if the backbone succeeds
  std::vector<float> row, rows;
  if (selector.add(pixels.data(), model->folder.picture_size)) {
    const auto embedding =
        model->with_runner([&](ModelRunner& runner) { return runner.embed(pixels); });
    selector.give(selector.wanted(), embedding.data(), request_.config.width);
  }
  selector.take(row, 1);
  selector_ = std::move(selector);
  const size_t most = std::min<size_t>(stop - rows_, request_.config.window);
  for (size_t i = 0; i < most; ++i) rows.insert(rows.end(), row.begin(), row.end());
  while (rows_ < stop) add_rows(rows.data(), static_cast<int>(std::min(stop - rows_, most)));
}

void Session::add_frame(const Frame& frame) {
  require(input_ != Input::kFeatures, "this session has been given features, so takes no frames");
  const double start = clock_.check(frame);
  require(std::max(frame.length, start - clock_.newest_start) <= int{EC_LONGEST_PAUSE},
          "a frame lasts for hours; are its times in seconds?");
  request_.poll();
  if (input_ == Input::kNone) model->load_backbone();
  FrameClock clock = clock_;
  for (const Sample& sample : clock.show(frame)) add_sample(sample);
  input_ = Input::kFrames;
  clock_ = std::move(clock);
}

void Session::add_features(const float* features, size_t frames, size_t width) {
  require(input_ != Input::kFrames, "this session has been given frames, so takes no features");
  const Clip clip = Video(model, features, frames, width, 0).clip();  // which checks them
  request_.poll();
  input_ = Input::kFeatures;
  for (int at = 0; at < clip.frames;) at += add_rows(&clip.features[at * width], clip.frames - at);
}

void Session::finish() {
  for (const Sample& sample : clock_.finish()) add_sample(sample);
  const double duration = clock_.duration ? clock_.duration : rows_ / request_.config.fps;
  timeline_.end(duration);
  search();
  timeline_ = Timeline(request_, nullptr);
  selector_ = FrameSelector(std::max(model->effort, Effort::kCareful));
  clock_.duration = duration;
  clock_.restart();
  rows_ = 0;
}

}  // namespace ec
