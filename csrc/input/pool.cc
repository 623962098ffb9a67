#include <algorithm>

#include "../kernels.h"

namespace {

// Sums the differences from the first row. That is exact enough in floats, which are quicker than
// doubles, and the mean of equal rows is that row to the bit.
void average(const float* first, long long count, long long width, float* __restrict mean) {
  std::fill_n(mean, width, 0.0f);
  const float *row = first + width, *end = first + count * width;
  for (; end - row >= 3 * width; row += 3 * width) {
    for (long long i = 0; i < width; ++i) {
      const float base = first[i];
      mean[i] += (row[i] - base) + (row[width + i] - base) + (row[2 * width + i] - base);
    }
  }
  for (; row < end; row += width) {
    for (long long i = 0; i < width; ++i) mean[i] += row[i] - first[i];
  }
  const float share = 1.0f / static_cast<float>(count);
  for (long long i = 0; i < width; ++i) mean[i] = first[i] + mean[i] * share;
}

}  // namespace

int ec_pool_frames(const float* features, int frames, int width, int target, float* pooled) {
  if (target < 1 || frames < target || width < 1) return EC_BAD_ARGUMENT;
  for (long long bin = 0; bin < target; ++bin) {
    const long long first = (bin * frames + target / 2) / target,
                    stop = ((bin + 1) * frames + target / 2) / target;
    average(features + first * width, stop - first, width, pooled + bin * width);
  }
  return EC_OK;
}
