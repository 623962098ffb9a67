#include "frame_signature.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

namespace ec {
namespace {

constexpr int kSamples = 2 * kSide;
constexpr int kNoise = 7, kObject = 12;  // levels of 255
constexpr int kLevel = 48;               // a gradient of one level of 255, in `edges_`
constexpr int kReach = 4;                // cells. What moves further in a frame counts as new.
constexpr int kFixed = kCells / 4;       // calm cells that show the camera to be still

template <class Array>
int l1_distance(const Array& a, const Array& b) {
  int sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::abs(a[i] - b[i]);
  return sum;
}

}  // namespace

FrameSignature::FrameSignature(const uint8_t* rgb, int size) {
  const auto pixel = [&](int y, int x) { return rgb + 3 * (y * size + x); };
  ec_thumbnail(rgb, size, cells_.data());
  for (int sample = 0; sample < kSamples * kSamples; ++sample) {
    const uint8_t* own =
        pixel(sample / kSamples * size / kSamples, sample % kSamples * size / kSamples);
    ++colours_[own[0] / 32 * 64 + own[1] / 32 * 8 + own[2] / 32];
  }
  const auto grey = [&](int y, int x) {
    const uint8_t* own = pixel(std::min(y, size - 1), std::min(x, size - 1));
    return own[0] + own[1] + own[2];
  };
  for (int tile = 0; tile < kTiles * kTiles; ++tile) {
    const int row = tile / kTiles, column = tile % kTiles;
    long long across = 0, down = 0, area = 0;
    for (int y = row * size / kTiles; y < (row + 1) * size / kTiles; ++y) {
      for (int x = column * size / kTiles; x < (column + 1) * size / kTiles; ++x, ++area) {
        across += std::abs(grey(y, x + 1) - grey(y, x));
        down += std::abs(grey(y + 1, x) - grey(y, x));
      }
    }
    edges_[2 * tile] = static_cast<int>(across * (kLevel / 3) / std::max(area, 1LL));
    edges_[2 * tile + 1] = static_cast<int>(down * (kLevel / 3) / std::max(area, 1LL));
  }
}

int FrameSignature::distance(const FrameSignature& other) const {
  int edges = kLevel * kTiles * kTiles;  // so that the grain of a flat picture is no change
  for (const auto* each : {&edges_, &other.edges_})
    edges = std::accumulate(each->begin(), each->end(), edges);
  return 160 * l1_distance(colours_, other.colours_) / (kSamples * kSamples) +
         840 * l1_distance(edges_, other.edges_) / edges;
}

std::array<uint8_t, kCells> FrameSignature::changes(const FrameSignature& other) const {
  std::array<uint8_t, kCells> most{};
  for (int i = 0; i < 3 * kCells; ++i)
    most[i / 3] =
        std::max(most[i / 3], static_cast<uint8_t>(std::abs(cells_[i] - other.cells_[i])));
  return most;
}

bool FrameSignature::same(const FrameSignature& other) const {
  const auto close = [](int a, int b) { return std::abs(a - b) <= kNoise; };
  return std::equal(cells_.begin(), cells_.end(), other.cells_.begin(), close);
}

bool MotionDetector::calm_around(int cell) const {
  const int row = cell / kSide, column = cell % kSide;
  for (int y = std::max(row - kReach, 0); y <= std::min(row + kReach, kSide - 1); ++y) {
    for (int x = std::max(column - kReach, 0); x <= std::min(column + kReach, kSide - 1); ++x) {
      if (unrest_[y * kSide + x]) return false;
    }
  }
  return true;
}

// A patch of changed cells has arrived if none of it is near earlier motion.
bool MotionDetector::sees_arrival(const std::array<uint8_t, kCells>& changes) {
  std::array<bool, kCells> unvisited;
  for (int cell = 0; cell < kCells; ++cell) unvisited[cell] = changes[cell] >= kObject;
  const bool is_whole = std::count(unvisited.begin(), unvisited.end(), true) > kCells / 2;
  const bool is_fixed = std::count(unrest_.begin(), unrest_.end(), 0) >= kFixed;
  bool arrived = false;
  for (int first = 0; is_fixed && !arrived && first < kCells; ++first) {
    if (!std::exchange(unvisited[first], false)) continue;
    arrived = true;
    for (std::vector<int> patch = {first}; !patch.empty();) {
      const int row = patch.back() / kSide, column = patch.back() % kSide;
      arrived = arrived && calm_around(patch.back());
      patch.pop_back();
      for (int y = std::max(row - 2, 0); y <= std::min(row + 2, kSide - 1); ++y) {
        for (int x = std::max(column - 2, 0); x <= std::min(column + 2, kSide - 1); ++x) {
          if (std::exchange(unvisited[y * kSide + x], false)) patch.push_back(y * kSide + x);
        }
      }
    }
  }
  for (int cell = 0; cell < kCells; ++cell) {
    const int left = changes[cell] >= kObject ? kCalming : std::max(unrest_[cell] - 1, 0);
    unrest_[cell] = static_cast<uint8_t>(is_whole ? kSettling : left);
  }
  return arrived;
}

}  // namespace ec
