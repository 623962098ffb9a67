#include "model_runner.h"

namespace ec {
namespace {

int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

}  // namespace

ModelRunner::ModelRunner(const Folder& model, std::unique_ptr<Executor> executor)
    : folder(model), executor_(std::move(executor)) {
  const Sizes& sizes = folder.sizes;
  const int most = round_up(sizes.max_frames, EC_PAD_TO);
  for (const char* name : {"features", "unit"})
    frames_[name] = executor_->empty(Type::kFloat32, {1, most, sizes.features});
  for (const char* name : {"values", "keys", "concept_frames"})
    frames_[name] = executor_->empty(executor_->activations, {1, most, sizes.width});
  frames_["weight"] = executor_->empty(executor_->activations, {sizes.width});
  frames_["lengths"] = executor_->empty(Type::kInt32, {1});
  localizer_["tokens"] = executor_->empty(Type::kInt32, {1, EC_MAX_SENTENCES, sizes.max_words});
  localizer_["word_weights"] =
      executor_->empty(Type::kFloat32, {1, EC_MAX_SENTENCES, sizes.max_words});
  localizer_["frame_weights"] = executor_->empty(Type::kFloat32, {1, EC_MAX_SENTENCES, most});
  if (folder.picture_size) {
    backbone_["pixels"] =
        executor_->empty(Type::kUint8, {1, folder.picture_size, folder.picture_size, 3});
    backbone_["features"] = executor_->empty(Type::kFloat32, {1, sizes.features});
  }
}

std::vector<float> ModelRunner::embed(const std::vector<uint8_t>& pixels) {
  executor_->write(backbone_.at("pixels"), pixels);
  executor_->bind("backbone", backbone_)();
  return executor_->read<float>(backbone_.at("features"));
}

std::vector<float> ModelRunner::embed_text(const std::vector<int>& tokens) {
  if (text_.empty()) {
    text_ = {{"tokens", executor_->empty(Type::kInt32, {1, EC_TEXT_TOKENS})},
             {"features", executor_->empty(Type::kFloat32, {1, folder.sizes.features})}};
  }
  executor_->write(text_.at("tokens"), tokens);
  executor_->bind("text", text_)();
  return executor_->read<float>(text_.at("features"));
}

Tensors ModelRunner::padded_frames() const {
  Tensors padded = frames_;
  for (auto& [name, tensor] : padded) {
    if (tensor.shape.size() == 3) tensor.shape[1] = round_up(frames_count_, EC_PAD_TO);
  }
  return padded;
}

void ModelRunner::encode(const std::vector<float>& features) {
  frames_count_ = static_cast<int>(features.size() / folder.sizes.features);
  curves_.clear();
  const Tensors tensors = padded_frames();
  executor_->zero(tensors.at("features"));
  executor_->write(tensors.at("features"), features);
  executor_->write(tensors.at("lengths"), std::vector<int>{frames_count_});
  executor_->bind("isab", tensors)();
  unit_ = executor_->fetch<float>(frames_["unit"].cut(1, frames_count_));
}

std::vector<float> ModelRunner::unit_features() {
  executor_->wait_for_fetches();
  return *unit_;
}

std::vector<Caption> ModelRunner::caption(const std::vector<ec_span>& spans, int beams,
                                          const Call& poll, bool to_localize) {
  if (!search_ || search_->beams != beams) search_.emplace(*executor_, folder, frames_, beams);
  if (!to_localize || !executor_->is_async) return (*search_)(spans, poll, nullptr);
  std::vector<std::pair<Fetched<float>, int>> parts;
  const auto captions = (*search_)(spans, poll, [&](const Tensor& tokens, int count) {
    parts.emplace_back(start_localizer(tokens), count);
  });
  auto caption = captions.begin();
  for (const auto& [curves, count] : parts) {
    for (int row = 0; row < count; ++row) store_curve(caption++->words, *curves, row);
  }
  return captions;
}

Fetched<float> ModelRunner::start_localizer(const Tensor& tokens) {
  Tensors tensors = padded_frames();
  for (const auto& [name, tensor] : localizer_) (tensors[name] = tensor).shape = tokens.shape;
  tensors["tokens"] = tokens;
  tensors["frame_weights"].shape[2] = round_up(frames_count_, EC_PAD_TO);
  executor_->bind("localizer", tensors)();
  return executor_->fetch<float>(tensors["frame_weights"]);
}

void ModelRunner::store_curve(const Words& sentence, const std::vector<float>& curves, int row) {
  const auto curve = curves.begin() + row * round_up(frames_count_, EC_PAD_TO);
  curves_[sentence].assign(curve, curve + frames_count_);
}

void ModelRunner::run_localizer(const std::vector<Words>& sentences) {
  const int max_words = folder.sizes.max_words;
  int length = executor_->fixed_shapes ? max_words : 1;
  for (const Words& words : sentences) length = std::clamp<int>(words.size(), length, max_words);
  for (size_t first = 0; first < sentences.size(); first += EC_MAX_SENTENCES) {
    const int count =
                  static_cast<int>(std::min<size_t>(sentences.size() - first, EC_MAX_SENTENCES)),
              rows = round_up(count, 2);
    std::vector<int> tokens(rows * length, EC_PAD);
    for (int row = 0; row < rows; ++row) {
      const Words words = row < count ? sentences[first + row] : Words{EC_UNKNOWN};
      std::copy_n(words.begin(), std::min<size_t>(words.size(), length),
                  tokens.begin() + row * length);
    }
    const Tensor sent{localizer_["tokens"].memory, Type::kInt32, {1, rows, length}};
    executor_->write(sent, tokens);
    const Fetched<float> curves = start_localizer(sent);
    executor_->wait();
    for (int row = 0; row < count; ++row) store_curve(sentences[first + row], *curves, row);
  }
}

std::vector<float> ModelRunner::localize(const std::vector<Words>& sentences) {
  std::vector<Words> unknown;
  for (const Words& words : sentences) {
    if (!curves_.count(words)) unknown.push_back(words);
  }
  run_localizer(unknown);
  std::vector<float> curves;
  for (const Words& words : sentences)
    curves.insert(curves.end(), curves_.at(words).begin(), curves_.at(words).end());
  return curves;
}

}  // namespace ec
