// Divides a sentence into the things, actions and qualities that a frame must show.
#include <algorithm>

#include "../guard.h"
#include "lexicon.h"
#include "tokens.h"

namespace ec {
namespace {

constexpr int kLongestTerm = 3;
// Each phrase takes a pass of the text tower, and among many parts one matters little.
constexpr int kMostPhrases = 2;
constexpr size_t kMostWithPhrases = 6;
// "A vase stands on a table" says nothing of the vase.
constexpr char kPostures[] =
    "stand stands standing sit sits sitting lie lies lying laying rest rests resting";
// These name a thing after "a", and otherwise hardly ever.
constexpr char kAlsoThings[] = "camera can photo picture frame display present video";

bool ends_with(const std::string& word, std::string_view end) {
  return word.size() > end.size() && word.compare(word.size() - end.size(), end.size(), end) == 0;
}

}  // namespace

bool Lexicon::is_agent(const std::string& word) const {
  const auto term = terms_.find(word);
  if (term != terms_.end()) return has(term->second.noun, Concept::kAgent);
  return is_among(word, "person people someone man men woman women child children boy girl");
}

bool Lexicon::is_inflected_verb(const std::string& word) const {
  const auto term = terms_.find(word);
  if (term == terms_.end()) return ends_with(word, "ing");
  return term->second.verb >= 0 && (ends_with(word, "ing") || ends_with(word, "s"));
}

bool Lexicon::is_unseen(const std::string& word) const {
  const auto term = terms_.find(word);
  if (term != terms_.end()) return term->second.noun < 0;
  const bool is_adverb = ends_with(word, "ly") && !ends_with(word, "fly");
  return is_adverb || (word[0] >= '0' && word[0] <= '9') || word.find('\'') != std::string::npos ||
         is_among(word, kArticles) || is_among(word, kPrepositions);
}

bool Lexicon::names_something(const std::string& text) const {
  return !every_part(words_of(text)).empty();
}

// Nouns in a row, such as "sea lion", are one phrase, whose concept is that of the last.
std::vector<Lexicon::Run> Lexicon::every_part(const std::vector<std::string>& words) const {
  const int count = static_cast<int>(words.size());
  const auto is = [&](int at, const char* list) {
    return 0 <= at && at < count && is_among(words[at], list);
  };
  std::vector<Run> found;
  bool is_setting = false, after_noun = false, after_agent = false;
  bool has_thing = false, has_agent = false;
  for (int first = 0, stop = 0; first < count; first = stop) {
    if (!found.empty() && is(first, "says saying labeled titled")) break;  // the rest is lettering
    std::string term = words[first], longer = term;
    if (ends_with(term, "'s") && !knows(term)) term.resize(term.size() - 2);
    stop = first + 1;
    for (int last = stop; last < std::min(first + kLongestTerm, count); ++last) {
      if (knows(longer += " " + words[last])) term = longer, stop = last + 1;
    }
    const bool is_thing = is_among(term, kAlsoThings) && is(first - 1, "a an") &&
                          !is(first - 2, "to at into") && (stop == count || is(stop, "on in and"));
    if (is_unseen(term) && !is_thing) {
      is_setting |= !found.empty() && is(first, kPrepositions) && !is(first, "with of");
      after_noun = false, after_agent &= is(first, "then who and to");
      continue;
    }
    auto [id, verb] = knows(term) ? terms_.at(term) : Term{-1, -1};
    if (after_agent && (verb >= 0 || id < 0)) id = verb, after_noun = false;
    if (is_among(term, kPostures) && has_thing && !has_agent) {
      after_noun = false;
      continue;
    }
    const bool is_noun = !has(id, Concept::kAction) && !has(id, Concept::kQuality);
    if (is_noun && after_noun) {
      found.back() = {{id, found.back().part.first, stop, is_setting}, true};
    } else {
      found.push_back({{id, first, stop, is_setting}, id < 0});
    }
    after_noun = is_noun && !ends_with(words[first], "'s");
    after_agent = has(id, Concept::kAgent) && after_noun;
    has_thing |= is_noun, has_agent |= has(id, Concept::kAgent);
  }
  return found;
}

std::vector<ec_part> Lexicon::parts(const std::vector<std::string>& words) const {
  if (is_empty()) return {};
  const std::vector<Run> every = every_part(words);
  std::vector<ec_part> kept;
  int phrases = every.size() <= kMostWithPhrases ? kMostPhrases : 0;
  for (const Run& run : every) {
    const bool is_phrase = run.is_phrase && phrases-- > 0;
    ec_part part = run.part;
    if (is_phrase) part.concept_id = -1;
    const auto is_same = [&](const ec_part& each) { return each.concept_id == part.concept_id; };
    const bool is_new = part.concept_id >= 0 && std::none_of(kept.begin(), kept.end(), is_same);
    if ((is_phrase || is_new) && kept.size() < EC_MOST_PARTS) kept.push_back(part);
  }
  if (kept.empty()) kept.push_back({-1, 0, static_cast<int>(words.size()), false});
  return kept;
}

}  // namespace ec

int ec_parts(const ec_lexicon* lexicon, const char* sentence, int length, ec_part* parts) {
  if (length < 0) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    const std::vector<ec_part> found = lexicon->parts(ec::words_of({sentence, sentence + length}));
    std::copy(found.begin(), found.end(), parts);
    return static_cast<int>(found.size());
  });
}
