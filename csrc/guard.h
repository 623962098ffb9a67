// Keeps exceptions from crossing the C ABI.
#pragma once

#include <stdexcept>

#include "kernels.h"

namespace ec {

struct BadModel : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Body>
int guarded(Body body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    return EC_NO_MEMORY;
  }
}

}  // namespace ec
