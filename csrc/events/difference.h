#pragma once

#include <array>
#include <bitset>

#include "../cues.h"

namespace ec {

constexpr int kCells = EC_THUMBNAIL_SIDE * EC_THUMBNAIL_SIDE;
using Plane = std::array<uint8_t, kCells>;
using Thumbnail = std::array<Plane, 3>;

Thumbnail planar(const uint8_t* rgb);

// How a picture differs from an earlier one, apart from the light.
struct Difference {
  Difference(const Thumbnail& before, const Thumbnail& after);

  int area() const { return static_cast<int>(cells.count()); }
  bool is_other_view() const { return 2 * area() > kCells; }

  std::bitset<kCells> cells;  // that have plainly changed
  int outline = 0;            // those of them at a sharp edge, which a soft shadow lacks
  int stirred = 0;            // cells in which an outline has shifted, however slightly
  // The contrast along the border of `cells`, which is higher in the picture that holds the thing.
  double contrast_before = 0, contrast_after = 0;
};

// The sum of absolute differences.
int distance(const Thumbnail& a, const Thumbnail& b);

}  // namespace ec
