// A backbone's lexicon: the concepts that words name, and what tells each in a frame.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "../query.h"

namespace ec {

// A layer of EC_HIDDEN_UNITS beside a linear map. Each row of weights ends with its bias.
struct Network {
  std::vector<float> hidden, output;  // the outputs read the inputs, and then the hidden units
  std::vector<float> operator()(std::vector<float> inputs) const;
};

struct Concept {
  enum Trait {
    kSeparation,
    kCount,
    kSpread,
    kAction,
    kQuality,
    kAgent,
    kPerson
  };  // and its groups
  float scale, offset;  // make its probe's product with a frame a z-score
  std::array<float, EC_TRAITS> traits;
  std::array<int32_t, EC_WORD_RIVALS> rivals;
};

class Lexicon {
 public:
  static constexpr int kPartInputs = EC_TRAITS + 5, kPartOutputs = 5;
  static constexpr int kSentenceInputs = 5, kSentenceOutputs = 3;

  // Throws BadModel.
  Lexicon(const char* bytes, size_t size, int features);

  bool is_empty() const { return concepts.empty(); }
  bool knows(const std::string& term) const { return terms_.count(term) > 0; }
  bool is_agent(const std::string& word) const;  // a person or an animal
  bool are_alike(const std::string& a, const std::string& b) const {
    return knows(a) && knows(b) && terms_.at(a).noun == terms_.at(b).noun;
  }
  bool is_inflected_verb(const std::string& word) const;
  // Whether a frame could confirm any of its words.
  bool names_something(const std::string& text) const;
  std::vector<ec_part> parts(const std::vector<std::string>& words) const;

  std::vector<float> probe(int concept_id) const;
  // The sentences most like `centred`. All are less `mean_sentence`.
  std::vector<std::vector<float>> nearest_sentences(const std::vector<float>& centred) const;

  const int width;
  std::vector<float> mean_frame, mean_sentence;
  std::vector<float> phrase_shift;  // from the mean sentence that ec_direction takes off
  std::vector<std::vector<float>> empty_scenes;
  Network part_network, sentence_network;
  std::vector<Concept> concepts;

 private:
  struct Term {
    int noun, verb;  // its concept in each reading, or -1. A word with neither names nothing.
  };
  struct Run {
    ec_part part;
    bool is_phrase;
  };
  bool has(int concept_id, Concept::Trait trait) const {
    return concept_id >= 0 && concepts[concept_id].traits[trait] > 0;
  }
  bool is_unseen(const std::string& word) const;
  std::vector<Run> every_part(const std::vector<std::string>& words) const;

  std::unordered_map<std::string, Term> terms_;  // words, and compounds with spaces in them
  std::vector<float> sentence_scales_;
  std::vector<int8_t> probes_, sentences_;
};

}  // namespace ec

struct ec_lexicon : ec::Lexicon {
  using Lexicon::Lexicon;
};
