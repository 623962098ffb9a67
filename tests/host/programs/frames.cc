// Writes each frame that the example's reader gives: a line of numbers, and then its RGB.
#include <cstdio>

#include "video_file.h"

int main(int, char** argv) {
  av_log_set_level(AV_LOG_QUIET);
  try {
    const std::string damage = VideoFile(argv[1]).read([](const Frame& frame) {
      std::printf("%.9f %.9f %zu %zu\n", frame.time, frame.length, frame.height, frame.width);
      for (size_t y = 0; y < frame.height; ++y)
        std::fwrite(frame.rgb + y * frame.stride, 3, frame.width, stdout);
    });
    std::fputs(damage.c_str(), stderr);
  } catch (const std::runtime_error& error) {
    std::fputs(error.what(), stderr);
    return 2;
  }
}
