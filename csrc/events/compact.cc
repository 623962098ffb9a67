// A copy of features that is a twelfth of their size, and the first pass of a search over it.
#include <cstdint>
#include <cstring>

#include "../guard.h"
#include "../locate.h"
#include "match_odds.h"

namespace {

// Writes `values` as whole numbers of at most `levels`, and returns what one of those is worth.
template <class Whole>
float quantize(const float* values, int width, int levels, Whole* whole) {
  float most = 0;
  for (int i = 0; i < width; ++i) most = std::max(most, std::fabs(values[i]));
  const float scale = most > 0 ? most / levels : 1;
  for (int i = 0; i < width; ++i) whole[i] = static_cast<Whole>(std::lrint(values[i] / scale));
  return scale;
}

// With these levels of the direction, a product of this width stays within 32 bits.
constexpr int kLevels = 2047, kWidest = 8192;

}  // namespace

int ec_compact(const float* features, int frames, int width, signed char* records) {
  if (frames < 1 || width < 1 || width > kWidest) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    int count = 0;
    for (int first = 0; first < frames; first += EC_COMPACT_FRAMES, ++count) {
      const int rows = std::min<int>(EC_COMPACT_FRAMES, frames - first);
      std::vector<float> mean(width);
      for (int t = first; t < first + rows; ++t) {
        const float* row = features + static_cast<size_t>(t) * width;
        const float share = 1 / (ec::length_of(row, width) * rows);
        for (int i = 0; i < width; ++i) mean[i] += share * row[i];
      }
      const float scale = quantize(mean.data(), width, 127, records);
      std::memcpy(records + width, &scale, sizeof scale);
      records += width + sizeof scale;
    }
    return count;
  });
}

int ec_scan(const signed char* records, const int* starts, int videos, int width,
            const float* direction, int picture, float* confidences) {
  if (videos < 0 || width < 1 || width > kWidest) return EC_BAD_ARGUMENT;
  return ec::guarded([&]() -> int {
    std::vector<int16_t> levels(width);
    const float unit = quantize(direction, width, kLevels, levels.data());
    std::vector<float> similarity;
    for (int video = 0; video < videos; ++video) {
      if (starts[video] < 0 || starts[video + 1] <= starts[video]) return EC_BAD_ARGUMENT;
      similarity.clear();
      for (int at = starts[video]; at < starts[video + 1]; ++at) {
        const signed char* record = records + at * (width + sizeof(float));
        int32_t product = 0;
        for (int i = 0; i < width; ++i) product += static_cast<int16_t>(record[i]) * levels[i];
        float scale;
        std::memcpy(&scale, record + width, sizeof scale);
        similarity.push_back(static_cast<float>(product) * scale * unit);
      }
      const std::vector<float> odds = ec::log_odds(similarity, EC_COMPACT_FRAMES, picture);
      confidences[video] =
          static_cast<float>(ec::sigmoid(*std::max_element(odds.begin(), odds.end())));
    }
    return EC_OK;
  });
}
