#include "sketch_change.h"

#include <algorithm>
#include <cstdlib>

namespace ec {
namespace {

constexpr int kSide = EC_SKETCH_SIDE, kArea = kSide * kSide, kHalf = kSide / 2, kBlock = 8;
constexpr int kMostGain = 3;

// Each pixel less its block's mean, in 64ths of a level.
struct Detail {
  explicit Detail(const Sketch& sketch) {
    for (int top = 0; top < kSide; top += kBlock) {
      const uint8_t* band = &sketch[top * kSide];
      int16_t columns[kSide] = {}, sums[kSide];
      for (int y = 0; y < kBlock; ++y) {
        for (int x = 0; x < kSide; ++x) columns[x] += band[y * kSide + x];
      }
      for (int left = 0; left < kSide; left += kBlock) {
        int16_t sum = 0;
        for (int x = 0; x < kBlock; ++x) sum += columns[left + x];
        std::fill_n(sums + left, kBlock, sum);
      }
      for (int y = 0; y < kBlock; ++y) {
        for (int x = 0; x < kSide; ++x)
          values[(top + y) * kSide + x] = 64 * band[y * kSide + x] - sums[x];
      }
    }
    for (const int value : values) total += std::abs(value);
  }

  int16_t values[kArea];
  int total = 0;
};

int detail_change(const Sketch& a, const Sketch& b, int level) {
  const Detail one(a), other(b);
  const auto& [faint, strong] =
      std::minmax(one, other, [](auto& x, auto& y) { return x.total < y.total; });
  // A flash or a fade scales the detail and leaves it in its place.
  const int gain =
      static_cast<int>(std::min(64LL * (strong.total + 1) / (faint.total + 1), 64LL * kMostGain));
  int differs = 0;
  for (int i = 0; i < kArea; ++i)
    differs += std::abs(strong.values[i] - faint.values[i] * gain / 64);
  const long long both = strong.total + 1LL * faint.total * gain / 64;
  // Plain pictures have only their colours to differ in.
  const long long plain = std::max(1LL * level * kArea / 4 - both, 0LL);
  return static_cast<int>(1000 * (differs + plain) / (both + plain + 64 * kArea));
}

// Each pixel is shared between the two nearest bins on each axis, so that a plain wall near a
// bin's edge does not leap across.
void count_colours(const Sketch& sketch, int sign, int* bins) {
  for (int cell = 0; cell < kHalf * kHalf; cell += 2) {
    const int row = cell / kHalf, column = cell % kHalf + row % 2;
    const auto chroma = [&](int plane) {
      return 2 * std::clamp(sketch[kArea + (plane * kHalf + row) * kHalf + column] - 96, 0, 63);
    };
    const int y = sketch[2 * row * kSide + 2 * column] / 2, cb = chroma(0), cr = chroma(1);
    int* corner = bins + (y / 16 * 9 + cb / 16) * 9 + cr / 16;
    for (int i = 0; i < 8; ++i) {
      const auto share = [](int value, int upper) { return upper ? value % 16 : 16 - value % 16; };
      corner[i / 4 * 81 + i / 2 % 2 * 9 + i % 2] +=
          sign * share(y, i & 4) * share(cb, i & 2) * share(cr, i & 1);
    }
  }
}

int colour_change(const Sketch& a, const Sketch& b) {
  int bins[9 * 9 * 9] = {};
  count_colours(a, 1, bins), count_colours(b, -1, bins);
  long long differs = 0;
  for (const int bin : bins) differs += std::abs(bin);
  return static_cast<int>(1000 * differs / (kHalf * kHalf * 16 * 16 * 16));
}

}  // namespace

SketchChange::SketchChange(const Sketch& a, const Sketch& b) {
  int luma = 0, chroma = 0;
  for (int block = 0; block < kBlocks; ++block) {
    const int corner = block / kBlock * kBlock * kSide + block % kBlock * kBlock;
    for (int y = 0; y < kBlock; ++y) {
      for (int x = 0; x < kBlock; ++x)
        blocks[block] += std::abs(a[corner + y * kSide + x] - b[corner + y * kSide + x]);
    }
    luma += blocks[block];
  }
  for (int i = kArea; i < EC_SKETCH_BYTES; ++i) chroma += std::abs(a[i] - b[i]);
  level = luma / kBlocks + chroma * kLevel / (EC_SKETCH_BYTES - kArea);
  detail = detail_change(a, b, level);
  colours = colour_change(a, b);
}

bool SketchChange::is_repeat() const {
  return level < 3 * kLevel / 2 && *std::max_element(blocks.begin(), blocks.end()) < 3 * kLevel / 2;
}

}  // namespace ec

int ec_sketch_change(const unsigned char* a, const unsigned char* b, ec_change* change) {
  ec::Sketch one, other;
  std::copy_n(a, one.size(), one.begin()), std::copy_n(b, other.size(), other.begin());
  const ec::SketchChange found(one, other);
  *change = {found.level, found.detail, found.colours};
  return EC_OK;
}
