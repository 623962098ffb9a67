#include "step_weights.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "failure.h"

namespace ec {

// A safetensors file is the length of a JSON header, that header, and the raw tensors.
StepWeights::StepWeights(const Folder& folder) {
  using nlohmann::json;
  const std::filesystem::path path = folder.verified("weights.safetensors");
  std::ifstream file(path, std::ios::binary);
  uint64_t length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  std::string text(std::min<uint64_t>(length, 1 << 24), ' ');
  file.read(text.data(), text.size());
  const json header = json::parse(text, nullptr, false);

  const auto read = [&](const std::string& name, const std::vector<uint64_t>& shape) {
    const std::string key = "captioner." + name;
    const std::string refusal = path.string() + ": " + key + " does not fit the model";
    const uint64_t count = shape[0] * (shape.size() > 1 ? shape[1] : 1);
    try {
      const json& entry = header.at(key);
      require(entry.at("dtype") == "F32" && entry.at("shape") == json(shape) &&
                  count * sizeof(float) < std::filesystem::file_size(path),
              refusal, EVENTCAP_BAD_MODEL);
      file.seekg(sizeof length + length + entry.at("data_offsets").at(0).get<uint64_t>());
    } catch (const json::exception&) {
      throw Failure(EVENTCAP_BAD_MODEL, refusal);
    }
    float* values = tensors_.emplace_back(count).data();
    file.read(reinterpret_cast<char*>(values), count * sizeof(float));
    require(file.good(), refusal, EVENTCAP_BAD_MODEL);
    return values;
  };
  const uint64_t width = args.width = folder.sizes.width;
  const uint64_t words = args.vocabulary = folder.sizes.vocabulary;
  const auto lstm = [&](const std::string& name, uint64_t inputs) {
    return ec_lstm_weights{read(name + ".weight_ih", {4 * width, inputs}),
                           read(name + ".weight_hh", {4 * width, width}),
                           read(name + ".bias_ih", {4 * width}),
                           read(name + ".bias_hh", {4 * width})};
  };
  args.embed = read("embed.weight", {words, width});
  args.query = read("attention.query.weight", {width, width});
  args.output_weight = read("output.weight", {words, width});
  args.output_bias = read("output.bias", {words});
  args.lstm1 = lstm("lstm1", width);
  args.lstm2 = lstm("lstm2", 2 * width);
}

}  // namespace ec
