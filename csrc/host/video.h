// A video's features with their clock.
#pragma once

#include <map>
#include <optional>

#include "cues.h"
#include "failure.h"
#include "model.h"

namespace ec {

// Holds what an ec_cues points to.
struct Cues {
  std::vector<double> cuts, brief_starts;
  std::vector<float> brief_features;
  std::vector<uint8_t> thumbnails;

  ec_cues view() const {
    return {static_cast<int>(cuts.size()),
            static_cast<int>(brief_starts.size()),
            cuts.data(),
            brief_starts.data(),
            brief_features.data(),
            thumbnails.data()};
  }
};

// Rows of features, evenly spread over the duration.
struct Clip {
  std::vector<float> features;
  int frames;
  double duration;
  std::optional<Cues> cues = {};  // if it was made from frames

  // Always at least one frame.
  ec_span span(eventcap_segment segment) const;
  // The rows of `span`, or of the whole clip, averaged down to at most `most`.
  std::vector<float> pooled(ec_span span, int most) const;
  Clip fitted(int most) const;
};

// As eventcap_video_add_frame takes it.
struct Frame {
  const uint8_t* rgb;
  size_t width, height, stride;
  double time, length;
};

// Holds the newest frame until it is known which rows it stands for. Row k is the frame on show at
// (k + 1/2) / fps.
class FrameClock {
 public:
  explicit FrameClock(double fps) : fps_(fps) {}

  // Returns the frame's start, counted from the origin. After this, `show` cannot fail.
  double check(const Frame& frame);
  void show(const Frame& frame);
  size_t rows_before(double seconds, size_t least) const;
  std::vector<uint8_t> resized(int size) const;

  double origin = 0;                      // the first frame's time
  double newest_start = 0, duration = 0;  // from the origin; a duration of 0 means no frame yet

 private:
  double fps_;
  std::vector<uint8_t> rgb_;
  int width_ = 0, height_ = 0;
};

class Video {
 public:
  Video(std::shared_ptr<Model> model, const float* features, size_t frames, size_t width,
        double duration);
  explicit Video(std::shared_ptr<Model> model);

  // If it fails, the video is as it was.
  void add_frame(const Frame& frame);
  Clip clip() const;

  const std::shared_ptr<Model> model;

 private:
  using Pixels = std::shared_ptr<const std::vector<uint8_t>>;
  struct SamplingState {
    FrameSelector selector;
    size_t frames = 0, rows = 0;             // that it has been given, and has given back
    std::map<size_t, Pixels> pictures = {};  // that it may still want
    Pixels embedded = {};  // the last one, since a frame may be sampled many times
    std::vector<float> row = {};
  };

  // Embeds what the selector wants, and appends the rows that are then ready.
  void embed_wanted(SamplingState& sampling, std::vector<float>& features) const;
  // Samples the newest frame until `frames` have been.
  void sample(SamplingState& sampling, size_t frames, std::vector<float>& features) const;

  const bool takes_frames_;
  std::vector<float> features_;
  FrameClock clock_{model->folder.fps};
  SamplingState sampling_{FrameSelector(model->effort)};
};

}  // namespace ec
