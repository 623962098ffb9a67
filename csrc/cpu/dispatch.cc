// Finds the instruction sets that this CPU has.
#include "../guard.h"
#include "isa.h"

namespace {

template <class Args>
using NewDecoder = ec_decoder* (*)(const Args&);

template <class Args>
NewDecoder<Args> decoder_of([[maybe_unused]] const ec_step_kernels* kernels) {
#if defined(__x86_64__)
  if (kernels == &ec::kAvx512) return ec::new_avx512_decoder;
  if (kernels == &ec::kAvx2) return ec::new_avx2_decoder;
#endif
  return nullptr;
}

template <class Args>
int open_decoder(const ec_step_kernels* kernels, const Args& args, ec_decoder** decoder) {
  const NewDecoder<Args> make = decoder_of<Args>(kernels);
  if (!make || args.width < 1 || args.width % 4 || args.vocabulary < 1 || args.threads < 1)
    return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    *decoder = make(args);
    return EC_OK;
  });
}

}  // namespace

int ec_abi_version(void) { return EC_ABI_VERSION; }

const ec_step_kernels* ec_cpu_kernels(int index) {
  const ec_step_kernels* usable[3];
  int count = 0;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
      usable[count++] = &ec::kAvx512;
    usable[count++] = &ec::kAvx2;
  }
#elif defined(__aarch64__)
  usable[count++] = &ec::kNeon;
#endif
  usable[count++] = &ec::kScalar;
  return index >= 0 && index < count ? usable[index] : nullptr;
}

int ec_decoder_exists(const ec_step_kernels* kernels) {
  return decoder_of<ec_decoder_args>(kernels) != nullptr;
}

int ec_decoder_open(const ec_step_kernels* kernels, const ec_decoder_args* args,
                    ec_decoder** decoder) {
  return open_decoder(kernels, *args, decoder);
}

int ec_cell_decoder_open(const ec_step_kernels* kernels, const ec_cell_args* args,
                         ec_decoder** decoder) {
  return open_decoder(kernels, *args, decoder);
}

void ec_decoder_close(ec_decoder* decoder) { delete decoder; }

int ec_decoder_step(ec_decoder* decoder, const ec_attend_args* attend,
                    const ec_advance_args* advance) {
  return ec::guarded([&] { return decoder->step(*attend, *advance); });
}
