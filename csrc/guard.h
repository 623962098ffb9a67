// Keeps exceptions from crossing the C ABI.
#pragma once

#include <stdexcept>

#include "kernels.h"

namespace ec {

struct BadModel : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct KernelError {
  int status;
};

// For one kernel that calls another: its count, unless it failed.
inline int or_throw(int status) { return status < 0 ? throw KernelError{status} : status; }

template <class Body>
int guarded(Body body) noexcept {
  try {
    return body();
  } catch (const KernelError& error) {
    return error.status;
  } catch (const std::exception&) {
    return EC_NO_MEMORY;
  }
}

template <class T, class Base, class... Args>
int create(Base** made, const Args&... args) noexcept {
  return guarded([&] { return *made = new T(args...), EC_OK; });
}

}  // namespace ec
