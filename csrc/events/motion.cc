// The backbone names what is in a frame, which hardly changes while one person does a few things.
#include "motion.h"

#include "common.h"
#include "difference.h"

namespace ec {
namespace {

constexpr int kBriefTake = 10, kLongTake = 20;          // rows, between which motion comes to count
constexpr double kLeastPose = 0.002, kLeastPace = 0.1;  // variances that hardly count
constexpr double kPaceShare = 0.5;
constexpr double kFewCells = 8;  // fewer changing is no motion
constexpr int kPose = kMotionWidth - 1;

// Half the size, and at one brightness.
void write_pose(const Thumbnail& picture, float* pose) {
  const float scale = 0.75f * kCells / (distance(picture, {}) + 8 * 3 * kCells);
  for (const Plane& plane : picture) {
    for (int cell = 0; cell < kPoseSide * kPoseSide; ++cell) {
      const uint8_t* at = &plane[2 * (cell / kPoseSide * EC_THUMBNAIL_SIDE + cell % kPoseSide)];
      *pose++ = scale * (at[0] + at[1] + at[EC_THUMBNAIL_SIDE] + at[EC_THUMBNAIL_SIDE + 1]);
    }
  }
}

// Centres some columns, and scales them to `variance`, or less if they vary little beside `least`.
void standardize(float* rows, int count, int columns, double least, double variance) {
  double squares = 0;
  for (int column = 0; column < columns; ++column) {
    double sum = 0;
    for (int row = 0; row < count; ++row) sum += rows[row * kMotionWidth + column];
    for (int row = 0; row < count; ++row) {
      const float centred = rows[row * kMotionWidth + column] -= static_cast<float>(sum / count);
      squares += centred * centred;
    }
  }
  const auto scale = static_cast<float>(std::sqrt(variance / (squares / count + least * columns)));
  for (int row = 0; row < count; ++row) {
    for (int column = 0; column < columns; ++column) rows[row * kMotionWidth + column] *= scale;
  }
}

void write_take(const uint8_t* thumbnails, int count, float* rows) {
  if (count <= kBriefTake) return;
  Thumbnail before;
  int moving = 0;
  for (int row = 0; row < count; ++row) {
    const Thumbnail picture = planar(thumbnails + row * EC_THUMBNAIL_BYTES);
    write_pose(picture, rows + row * kMotionWidth);
    if (row) {  // a row's pace is the mean of the steps to it and from it
      const Difference step(before, picture);
      const auto half = static_cast<float>(std::log(kFewCells + step.area()) / 2);
      rows[(row - 1) * kMotionWidth + kPose] += row == 1 ? 2 * half : half;
      rows[row * kMotionWidth + kPose] += row + 1 == count ? 2 * half : half;
      moving += step.outline >= kFewCells;
    }
    before = picture;
  }
  const double weight = std::min(1.0, 1.0 * (count - kBriefTake) / (kLongTake - kBriefTake)) *
                        std::min(1.0, 2.0 * moving / count);
  standardize(rows, count, kPose, kLeastPose, weight * (1 - kPaceShare));
  standardize(rows + kPose, count, 1, kLeastPace, weight * kPaceShare);
}

}  // namespace

std::vector<float> motion_features(const ec_window& window) {
  std::vector<float> rows(static_cast<size_t>(window.frames) * kMotionWidth);
  for (int first = 0, stop = 1; first < window.frames; ++stop) {
    const int scene = window.marks[first] & ~EC_AFTER_CUT;
    if (stop < window.frames && window.marks[stop] == scene) continue;
    if (!scene) {  // a stay is one event, however much it moves
      write_take(window.thumbnails + first * EC_THUMBNAIL_BYTES, stop - first,
                 &rows[first * kMotionWidth]);
    }
    first = stop;
  }
  return rows;
}

}  // namespace ec
