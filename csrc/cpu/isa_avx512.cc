#if defined(__x86_64__)
#define EC_AVX512
#define EC_LANES 16
#define EC_TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx2,fma")))
#include "cell_step.h"
#include "step.h"

const ec_step_kernels ec::kAvx512 = {"avx512", attend, advance};
ec_decoder* ec::new_avx512_decoder(const ec_decoder_args& args) { return new Decoder(args); }
ec_decoder* ec::new_avx512_decoder(const ec_cell_args& args) { return new CellDecoder(args); }
#endif
