// A query's words, with what its punctuation says of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ec {

inline constexpr char kArticles[] = "a an the his her their its my your our some this these those";
inline constexpr char kPrepositions[] =
    "in on at to into onto near beside behind under over above below between among through across "
    "along around against by from inside outside with of";

struct Token {
  std::string word;  // as ec_split_words gives it, so "no-bake" is "no bake"
  bool is_literal;   // in quotation marks
  bool is_struck;    // a minus sign comes before it
  bool has_pause;    // a comma or the like follows
};

std::vector<Token> tokens_of(const std::string& sentence);
std::vector<std::string> words_of(const std::string& sentence);

// `list` has a space between words.
bool is_among(std::string_view word, std::string_view list);

}  // namespace ec
