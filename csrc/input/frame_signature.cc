#include "frame_signature.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace ec {
namespace {

constexpr int kSamples = 2 * kSide;
constexpr int kNoise = 7, kObject = 12;  // levels of 255
constexpr int kLeastContrast = 8;        // so that the grain of a flat picture is not a cut
constexpr int kReach = 4;                // cells. What moves further in a frame counts as new.
constexpr int kFixed = kCells / 4;       // calm cells that show the camera to be still
constexpr int kFew = kCells / 8;

template <class Array>
int l1_distance(const Array& a, const Array& b) {
  int sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::abs(a[i] - b[i]);
  return sum;
}

}  // namespace

FrameSignature::FrameSignature(const uint8_t* rgb, int size) {
  const auto pixel = [&](int y, int x) { return rgb + 3 * (y * size + x); };
  for (int cell = 0; cell < kCells; ++cell) {
    const int row = cell / kSide, column = cell % kSide;
    const int top = row * size / kSide, bottom = std::max((row + 1) * size / kSide, top + 1);
    const int left = column * size / kSide, right = std::max((column + 1) * size / kSide, left + 1);
    int sums[3] = {};
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) {
        for (int channel = 0; channel < 3; ++channel) sums[channel] += pixel(y, x)[channel];
      }
    }
    const int area = (bottom - top) * (right - left), block = row / 2 * (kSide / 2) + column / 2;
    for (int channel = 0; channel < 3; ++channel) {
      cells_[3 * cell + channel] = static_cast<uint8_t>((sums[channel] + area / 2) / area);
      blocks_[3 * block + channel] += cells_[3 * cell + channel];
    }
  }
  for (int sample = 0; sample < kSamples * kSamples; ++sample) {
    const uint8_t* own =
        pixel(sample / kSamples * size / kSamples, sample % kSamples * size / kSamples);
    ++colours_[own[0] / 32 * 64 + own[1] / 32 * 8 + own[2] / 32];
  }
  const int grey = std::accumulate(blocks_.begin(), blocks_.end(), 0) / (3 * kCells / 4);
  for (const int block : blocks_) contrast_ += std::abs(block - grey);
}

int FrameSignature::distance(const FrameSignature& other) const {
  const int contrast = contrast_ + other.contrast_ + kLeastContrast * 3 * kCells;
  return 500 * l1_distance(colours_, other.colours_) / (kSamples * kSamples) +
         1000 * l1_distance(blocks_, other.blocks_) / contrast;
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
      if (calm_[y * kSide + x] < kCalmFrames) return false;
    }
  }
  return true;
}

MotionDetector::Seen MotionDetector::watch(const std::array<uint8_t, kCells>& changes) {
  const bool fixed = std::count(calm_.begin(), calm_.end(), kCalmFrames) >= kFixed;
  int fresh = 0, moved = 0;
  for (int cell = 0; cell < kCells; ++cell) {
    moved += changes[cell] >= kObject;
    fresh += fixed && changes[cell] >= kObject && calm_around(cell);
  }
  for (int cell = 0; cell < kCells; ++cell) {
    const int frames = changes[cell] >= kObject ? 0 : std::min(calm_[cell] + 1, kCalmFrames);
    calm_[cell] = static_cast<uint8_t>(frames);
  }
  // After a cut or a change of light, two calm frames are enough.
  if (moved > kCells / 2) calm_.fill(kCalmFrames - 2);
  const bool begun = begun_;  // the first frames cannot tell a cut from a camera that moves
  begun_ = true;
  if (!fresh) return kNothing;
  return fresh <= kFew && moved <= kCells / 2 ? kSmall : begun ? kLarge : kNothing;
}

}  // namespace ec
