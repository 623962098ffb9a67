// All in integers, so that every machine skips the same frames.
#include "duplicate_frames.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace {

constexpr int kSignature = ec::DuplicateFrames::kSignature;
constexpr int kSamples = 56, kCells = 14, kPerCell = kSamples / kCells, kColours = 8 * 8 * 8;
// Two pictures with no colour in common are kWhole apart by their histograms. By their thumbnails,
// black and white are twice that.
constexpr int kColourWeight = 191, kWhole = 2 * kColourWeight * kSamples * kSamples;
// A similar frame stands in for a few frames in a row, and an all but equal one for any number.
constexpr int kSimilar = kWhole / 4, kMostSimilar = 3, kEqualLevels = 3;
// A frame that moves this many times as far as the last did may be a cut, however small: a new
// slide, or a new shot in the dark.
constexpr int kSudden = 4;

// A histogram of colours, which motion hardly changes, and a thumbnail, which a cut does.
void write_signature(const unsigned char* rgb, int size, int* signature) {
  std::fill_n(signature, kSignature, 0);
  for (int y = 0; y < kSamples; ++y) {
    for (int x = 0; x < kSamples; ++x) {
      const unsigned char* pixel = rgb + 3 * (y * size / kSamples * size + x * size / kSamples);
      signature[pixel[0] / 32 * 64 + pixel[1] / 32 * 8 + pixel[2] / 32] += kColourWeight;
      int* cell = signature + kColours + 3 * (y / kPerCell * kCells + x / kPerCell);
      for (int channel = 0; channel < 3; ++channel) cell[channel] += pixel[channel];
    }
  }
}

int distance(const int* a, const int* b) {
  int sum = 0;
  for (int i = 0; i < kSignature; ++i) sum += std::abs(a[i] - b[i]);
  return sum;
}

// The thumbnail's distance from a flat grey. Dark or plain pictures are all close to one another.
int contrast(const int* signature) {
  const int mean =
      std::accumulate(signature + kColours, signature + kSignature, 0) / (kSignature - kColours);
  const auto add = [&](int sum, int cell) { return sum + std::abs(cell - mean); };
  return std::accumulate(signature + kColours, signature + kSignature, 0, add);
}

bool all_but_equal(const int* a, const int* b) {
  const auto close = [](int x, int y) {
    return std::abs(x - y) <= kEqualLevels * kPerCell * kPerCell;
  };
  return std::equal(a + kColours, a + kSignature, b + kColours, close);
}

}  // namespace

int ec::DuplicateFrames::match(const unsigned char* rgb, int size) {
  int signature[kSignature];
  write_signature(rgb, size, signature);
  const int motion = distance(signature, last_);
  int similar = skipped_ < kMostSimilar ? std::min(kSimilar, contrast(signature)) : 0;
  if (motion > kSudden * motion_) similar = std::min(similar, motion / 2);
  motion_ = motion;
  std::memcpy(last_, signature, sizeof signature);

  int nearest = 0, least = kSimilar;
  for (int n = 1; n <= count_; ++n) {
    const int own = distance(signature, embedded_[n - 1]);
    if (own < least && (own < similar || all_but_equal(signature, embedded_[n - 1]))) {
      least = own;
      nearest = n;
    }
  }
  skipped_ = nearest ? std::min(skipped_ + 1, kMostSimilar) : 0;
  if (nearest) return nearest;
  std::memmove(embedded_ + 1, embedded_, (kRecent - 1) * sizeof signature);
  std::memcpy(embedded_, signature, sizeof signature);
  count_ = std::min<int>(count_ + 1, kRecent);
  return 0;
}
