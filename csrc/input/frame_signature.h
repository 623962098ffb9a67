// Cheap descriptors of a frame, for comparing frames without the backbone. All in integers, so that
// machines agree.
#pragma once

#include <array>
#include <cstdint>

#include "../cues.h"

namespace ec {

constexpr int kSide = EC_THUMBNAIL_SIDE, kCells = kSide * kSide;

class FrameSignature {
 public:
  FrameSignature() = default;
  FrameSignature(const uint8_t* rgb, int size);

  // A linear fit to 1 less the centred cosine of their SigLIP features, in thousandths. On
  // frames up to 8 s apart, the two correlate at 0.87.
  int distance(const FrameSignature& other) const;
  // For each cell, its largest change of colour in levels of 255.
  std::array<uint8_t, kCells> changes(const FrameSignature& other) const;
  // Whether they differ by no more than noise, everywhere.
  bool same(const FrameSignature& other) const;

 private:
  static constexpr int kTiles = 7;  // along a side

  std::array<uint8_t, 3 * kCells> cells_{};       // mean colours
  std::array<int16_t, 512> colours_{};            // a histogram, which motion hardly changes
  std::array<int, 2 * kTiles * kTiles> edges_{};  // each tile's mean gradient, across and down
};

// Watches a fixed camera's view for something that comes into a part where nothing moved.
class MotionDetector {
 public:
  MotionDetector() { unrest_.fill(kSettling); }
  // Takes the changes from one frame to the next.
  bool sees_arrival(const std::array<uint8_t, kCells>& changes);

 private:
  // How many calm frames a cell needs after a cut or a change of light, and after motion.
  static constexpr int kSettling = 2, kCalming = 6;
  bool calm_around(int cell) const;

  std::array<uint8_t, kCells> unrest_;  // frames until each cell is calm
};

}  // namespace ec
