// Prints the events of a video file, and where each sentence happens in it, with no Python.
// MODEL is a folder from `eventcap export --self-contained`.
#include <getopt.h>

#include <algorithm>
#include <cstdio>
#include <eventcap.hpp>
#include <optional>

#include "video_file.h"

namespace {

constexpr char kUsage[] =
    "usage: caption_video [--engine ort|trt] [--effort quick|careful|full] MODEL VIDEO "
    "[SENTENCE...]";

struct Footage {
  eventcap::Video video;
  std::optional<double> start = {};  // of the picture, which may be later than the sound
  std::string damage = {};
};

Footage read(const eventcap::Model& model, const std::string& path) {
  Footage footage{eventcap::Video(model)};
  try {
    footage.damage = VideoFile(path).read([&](Frame frame) {
      if (!footage.start) {  // times count from the first frame, so it stands for the time before
        footage.start = frame.time;
        frame.length += frame.time, frame.time = 0;
      }
      footage.video.add_frame(frame.rgb, frame.width, frame.height, frame.stride, frame.time,
                              frame.length);
    });
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
  return footage;
}

void print(const std::vector<eventcap::Event>& events, double from) {
  for (const eventcap::Event& event : events) {
    if (event.end <= from) continue;
    std::printf("%7.2f - %7.2f  %s  (%.2f)\n", std::max(event.start, from), event.end,
                event.sentence.c_str(), event.confidence);
  }
}

}  // namespace

int main(int argc, char** argv) {
  eventcap::ModelOptions options;
  const option flags[] = {
      {"engine", required_argument, nullptr, 'n'}, {"effort", required_argument, nullptr, 'f'}, {}};
  int flag;
  while ((flag = getopt_long(argc, argv, ":", flags, nullptr)) == 'n' || flag == 'f')
    (flag == 'n' ? options.engine : options.effort) = optarg;
  if (flag != -1 || argc - optind < 2) {
    std::fprintf(stderr, "%s\n", kUsage);
    return 2;
  }
  av_log_set_level(AV_LOG_QUIET);
  try {
    const std::string path = argv[optind + 1];
    const Footage footage = read(eventcap::Model(argv[optind], options), path);
    print(footage.video.caption(), *footage.start);
    eventcap::SearchOptions search;
    search.top_k = 3;
    for (int at = optind + 2; at < argc; ++at) {
      const auto hits = footage.video.locate(argv[at], search);
      std::puts("");
      print(hits, *footage.start);
    }
    std::fflush(stdout);
    if (!footage.damage.empty()) throw std::runtime_error(path + ": " + footage.damage);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "caption_video: %s\n", error.what());
    return 2;
  }
}
