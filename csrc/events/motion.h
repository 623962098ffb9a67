#pragma once

#include <vector>

#include "../search.h"

namespace ec {

constexpr int kPoseSide = EC_THUMBNAIL_SIDE / 2;
constexpr int kMotionWidth = 3 * kPoseSide * kPoseSide + 1;

// For each row of a window, (frames, kMotionWidth): where things are in the picture and how much
// they move, each beside the rest of its take. Their variance is about 1 in a long take in which
// something keeps moving, and 0 in a brief or a still one.
std::vector<float> motion_features(const ec_window& window);

}  // namespace ec
