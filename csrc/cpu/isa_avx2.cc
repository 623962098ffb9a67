#if defined(__x86_64__)
#define EC_LANES 8
#define EC_TARGET __attribute__((target("avx2,fma")))
#include "cell_step.h"
#include "step.h"

const ec_step_kernels ec::kAvx2 = {"avx2", attend, advance};
ec_decoder* ec::new_avx2_decoder(const ec_decoder_args& args) { return new Decoder(args); }
ec_decoder* ec::new_avx2_decoder(const ec_cell_args& args) { return new CellDecoder(args); }
#endif
