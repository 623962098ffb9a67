#include "video.h"

#include <cmath>

namespace ec {
namespace {

template <class T>
void append(std::vector<T>& all, const std::vector<T>& added) {
  all.insert(all.end(), added.begin(), added.end());
}

}  // namespace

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

double FrameClock::check(const Frame& frame) const {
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
  return start;
}

// The newest frame's picture is made only if it has rows or may begin a shot.
void FrameClock::hold(double until, size_t least) {
  size_t rows = least;
  while ((static_cast<double>(rows_ + rows) + 0.5) / fps_ < until) ++rows;
  if (!rows && !suspected_ && frames_ != 1) return;
  const auto& [rgb, width, height] = newest_;
  const auto pixels = std::make_shared<std::vector<uint8_t>>(3 * size_ * size_);
  checked(ec_resize(rgb->data(), height, width, 3LL * width, size_, pixels->data()), "resize");
  const Sample sample{pixels, rows, suspected_, newest_};
  if (rows || suspected_) {
    waiting_.push_back(sample);
  } else {
    opening_ = sample;
  }
  rows_ += rows;
}

std::vector<Sample> FrameClock::ready(bool ended) {
  std::vector<Sample> samples;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Sample& sample = waiting_.front();
    const int verdict = sample.cut ? detector_.verdict(ended) : EC_NO_CUT;
    if (verdict == EC_UNDECIDED) break;
    if (verdict == EC_CUT) {
      if (opening_) samples.push_back(*opening_);
      opening_ = sample;
    }
    if (!sample.rows) continue;
    sample.cut = opening_ ? opening_->cut : std::nullopt;
    samples.push_back(sample);
    opening_.reset();
  }
  return samples;
}

std::vector<Sample> FrameClock::show(const Frame& frame) {
  const auto& [rgb, width, height, stride, time, length] = frame;
  const auto copy = std::make_shared<std::vector<uint8_t>>();
  copy->reserve(3 * width * height);
  for (size_t y = 0; y < height; ++y)
    copy->insert(copy->end(), rgb + y * stride, rgb + y * stride + 3 * width);
  const Picture picture{copy, static_cast<int>(width), static_cast<int>(height)};
  const ec_plane plane{copy->data(), 3 * picture.width, picture.width, picture.height, 3, 8};
  Sketch sketch;
  checked(ec_sketch(&plane, 1, sketch.data()), "sketch");

  if (!frames_) origin = time;
  newest_start = time - origin;
  duration = newest_start + length;
  hold(newest_start, 0);
  newest_ = picture, ++frames_;
  suspected_ = detector_.add(sketch, newest_start) ? std::optional(newest_start) : std::nullopt;
  return ready(false);
}

std::vector<Sample> FrameClock::finish() const {
  if (!frames_) return {};
  FrameClock ended = *this;
  ended.hold(duration, !rows_);  // even the shortest video has a row
  std::vector<Sample> samples = ended.ready(true);
  if (ended.opening_) samples.push_back(*ended.opening_);
  return samples;
}

void FrameClock::restart() {
  const double end = origin + duration;
  *this = FrameClock(fps_, size_);
  origin = end;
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

std::vector<float> Video::embed(const Pixels& pixels) const {
  return model->with_runner([&](ModelRunner& runner) { return runner.embed(*pixels); });
}

void Video::embed_wanted(SamplingState& sampling, std::vector<float>& features) const {
  for (int frame; (frame = sampling.selector.wanted()) >= 0;) {
    if (const auto& pixels = sampling.pictures.at(frame); pixels != sampling.embedded) {
      sampling.row = embed(pixels);
      sampling.embedded = pixels;
    }
    sampling.selector.give(frame, sampling.row.data(), static_cast<int>(sampling.row.size()));
  }
  sampling.rows += sampling.selector.take(features, EC_MOST_FRAMES);
  sampling.pictures.erase(sampling.pictures.begin(), sampling.pictures.lower_bound(sampling.rows));
}

void Video::take(const Sample& sample, SamplingState& sampling, std::vector<float>& features,
                 Cues& cues) const {
  const int size = model->folder.picture_size;
  if (sample.cut) cues.cuts.push_back(*sample.cut);
  if (!sample.rows) {
    cues.brief_starts.push_back(sample.cut.value_or(0));
    return append(cues.brief_features, embed(sample.pixels));
  }
  std::vector<uint8_t> thumbnail(3 * EC_THUMBNAIL_SIDE * EC_THUMBNAIL_SIDE);
  checked(ec_thumbnail(sample.pixels->data(), size, thumbnail.data()), "thumbnail");
  for (size_t row = 0; row < sample.rows; ++row, ++sampling.frames) {
    append(cues.thumbnails, thumbnail);
    if (sampling.selector.add(sample.pixels->data(), size, !row && sample.cut))
      sampling.pictures[sampling.frames] = sample.pixels;
    embed_wanted(sampling, features);
  }
}

void Video::add_frame(const Frame& frame) {
  require(takes_frames_, "this video was made from features, so it takes no frames");
  const double start = clock_.check(frame);
  require((start + frame.length) * model->folder.fps <= int{EC_MOST_FRAMES},
          "the video is too long; are its times in seconds?");
  FrameClock clock = clock_;
  if (const std::vector<Sample> samples = clock.show(frame); !samples.empty()) {
    SamplingState sampling = sampling_;
    std::vector<float> features;
    Cues cues;
    for (const Sample& sample : samples) take(sample, sampling, features, cues);
    const auto each_pair = [&](auto apply) {
      apply(features_, features), apply(cues_.thumbnails, cues.thumbnails);
      apply(cues_.cuts, cues.cuts), apply(cues_.brief_starts, cues.brief_starts);
      apply(cues_.brief_features, cues.brief_features);
    };
    each_pair([](auto& all, const auto& added) {  // the last thing that can fail
      const size_t needed = all.size() + added.size();
      if (needed > all.capacity()) all.reserve(2 * needed);
    });
    each_pair([](auto& all, const auto& added) { append(all, added); });
    sampling_ = std::move(sampling);
  }
  clock_ = std::move(clock);
}

Clip Video::clip() const {
  require(clock_.duration > 0, "the video has no frames");
  Clip clip{features_, 0, clock_.duration};
  if (takes_frames_) {
    SamplingState sampling = sampling_;
    clip.cues = cues_;
    for (const Sample& sample : clock_.finish()) take(sample, sampling, clip.features, *clip.cues);
    sampling.selector.end();
    embed_wanted(sampling, clip.features);
  }
  clip.frames = static_cast<int>(clip.features.size() / model->folder.sizes.features);
  return clip;
}

}  // namespace ec
