// Decodes a video file to RGB frames, on a player's clock.
#pragma once

#include <functional>

#include "rgb_converter.h"

struct Frame {
  const uint8_t* rgb;
  size_t width, height, stride;
  double time, length;  // in seconds. The first time is above 0 if the sound begins earlier.
};

// Throws std::runtime_error if the file is no video, or none of it decodes.
class VideoFile {
 public:
  using OnFrame = std::function<void(const Frame&)>;

  explicit VideoFile(const std::string& path);

  // Gives each frame in turn, once. Returns what was wrong with the file, or else "".
  std::string read(const OnFrame& on_frame);

 private:
  void open_decoder();
  void decode(const AVPacket* packet, const OnFrame& on_frame);
  void advance_clock(const AVFrame& frame);
  void note_damage(const std::string& cause);

  Owned<AVIOContext, avio_closep> file_;
  Owned<AVFormatContext, avformat_close_input> container_;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVFrame, av_frame_free> frame_{allocated(av_frame_alloc())};
  AVStream* stream_ = nullptr;
  RgbConverter converter_;
  double origin_ = 0;            // the timestamp of 0:00
  double newest_ = 0, end_ = 0;  // when the newest frame starts and stops showing
  std::string damage_;
};
