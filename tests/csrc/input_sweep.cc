// Resizes and chooses frames on awkward sizes, in buffers with no room to spare. Prints any fault.
#include <algorithm>
#include <cstdio>
#include <random>

#include "input/frame_selector.h"
#include "kernels.h"

namespace {

using Bytes = std::vector<uint8_t>;

// Answers only every `delay` frames, and then the newest first.
std::vector<float> rows_of(const std::vector<Bytes>& pictures, int size, ec::Effort effort,
                           size_t delay) {
  ec::FrameSelector selector(effort);
  std::vector<float> rows;
  const auto answer = [&] {
    std::vector<int> frames;
    for (int frame; (frame = selector.wanted()) >= 0;) frames.push_back(frame);
    std::for_each(frames.rbegin(), frames.rend(), [&](int frame) {
      const float features[] = {1, frame / 11 % 2 * 3.0f, pictures[frame][0] / 255.0f};
      selector.give(frame, features, 3);
    });
    selector.take(rows, 1000);
    return frames.size();
  };
  for (size_t at = 0; at < pictures.size(); ++at) {
    selector.add(pictures[at].data(), size);
    if (at % delay == 0) answer();
  }
  selector.end();
  while (answer()) {
  }
  return rows;
}

}  // namespace

int main() {
  std::mt19937 random(0);
  for (const int size : {1, 5, 27, 33}) {
    std::vector<Bytes> pictures;
    for (const int height : {1, 15, 17, 33}) {
      for (const int width : {1, 2, 70}) {
        Bytes rgb(3 * height * width), resized(3 * size * size);
        std::generate(rgb.begin(), rgb.end(), random);
        if (ec_resize(rgb.data(), height, width, 3 * width, size, resized.data())) puts("resize");
        for (int count = random() % 9; count--; pictures.push_back(resized))
          resized[random() % resized.size()] += random() % 2 * 40;
      }
    }
    for (const auto effort : {ec::Effort::kQuick, ec::Effort::kCareful, ec::Effort::kFull}) {
      const std::vector<float> rows = rows_of(pictures, size, effort, 1);
      if (rows.size() != 3 * pictures.size()) puts("a frame has no row");
      if (rows != rows_of(pictures, size, effort, 17))
        puts("the rows depend on the answers' order");
    }
  }
}
