// A query's hits in one clip.
#pragma once

#include "locate.h"
#include "pipeline.h"

namespace ec {

// What an ec_query points to.
struct Query {
  Words words;                   // those that the localizer knows
  std::vector<float> direction;  // empty without a text tower
  std::shared_ptr<const ec_judge> judge;
  bool is_picture = false;
  float localizer_weight = 0;

  // Valid for as long as this lives unchanged.
  ec_query view() const;
};

// Fails with one line if the sentence cannot be read.
Query sentence_query(Model& model, const std::string& sentence);
Query picture_query(std::vector<float> features);

TimedEvents locate(Model& model, const Clip& clip, const std::string& sentence,
                   const Request& request);

}  // namespace ec
