// The file is little-endian, and holds in order:
//
//   int32    version, width, concepts, sentences, empty scenes
//   float32  the mean frame, the mean sentence and the phrases' shift, each (width)
//   float32  the empty scenes' embeddings
//   float32  the parts' network and the sentences', each its hidden and then its output weights
//   Concept  (concepts)
//   float32  the sentences' scales
//   int8     the probes (concepts, width) and the sentences (sentences, width)
//   text     a line for each term: its concept as a noun and as a verb, and the term
#include "lexicon.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <string_view>

#include "../guard.h"

namespace ec {
namespace {

void require(bool holds) {
  if (!holds) throw BadModel("not a lexicon");
}

bool is_usable(float value) { return std::fabs(value) < 1e6f; }

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : left(bytes) {}

  template <class T>
  std::vector<T> take(size_t count) {
    require(count && count <= left.size() / sizeof(T));
    std::vector<T> values(count);
    std::memcpy(values.data(), left.data(), count * sizeof(T));
    left.remove_prefix(count * sizeof(T));
    if constexpr (std::is_same_v<T, float>)
      require(std::all_of(values.begin(), values.end(), is_usable));
    return values;
  }

  Network network(size_t inputs, size_t outputs) {
    return {take<float>(EC_HIDDEN_UNITS * (inputs + 1)),
            take<float>(outputs * (inputs + EC_HIDDEN_UNITS + 1))};
  }

  // A number from -1 to below `stop`, and the space after it.
  int id(int stop) {
    int value = stop;
    const char* end = std::from_chars(left.data(), left.data() + left.size(), value).ptr;
    left.remove_prefix(end - left.data());
    require(-1 <= value && value < stop && !left.empty());
    left.remove_prefix(1);
    return value;
  }

  std::string_view left;
};

std::vector<float> affine(const std::vector<float>& weights, const std::vector<float>& inputs) {
  std::vector<float> outputs;
  for (auto row = weights.begin(); row != weights.end(); row += inputs.size() + 1)
    outputs.push_back(std::inner_product(inputs.begin(), inputs.end(), row, row[inputs.size()]));
  return outputs;
}

std::vector<float> widened(const int8_t* row, int width, float scale) {
  std::vector<float> values(row, row + width);
  for (float& each : values) each *= scale;
  return values;
}

}  // namespace

std::vector<float> Network::operator()(std::vector<float> inputs) const {
  for (const float each : affine(hidden, inputs)) inputs.push_back(std::tanh(each));
  return affine(output, inputs);
}

Lexicon::Lexicon(const char* bytes, size_t size, int features) : width(features) {
  if (!size) return;
  Cursor file({bytes, size});
  const std::vector<int32_t> header = file.take<int32_t>(5);
  const int count = header[2], sentences = header[3];
  require(header[0] == EC_LEXICON_VERSION && header[1] == width && count > 0 && sentences > 0);
  for (auto* row : {&mean_frame, &mean_sentence, &phrase_shift}) *row = file.take<float>(width);
  for (int at = 0; at < header[4]; ++at) empty_scenes.push_back(file.take<float>(width));
  part_network = file.network(kPartInputs, kPartOutputs);
  sentence_network = file.network(kSentenceInputs, kSentenceOutputs);
  concepts = file.take<Concept>(count);
  for (const Concept& each : concepts) {
    require(is_usable(each.scale) && is_usable(each.offset) &&
            std::all_of(each.traits.begin(), each.traits.end(), is_usable));
    for (const int rival : each.rivals) require(0 <= rival && rival < count);
  }
  sentence_scales_ = file.take<float>(sentences);
  probes_ = file.take<int8_t>(static_cast<size_t>(count) * width);
  sentences_ = file.take<int8_t>(static_cast<size_t>(sentences) * width);
  while (!file.left.empty()) {
    const Term term{file.id(count), file.id(count)};
    const size_t end = file.left.find('\n');
    require(end != std::string_view::npos);
    terms_.emplace(file.left.substr(0, end), term);
    file.left.remove_prefix(end + 1);
  }
}

std::vector<float> Lexicon::probe(int concept_id) const {
  return widened(&probes_[static_cast<size_t>(concept_id) * width], width,
                 concepts[concept_id].scale);
}

std::vector<std::vector<float>> Lexicon::nearest_sentences(
    const std::vector<float>& centred) const {
  std::vector<std::pair<float, size_t>> ranked;
  for (size_t at = 0; at < sentence_scales_.size(); ++at) {
    const int8_t* row = &sentences_[at * width];
    const float squares = std::inner_product(row, row + width, row, 1.0f);
    const float product = std::inner_product(row, row + width, centred.begin(), 0.0f);
    ranked.emplace_back(std::isfinite(product) ? -product / std::sqrt(squares) : 0, at);
  }
  std::sort(ranked.begin(), ranked.end());
  ranked.resize(std::min<size_t>(ranked.size(), EC_SENTENCE_RIVALS));
  std::vector<std::vector<float>> nearest;
  for (const auto& [ignored, at] : ranked)
    nearest.push_back(widened(&sentences_[at * width], width, sentence_scales_[at]));
  return nearest;
}

}  // namespace ec

int ec_lexicon_new(const char* bytes, long size, int width, ec_lexicon** lexicon) {
  if (size < 0 || width < 1) return EC_BAD_ARGUMENT;
  return ec::guarded([&]() -> int {
    try {
      return *lexicon = new ec_lexicon(bytes, size, width), EC_OK;
    } catch (const ec::BadModel&) {
      return 1;
    }
  });
}

void ec_lexicon_free(ec_lexicon* lexicon) { delete lexicon; }
