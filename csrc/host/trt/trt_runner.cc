// TensorRT, over the plans that `python -m export --trt` put in the model folder.
#include <NvInferRuntime.h>

#include <fstream>
#include <mutex>
#include <utility>

#include "cuda_executor.h"

namespace ec {
namespace {

using Context = std::shared_ptr<nvinfer1::IExecutionContext>;

thread_local char complaint[512];
thread_local bool full;  // whether a complaint was of memory; others may follow it

// TensorRT allows one logger for the life of the process.
struct Logger : nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity > Severity::kERROR || full) return;
    std::snprintf(complaint, sizeof complaint, "%s", message);
    full = std::strstr(message, "out of memory") || std::strstr(message, "OutOfMemory");
  }
} logger;

void expect(bool succeeded, const std::string& what, eventcap_status status = EVENTCAP_FAILED) {
  const bool was_full = std::exchange(full, false);
  if (succeeded) return;
  const std::string message = "TensorRT cannot " + what + ": " + complaint;
  *complaint = 0;
  throw Failure(was_full ? EVENTCAP_OUT_OF_MEMORY : status, message);
}

class TrtRunner : public Runner {
 public:
  TrtRunner(const Folder& folder, std::string precision)
      : folder_(folder), precision_(std::move(precision)) {
    check_cuda(cudaGetDevice(&gpu_));
    runtime_.reset(nvinfer1::createInferRuntime(logger));
    expect(runtime_ != nullptr, "start", EVENTCAP_UNAVAILABLE);
  }

  void load(const std::string& graph) override { engine(graph); }
  std::unique_ptr<Executor> new_executor() override;

  nvinfer1::ICudaEngine& engine(const std::string& graph) {
    const std::lock_guard lock(mutex_);
    auto& loaded = engines_[graph];
    if (!loaded) {
      const std::string name = "trt/" + precision_ + "/" + graph + ".plan";
      folder_.require_listed(name, "--trt --precision " + precision_ + ", or choose its precision");
      const std::filesystem::path path = folder_.verified(name);
      std::vector<char> plan(std::filesystem::file_size(path));
      std::ifstream(path, std::ios::binary).read(plan.data(), plan.size());
      const OnGpu scope(gpu_);
      loaded.reset(runtime_->deserializeCudaEngine(plan.data(), plan.size()));
      const char* hint = full ? "" : " (export it again, with this TensorRT on this GPU)";
      expect(loaded != nullptr, "load " + name + hint, EVENTCAP_BAD_MODEL);
    }
    return *loaded;
  }

 private:
  const Folder& folder_;
  const std::string precision_;
  int gpu_ = 0;
  std::mutex mutex_;
  std::unique_ptr<nvinfer1::IRuntime> runtime_;
  std::map<std::string, std::unique_ptr<nvinfer1::ICudaEngine>> engines_;
};

void point(nvinfer1::IExecutionContext& context, const Tensors& tensors) {
  const nvinfer1::ICudaEngine& engine = context.getEngine();
  for (int i = 0; i < engine.getNbIOTensors(); ++i) {
    const char* name = engine.getIOTensorName(i);
    const Tensor& tensor = tensors.at(name);
    nvinfer1::Dims shape{static_cast<int32_t>(tensor.shape.size()), {}};
    std::copy(tensor.shape.begin(), tensor.shape.end(), shape.d);
    const bool is_input = engine.getTensorIOMode(name) == nvinfer1::TensorIOMode::kINPUT;
    expect((!is_input || context.setInputShape(name, shape)) &&
               context.setTensorAddress(name, tensor.data()),
           std::string("bind ") + name);
  }
  // TensorRT does not know how large an output's memory is.
  using nvinfer1::DataType;
  constexpr DataType kTypes[] = {DataType::kFLOAT, DataType::kHALF, DataType::kINT32,
                                 DataType::kUINT8};
  for (int i = 0; i < engine.getNbIOTensors(); ++i) {
    const char* name = engine.getIOTensorName(i);
    const Tensor& tensor = tensors.at(name);
    const nvinfer1::Dims shape = context.getTensorShape(name);
    const bool fits = std::equal(shape.d, shape.d + std::max(shape.nbDims, 0), tensor.shape.begin(),
                                 tensor.shape.end());
    require(fits && engine.getTensorDataType(name) == kTypes[static_cast<int>(tensor.type)],
            std::string("the plan's ") + name + " does not fit the model", EVENTCAP_BAD_MODEL);
  }
}

// A host searches one video a call, so every batch fits a plan's first profile.
class TrtExecutor : public CudaExecutor {
 public:
  TrtExecutor(TrtRunner& runner, int gpu, Type type) : CudaExecutor(gpu), runner_(runner) {
    activations = type;
  }

  Call bind(const std::string& graph, const Tensors& tensors) override {
    // A captured step holds on to its context's shapes and addresses, so it needs one of its own.
    const bool own = graph == "step";
    if (!own && !shared_[graph]) shared_[graph] = new_context(graph);
    return [this, graph, tensors, context = own ? new_context(graph) : shared_[graph], own,
            scratch = Tensor{}, pointed = false]() mutable {
      const OnGpu scope(gpu_);
      if (!pointed) {
        point(*context, tensors);
        give_scratch(*context, own ? scratch : scratch_);
      }
      pointed = own;
      expect(context->enqueueV3(queue()), "run the " + graph + " graph");
    };
  }

 private:
  Context new_context(const std::string& graph) {
    const OnGpu scope(gpu_);
    nvinfer1::ICudaEngine& engine = runner_.engine(graph);
    const Context context(
        engine.createExecutionContext(nvinfer1::ExecutionContextAllocationStrategy::kUSER_MANAGED));
    expect(context != nullptr, "create a context");
    return context;
  }

  // As much as these shapes need: a plan is built for batches that this host never runs.
  void give_scratch(nvinfer1::IExecutionContext& context, Tensor& scratch) {
    const auto bytes = std::max<int64_t>(context.updateDeviceMemorySizeForShapes(), 1);
    if (!scratch.memory || scratch.shape[0] < bytes) {
      wait();  // for the work that uses the smaller one
      scratch = {};
      scratch = empty(Type::kUint8, {bytes});
    }
    context.setDeviceMemoryV2(scratch.data(), scratch.shape[0]);
  }

  TrtRunner& runner_;
  Tensor scratch_{};
  std::map<std::string, Context> shared_;
};

std::unique_ptr<Executor> TrtRunner::new_executor() {
  return std::make_unique<TrtExecutor>(*this, gpu_,
                                       precision_ == "fp16" ? Type::kFloat16 : Type::kFloat32);
}

}  // namespace

std::unique_ptr<Runner> make_trt_runner(const Folder& folder, const std::string& precision) {
  require(precision == "fp32" || precision == "fp16",
          "the trt engine runs fp32 or fp16, not " + precision);
  // Without a driver, a TensorRT runtime can crash the process.
  int gpus = 0;
  const cudaError_t status = cudaGetDeviceCount(&gpus);
  require(status == cudaSuccess && gpus > 0,
          std::string("no usable NVIDIA GPU: ") + cudaGetErrorString(status), EVENTCAP_UNAVAILABLE);
  return std::make_unique<TrtRunner>(folder, precision);
}

}  // namespace ec
