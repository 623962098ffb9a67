// How the library fails inside. api.cc turns this into a status and a message.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "eventcap.h"
#include "kernels.h"

namespace ec {

struct Failure : std::runtime_error {
  Failure(eventcap_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}
  eventcap_status status;
};

inline void require(bool holds, const std::string& message,
                    eventcap_status status = EVENTCAP_BAD_ARGUMENT) {
  if (!holds) throw Failure(status, message);
}

// A kernel's count, unless it failed.
inline int checked(int result, const char* kernel) {
  if (result == EC_NO_MEMORY) throw std::bad_alloc();
  if (result < 0) throw Failure(EVENTCAP_FAILED, std::string("the ") + kernel + " kernel failed");
  return result;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// An object of the kernels' ABI, from the function that makes it.
template <class T, class Make, class... Args>
Owned<T> own(void (*release)(T*), Make make, Args... args) {
  T* made = nullptr;
  checked(make(args..., &made), "constructor");
  return {made, release};
}

}  // namespace ec
