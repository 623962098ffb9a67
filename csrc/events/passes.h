#pragma once

#include <optional>
#include <vector>

#include "gram.h"

namespace ec {

// The spans in which something is in a fixed camera's view. Nothing unless these are such a
// camera's frames, and mostly of its empty scene.
std::optional<std::vector<ec_span>> passes(const Gram& gram);

}  // namespace ec
