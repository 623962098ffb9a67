#pragma once

#include "common.h"
#include "gram.h"

namespace ec {

// Refuses features that are not finite.
Gram checked_gram(const float* features, int frames, int width);

// As ec_boundaries, with what a timeline knows of the window's pixels. `gram` stands for the
// features, so that a search's rounds share it.
Spans boundaries(const ec_boundary_args& args, const Gram& gram, const ec_window& window);

}  // namespace ec
