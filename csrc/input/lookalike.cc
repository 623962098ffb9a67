// All in integers, so that every machine skips the same frames.
#include "lookalike.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kSamples = 56, kCells = 14, kPerCell = kSamples / kCells, kColours = 8 * 8 * 8;
// Two pictures with no colour in common are kWhole apart by their histograms. By their thumbnails,
// black and white are twice that.
constexpr int kColourWeight = 191, kWhole = 2 * kColourWeight * kSamples * kSamples;
// A similar frame stands in for a few frames in a row, and an all but equal one for any number.
constexpr int kSimilar = kWhole / 4, kEqual = kWhole / 50, kMostSimilar = 3;

// A histogram of colours, which motion hardly changes, and a thumbnail, which a cut does.
void draw(const unsigned char* rgb, int size, int* sketch) {
  std::fill_n(sketch, EC_SKETCH, 0);
  for (int y = 0; y < kSamples; ++y) {
    for (int x = 0; x < kSamples; ++x) {
      const unsigned char* pixel = rgb + 3 * (y * size / kSamples * size + x * size / kSamples);
      sketch[pixel[0] / 32 * 64 + pixel[1] / 32 * 8 + pixel[2] / 32] += kColourWeight;
      int* cell = sketch + kColours + 3 * (y / kPerCell * kCells + x / kPerCell);
      for (int channel = 0; channel < 3; ++channel) cell[channel] += pixel[channel];
    }
  }
}

int distance(const int* a, const int* b) {
  int sum = 0;
  for (int i = 0; i < EC_SKETCH; ++i) sum += std::abs(a[i] - b[i]);
  return sum;
}

}  // namespace

int ec_lookalike(ec_recent_frames* recent, const unsigned char* rgb, int size) {
  if (size < 1 || size > 4096) return EC_BAD_ARGUMENT;
  int sketch[EC_SKETCH], nearest = 0, least = recent->skipped < kMostSimilar ? kSimilar : kEqual;
  draw(rgb, size, sketch);
  for (int n = 1; n <= recent->count; ++n) {
    if (const int own = distance(sketch, recent->sketches[n - 1]); own < least) {
      least = own;
      nearest = n;
    }
  }
  recent->skipped = nearest ? std::min(recent->skipped + 1, kMostSimilar) : 0;
  if (nearest) return nearest;
  std::memmove(recent->sketches + 1, recent->sketches, (EC_RECENT_FRAMES - 1) * sizeof sketch);
  std::memcpy(recent->sketches, sketch, sizeof sketch);
  recent->count = std::min<int>(recent->count + 1, EC_RECENT_FRAMES);
  return 0;
}
