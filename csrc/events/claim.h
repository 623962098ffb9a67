// One thing that a query says of a frame, such as "a dog on a sofa", and the odds that it holds.
#pragma once

#include <string>

#include "../input/lexicon.h"
#include "vectors.h"

namespace ec {

// As ec_direction takes them.
struct Statistics {
  const float* values;
  int rows;
  double rest;
};

// Does what ec_direction says, and returns the spread that the similarities had before.
float to_direction(Vector& embedding, const Statistics& statistics);

// The log-odds of a sentence that is judged by its direction's similarity alone.
float plain_odds(float similarity);

// The sentence must fit better than its rivals, and then each of its parts may count against it.
// training/recipes/matching/judge.py has the same arithmetic, and fits it.
class Claim {
 public:
  // Adds what the text tower must embed to `texts`.
  Claim(const std::string& sentence, const Lexicon& lexicon, std::vector<std::string>& texts);
  // `embeddings` has a row for each of those texts.
  void prepare(const float* embeddings, const Lexicon& lexicon, const Statistics& statistics);

  // `frame` is of unit length. `backdrop` is as for ec_match_after, and may be null.
  float odds(const Vector& frame, float* backdrop = nullptr) const;
  const Vector& direction() const { return direction_; }
  // About the way in which the odds rise fastest.
  Vector gradient() const;

 private:
  struct Probe {
    Vector weights;
    float offset;
    float operator()(const Vector& frame) const { return dot(weights, frame) + offset; }
  };
  struct Part {
    Probe probe;
    std::vector<Probe> rivals;
    float slope, bias, best_rival, mean_rival, weight;
    bool is_setting;
    float doubt(const Vector& frame) const;  // what it takes off the odds
  };
  Part part_of(const ec_part& read, const float* phrase, const Lexicon& lexicon,
               const Statistics& statistics) const;
  float doubt_of_setting(const Vector& frame, float* backdrop) const;
  float odds_over_empty(const Vector& frame) const;

  size_t first_text_, subject_text_, word_count_;
  std::vector<ec_part> read_;
  Vector subject_, direction_, centred_;
  std::vector<Vector> rivals_, empty_scenes_;  // none without a lexicon
  std::vector<Part> parts_;
  float similarity_weight_ = 0, lead_weight_ = 0, bias_ = 0;
};

}  // namespace ec
