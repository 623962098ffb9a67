// FFmpeg's C API, with objects that free themselves and errors that throw.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/parseutils.h>
}

#include <memory>
#include <stdexcept>
#include <string>

template <auto release>
struct Release {
  template <class T>
  void operator()(T* object) const {
    release(&object);
  }
};

template <class T, auto release>
using Owned = std::unique_ptr<T, Release<release>>;

template <class T>
T* allocated(T* object) {
  if (!object) throw std::bad_alloc();
  return object;
}

inline std::string error_text(int code) {
  char text[AV_ERROR_MAX_STRING_SIZE];
  return av_make_error_string(text, sizeof text, code);
}

inline void check(int code, const std::string& failure) {
  if (code < 0) throw std::runtime_error(failure + " (" + error_text(code) + ")");
}
