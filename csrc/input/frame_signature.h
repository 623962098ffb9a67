// Cheap descriptors of a frame, for comparing frames without the backbone. All in integers, so that
// machines agree.
#pragma once

#include <array>
#include <cstdint>

namespace ec {

constexpr int kSide = 28, kCells = kSide * kSide;

class FrameSignature {
 public:
  FrameSignature() = default;
  FrameSignature(const uint8_t* rgb, int size);

  // In thousandths. Motion within a shot gives up to about 500, and a cut about 1,000.
  int distance(const FrameSignature& other) const;
  // For each cell, its largest change of colour in levels of 255.
  std::array<uint8_t, kCells> changes(const FrameSignature& other) const;
  // Whether they differ by no more than noise, everywhere.
  bool same(const FrameSignature& other) const;

 private:
  std::array<uint8_t, 3 * kCells> cells_{};       // mean colours
  std::array<int16_t, 3 * kCells / 4> blocks_{};  // sums of four cells, which motion changes less
  std::array<int16_t, 512> colours_{};            // a histogram, which motion hardly changes
  int contrast_ = 0;                              // the blocks' distance from a flat grey
};

// Watches a fixed camera's view for something that comes into a part where nothing moved.
class MotionDetector {
 public:
  enum Seen { kNothing, kSmall, kLarge };

  MotionDetector() { calm_.fill(kCalmFrames); }
  // Takes the changes from one frame to the next.
  Seen watch(const std::array<uint8_t, kCells>& changes);

 private:
  static constexpr int kCalmFrames = 3;
  bool calm_around(int cell) const;

  std::array<uint8_t, kCells> calm_;  // frames since each cell moved, up to kCalmFrames
  bool begun_ = false;
};

}  // namespace ec
