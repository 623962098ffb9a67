#pragma once

#include "common.h"

namespace ec {

// As ec_boundaries, with what a timeline knows of the window's pixels.
Spans boundaries(const ec_boundary_args& args, const ec_window& window);

}  // namespace ec
