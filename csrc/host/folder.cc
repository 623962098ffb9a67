#include "folder.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "failure.h"

namespace ec {
namespace {

using nlohmann::json;
constexpr int kFormat = 5, kLarge = EC_LARGEST_SETTING;

void expect(bool holds, const std::string& message) { require(holds, message, EVENTCAP_BAD_MODEL); }

std::ifstream open(const std::filesystem::path& path) {
  std::error_code ignored;
  expect(std::filesystem::is_regular_file(path, ignored), path.string() + ": no such file");
  std::ifstream file(path, std::ios::binary);
  expect(file.good(), path.string() + ": cannot open it");
  return file;
}

std::string sha256(const std::filesystem::path& path) {
  std::ifstream file = open(path);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  bool working = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr);
  std::vector<char> block(1 << 18);
  while (working && file.read(block.data(), block.size()).gcount()) {
    working = EVP_DigestUpdate(context.get(), block.data(), file.gcount());
  }
  unsigned char digest[32];
  require(working && EVP_DigestFinal_ex(context.get(), digest, nullptr),
          "OpenSSL cannot compute SHA-256", EVENTCAP_FAILED);
  std::string hex;
  for (const unsigned char byte : digest)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

double number(const json& object, const char* name, double least, double most) {
  const json& value = object.at(name);
  if (!value.is_number() || !(least <= value.get<double>() && value.get<double>() <= most)) {
    throw std::invalid_argument(std::string(name) + " is not a number in its range");
  }
  return value;
}

int whole(const json& object, const char* name, int least, int most) {
  if (!object.at(name).is_number_integer())
    throw std::invalid_argument(std::string(name) + " is not a whole number");
  return static_cast<int>(number(object, name, least, most));
}

// Refuses files that lead outside `folder`, and graphs that read others or could run code. `files`
// is by name, as a manifest lists them.
void require_confined(const std::filesystem::path& folder,
                      const std::map<std::string, std::string>& files) {
  std::vector<const char*> names;
  for (const auto& [name, hash] : files) {
    require(name.find('\0') == name.npos, folder.string() + ": a file's name holds a NUL",
            EVENTCAP_BAD_MODEL);
    names.push_back(name.c_str());
  }
  char why[512];
  if (checked(ec_confine_folder(folder.c_str(), names.data(), static_cast<int>(names.size()), why,
                                sizeof why),
              "confine_folder")) {
    throw Failure(EVENTCAP_BAD_MODEL, folder.string() + ": " + why);
  }
}

// A safetensors file is the length of a JSON header, that header, and the raw tensors.
json safetensors_header(std::ifstream& file) {
  uint64_t length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  std::string header(std::min<uint64_t>(length, 1 << 24), ' ');
  file.read(header.data(), header.size());
  return json::parse(header);
}

// Before format 5 no model had the evidence head, and its sizes did not say so.
json with_defaults(json sizes) {
  sizes.emplace("copy_concepts", false);
  return sizes;
}

// Exact. Not every compiler has _Float16.
float from_fp16(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffu;
  const uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
  float value;
  std::memcpy(&value, &bits, sizeof value);
  if (magnitude < 0x400) value = static_cast<float>(magnitude) * 0x1p-24f;  // subnormal
  return half & 0x8000 ? -value : value;
}

}  // namespace

Folder::Folder(std::filesystem::path path) : path_(std::filesystem::absolute(path)) {
  try {
    read_manifest();
    read_vocabulary();
  } catch (const json::exception& error) {
    expect(false, (path_ / "manifest.json").string() + " is damaged: " + error.what());
  } catch (const std::invalid_argument& error) {
    expect(false, (path_ / "manifest.json").string() + ": " + error.what());
  }
}

void Folder::read_manifest() {
  require_confined(path_, {{"manifest.json", ""}});
  const json manifest = json::parse(open(path_ / "manifest.json"));
  if (manifest.value("kind", "ec-sl") != "ec-sl")
    throw std::invalid_argument("this library runs only models of the kind ec-sl");
  if (whole(manifest, "format", 1, kLarge) > kFormat)
    throw std::invalid_argument("its format is newer than this library; upgrade");
  manifest.at("files").get_to(hashes_);
  require_confined(path_, hashes_);

  // Buffers are allocated from these sizes, so they must be the weights' own.
  const json stated = with_defaults(manifest.at("sizes"));
  const json &tuning = manifest.at("tuning"), &backbone = manifest.at("backbone");
  std::ifstream file = open(verified("weights.safetensors"));
  const std::string stored = safetensors_header(file).at("__metadata__").at("sizes");
  if (stated != with_defaults(json::parse(stored)))
    throw std::invalid_argument("its sizes are not those of the weights");
  sizes = {whole(stated, "features", 1, kLarge),
           whole(stated, "vocabulary", EC_FIRST_WORD + 1, kLarge),
           whole(stated, "width", 8, kLarge),
           whole(stated, "concepts", 1, kLarge),
           whole(stated, "inducing", 1, kLarge),
           whole(stated, "max_frames", 1, kLarge),
           whole(stated, "max_words", 1, EC_MAX_WORDS),
           stated.at("copy_concepts").get<bool>()};
  beam_rules = {whole(tuning, "min_words", 1, sizes.max_words),
                whole(tuning, "no_repeat", 0, kLarge), number(tuning, "length_penalty", 0, kLarge)};
  search.window = sizes.max_frames, search.width = sizes.features;
  search.fps = fps = number(manifest, "fps", 1e-9, 1000);
  search.change_penalty = number(tuning, "change_penalty", 0, kLarge);
  search.event_penalty = number(tuning, "event_penalty", 0, kLarge);
  search.feature_weight = number(tuning, "feature_weight", 0, kLarge);
  precision = manifest.at("precision");
  if (const json weights = manifest.value("calibration", json()); !weights.is_null()) {
    search.calibrated = true;
    double* weight = search.calibration;
    for (const char* name : {"bias", "words", "fit"})
      *weight++ = number(weights, name, -kLarge, kLarge);
  }
  if (backbone.is_null()) return;
  if (backbone.at("preprocessing") != "bicubic-squash")
    throw std::invalid_argument("its preprocessing is unknown");
  picture_size = whole(backbone, "size", 1, 4096);
}

void Folder::read_vocabulary() {
  json::parse(open(verified("vocabulary.json"))).at("words").get_to(words_);
  if (words_.size() + EC_FIRST_WORD != static_cast<size_t>(sizes.vocabulary))
    throw std::invalid_argument("its sizes are not those of the vocabulary");
  int id = EC_FIRST_WORD;
  for (const std::string& word : words_) ids_[word] = id++;
}

std::filesystem::path Folder::verified(const std::string& name) const {
  const std::filesystem::path file = path_ / name;
  expect(lists(name), file.string() + ": the manifest does not list it");
  expect(sha256(file) == hashes_.at(name),
         file.string() + ": it is damaged, or from another model (its hash does not match)");
  return file;
}

void Folder::require_listed(const std::string& name, const std::string& flags) const {
  expect(lists(name), path_.string() + " has no " + name + "; export the model with " + flags);
}

Folder::ReadTensor Folder::weights() const {
  const std::filesystem::path path = verified("weights.safetensors");
  const auto file = std::make_shared<std::ifstream>(open(path));
  const json header = safetensors_header(*file);
  return [=, start = file->tellg()](const std::string& key, const std::vector<uint64_t>& shape) {
    const std::string refusal = path.string() + ": " + key + " does not fit the model";
    const uint64_t count = shape[0] * (shape.size() > 1 ? shape[1] : 1);
    bool half = false;
    try {
      const json& entry = header.at(key);
      half = entry.at("dtype") == "F16";
      expect((half || entry.at("dtype") == "F32") && entry.at("shape") == json(shape) &&
                 count * (half ? 2 : 4) < std::filesystem::file_size(path),
             refusal);
      file->seekg(start + entry.at("data_offsets").at(0).get<std::streamoff>());
    } catch (const json::exception&) {
      expect(false, refusal);
    }
    std::vector<float> values(count);
    std::vector<uint16_t> halves(half ? count : 0);
    void* target = half ? static_cast<void*>(halves.data()) : values.data();
    expect(file->read(static_cast<char*>(target), count * (half ? 2 : 4)).good(), refusal);
    std::transform(halves.begin(), halves.end(), values.begin(), from_fp16);
    return values;
  };
}

Words Folder::encode(const std::string& sentence) const {
  require(sentence.size() < 1 << 20, "the sentence is too long");
  std::string split(sentence.size(), ' ');
  split.resize(
      checked(ec_split_words(sentence.data(), static_cast<int>(sentence.size()), split.data()),
              "split_words"));
  std::istringstream stream(split);
  Words known;
  for (std::string word; std::getline(stream, word, ' ');) {
    if (const auto found = ids_.find(word); found != ids_.end()) known.push_back(found->second);
  }
  return known;
}

std::string Folder::decode(const Words& words) const {
  std::string sentence;
  for (const int id : words)
    sentence += (sentence.empty() ? "" : " ") + words_.at(id - EC_FIRST_WORD);
  return sentence;
}

}  // namespace ec
