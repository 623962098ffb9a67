// All in integers, so that every machine skips the same frames.
#include "lookalike.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace {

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

// The thumbnail's distance from a flat grey. Dark or plain pictures are all close to one another.
int contrast(const int* sketch) {
  const int mean =
      std::accumulate(sketch + kColours, sketch + EC_SKETCH, 0) / (EC_SKETCH - kColours);
  const auto add = [&](int sum, int cell) { return sum + std::abs(cell - mean); };
  return std::accumulate(sketch + kColours, sketch + EC_SKETCH, 0, add);
}

bool all_but_equal(const int* a, const int* b) {
  const auto close = [](int x, int y) {
    return std::abs(x - y) <= kEqualLevels * kPerCell * kPerCell;
  };
  return std::equal(a + kColours, a + EC_SKETCH, b + kColours, close);
}

}  // namespace

int ec_lookalike(ec_recent_frames* recent, const unsigned char* rgb, int size) {
  if (size < 1 || size > 4096) return EC_BAD_ARGUMENT;
  int sketch[EC_SKETCH];
  draw(rgb, size, sketch);
  const int motion = distance(sketch, recent->last);
  int similar = recent->skipped < kMostSimilar ? std::min(kSimilar, contrast(sketch)) : 0;
  if (motion > kSudden * recent->motion) similar = std::min(similar, motion / 2);
  recent->motion = motion;
  std::memcpy(recent->last, sketch, sizeof sketch);

  int nearest = 0, least = kSimilar;
  for (int n = 1; n <= recent->count; ++n) {
    const int own = distance(sketch, recent->sketches[n - 1]);
    if (own < least && (own < similar || all_but_equal(sketch, recent->sketches[n - 1]))) {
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
