#include "video.h"

#include <cmath>

namespace ec {

ec_span Clip::span(eventcap_segment segment) const {
  const auto [start, end] = segment;
  require(0 <= start && start < end && std::isfinite(end),
          "a segment must start at 0 or later and end after that");
  require(start < duration, "a segment starts after the end of the video");
  const auto nearest = [&](double time) {
    return static_cast<int>(std::floor(std::min(time / duration, 1.0) * frames + 0.5));
  };
  int first = nearest(start);
  if (first == nearest(end))
    first = static_cast<int>(std::min((start + end) / 2 / duration * frames, frames - 1.0));
  return {first, std::max(nearest(end), first + 1)};
}

std::vector<float> Clip::pooled(ec_span span, int most) const {
  const size_t width = features.size() / frames;
  const int count = span.stop - span.first, target = std::min(count, most);
  std::vector<float> rows(target * width);
  checked(ec_pool_frames(&features[span.first * width], count, static_cast<int>(width), target,
                         rows.data()),
          "pool_frames");
  return rows;
}

Clip Clip::fitted(int most) const {
  return {pooled({0, frames}, most), std::min(frames, most), duration};
}

double FrameClock::check(const Frame& frame) {
  const auto& [rgb, width, height, stride, time, length] = frame;
  require(rgb, "rgb is null");
  require(std::min(width, height) >= 1 && std::max(width, height) <= EC_LONGEST_SIDE,
          "a frame's sides must be from 1 to " + std::to_string(EC_LONGEST_SIDE));
  require(stride >= 3 * width && stride <= SIZE_MAX / 2 / height,
          "stride must be the bytes in a row, at least 3 * width");
  const double start = duration ? time - origin : 0;
  require(std::isfinite(time) && start >= newest_start,
          "frames must come in the order of their times");
  require(length > 0, "a frame's length must be a positive number of seconds");
  rgb_.reserve(3 * width * height);
  return start;
}

void FrameClock::show(const Frame& frame) {
  const auto& [rgb, width, height, stride, time, length] = frame;
  rgb_.clear();
  for (size_t y = 0; y < height; ++y)
    rgb_.insert(rgb_.end(), rgb + y * stride, rgb + y * stride + 3 * width);
  width_ = static_cast<int>(width), height_ = static_cast<int>(height);
  if (!duration) origin = time;
  newest_start = time - origin;
  duration = newest_start + length;
}

size_t FrameClock::rows_before(double seconds, size_t least) const {
  while ((static_cast<double>(least) + 0.5) / fps_ < seconds) ++least;
  return least;
}

std::vector<uint8_t> FrameClock::resized(int size) const {
  std::vector<uint8_t> pixels(3 * size * size);
  checked(ec_resize(rgb_.data(), height_, width_, 3LL * width_, size, pixels.data()), "resize");
  return pixels;
}

Video::Video(std::shared_ptr<Model> owner, const float* features, size_t frames, size_t width,
             double duration)
    : model(std::move(owner)), takes_frames_(false) {
  const size_t wanted = model->folder.sizes.features;
  require(width == wanted, "features are " + std::to_string(width) + " wide, and the model takes " +
                               std::to_string(wanted));
  require(frames >= 1 && frames <= EC_MOST_FRAMES,
          "features must have from 1 to " + std::to_string(EC_MOST_FRAMES) + " frames");
  require(frames * width <= EC_MOST_VALUES,
          "features are past the limit of " + std::to_string(EC_MOST_VALUES) + " values");
  require(features, "features is null");
  require(duration >= 0 && std::isfinite(duration),
          "the duration must be a positive number of seconds, or 0");
  const float *end = features + frames * width, *bad = std::find_if(features, end, [](float x) {
    return !(std::fabs(x) < EC_LARGEST_FEATURE);
  });
  require(bad == end, "features hold NaN, infinity or a huge value in row " +
                          std::to_string((bad - features) / width));
  features_.assign(features, end);
  clock_.duration = duration > 0 ? duration : static_cast<double>(frames) / model->folder.fps;
}

Video::Video(std::shared_ptr<Model> owner) : model(std::move(owner)), takes_frames_(true) {
  model->load_backbone();
}

void Video::embed_wanted(SamplingState& sampling, std::vector<float>& features) const {
  for (int frame; (frame = sampling.selector.wanted()) >= 0;) {
    if (const auto& pixels = sampling.pictures.at(frame); pixels != sampling.embedded) {
      sampling.row = model->with_runner([&](ModelRunner& runner) { return runner.embed(*pixels); });
      sampling.embedded = pixels;
    }
    sampling.selector.give(frame, sampling.row.data(), static_cast<int>(sampling.row.size()));
  }
  sampling.rows += sampling.selector.take(features, EC_MOST_FRAMES);
  sampling.pictures.erase(sampling.pictures.begin(), sampling.pictures.lower_bound(sampling.rows));
}

void Video::sample(SamplingState& sampling, size_t frames, std::vector<float>& features) const {
  if (sampling.frames >= frames) return;
  const int size = model->folder.picture_size;
  const auto pixels = std::make_shared<std::vector<uint8_t>>(clock_.resized(size));
  for (; sampling.frames < frames; ++sampling.frames) {
    if (sampling.selector.add(pixels->data(), size)) sampling.pictures[sampling.frames] = pixels;
    embed_wanted(sampling, features);
  }
}

void Video::add_frame(const Frame& frame) {
  require(takes_frames_, "this video was made from features, so it takes no frames");
  const double start = clock_.check(frame);
  require((start + frame.length) * model->folder.fps <= int{EC_MOST_FRAMES},
          "the video is too long; are its times in seconds?");
  if (const size_t frames = clock_.rows_before(start, sampling_.frames);
      frames > sampling_.frames) {
    SamplingState sampling = sampling_;
    std::vector<float> added;
    sample(sampling, frames, added);
    features_.insert(features_.end(), added.begin(), added.end());  // the last thing that can fail
    sampling_ = std::move(sampling);
  }
  clock_.show(frame);
}

Clip Video::clip() const {
  require(clock_.duration > 0, "the video has no frames");
  std::vector<float> features = features_;
  if (takes_frames_) {
    SamplingState sampling = sampling_;
    sample(sampling, clock_.rows_before(clock_.duration, std::max<size_t>(sampling.frames, 1)),
           features);
    sampling.selector.end();
    embed_wanted(sampling, features);
  }
  const int frames = static_cast<int>(features.size() / model->folder.sizes.features);
  return {std::move(features), frames, clock_.duration};
}

}  // namespace ec
