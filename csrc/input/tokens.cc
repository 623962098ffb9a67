#include "tokens.h"

#include <algorithm>
#include <sstream>

#include "../guard.h"

namespace ec {
namespace {

std::string plain(std::string_view text) {
  std::string words(text.size(), ' ');
  words.resize(or_throw(ec_split_words(text.data(), static_cast<int>(text.size()), words.data())));
  return words;
}

std::vector<std::string> split(const std::string& text) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string each; stream >> each;) pieces.push_back(each);
  return pieces;
}

bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

bool opens_quote(std::string_view piece) {
  const auto marks = {"\"", "'", "“", "‘"};
  return std::any_of(marks.begin(), marks.end(), [&](auto m) { return starts_with(piece, m); });
}

bool closes_quote(std::string_view piece) {
  piece = piece.substr(0, piece.find_last_not_of(",.;:!?") + 1);
  const auto marks = {"\"", "'", "”", "’"};
  return std::any_of(marks.begin(), marks.end(), [&](std::string_view mark) {
    return piece.size() > mark.size() && piece.substr(piece.size() - mark.size()) == mark;
  });
}

}  // namespace

std::vector<Token> tokens_of(const std::string& sentence) {
  std::string spaced;
  for (size_t at = 0; at < sentence.size(); ++at) {
    const bool is_wide_space = starts_with(std::string_view(sentence).substr(at), "\u00a0");
    spaced += is_wide_space ? ' ' : sentence[at];
    at += is_wide_space;
    if (sentence[at] == ',' || sentence[at] == ';') spaced += ' ';
  }
  const std::vector<std::string> pieces = split(spaced);
  std::vector<Token> tokens;
  for (size_t at = 0, quoted_until = 0; at < pieces.size(); ++at) {
    if (at >= quoted_until && opens_quote(pieces[at])) {
      const size_t last =
          std::find_if(pieces.begin() + at, pieces.end(), closes_quote) - pieces.begin();
      // Marks round the whole sentence only set it off.
      if (last < pieces.size() && (at > 0 || last + 1 < pieces.size())) quoted_until = last + 1;
    }
    if (std::string word = plain(pieces[at]); !word.empty())
      tokens.push_back({std::move(word), at < quoted_until, pieces[at][0] == '-', false});
    if (!tokens.empty() &&
        std::string_view(",;:.!?)-").find(pieces[at].back()) != std::string::npos)
      tokens.back().has_pause = true;
  }
  return tokens;
}

std::vector<std::string> words_of(const std::string& sentence) { return split(plain(sentence)); }

bool is_among(std::string_view word, std::string_view list) {
  for (size_t at = 0; at < list.size();) {
    const size_t end = std::min(list.find(' ', at), list.size());
    if (list.substr(at, end - at) == word) return true;
    at = end + 1;
  }
  return false;
}

}  // namespace ec
