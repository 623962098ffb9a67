#include <algorithm>
#include <cstdint>
#include <vector>

#include "../guard.h"
#include "../shots.h"

namespace {

constexpr int kSide = EC_SKETCH_SIDE, kHalf = kSide / 2, kLines = EC_SKETCH_LINES;

// Averages a plane down to (kChannels, side, side), from `lines` of its lines for each row.
template <class Sample, int kChannels>
void shrink(const ec_plane& plane, int side, int lines, uint8_t* small) {
  const int width = plane.width, shift = plane.bits - 8;
  std::vector<uint16_t> columns(width * kChannels);
  for (int row = 0; row < side; ++row) {
    std::fill(columns.begin(), columns.end(), 0);
    for (int line = row * lines; line < (row + 1) * lines; ++line) {
      const long long y = (2LL * line + 1) * plane.height / (2 * side * lines);
      const auto* from =
          reinterpret_cast<const Sample*>(static_cast<const char*>(plane.data) + y * plane.stride);
      uint16_t* __restrict to = columns.data();
      for (int i = 0; i < width * kChannels; ++i)
        to[i] += static_cast<uint8_t>(sizeof(Sample) > 1 ? from[i] >> shift : from[i]);
    }
    for (int cell = 0; cell < side; ++cell) {
      const int left = cell * width / side, right = std::max((cell + 1) * width / side, left + 1);
      unsigned sums[kChannels] = {};
      for (int x = left; x < right; ++x) {
        for (int channel = 0; channel < kChannels; ++channel)
          sums[channel] += columns[x * kChannels + channel];
      }
      const unsigned area = lines * (right - left);
      for (int channel = 0; channel < kChannels; ++channel)
        small[(channel * side + row) * side + cell] = (sums[channel] + area / 2) / area;
    }
  }
}

template <int kChannels>
void shrink(const ec_plane& plane, int side, uint8_t* small) {
  const int lines = side == kSide ? kLines / kSide : 2;
  (plane.bits > 8 ? shrink<uint16_t, kChannels> : shrink<uint8_t, kChannels>)(plane, side, lines,
                                                                              small);
}

// By BT.709 in the limited range, as most files are.
void from_rgb(const ec_plane& plane, uint8_t* sketch) {
  constexpr int kArea = kSide * kSide;
  uint8_t rgb[3 * kArea];
  shrink<3>(plane, kSide, rgb);
  const auto mix = [&](int at, int r, int g, int b) {
    return r * rgb[at] + g * rgb[kArea + at] + b * rgb[2 * kArea + at];
  };
  for (int at = 0; at < kArea; ++at) sketch[at] = 16 + (mix(at, 47, 157, 16) + 128) / 256;
  for (int cell = 0; cell < kHalf * kHalf; ++cell) {
    int cb = 0, cr = 0;
    for (const int corner : {0, 1, kSide, kSide + 1}) {
      const int at = cell / kHalf * 2 * kSide + cell % kHalf * 2 + corner;
      cb += mix(at, -26, -86, 112), cr += mix(at, 112, -102, -10);
    }
    sketch[kArea + cell] = (cb + 128 * 1024 + 512) / 1024;
    sketch[kArea + kHalf * kHalf + cell] = (cr + 128 * 1024 + 512) / 1024;
  }
}

bool is_sound(const ec_plane& plane) {
  return std::min(plane.width, plane.height) >= 1 && plane.width <= EC_LONGEST_SIDE &&
         plane.bits >= 8 && plane.bits <= 16;
}

}  // namespace

int ec_sketch(const ec_plane* planes, int count, unsigned char* sketch) {
  if (count < 1 || count > 3 || !std::all_of(planes, planes + count, is_sound))
    return EC_BAD_ARGUMENT;
  const bool is_rgb = count == 1 && planes->channels == 3;
  for (int i = is_rgb; i < count; ++i) {
    if (planes[i].channels != (i && count == 2 ? 2 : 1)) return EC_BAD_ARGUMENT;
  }
  return ec::guarded([&] {
    if (is_rgb) return from_rgb(*planes, sketch), EC_OK;
    uint8_t* chroma = sketch + kSide * kSide;
    shrink<1>(*planes, kSide, sketch);
    if (count == 1) std::fill_n(chroma, 2 * kHalf * kHalf, 128);
    if (count == 2) shrink<2>(planes[1], kHalf, chroma);
    for (int i = 1; count == 3 && i < 3; ++i, chroma += kHalf * kHalf)
      shrink<1>(planes[i], kHalf, chroma);
    return EC_OK;
  });
}
