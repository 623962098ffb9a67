// A device in a process of its own, so that it can run under a sanitizer. Each request on stdin is
// three 64-bit numbers (what, address, bytes), and some are followed by that many bytes.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "decoder.h"
#include "encoder.h"
#include "tower.h"

extern "C" int launch_on_threads(void*, const char*, int, int, int, int, const void*);

namespace {

enum Request : int64_t {
  kAllocate,
  kWrite,
  kRead,
  kAttend,
  kAdvance,
  kOpenDecoder,
  kStep,
  kEmbed,
  kEncode
};

struct Embed {
  const char* graph;
  const void* inputs;
  float* features;
  int64_t threads, count, input_bytes, width;
};

int embed(const ec_step_kernels* kernels, const Embed& a) {
  ec_tower* tower = nullptr;
  char why[1];
  if (ec_tower_open(kernels, a.graph, a.threads, &tower, why, sizeof why) || !tower)
    return EC_BAD_ARGUMENT;
  const int status = ec_tower_embed(tower, a.inputs, a.count, a.input_bytes, a.features, a.width);
  ec_tower_close(tower);
  return status;
}

struct Encode {
  ec_encoder_args weights;
  ec_isab_args isab;
  ec_localizer_args localizer;
};

int encode(const ec_step_kernels* kernels, const Encode& a) {
  ec_encoder* encoder = nullptr;
  int status = ec_encoder_open(kernels, &a.weights, &encoder);
  if (!status) status = ec_encoder_isab(encoder, &a.isab);
  if (!status) status = ec_encoder_localizer(encoder, &a.localizer);
  ec_encoder_close(encoder);
  return status;
}

void receive(void* target, size_t bytes) {
  if (std::fread(target, 1, bytes, stdin) != bytes) std::exit(3);
}

void reply(int64_t number) { std::fwrite(&number, sizeof number, 1, stdout); }

// The size check holds Python's mirror of the structure to the real one.
template <class Args>
Args receive(size_t bytes) {
  Args args;
  if (bytes != sizeof args) std::exit(4);
  receive(&args, bytes);
  return args;
}

template <class Args>
void call(int (*kernel)(const Args*, void*), size_t bytes, ec_cuda_stream& stream) {
  const auto args = receive<Args>(bytes);
  reply(kernel(&args, &stream));
}

}  // namespace

// usage: server cuda|<instruction set> MULTIPROCESSORS WORKSPACE_FLOATS
int main(int, char** argv) {
  const ec_step_kernels* kernels = ec_cuda_kernels();
  for (int i = 0; kernels && kernels->name != std::string(argv[1]); ++i)
    kernels = ec_cpu_kernels(i);
  if (!kernels) return 2;
  std::vector<float> workspace(std::atoi(argv[3]), __builtin_nanf(""));
  ec_cuda_stream stream{launch_on_threads, nullptr, std::atoi(argv[2]), workspace.data(),
                        std::atoi(argv[3])};

  std::vector<std::vector<char>> memory;
  ec_decoder* decoder = nullptr;
  for (int64_t request[3]; std::fread(request, sizeof request, 1, stdin); std::fflush(stdout)) {
    void* address = reinterpret_cast<void*>(request[1]);
    const size_t bytes = request[2];
    switch (request[0]) {
      case kAllocate:
        reply(reinterpret_cast<int64_t>(memory.emplace_back(bytes).data()));
        break;
      case kWrite:
        receive(address, bytes);
        break;
      case kRead:
        std::fwrite(address, 1, bytes, stdout);
        break;
      case kAttend:
        call(kernels->attend, bytes, stream);
        break;
      case kAdvance:
        call(kernels->advance, bytes, stream);
        break;
      case kOpenDecoder: {
        const auto args = receive<ec_decoder_args>(bytes);
        ec_decoder_close(std::exchange(decoder, nullptr));
        reply(ec_decoder_open(kernels, &args, &decoder));
        break;
      }
      case kStep: {
        const auto attend = receive<ec_attend_args>(sizeof(ec_attend_args));
        const auto advance = receive<ec_advance_args>(bytes - sizeof attend);
        reply(ec_decoder_step(decoder, &attend, &advance));
        break;
      }
      case kEmbed:
        reply(embed(kernels, receive<Embed>(bytes)));
        break;
      case kEncode:
        reply(encode(kernels, receive<Encode>(bytes)));
        break;
    }
  }
  ec_decoder_close(decoder);
}
