// A copy of features that is a small part of their size, and the first pass of a search over it.
#include <cstdint>
#include <cstring>
#include <numeric>

#include "../guard.h"
#include "../locate.h"
#include "judge.h"

namespace ec {
namespace {

// With these levels of the direction, a product of this width stays within 32 bits.
constexpr int kLevels = 2047, kWidest = 8192;
// A frame joins one of the latest records if it is this like its mean. An unlike one has its own,
// so that a brief shot is not averaged away.
constexpr float kAlike = 0.88f;
constexpr size_t kLatest = 8;
constexpr int kJudged = 96, kJudgedShare = 16;  // that many videos, or one in so many if more
constexpr int kBestRecords = 3;                 // of each

// Writes `values` as whole numbers of at most `levels`, and returns what one of those is worth.
template <class Whole>
float quantize(const Vector& values, int levels, Whole* whole) {
  float most = 0;
  for (const float each : values) most = std::max(most, std::fabs(each));
  const float scale = most > 0 ? most / levels : 1;
  for (const float each : values) *whole++ = static_cast<Whole>(std::lrint(each / scale));
  return scale;
}

struct Candidate {
  float score = -INFINITY;
  const signed char* record = nullptr;
};
using Best = std::array<Candidate, kBestRecords>;  // the best first

Best best_records(const signed char* record, int count, const std::vector<int16_t>& levels) {
  const size_t width = levels.size();
  Best best;
  for (; count--; record += width + sizeof(float)) {
    int32_t product = 0;
    for (size_t i = 0; i < width; ++i) product += static_cast<int16_t>(record[i]) * levels[i];
    float scale;
    std::memcpy(&scale, record + width, sizeof scale);
    Candidate next{static_cast<float>(product) * scale, record};
    for (Candidate& each : best) {
      if (next.score > each.score) std::swap(next, each);
    }
  }
  return best;
}

}  // namespace
}  // namespace ec

int ec_compact(const float* features, int frames, int width, signed char* records) {
  if (frames < 1 || width < 1 || width > ec::kWidest) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    std::vector<ec::Vector> sums, means;
    for (int t = 0; t < frames; ++t, features += width) {
      const ec::Vector frame = ec::unit(features, width);
      size_t nearest = sums.size();
      float most = ec::kAlike;
      for (size_t at = sums.size() - std::min(sums.size(), ec::kLatest); at < sums.size(); ++at) {
        if (const float alike = ec::dot(means[at], frame); alike > most) most = alike, nearest = at;
      }
      if (nearest == sums.size()) sums.emplace_back(width), means.emplace_back();
      ec::add_scaled(sums[nearest], frame, 1);
      means[nearest] = ec::unit(sums[nearest].data(), width);
    }
    for (const ec::Vector& mean : means) {
      const float scale = ec::quantize(mean, 127, records);
      std::memcpy(records + width, &scale, sizeof scale);
      records += width + sizeof scale;
    }
    return static_cast<int>(means.size());
  });
}

int ec_scan(const signed char* records, const int* starts, int videos, int width,
            const ec_query* query, float* scores) {
  if (videos < 0 || width < 1 || width > ec::kWidest || !query->direction) return EC_BAD_ARGUMENT;
  return ec::guarded([&]() -> int {
    std::vector<int16_t> levels(width);
    const float step = ec::quantize(ec::gradient_of(*query, width), ec::kLevels, levels.data());
    std::vector<ec::Best> best;
    for (int video = 0; video < videos; ++video) {
      const int count = starts[video + 1] - starts[video];
      if (starts[video] < 0 || count < 1) return EC_BAD_ARGUMENT;
      best.push_back(
          ec::best_records(records + starts[video] * (width + sizeof(float)), count, levels));
      scores[video] = static_cast<float>(-ec::sigmoid(-step * best.back()[0].score / 8));
    }
    std::vector<int> order(videos);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return best[a][0].score > best[b][0].score; });
    order.resize(std::min(videos, std::max(ec::kJudged, videos / ec::kJudgedShare)));
    for (const int video : order) {
      for (const auto& [ignored, record] : best[video]) {
        if (!record) continue;
        const ec::Vector frame = ec::unit(ec::Vector(record, record + width).data(), width);
        const double confidence = ec::sigmoid(ec::odds_of(*query, frame).shown);
        scores[video] = std::max(scores[video], static_cast<float>(confidence));
      }
    }
    return EC_OK;
  });
}
