// GPU memory, one stream and CUDA graphs: all of an executor but the running of graphs.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>

#include "../failure.h"
#include "../runner.h"
#include "launch.h"

namespace ec {

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  const bool full = status == cudaErrorMemoryAllocation;
  throw Failure(full ? EVENTCAP_OUT_OF_MEMORY : EVENTCAP_FAILED,
                std::string("CUDA failed: ") + cudaGetErrorString(status));
}

// Makes a GPU current for a while, and then gives the calling thread its own back.
class OnGpu {
 public:
  explicit OnGpu(int gpu) {
    check_cuda(cudaGetDevice(&before_));
    check_cuda(cudaSetDevice(gpu));
  }
  OnGpu(const OnGpu&) = delete;
  ~OnGpu() { cudaSetDevice(before_); }

 private:
  int before_ = 0;
};

class CudaExecutor : public Executor {
 public:
  explicit CudaExecutor(int gpu) : gpu_(gpu) {
    const OnGpu scope(gpu_);
    cudaStream_t made = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    queue_.reset(made, cudaStreamDestroy);
    constexpr int kWorkspaceFloats = 1 << 20;
    workspace_ = empty(Type::kFloat32, {kWorkspaceFloats});
    launcher_ = {launch_kernel, made, 0, workspace_.data<float>(), kWorkspaceFloats};
    check_cuda(
        cudaDeviceGetAttribute(&launcher_.multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
    kernels = ec_cuda_kernels();
    stream = &launcher_;
    fixed_shapes = true;
    is_async = true;
  }
  ~CudaExecutor() override { cudaStreamSynchronize(queue()); }

  int bucket(int proposals) const override {
    return proposals <= 16 ? 16 : proposals <= 32 ? 32 : 64;
  }

  void zero(const Tensor& tensor) override {
    const OnGpu scope(gpu_);
    check_cuda(cudaMemsetAsync(tensor.data(), 0, tensor.bytes(), queue()));
  }

  Call replayable(Call step) override {
    const OnGpu scope(gpu_);
    if (!captures_) return step;
    step();  // the first run after a change of shape does work that cannot be captured
    try {
      return captured(step);
    } catch (const Failure& failure) {
      cudaGetLastError();
      captures_ = false;
      std::fprintf(stderr, "eventcap: running without CUDA graphs, since capture failed: %s\n",
                   failure.what());
      return step;
    }
  }

 protected:
  cudaStream_t queue() const { return queue_.get(); }
  const int gpu_;

 private:
  // Pinned memory of a copy under way. A copy from any other might wait, or be read too late.
  struct Staged {
    std::shared_ptr<void> memory;
    size_t capacity, bytes;
    void* target;  // on the host, if that is where it is going
  };

  Call captured(const Call& step) {
    check_cuda(cudaStreamBeginCapture(queue(), cudaStreamCaptureModeRelaxed));
    std::exception_ptr failure;
    try {
      step();
    } catch (...) {
      failure = std::current_exception();  // the capture must end first
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t made = nullptr;
    cudaError_t status = cudaStreamEndCapture(queue(), &graph);
    if (status == cudaSuccess && !failure) status = cudaGraphInstantiateWithFlags(&made, graph, 0);
    if (graph) cudaGraphDestroy(graph);
    if (failure) std::rethrow_exception(failure);
    check_cuda(status);
    // `step` holds what the graph points at.
    return [this, step, executable = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
      const OnGpu replaying(gpu_);
      check_cuda(cudaGraphLaunch(executable.get(), queue()));
    };
  }

  std::shared_ptr<void> allocate(size_t bytes) final {
    const OnGpu scope(gpu_);
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, bytes));
    return {memory, cudaFree};
  }

  void* stage(size_t bytes, void* target) {
    size_t capacity = 256;
    while (capacity < bytes) capacity *= 2;
    auto spare = spare_.find(capacity);
    if (spare == spare_.end()) {
      void* memory = nullptr;
      check_cuda(cudaMallocHost(&memory, capacity));
      spare = spare_.emplace(capacity, std::shared_ptr<void>(memory, cudaFreeHost));
    }
    staged_.push_back({spare->second, capacity, bytes, target});
    spare_.erase(spare);
    return staged_.back().memory.get();
  }

  void copy_in(void* target, const void* source, size_t bytes) final {
    const OnGpu scope(gpu_);
    const void* pinned = std::memcpy(stage(bytes, nullptr), source, bytes);
    check_cuda(cudaMemcpyAsync(target, pinned, bytes, cudaMemcpyHostToDevice, queue()));
  }

  void copy_out(void* target, const void* source, size_t bytes) final {
    const OnGpu scope(gpu_);
    void* pinned = stage(bytes, target);
    check_cuda(cudaMemcpyAsync(pinned, source, bytes, cudaMemcpyDeviceToHost, queue()));
  }

  void finish() final {
    const OnGpu scope(gpu_);
    check_cuda(cudaStreamSynchronize(queue()));
    for (; !staged_.empty(); staged_.pop_back()) {
      const Staged& each = staged_.back();
      if (each.target) std::memcpy(each.target, each.memory.get(), each.bytes);
      spare_.emplace(each.capacity, each.memory);
    }
  }

  std::shared_ptr<CUstream_st> queue_;
  Tensor workspace_;
  ec_cuda_stream launcher_{};
  std::vector<Staged> staged_;
  std::multimap<size_t, std::shared_ptr<void>> spare_;  // by capacity
  bool captures_ = true;
};

}  // namespace ec
