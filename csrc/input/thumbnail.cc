#include <algorithm>

#include "../cues.h"

int ec_thumbnail(const unsigned char* rgb, int size, unsigned char* thumbnail) {
  constexpr int kSide = EC_THUMBNAIL_SIDE;
  if (size < 1 || size > 4096) return EC_BAD_ARGUMENT;
  for (int cell = 0; cell < kSide * kSide; ++cell) {
    const int row = cell / kSide, column = cell % kSide;
    const int top = row * size / kSide, bottom = std::max((row + 1) * size / kSide, top + 1);
    const int left = column * size / kSide, right = std::max((column + 1) * size / kSide, left + 1);
    int sums[3] = {};
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) {
        for (int channel = 0; channel < 3; ++channel)
          sums[channel] += rgb[3 * (y * size + x) + channel];
      }
    }
    const int area = (bottom - top) * (right - left);
    for (const int sum : sums) *thumbnail++ = static_cast<unsigned char>((sum + area / 2) / area);
  }
  return EC_OK;
}
