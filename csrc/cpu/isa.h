#pragma once

#include "../decoder.h"

struct ec_decoder {
  virtual ~ec_decoder() = default;
  virtual int step(const ec_attend_args& attend, const ec_advance_args& advance) = 0;
};

namespace ec {
extern const ec_step_kernels kAvx512, kAvx2, kNeon, kScalar;
ec_decoder* new_avx512_decoder(const ec_decoder_args& args);
ec_decoder* new_avx2_decoder(const ec_decoder_args& args);
ec_decoder* new_avx512_decoder(const ec_cell_args& args);
ec_decoder* new_avx2_decoder(const ec_cell_args& args);
}  // namespace ec
