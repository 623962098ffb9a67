// A query's hits in one clip.
#pragma once

#include "pipeline.h"

namespace ec {

TimedEvents locate(Model& model, const Clip& clip, const std::string& sentence,
                   const Request& request);

}  // namespace ec
