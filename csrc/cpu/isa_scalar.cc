#define EC_LANES 1
#define EC_TARGET
#include "advance.h"
#include "attend.h"
#include "isa.h"

const ec::Compiled ec::kScalar = {attend, advance, nullptr, nullptr, nullptr, nullptr, nullptr};
