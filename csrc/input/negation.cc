#include "negation.h"

#include <algorithm>
#include <utility>

#include "../guard.h"
#include "tokens.h"

namespace ec {
namespace {

constexpr size_t kMostAbsent = 4;  // each takes passes of the text tower

// Words that deny something in a way that no rule here follows.
constexpr char kUnread[] =
    "never neither nor none nothing nowhere except excluding unless hardly barely scarcely absent "
    "absence missing lacks cannot can't cant won't wont couldn't wouldn't shouldn't ain't instead "
    "rather non gone minus unattended unmanned vanished disappeared";
constexpr char kNot[] =
    "not isn't isnt aren't arent wasn't wasnt weren't werent doesn't doesnt don't dont didn't "
    "didnt hasn't hasnt haven't havent hadn't";
constexpr char kOftenDenied[] =
    "car vehicle traffic people person human crowd dog child hat helmet mask";
constexpr char kPeople[] = "people persons humans folks";
constexpr char kEmpty[] = "empty vacant deserted unoccupied";
constexpr char kAuxiliaries[] = "is are was were be being do does did has have had having";
constexpr char kClauses[] = "but while as when then because although so";
constexpr char kRelatives[] = "that who which where";
// What an empty one lacks is not people.
constexpr char kContainers[] =
    "glass glasses cup cups mug mugs bottle bottles jar jars jug bowl bowls plate plates dish pan "
    "pans pot pots tray box boxes bag bags basket bin can container containers drawer shelf "
    "shelves "
    "fridge refrigerator cabinet cupboard closet sink tub bathtub bucket vase suitcase cart "
    "trolley "
    "tank table counter oven wallet cage nest page wall hand hands pallet truck trunk rack blender";
constexpr char kRoads[] =
    "road roads street streets highway motorway freeway lane lanes intersection driveway garage "
    "lot "
    "lots bridge tunnel spot spots";

class Reader {
 public:
  Reader(const std::string& sentence, const Lexicon& lexicon)
      : tokens_(tokens_of(sentence)), lexicon_(lexicon), count_(static_cast<int>(tokens_.size())) {}

  // Returns whether the sentence denies anything.
  bool read(Reading& reading) {
    bool denies = false;
    for (int at = 0; at < count_;) {
      const int after = read_denial(at);
      denies |= after > at;
      if (after == at) kept_.push_back(at);
      at = std::max(after, at + 1);
    }
    while (!kept_.empty() && is_link(kept_.back())) kept_.pop_back();
    while (!kept_.empty() && is_link(kept_[0]) && !is(kept_[0], kArticles))
      kept_.erase(kept_.begin());
    if (empty_ >= 0) read_empty(reading);
    if (denies && !kept_.empty() && word(kept_[0]) == "the" && empty_ < 0)
      tokens_[kept_[0]].word = "a";
    if (absent_.size() > kMostAbsent) throw Unreadable("it names too many absent things");
    reading.present = text_of(kept_), reading.absent = absent_;
    return denies || empty_ >= 0;
  }

  bool denies_anything(bool knows_empty) const {
    for (int at = 0; at < count_; ++at) {
      const bool is_learned = knows_empty && word(at) == "empty" && !without(at);
      if (denies(at) && !is_learned && !is_idiom(at)) return true;
    }
    return false;
  }

 private:
  const std::string& word(int at) const {
    static const std::string kNone;
    return 0 <= at && at < count_ ? tokens_[at].word : kNone;
  }
  bool is(int at, const char* list) const { return is_among(word(at), list); }
  bool ends_clause(int at) const { return at < 0 || at >= count_ - 1 || tokens_[at].has_pause; }
  bool is_link(int at) const {
    return is(at, kPrepositions) || is(at, kAuxiliaries) || is(at, kRelatives) ||
           is(at, kClauses) || is(at, kArticles) || is(at, "and or there there's it it's");
  }
  bool is_verb(int at) const {
    if (lexicon_.knows(word(at - 1) + " " + word(at))) return false;
    const bool takes_object = !ends_clause(at) && is(at + 1, kArticles) && !is_link(at);
    return takes_object || lexicon_.is_inflected_verb(word(at));
  }
  bool has_agent(const std::vector<int>& among) const {
    return std::any_of(among.begin(), among.end(),
                       [&](int at) { return lexicon_.is_agent(word(at)); });
  }
  std::string text_of(const std::vector<int>& among) const {
    std::string text;
    for (const int at : among) text += (text.empty() ? "" : " ") + word(at);
    return text;
  }
  [[noreturn]] void refuse(int at) const {
    throw Unreadable("what '" + word(at) + "' denies there is not certain");
  }

  // How many words from `at` say "without", or 0.
  int without(int at) const {
    if (is(at, "free devoid empty") && word(at + 1) == "of") return 2;
    if (is(at, "zero 0")) return is(at + 1, "people persons cars vehicles");
    return is(at, "no without lacking sans") || word(at) == "w o";
  }
  // "Car-free" and "peopleless" deny what could be seen, and "sugar-free" and "wireless" do not.
  bool is_free_of(int at) const {
    const size_t end =
        std::min({word(at).rfind(" free"), word(at).rfind(" less"), word(at).rfind("less")});
    return end != std::string::npos && is_among(word(at).substr(0, end), kOftenDenied);
  }
  // One car is enough to make "no cars" false.
  std::string singular(const std::string& word) const {
    if (is_among(word, kPeople)) return "a person";
    if (is_among(word, "men women")) return word == "men" ? "a man" : "a woman";
    if (word == "children") return "a child";
    const std::string stem = word.substr(0, word.size() - 1);
    return word.back() == 's' && lexicon_.are_alike(word, stem) ? "a " + stem : word;
  }
  bool denies(int at) const {
    return at < count_ && !tokens_[at].is_literal &&
           (without(at) || is(at, kNot) || is(at, kUnread) || is(at, kEmpty) ||
            is(at, "nobody noone") || word(at) == "no one" || is_free_of(at) ||
            tokens_[at].is_struck || (is(at, "other apart aside") && is(at + 1, "than from")));
  }

  // Whether the denial at `at` is a name or a turn of phrase, and denies nothing.
  bool is_idiom(int at) const {
    if (is(at, kEmpty) && !without(at))  // the verb
      return !ends_clause(at) && (is(at + 1, kArticles) || is(at + 1, "out it them"));
    if (is(at - 1, "a an the says say saying reads labeled labelled marked words") &&
        !ends_clause(at - 1))
      return is(at, "no don't dont") && !lexicon_.is_agent(word(at + 1));
    if (word(at) == "not") {
      return is(at + 1, "only just") ||
             (word(at - 1) == "do" && is(at - 2, "a the says saying reads"));
    }
    if (word(at) == "nothing") return word(at + 1) == "but";
    if (word(at) != "no" || at + 1 == count_) return false;
    if (is(at + 1, "matter doubt") || (word(at + 1)[0] >= '0' && word(at + 1)[0] <= '9'))
      return true;
    if (!is(at + 1, "parking smoking entry trespassing swimming diving fishing exit bake"))
      return false;
    if (word(at + 1) == "bake" || is(at + 2, "sign signs notice zone area symbol")) return true;
    if (ends_clause(at + 1)) refuse(at);  // a notice, or nobody who does that
    return false;
  }

  // Takes what is denied from `at`, and returns the place after it: `at` if nothing is.
  int read_denial(int at) {
    if (!denies(at) || is_idiom(at)) return at;
    if (word(at) == "no" && ends_clause(at)) refuse(at);
    if (is(at, "nobody noone") || word(at) == "no one") return read_things(at, at + 1, "a person");
    if (word(at) == "no" && is(at + 1, "one body")) return read_things(at, at + 2, "a person");
    if (word(at) == "no" && word(at + 1) == "longer") return read_predicate(at, at + 2);
    if (const int length = without(at)) return read_things(at, at + length, "");
    if (is(at, kNot)) {
      const bool of_things = is(at + 1, "any") || is(at - 1, "there") || is(at - 2, "there");
      if (is(at + 1, "have contain")) return read_things(at, at + 2, "");
      return of_things ? read_things(at, at + 1, "") : read_predicate(at, at + 1);
    }
    if (!is(at, kEmpty) || empty_ >= 0 || is(at - 1, "almost nearly mostly half partly"))
      refuse(at);
    empty_ = at;
    return at;
  }

  std::string first_word(int at) const {
    const bool is_alone = ends_clause(at) || is_link(at + 1) || is_verb(at + 1);
    return is_alone || is(at, kPeople) ? singular(word(at)) : word(at);
  }

  void drop_links() {
    while (!kept_.empty() && is_link(kept_.back())) kept_.pop_back();
  }

  // "no cars, bikes or people", "without a helmet", "nobody sitting".
  int read_things(int denial, int at, std::string thing) {
    drop_links();
    // In "a man without a helmet riding a bike", the verb is the man's.
    const bool takes_verb = !has_agent(kept_);
    for (bool has_verb = false;; ++at) {
      const bool paused = !thing.empty() && ends_clause(at - 1);
      const bool listed = !thing.empty() && (is(at, "or nor") || (paused && lists_on(at)));
      if (!listed && !paused && at < count_) {
        if (denies(at) || is(at, "other more else longer")) refuse(denial);
        if (is(at, "any single")) continue;
        if (is(at, "anyone anybody") && thing.empty()) {
          thing = "a person";
          continue;
        }
        const bool is_action = !thing.empty() && !is(at - 1, kArticles) && is_verb(at);
        if (is(at, kAuxiliaries) && takes_verb && !thing.empty() && is_verb(at + 1)) continue;
        const bool goes_on = is(at, kArticles) ? thing.empty() || has_verb || word(at - 1) == "of"
                                               : !is_link(at) || word(at) == "of";
        if (goes_on && (!is_action || takes_verb)) {
          has_verb |= is_action, thing += thing.empty() ? first_word(at) : " " + word(at);
          continue;
        }
      }
      if (!lexicon_.names_something(thing)) refuse(denial);
      absent_.push_back(thing), thing.clear(), has_verb = false;
      if (!listed) break;
      if (!is(at, "or nor")) --at;
    }
    // "without a hat and a coat" lacks one thing or two.
    if (word(at) == "and" && !denies(at + 1) && !is_verb(at + 1) && !is(at + 1, "with is are"))
      refuse(denial);
    // "in it", "on his head" and "in sight" only say where the thing would be.
    if (is(at, kPrepositions) && is(at + 1, "it them him sight view")) return at + 2;
    if (is(at, kPrepositions) && is(at + 1, "his her its their")) return std::min(at + 3, count_);
    return at;
  }

  // Whether a comma before `at` is within a list that "or" ends.
  bool lists_on(int at) const {
    while (at < count_ && !denies(at) && (!is_link(at) || is(at, kArticles))) ++at;
    return is(at, "or nor");
  }

  // "a man who is not smiling": the man is there, and "a man smiling" is not.
  int read_predicate(int denial, int at) {
    if (is(at, "all every everyone many much very too quite yet always even both enough"))
      refuse(denial);
    drop_links();
    std::vector<int> predicate;
    for (; at < count_ && !is(at, kClauses) && (predicate.empty() || !ends_clause(at - 1)); ++at) {
      if (denies(at) || is(at, "and or")) refuse(denial);
      predicate.push_back(at);
    }
    if (!lexicon_.names_something(text_of(predicate))) refuse(denial);
    // In "a dog, not a cat" the cat is no quality of the dog.
    const bool is_apart = kept_.empty() || is(predicate[0], "a an");
    absent_.push_back((is_apart ? "" : text_of(kept_) + " ") + text_of(predicate));
    return at;
  }

  // "an empty room" and "the room is empty" have nobody in them. "An empty glass" is not full.
  void read_empty(Reading& reading) {
    const bool is_predicate = ends_clause(empty_) || is_link(empty_ + 1);
    int head = is_predicate ? 0 : empty_ + 1;
    while (head < count_ && is(head, kArticles)) ++head;
    if (head == empty_) refuse(empty_);
    while (!ends_clause(head) && head + 1 != empty_ && !is_link(head + 1) && !is_verb(head + 1))
      ++head;
    const bool is_subject = is_predicate || std::none_of(kept_.begin(), kept_.end(), [&](int at) {
                              return at < empty_ && is(at, kPrepositions) && word(at) != "of";
                            });
    const bool is_place = !is(head, kContainers);
    if (is_place && is_subject && !has_agent(kept_)) {
      absent_.push_back("a person");
      if (is(head, kRoads) || word(head - 1) == "parking" || word(head - 1) == "car")
        absent_.push_back("a vehicle");
      return;
    }
    const std::string said = std::exchange(tokens_[empty_].word, is_place ? "crowded" : "full");
    const bool has_article = word(empty_ - 1) == "an";
    if (has_article) tokens_[empty_ - 1].word = "a";
    reading.rival = text_of(kept_);
    if (has_article) tokens_[empty_ - 1].word = "an";
    tokens_[empty_].word = said;
  }

  std::vector<Token> tokens_;
  const Lexicon& lexicon_;
  const int count_;
  std::vector<int> kept_;  // the tokens that say what is there
  std::vector<std::string> absent_;
  int empty_ = -1;  // the place of "empty"
};

}  // namespace

Reading read_negation(const std::string& sentence, const Lexicon& lexicon) {
  // Whoever asks for people wants to know of one.
  const std::vector<std::string> words = words_of(sentence);
  if (words.size() == 1 && is_among(words[0], kPeople)) return {"a person", {}, ""};
  Reading reading;
  if (!Reader(sentence, lexicon).read(reading)) return {sentence, {}, ""};
  if (!lexicon.names_something(reading.present)) reading.present.clear();
  return reading;
}

}  // namespace ec

int ec_denies(const char* sentence, int length, int knows_empty) {
  if (length < 0) return EC_BAD_ARGUMENT;
  return ec::guarded([&]() -> int {
    const ec::Lexicon none(nullptr, 0, 1);
    try {
      return ec::Reader({sentence, sentence + length}, none).denies_anything(knows_empty);
    } catch (const ec::Unreadable&) {
      return true;
    }
  });
}
