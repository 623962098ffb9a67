// Every kernel, for one instruction set. See simd.h for how this file is included.
#pragma once

#include "cell_step.h"
#include "detector_forward.h"
#include "encoder_forward.h"
#include "step.h"
#include "tower_forward.h"

namespace {

template <class Made, class Base, class... Args>
Base* make(Args... args) {
  return new Made(std::forward<Args>(args)...);
}

constexpr ec::Compiled kCompiled = {attend,        advance,     make<Decoder>, make<CellDecoder>,
                                    make<Encoder>, make<Tower>, make<Detector>};

}  // namespace
