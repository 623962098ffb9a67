// Reads "without", "no", "not" and "empty" in a query, which a text tower would overlook.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "lexicon.h"

namespace ec {

struct Reading {
  std::string present;              // empty if the sentence only says what is absent
  std::vector<std::string> absent;  // none of these may be seen
  std::string rival;                // `present` must fit better than this, unless it is empty
};

// Its message says why, in words that can follow the sentence and a colon.
struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A sentence with no negation is `present`, unchanged. Throws Unreadable rather than guess.
Reading read_negation(const std::string& sentence, const Lexicon& lexicon);

}  // namespace ec
