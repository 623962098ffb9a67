#include "text.h"

#include <fstream>
#include <nlohmann/json.hpp>

#ifdef EC_WITH_SENTENCEPIECE
#include <locale.h>
#include <sentencepiece_processor.h>
#include <wchar.h>
#include <wctype.h>
#endif

namespace ec {
namespace {

constexpr char kTokenizer[] = "text/spiece.model", kSettings[] = "text/settings.json";
constexpr char kLexicon[] = "text/lexicon.bin";

Owned<ec_lexicon> lexicon_of(const Folder& folder) {
  std::string bytes;
  if (folder.lists(kLexicon)) {
    std::ifstream file(folder.verified(kLexicon), std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
  }
  auto lexicon = own(ec_lexicon_free, ec_lexicon_new, bytes.data(), static_cast<long>(bytes.size()),
                     folder.sizes.features);
  require(lexicon.get(), std::string(kLexicon) + ": it is damaged, too new, or of another backbone",
          EVENTCAP_BAD_MODEL);
  return lexicon;
}

}  // namespace

#ifdef EC_WITH_SENTENCEPIECE
struct QueryEncoder::Pieces {
  explicit Pieces(const std::filesystem::path& file) {
    require(model.Load(file.string()).ok(), file.string() + ": not a SentencePiece model",
            EVENTCAP_BAD_MODEL);
    require(utf8.get(), "this system has no C.UTF-8 locale", EVENTCAP_UNAVAILABLE);
  }

  // In lower case, without ASCII's punctuation, and with one space between words.
  std::string plain(const std::string& sentence) const {
    std::wstring wide(sentence.size(), L'\0');
    std::string result(4 * sentence.size() + 1, '\0');
    const locale_t before = uselocale(utf8.get());  // for this thread, and nothing below throws
    const size_t length = std::mbstowcs(wide.data(), sentence.c_str(), wide.size());
    size_t kept = 0;
    for (size_t at = 0; length != static_cast<size_t>(-1) && at < length; ++at) {
      const wchar_t each = wide[at];
      if (each < 128 && iswpunct(each)) continue;
      if (!iswspace(each) || (kept && wide[kept - 1] != L' '))
        wide[kept++] = iswspace(each) ? L' ' : towlower(each);
    }
    wide.resize(kept - (kept && wide[kept - 1] == L' '));
    const size_t bytes = std::wcstombs(result.data(), wide.c_str(), result.size());
    uselocale(before);
    require(length != static_cast<size_t>(-1) && bytes < result.size(),
            "the sentence is not UTF-8");
    return result.substr(0, bytes);
  }

  std::vector<int> tokens(const std::string& sentence, bool* readable) const {
    std::vector<int> ids = model.EncodeAsIds(plain(sentence)), known = ids;
    known.erase(std::remove(known.begin(), known.end(), model.unk_id()), known.end());
    *readable = model.DecodeIds(known).find_first_not_of(' ') != std::string::npos;
    ids.resize(EC_TEXT_TOKENS - 1, model.eos_id());
    ids.push_back(model.eos_id());
    return ids;
  }

  sentencepiece::SentencePieceProcessor model;
  const std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> utf8{
      newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr), [](locale_t each) { freelocale(each); }};
};
#else
struct QueryEncoder::Pieces {
  explicit Pieces(const std::filesystem::path&) {
    throw Failure(EVENTCAP_UNAVAILABLE,
                  "this libeventcap was built without SentencePiece, which the model's text tower "
                  "needs; install that and build again, or export with --no-text");
  }
  std::vector<int> tokens(const std::string&, bool*) const { return {}; }
};
#endif

bool QueryEncoder::is_in(const Folder& folder) { return folder.lists(kTokenizer); }

QueryEncoder::QueryEncoder(const Folder& folder)
    : pieces_(std::make_unique<Pieces>(folder.verified(kTokenizer))),
      width_(folder.sizes.features),
      lexicon_(lexicon_of(folder)) {
  const std::filesystem::path file = folder.verified(kSettings);
  bool fits = false;
  try {
    const auto settings = nlohmann::json::parse(std::ifstream(file));
    settings.at("rest").get_to(rest_);
    settings.at("trust").get_to(localizer_weights_);
    for (const std::vector<float> row : settings.at("typical"))
      statistics_.insert(statistics_.end(), row.begin(), row.end());
    fits = settings.at("format") == 1 &&
           statistics_.size() == settings.at("typical").size() * folder.sizes.features &&
           localizer_weights_.size() == static_cast<size_t>(folder.sizes.vocabulary);
  } catch (const nlohmann::json::exception&) {
  }
  require(fits, file.string() + ": it is damaged, too new, or of another model",
          EVENTCAP_BAD_MODEL);
}

QueryEncoder::~QueryEncoder() = default;

std::vector<int> QueryEncoder::tokens(const std::string& sentence, bool* readable) const {
  return pieces_->tokens(sentence, readable);
}

Owned<ec_judge> QueryEncoder::judge(const std::string& sentence, const Embed& embed,
                                    std::vector<float>& direction) const {
  char why[256] = "";
  ec_judge* read = nullptr;
  const int length = static_cast<int>(sentence.size());
  const int count = ec_judge_new(lexicon_.get(), sentence.data(), length, why, sizeof why, &read);
  Owned<ec_judge> made(read, ec_judge_free);
  require(checked(count, "judge"), std::string("cannot look for the sentence: ") + why);
  std::vector<float> embeddings;
  for (int at = 0; at < count; ++at) {
    const char* text = nullptr;
    const size_t size = checked(ec_judge_text(read, at, &text), "judge");
    bool readable = false;
    for (const float each : embed(tokens({text, size}, &readable))) embeddings.push_back(each);
  }
  direction.resize(width_);
  const int rows = static_cast<int>(statistics_.size()) / width_;
  checked(ec_judge_prepare(made.get(), embeddings.data(), statistics_.data(), rows, rest_,
                           direction.data()),
          "judge");
  return made;
}

float QueryEncoder::localizer_weight(const Words& words) const {
  double sum = 0;
  for (const int word : words) sum += localizer_weights_.at(word);
  return static_cast<float>(sum);
}

}  // namespace ec
