// A decoded frame as a player shows it: in SDR, cropped and upright.
#pragma once

#include "ffmpeg.h"

class RgbConverter {
 public:
  // Takes the contents of `frame`. The result is RGB24, and valid until the next call.
  const AVFrame& convert(AVFrame& frame, const AVStream& stream);

 private:
  void build(const std::string& description);

  std::string description_;
  Owned<AVFilterGraph, avfilter_graph_free> graph_;
  AVFilterContext *source_ = nullptr, *sink_ = nullptr;
  Owned<AVFrame, av_frame_free> rgb_{allocated(av_frame_alloc())};
};
