// Takes the place of trt_runner.cc: the real CUDA executor on the stand-in runtime, with ONNX
// Runtime's graphs and the CPU's kernels as its work. It reports its waits at the end.
#include "host/trt/cuda_executor.h"

namespace ec {
namespace {

template <class Args, int (*ec_step_kernels::*kernel)(const Args*, void*)>
int later(const Args* args, void* launcher) {
  const auto stream = static_cast<cudaStream_t>(static_cast<ec_cuda_stream*>(launcher)->handle);
  return stand_in::enqueue(stream,
                           [copy = *args] { (ec_cpu_kernels(0)->*kernel)(&copy, nullptr); });
}

class StandInLane : public CudaExecutor {
 public:
  explicit StandInLane(std::unique_ptr<Executor> cpu) : CudaExecutor(0), cpu_(std::move(cpu)) {
    table_.attend = later<ec_attend_args, &ec_step_kernels::attend>;
    table_.advance = later<ec_advance_args, &ec_step_kernels::advance>;
    kernels = &table_;
  }
  ~StandInLane() override {
    std::fprintf(stderr, "%d isab, %d waits, %d replays\n", encoded_, stand_in::waits,
                 stand_in::replays);
  }

  Call bind(const std::string& graph, const Tensors& tensors) override {
    encoded_ += graph == "isab";
    return [this, run = cpu_->bind(graph, tensors)] { stand_in::enqueue(queue(), run); };
  }

 private:
  std::unique_ptr<Executor> cpu_;
  ec_step_kernels table_{};
  int encoded_ = 0;
};

struct StandInRunner : Runner {
  void load(const std::string& graph) override { cpu->load(graph); }
  std::unique_ptr<Executor> new_executor() override {
    return std::make_unique<StandInLane>(cpu->new_executor());
  }
  std::unique_ptr<Runner> cpu;
};

}  // namespace

int launch_kernel(void*, const char*, int, int, int, int, const void*) { return 1; }

std::unique_ptr<Runner> make_trt_runner(const Folder& folder, const std::string& precision) {
  stand_in::refuses_capture = std::getenv("REFUSE_CAPTURE");
  auto runner = std::make_unique<StandInRunner>();
  runner->cpu = make_ort_runner(folder, precision, 1);
  return runner;
}

}  // namespace ec
