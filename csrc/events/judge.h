// Whether a frame shows a query, on one scale for every query and every video.
#pragma once

#include <optional>

#include "claim.h"

struct ec_judge {
  const ec::Lexicon* lexicon;  // null once it is prepared
  std::vector<std::string> texts;
  std::optional<ec::Claim> present;
  std::vector<ec::Claim> absent;
  size_t rival_text = 0;  // 0 if there is none
  ec::Vector over_rival;  // the sentence's embedding less its rival's
};

namespace ec {

struct Odds {
  float shown;    // that all of the query is true of the frame
  float allowed;  // that nothing is there which it denies
};

// As logarithms. `frame` is of unit length, and `fit` is the localizer's curve there, or 0.
// `backdrop` is as for ec_match_after.
Odds odds_of(const ec_query& query, const Vector& frame, float fit = 0, float* backdrop = nullptr);

// A direction whose product with frames ranks them much as their odds do.
Vector gradient_of(const ec_query& query, int width);

}  // namespace ec
