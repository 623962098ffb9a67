// ONNX Runtime on the CPU, with the SIMD kernels.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "encoder.h"
#include "failure.h"
#include "runner.h"
#include "tower.h"

namespace ec {
namespace {

const ec_step_kernels* chosen_kernels() {
  const char* wanted = std::getenv("EVENTCAP_ISA");
  for (int i = 0; const ec_step_kernels* kernels = ec_cpu_kernels(i); ++i) {
    if (!wanted || !*wanted || !std::strcmp(wanted, kernels->name)) return kernels;
  }
  throw Failure(EVENTCAP_UNAVAILABLE, "EVENTCAP_ISA names an instruction set that this CPU lacks");
}

Ort::Value as_value(const Tensor& tensor) {
  constexpr ONNXTensorElementDataType kTypes[] = {
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8};
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(host, tensor.data(), tensor.bytes(), tensor.shape.data(),
                                  tensor.shape.size(), kTypes[static_cast<int>(tensor.type)]);
}

Owned<ec_decoder> open_decoder(const Folder& folder, const ec_step_kernels* kernels, bool int8,
                               int threads) {
  std::vector<std::vector<float>> tensors;
  const auto read = [&, weights = folder.weights()](const std::string& name,
                                                    const std::vector<uint64_t>& shape) {
    return tensors.emplace_back(weights("captioner." + name, shape)).data();
  };
  const uint64_t width = folder.sizes.width, words = folder.sizes.vocabulary;
  const auto lstm = [&](const std::string& name, uint64_t inputs) {
    return ec_lstm_weights{read(name + ".weight_ih", {4 * width, inputs}),
                           read(name + ".weight_hh", {4 * width, width}),
                           read(name + ".bias_ih", {4 * width}),
                           read(name + ".bias_hh", {4 * width})};
  };
  const bool head = folder.sizes.copy_concepts;
  const ec_decoder_args args{folder.sizes.width,
                             folder.sizes.vocabulary,
                             int8,
                             threads,
                             read("embed.weight", {words, width}),
                             read("attention.query.weight", {width, width}),
                             read("output.weight", {words, width}),
                             read("output.bias", {words}),
                             lstm("lstm1", width),
                             lstm("lstm2", 2 * width),
                             head ? read("evidence.weight", {words, width}) : nullptr,
                             head ? read("evidence.bias", {words}) : nullptr,
                             head ? read("evidence_penalty", {1}) : nullptr};
  return own(ec_decoder_close, ec_decoder_open, kernels, &args);
}

Owned<ec_encoder> open_encoder(const Folder& folder, const ec_step_kernels* kernels, int threads) {
  std::vector<std::vector<float>> tensors;
  const auto read = [&, weights = folder.weights()](const std::string& name,
                                                    const std::vector<uint64_t>& shape) {
    return tensors.emplace_back(weights(name, shape)).data();
  };
  const auto layer = [&](const std::string& name, const std::vector<uint64_t>& shape) {
    return ec_layer{read(name + ".weight", shape), read(name + ".bias", {shape[0]})};
  };
  const Sizes& sizes = folder.sizes;
  const uint64_t features = sizes.features, width = sizes.width, concepts = sizes.concepts,
                 words = sizes.vocabulary;
  const auto square = [&](const std::string& name) { return layer(name, {width, width}); };
  const auto mab = [&](const std::string& name) {
    return ec_mab_weights{square(name + "query"),
                          square(name + "key"),
                          square(name + "value"),
                          square(name + "merge"),
                          square(name + "ffn.0"),
                          square(name + "ffn.2"),
                          layer(name + "attention_norm", {width}),
                          layer(name + "ffn_norm", {width})};
  };
  const ec_encoder_args args{sizes.features,
                             sizes.width,
                             sizes.concepts,
                             sizes.inducing,
                             sizes.vocabulary,
                             threads,
                             layer("project", {width, features}),
                             layer("concepts.hidden", {width, features}),
                             square("concepts.embed"),
                             layer("concepts.classify", {concepts, width}),
                             square("captioner.attention.key"),
                             square("localizer.hidden"),
                             square("localizer.embed"),
                             mab("isab.gather."),
                             mab("isab.spread."),
                             read("feature_mean", {features}),
                             read("captioner.attention.weight", {width}),
                             read("captioner.embed.weight", {words, width}),
                             read("localizer.importance.weight", {1, width}),
                             read("localizer.scale", {1}),
                             read("localizer.bias", {1})};
  return own(ec_encoder_close, ec_encoder_open, kernels, &args);
}

Call bind_encoder(ec_encoder* encoder, const std::string& graph, const Tensors& tensors) {
  const auto floats = [&](const char* name) { return tensors.at(name).data<float>(); };
  const auto size = [&](const char* name, int axis) {
    return static_cast<int>(tensors.at(name).shape[axis]);
  };
  const int videos = size("concept_frames", 0), frames = size("concept_frames", 1);
  const int* lengths = tensors.at("lengths").data<int>();
  if (graph == "isab") {
    const ec_isab_args args{
        videos,           frames,         floats("features"),       lengths,
        floats("values"), floats("keys"), floats("concept_frames"), floats("unit"),
        floats("weight")};
    return [=] { checked(ec_encoder_isab(encoder, &args), "isab"); };
  }
  const ec_localizer_args args{videos,
                               frames,
                               size("tokens", 1),
                               size("tokens", 2),
                               floats("concept_frames"),
                               lengths,
                               tensors.at("tokens").data<int>(),
                               floats("word_weights"),
                               floats("frame_weights")};
  return [=] { checked(ec_encoder_localizer(encoder, &args), "localizer"); };
}

class OrtRunner : public Runner {
 public:
  OrtRunner(const Folder& folder, std::string precision, int threads)
      : folder_(folder), precision_(std::move(precision)), threads_(threads) {}

  void load(const std::string& graph) override {
    encoder(graph);  // its graphs are loaded too, so that a damaged one is refused on every CPU
    if (!(graph == "step" && decoder()) && !tower(graph)) session(graph);
  }
  std::unique_ptr<Executor> new_executor() override;

  // Null where the step graph runs instead.
  ec_decoder* decoder() {
    const std::lock_guard lock(mutex_);
    if (!decoder_ && ec_decoder_exists(kernels)) {
      // It needs no bundled step, but a damaged folder is refused on every CPU alike.
      if (folder_.lists(precision_ + "/step.onnx")) file_of("step");
      decoder_ = open_decoder(folder_, kernels, precision_ == "int8", threads_);
    }
    return decoder_.get();
  }

  // Null where the graph runs in a session instead.
  ec_encoder* encoder(const std::string& graph) {
    if (precision_ != "int8" || (graph != "isab" && graph != "localizer")) return nullptr;
    const std::lock_guard lock(mutex_);
    if (!encoder_ && ec_decoder_exists(kernels))
      encoder_ = open_encoder(folder_, kernels, threads_);
    return encoder_.get();
  }

  // Likewise.
  ec_tower* tower(const std::string& graph) {
    if (precision_ != "int8" || (graph != "backbone" && graph != "text")) return nullptr;
    const std::lock_guard lock(mutex_);
    if (!towers_.count(graph)) {
      ec_tower* opened = nullptr;
      char why[512] = "";
      const int refused =
          ec_tower_open(kernels, file_of(graph).c_str(), threads_, &opened, why, sizeof why);
      require(!checked(refused, "tower"), why, EVENTCAP_BAD_MODEL);
      towers_.emplace(graph, Owned<ec_tower>(opened, ec_tower_close));
    }
    return towers_.at(graph).get();
  }

  const ec_step_kernels* const kernels = chosen_kernels();

  Ort::Session& session(const std::string& graph) {
    const std::lock_guard lock(mutex_);
    if (const auto found = sessions_.find(graph); found != sessions_.end()) return found->second;
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads_).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    // Each session has its own threads. Left spinning, they would take the cores from the next's.
    options.AddConfigEntry("session.force_spinning_stop", "1");
    const std::filesystem::path path = file_of(graph);
    try {
      return sessions_.try_emplace(graph, environment_, path.c_str(), options).first->second;
    } catch (const Ort::Exception& error) {
      throw Failure(EVENTCAP_BAD_MODEL, path.string() + ": " + error.what());
    }
  }

 private:
  std::filesystem::path file_of(const std::string& graph) const {
    const bool derived =
        graph == "backbone" || graph == "text" || (graph == "step" && precision_ != "fp32");
    if (!derived) return folder_.verified(graph + ".onnx");
    const std::string stem = precision_ + "/" + graph;
    folder_.require_listed(stem + ".onnx", "--self-contained --precision " + precision_);
    if (folder_.lists(stem + ".weights")) folder_.verified(stem + ".weights");
    return folder_.verified(stem + ".onnx");
  }

  const Folder& folder_;
  const std::string precision_;
  const int threads_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "eventcap"};
  std::mutex mutex_;
  std::map<std::string, Ort::Session> sessions_;
  Owned<ec_decoder> decoder_{nullptr, ec_decoder_close};
  Owned<ec_encoder> encoder_{nullptr, ec_encoder_close};
  std::map<std::string, Owned<ec_tower>> towers_;
};

class OrtExecutor : public Executor {
 public:
  explicit OrtExecutor(OrtRunner& runner) : runner_(runner) {
    kernels = runner.kernels;
    decoder = runner.decoder();
    options_.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  }

  void zero(const Tensor& tensor) override { std::memset(tensor.data(), 0, tensor.bytes()); }

  Call bind(const std::string& graph, const Tensors& tensors) override {
    if (ec_encoder* encoder = runner_.encoder(graph)) return bind_encoder(encoder, graph, tensors);
    if (ec_tower* tower = runner_.tower(graph)) {
      return [tower, inputs = tensors.at(graph == "text" ? "tokens" : "pixels"),
              features = tensors.at("features")] {
        checked(ec_tower_embed(tower, inputs.data<uint8_t>(), static_cast<int>(inputs.shape[0]),
                               static_cast<int>(inputs.cut(0, 1).bytes()), features.data<float>(),
                               static_cast<int>(features.shape[1])),
                "tower");
      };
    }
    Ort::Session& session = runner_.session(graph);
    const auto binding = std::make_shared<Ort::IoBinding>(session);
    for (const std::string& name : session.GetInputNames())
      binding->BindInput(name.c_str(), as_value(tensors.at(name)));
    for (const std::string& name : session.GetOutputNames())
      binding->BindOutput(name.c_str(), as_value(tensors.at(name)));
    return [this, &session, binding] { session.Run(options_, *binding); };
  }

 private:
  std::shared_ptr<void> allocate(size_t bytes) override {
    constexpr std::align_val_t kCacheLine{64};
    return {operator new(bytes, kCacheLine),
            [](void* memory) { operator delete(memory, kCacheLine); }};
  }
  void copy_in(void* target, const void* source, size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  void copy_out(void* target, const void* source, size_t bytes) override {
    std::memcpy(target, source, bytes);
  }

  OrtRunner& runner_;
  Ort::RunOptions options_;
};

std::unique_ptr<Executor> OrtRunner::new_executor() { return std::make_unique<OrtExecutor>(*this); }

}  // namespace

bool ort_has_int8(const Folder& folder) {
  return ec_decoder_exists(chosen_kernels()) || folder.lists("int8/step.onnx");
}

std::unique_ptr<Runner> make_ort_runner(const Folder& folder, const std::string& precision,
                                        int threads) {
  require(precision == "fp32" || precision == "int8",
          "the ort engine runs fp32 or int8, not " + precision);
  // Asking an older one for this API would make it print.
  int major = 0, minor = 0;
  std::sscanf(OrtGetApiBase()->GetVersionString(), "%d.%d", &major, &minor);
  const bool too_old = major == 1 && minor < ORT_API_VERSION;
  const OrtApi* api = too_old ? nullptr : OrtGetApiBase()->GetApi(ORT_API_VERSION);
  require(api, "this ONNX Runtime is older than the headers that eventcap was built with",
          EVENTCAP_UNAVAILABLE);
  static std::once_flag once;
  std::call_once(once, [api] { Ort::InitApi(api); });
  return std::make_unique<OrtRunner>(folder, precision, threads);
}

}  // namespace ec
