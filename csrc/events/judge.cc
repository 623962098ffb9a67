#include "judge.h"

#include <cstdio>
#include <memory>

#include "../guard.h"
#include "../input/negation.h"

namespace ec {
namespace {

constexpr float kPictureSlope = 32, kPictureMatch = 0.79f;  // a logistic regression
constexpr float kTaught = 7.8f;                // the odds that a taught word's perfect fit is worth
constexpr float kUnfit = 0.15f, kFit = 0.45f;  // the localizer's curve where that begins and ends
constexpr float kRivalSlope = 100;             // SigLIP's own scale, about
constexpr float kCertain = 20;                 // beyond this, a confidence rounds to 0 or 1

float bounded(float odds) {
  return odds > -4 * kCertain ? std::min(odds, kCertain) : -4 * kCertain;
}

}  // namespace

Odds odds_of(const ec_query& query, const Vector& frame, float fit, float* backdrop) {
  const float similarity = dot(query.direction, frame.data(), static_cast<int>(frame.size()));
  if (query.is_picture) return {kPictureSlope * (similarity - kPictureMatch), kCertain};
  float shown = plain_odds(similarity), allowed = kCertain;
  if (const ec_judge* judge = query.judge) {
    shown = judge->present ? judge->present->odds(frame, backdrop) : kCertain;
    for (const Claim& each : judge->absent) allowed = std::min(allowed, -each.odds(frame));
    if (judge->rival_text) allowed = std::min(allowed, kRivalSlope * dot(judge->over_rival, frame));
  }
  // The text tower and the lexicon may make nothing of a word that the model was taught, or
  // something else. So where the localizer finds it, they cannot count against it.
  const float taught = std::min(query.localizer_weight, 1.0f) *
                       std::clamp((fit - kUnfit) / (kFit - kUnfit), 0.0f, 1.0f);
  if (taught > 0) shown += taught * (std::max(plain_odds(similarity) - shown, 0.0f) + kTaught);
  return {bounded(std::min(shown, allowed)), bounded(allowed)};
}

Vector gradient_of(const ec_query& query, int width) {
  const ec_judge* judge = query.judge;
  if (!judge) return {query.direction, query.direction + width};
  Vector sum = judge->present ? judge->present->gradient() : Vector(width);
  for (const Claim& each : judge->absent) add_scaled(sum, each.gradient(), -0.5f);
  if (judge->rival_text) add_scaled(sum, judge->over_rival, kRivalSlope);
  return sum;
}

}  // namespace ec

int ec_direction(float* embedding, int width, const float* statistics, int rows, double rest) {
  if (width < 1 || (rows && (rows < 2 || !(rest > 0)))) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    ec::Vector direction(embedding, embedding + width);
    ec::to_direction(direction, {statistics, rows, rest});
    return std::copy(direction.begin(), direction.end(), embedding), EC_OK;
  });
}

int ec_judge_new(const ec_lexicon* lexicon, const char* sentence, int length, char* why, int size,
                 ec_judge** judge) {
  if (length < 0 || size < 1) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    ec::Reading reading;
    try {
      reading = ec::read_negation({sentence, sentence + length}, *lexicon);
    } catch (const ec::Unreadable& error) {
      return std::snprintf(why, size, "%s", error.what()), 0;
    }
    auto made = std::make_unique<ec_judge>();
    std::vector<std::string>& texts = made->texts;
    if (!reading.present.empty() || reading.absent.empty())
      made->present.emplace(reading.present, *lexicon, texts);
    for (const std::string& each : reading.absent) made->absent.emplace_back(each, *lexicon, texts);
    if (made->present && !reading.rival.empty())
      made->rival_text = texts.size(), texts.push_back(reading.rival);
    made->lexicon = lexicon, *judge = made.release();
    return static_cast<int>(texts.size());
  });
}

void ec_judge_free(ec_judge* judge) { delete judge; }

int ec_judge_text(const ec_judge* judge, int index, const char** text) {
  if (index < 0 || static_cast<size_t>(index) >= judge->texts.size()) return EC_BAD_ARGUMENT;
  *text = judge->texts[index].data();
  return static_cast<int>(judge->texts[index].size());
}

int ec_judge_prepare(ec_judge* judge, const float* embeddings, const float* statistics, int rows,
                     double rest, float* direction) {
  if (!judge->lexicon || (rows && (rows < 2 || !(rest > 0)))) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    const ec::Lexicon& lexicon = *judge->lexicon;
    const size_t width = lexicon.width;
    judge->lexicon = nullptr;
    std::fill_n(direction, width, 0.0f);
    if (judge->present) {
      judge->present->prepare(embeddings, lexicon, {statistics, rows, rest});
      std::copy_n(judge->present->direction().begin(), width, direction);
    }
    for (ec::Claim& each : judge->absent)
      each.prepare(embeddings, lexicon, {statistics, rows, rest});
    for (size_t i = 0; judge->rival_text && i < width; ++i)
      judge->over_rival.push_back(embeddings[i] - embeddings[judge->rival_text * width + i]);
    return EC_OK;
  });
}

int ec_match_after(const ec_query* query, float* backdrop, const float* features, int frames,
                   int width, const float* fit, float* confidences) {
  if (frames < 0 || width < 1 || !query->direction) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    for (int t = 0; t < frames; ++t, features += width) {
      const ec::Odds odds =
          ec::odds_of(*query, ec::unit(features, width), fit ? fit[t] : 0, backdrop);
      confidences[t] = static_cast<float>(ec::sigmoid(odds.shown));
    }
    return EC_OK;
  });
}
