#include "model.h"

#include <pthread.h>

#include <cstdlib>

#include "failure.h"

namespace ec {
namespace {

// ONNX Runtime's releases would otherwise report to Microsoft. Set as the library loads, since
// later the host may have threads that read the environment.
[[maybe_unused]] const int kTelemetryOff = setenv("ORT_DISABLE_TELEMETRY", "1", 0);

// A fork waits while graphs load, since ONNX Runtime then takes locks of the whole process.
std::mutex loading;
[[maybe_unused]] const int kForksWait =
    pthread_atfork([] { loading.lock(); }, [] { loading.unlock(); }, [] { loading.unlock(); });

std::string chosen_precision(const Folder& folder, const std::string& engine,
                             const std::string& given) {
  require(engine == "ort" || engine == "trt", "the engine must be ort or trt, not " + engine);
  if (!given.empty()) return given;
  if (engine == "trt") return folder.lists("trt/fp16/step.plan") ? "fp16" : "fp32";
  return folder.precision == "int8" && !ort_has_int8(folder) ? "fp32" : folder.precision;
}

}  // namespace

#ifndef EC_WITH_TENSORRT
std::unique_ptr<Runner> make_trt_runner(const Folder&, const std::string&) {
  throw Failure(EVENTCAP_UNAVAILABLE,
                "this libeventcap was built without TensorRT; build it with -DTENSORRT_ROOT=...");
}
#endif

Model::Model(const std::string& path, const std::string& engine, const std::string& precision,
             int threads, Effort chosen_effort)
    : folder(path),
      effort(chosen_effort),
      engine_(engine),
      precision_(chosen_precision(folder, engine, precision)),
      threads_(threads),
      pool_(open_pool().release()) {}

Model::~Model() {
  if (pool_.load()->process == getpid()) delete pool_.load();
}

std::unique_ptr<Model::Pool> Model::open_pool() const {
  const std::lock_guard lock(loading);
  auto opened = std::make_unique<Pool>();
  opened->runner = engine_ == "ort" ? make_ort_runner(folder, precision_, threads_)
                                    : make_trt_runner(folder, precision_);
  for (const char* graph : {"isab", "step", "localizer"}) opened->runner->load(graph);
  opened->idle.push_back(borrow(*opened));  // so that whatever an engine lacks shows now
  return opened;
}

Model::Pool& Model::pool() {
  Pool* seen = pool_;
  if (seen->process == getpid()) return *seen;
  require(engine_ == "ort", "CUDA does not survive a fork; load the model only after it",
          EVENTCAP_UNAVAILABLE);
  std::unique_ptr<Pool> opened = open_pool();
  // Another of the child's threads may have been quicker.
  return pool_.compare_exchange_strong(seen, opened.get()) ? *opened.release() : *seen;
}

void Model::load_backbone() {
  require(folder.picture_size, "this model names no backbone, so it takes only features",
          EVENTCAP_BAD_MODEL);
  Runner& runner = *pool().runner;
  const std::lock_guard lock(loading);
  runner.load("backbone");
}

const QueryEncoder* Model::text() {
  if (!QueryEncoder::is_in(folder)) return nullptr;
  Pool& own = pool();
  const std::lock_guard lock(loading);
  if (!own.text) own.text = std::make_unique<QueryEncoder>(folder);
  return own.text.get();
}

std::unique_ptr<ModelRunner> Model::borrow(Pool& pool) const {
  const std::lock_guard lock(pool.mutex);
  if (pool.idle.empty()) {
    pool.idle.reserve(++pool.made);  // so that giving one back cannot fail
    return std::make_unique<ModelRunner>(folder, pool.runner->new_executor());
  }
  std::unique_ptr<ModelRunner> engine = std::move(pool.idle.back());
  pool.idle.pop_back();
  return engine;
}

void Model::GiveBack::operator()(ModelRunner* engine) const noexcept {
  const std::lock_guard lock(pool->mutex);
  pool->idle.emplace_back(engine);
}

}  // namespace ec
