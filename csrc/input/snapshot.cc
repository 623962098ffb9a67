#include <algorithm>

#include "../live.h"

int ec_snapshot(const unsigned char* rgb, int height, int width, int* shape,
                unsigned char* snapshot) {
  if (std::min(height, width) < 1) return EC_BAD_ARGUMENT;
  const int factor = (std::max(height, width) - 1) / EC_SNAPSHOT_SIDE + 1;
  const int down = std::min(factor, height), across = std::min(factor, width), area = down * across;
  shape[0] = height / down, shape[1] = width / across;
  for (int at = 0; snapshot && at < shape[0] * shape[1]; ++at) {
    const long long top = at / shape[1] * down, left = at % shape[1] * across;
    int sums[3] = {};
    for (int y = 0; y < down; ++y) {
      const unsigned char* pixel = rgb + 3 * ((top + y) * width + left);
      for (int x = 0; x < across; ++x) {
        for (int& sum : sums) sum += *pixel++;
      }
    }
    for (const int sum : sums) *snapshot++ = static_cast<unsigned char>((sum + area / 2) / area);
  }
  return EC_OK;
}
