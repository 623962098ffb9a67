// Finds the instruction sets that this CPU has.
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <cstdio>

#include "../guard.h"
#include "isa.h"

namespace {

struct InstructionSet {
  ec_step_kernels kernels;
  const ec::Compiled* compiled;
  bool dot;
};

struct Usable {
  Usable() {
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    unsigned features = 0, unused;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    if (avx512 && __builtin_cpu_supports("avx512vnni")) add("avx512vnni", ec::kAvx512, true);
    if (avx2 && features & 1 << 4) add("avxvnni", ec::kAvx2, true);
    if (avx512) add("avx512", ec::kAvx512, false);
    if (avx2) add("avx2", ec::kAvx2, false);
#elif defined(__aarch64__)
#if defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) add("neondot", ec::kNeon, true);
#elif defined(__ARM_FEATURE_DOTPROD)
    add("neondot", ec::kNeon, true);
#endif
    add("neon", ec::kNeon, false);
#endif
    add("scalar", ec::kScalar, false);
  }

  void add(const char* name, const ec::Compiled& compiled, bool dot) {
    sets[count++] = {{name, compiled.attend, compiled.advance}, &compiled, dot};
  }

  InstructionSet sets[5];
  int count = 0;
};

const Usable& usable() {
  static const Usable found;
  return found;
}

// Scalar, which has only the step kernels, stands in for those of a GPU.
const InstructionSet& set_of(const ec_step_kernels* kernels) {
  int at = 0;
  while (at + 1 < usable().count && &usable().sets[at].kernels != kernels) ++at;
  return usable().sets[at];
}

template <class Kernel, class Args>
int open_weights(Kernel* (*make)(const Args&, bool), const Args& args, bool dot, Kernel** kernel) {
  if (!make || args.width < 1 || args.width % 4 || args.vocabulary < 1 || args.threads < 1)
    return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    *kernel = make(args, dot);
    return EC_OK;
  });
}

template <class Kernel, class Weights, class Read>
int open_graph(Kernel* (*make)(Weights&&, int, bool), Read read, const char* graph, int threads,
               bool dot, Kernel** kernel, char* why, int size) {
  *kernel = nullptr;
  if (threads < 1 || size < 1) return EC_BAD_ARGUMENT;
  if (!make) return EC_OK;
  return ec::guarded([&] {
    try {
      if (auto weights = read()) *kernel = make(std::move(*weights), threads, dot);
      return 0;
    } catch (const ec::BadModel& error) {
      std::snprintf(why, size, "%s: %s", graph, error.what());
      return 1;
    }
  });
}

}  // namespace

int ec_abi_version(void) { return EC_ABI_VERSION; }

const ec_step_kernels* ec_cpu_kernels(int index) {
  return index >= 0 && index < usable().count ? &usable().sets[index].kernels : nullptr;
}

int ec_decoder_exists(const ec_step_kernels* kernels) {
  return set_of(kernels).compiled->decoder != nullptr;
}

int ec_decoder_open(const ec_step_kernels* kernels, const ec_decoder_args* args,
                    ec_decoder** decoder) {
  const InstructionSet& set = set_of(kernels);
  return open_weights(set.compiled->decoder, *args, set.dot, decoder);
}

int ec_cell_decoder_open(const ec_step_kernels* kernels, const ec_cell_args* args,
                         ec_decoder** decoder) {
  const InstructionSet& set = set_of(kernels);
  return open_weights(set.compiled->cell_decoder, *args, set.dot, decoder);
}

void ec_decoder_close(ec_decoder* decoder) { delete decoder; }

int ec_decoder_step(ec_decoder* decoder, const ec_attend_args* attend,
                    const ec_advance_args* advance) {
  return ec::guarded([&] { return decoder->step(*attend, *advance); });
}

int ec_encoder_open(const ec_step_kernels* kernels, const ec_encoder_args* args,
                    ec_encoder** encoder) {
  if (args->features < 1 || args->concepts < 1 || args->inducing < 1) return EC_BAD_ARGUMENT;
  const InstructionSet& set = set_of(kernels);
  return open_weights(set.compiled->encoder, *args, set.dot, encoder);
}

void ec_encoder_close(ec_encoder* encoder) { delete encoder; }

int ec_encoder_isab(ec_encoder* encoder, const ec_isab_args* args) {
  return ec::guarded([&] { return encoder->isab(*args); });
}

int ec_encoder_localizer(ec_encoder* encoder, const ec_localizer_args* args) {
  return ec::guarded([&] { return encoder->localizer(*args); });
}

int ec_tower_open(const ec_step_kernels* kernels, const char* graph, int threads, ec_tower** tower,
                  char* why, int size) {
  const InstructionSet& set = set_of(kernels);
  const auto read = [&] { return ec::read_tower(graph, threads); };
  return open_graph(set.compiled->tower, read, graph, threads, set.dot, tower, why, size);
}

void ec_tower_close(ec_tower* tower) { delete tower; }

int ec_tower_embed(ec_tower* tower, const void* inputs, int count, int input_bytes, float* features,
                   int width) {
  return ec::guarded([&] { return tower->embed(inputs, count, input_bytes, features, width, {}); });
}

int ec_tower_regions(ec_tower* tower, const void* pixels, int count, int input_bytes,
                     const float* boxes, int boxes_each, float* features, float* regions,
                     int width) {
  return ec::guarded([&] {
    return tower->embed(pixels, count, input_bytes, features, width, {boxes, boxes_each, regions});
  });
}

int ec_detector_open(const ec_step_kernels* kernels, const char* graph, int threads,
                     ec_detector** detector, char* why, int size) {
  const InstructionSet& set = set_of(kernels);
  const auto read = [&] { return ec::read_detector(graph); };
  return open_graph(set.compiled->detector, read, graph, threads, set.dot, detector, why, size);
}

void ec_detector_close(ec_detector* detector) { delete detector; }

int ec_detector_detect(ec_detector* detector, const void* pixels, int count, int size,
                       float* detections, float* classes, int queries) {
  return ec::guarded(
      [&] { return detector->detect(pixels, count, size, detections, classes, queries); });
}
