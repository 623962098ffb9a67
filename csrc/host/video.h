// A video's features with their clock.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "cues.h"
#include "failure.h"
#include "input/shot_detector.h"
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

using Pixels = std::shared_ptr<const std::vector<uint8_t>>;

// A frame at its own size: (height, width, 3).
struct Picture {
  Pixels rgb;
  int width = 0, height = 0;
};

// A picture, and the rows that it stands for. Every shot has a sample: one of 0 rows, if it is too
// brief to hold a row's moment.
struct Sample {
  Pixels pixels;  // at the backbone's size
  size_t rows;
  std::optional<double> cut;  // when its shot begins, if this is the first sample after a cut
  Picture whole;
};

// Turns frames into samples, as FrameSampler does in Python. Row k is the frame on show at
// (k + 1/2) / fps. The samples just after a suspected cut come a few frames late. A copy is cheap.
class FrameClock {
 public:
  FrameClock(double fps, int picture_size) : fps_(fps), size_(picture_size) {}

  // Returns the frame's start, counted from the origin, or refuses the frame.
  double check(const Frame& frame) const;
  // Takes a checked frame, and returns the samples of earlier ones that are ready.
  std::vector<Sample> show(const Frame& frame);
  // The rest of the samples, if the video were to end here.
  std::vector<Sample> finish() const;
  // The next frame is a new origin.
  void restart();

  double origin = 0;                      // the first frame's time
  double newest_start = 0, duration = 0;  // from the origin; a duration of 0 means no frame yet

 private:
  void hold(double until, size_t least);
  std::vector<Sample> ready(bool ended);

  double fps_;
  int size_;
  size_t frames_ = 0, rows_ = 0;
  ShotDetector detector_;
  Picture newest_;
  std::optional<double> suspected_;  // of the newest frame
  std::deque<Sample> waiting_;       // their cuts are only suspected
  std::optional<Sample> opening_;    // the first frame of a shot that has had no row yet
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
  struct SamplingState {
    FrameSelector selector;
    size_t frames = 0, rows = 0;             // that it has been given, and has given back
    std::map<size_t, Pixels> pictures = {};  // that it may still want
    Pixels embedded = {};  // the last one, since a frame may be sampled many times
    std::vector<float> row = {};
  };

  std::vector<float> embed(const Pixels& pixels) const;
  // Embeds what the selector wants, and appends the rows that are then ready.
  void embed_wanted(SamplingState& sampling, std::vector<float>& features) const;
  void take(const Sample& sample, SamplingState& sampling, std::vector<float>& features,
            Cues& cues) const;

  const bool takes_frames_;
  std::vector<float> features_;
  Cues cues_;
  FrameClock clock_{model->folder.fps, model->folder.picture_size};
  SamplingState sampling_{FrameSelector(model->effort)};
};

}  // namespace ec
