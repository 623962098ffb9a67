#include "claim.h"

#include "../input/tokens.h"

namespace ec {
namespace {

constexpr float kSpread = 0.03f;  // of a usual sentence's similarities, which all are given
constexpr float kSlope = 49, kMatch = 0.074f;  // a logistic regression on the similarity alone
constexpr float kTemperature = 0.02f;          // of the rivals' soft maximum
constexpr float kSameScene = 0.65f;  // the cosine of a frame with the backdrop that it may hide
// In hundredths of a cosine. One in ten training pictures is this like an empty scene, and a true
// word seldom trails that scene by this much.
constexpr float kEmpty = 5, kTrailing = 5.5f;
// An unknown word with no article is as likely a name, to which the tower answers at random.
constexpr float kMaybeName = 1.5f;
constexpr float kHopeless = -3;  // odds that are not worth lowering

float softplus(float x) { return std::max(x, 0.0f) + std::log1p(std::exp(-std::fabs(x))); }

}  // namespace

float to_direction(Vector& embedding, const Statistics& statistics) {
  if (!statistics.rows) return kSpread;
  const size_t width = embedding.size();
  const auto row = [&](size_t at) {
    return Vector(statistics.values + at * width, statistics.values + (at + 1) * width);
  };
  add_scaled(embedding, row(0), -1);
  add_scaled(embedding, row(1), -dot(embedding, row(1)));
  double variance = statistics.rest * dot(embedding, embedding);
  for (int at = 2; at < statistics.rows; ++at) variance += std::pow(dot(embedding, row(at)), 2);
  const auto spread = static_cast<float>(std::sqrt(variance));
  for (float& each : embedding) each *= spread > 0 ? kSpread / spread : 0;
  return spread;
}

float plain_odds(float similarity) { return kSlope * (similarity - kMatch); }

Claim::Claim(const std::string& sentence, const Lexicon& lexicon, std::vector<std::string>& texts)
    : first_text_(texts.size()), subject_text_(first_text_) {
  const std::vector<std::string> words = words_of(sentence);
  word_count_ = std::max<size_t>(words.size(), 1), read_ = lexicon.parts(words);
  texts.push_back(sentence);
  for (const ec_part& each : read_) {
    if (each.concept_id >= 0) continue;
    texts.push_back("a photo of");
    for (int at = each.first; at < each.stop; ++at) texts.back() += " " + words[at];
  }
  const auto is_known = [](const ec_part& each) { return each.concept_id >= 0; };
  if (!words.empty() && !is_among(words[0], kArticles) &&
      std::none_of(read_.begin(), read_.end(), is_known))
    bias_ = -kMaybeName;
  if (std::count(words.begin(), words.end(), "empty")) return;
  const auto has = [&](const ec_part& part, Concept::Trait trait) {
    return part.concept_id >= 0 && lexicon.concepts[part.concept_id].traits[trait] > 0;
  };
  const auto subject = std::find_if(read_.begin(), read_.end(), [&](const ec_part& each) {
    return !has(each, Concept::kQuality);
  });
  // "A car passes" is like an empty road, and "a car" is not. People's probes need no such help.
  if (subject == read_.end() || has(*subject, Concept::kAction) ||
      has(*subject, Concept::kPerson) || subject->concept_id < 0 ||
      static_cast<size_t>(subject->stop) == words.size())
    return;
  subject_text_ = texts.size();
  texts.push_back(words[0]);
  for (int at = 1; at < subject->stop; ++at) texts.back() += " " + words[at];
}

Claim::Part Claim::part_of(const ec_part& read, const float* phrase, const Lexicon& lexicon,
                           const Statistics& statistics) const {
  const auto probe = [&](int id) { return Probe{lexicon.probe(id), lexicon.concepts[id].offset}; };
  Part part{};
  part.is_setting = read.is_setting;
  Vector inputs(EC_TRAITS);
  if (read.concept_id >= 0) {
    const Concept& own = lexicon.concepts[read.concept_id];
    part.probe = probe(read.concept_id);
    for (const int rival : own.rivals) part.rivals.push_back(probe(rival));
    inputs.assign(own.traits.begin(), own.traits.end());
  } else {
    Vector& weights = part.probe.weights = Vector(phrase, phrase + lexicon.width);
    add_scaled(weights, lexicon.phrase_shift, -1);
    to_direction(weights, statistics);
    for (float& each : weights) each /= kSpread;
  }
  const auto count = static_cast<float>(read_.size());
  inputs.insert(inputs.end(), {1.0f * (read.concept_id < 0), 1.0f * read.is_setting,
                               1.0f * parts_.empty(), std::log(count) - 1, 1.0f * (count == 1)});
  const Vector outputs = lexicon.part_network(inputs);
  part.slope = softplus(outputs[0]), part.weight = softplus(outputs[4]);
  part.bias = outputs[1] - part.slope * (2 + inputs[Concept::kSeparation]);
  part.best_rival = outputs[2], part.mean_rival = outputs[3];
  return part;
}

void Claim::prepare(const float* embeddings, const Lexicon& lexicon, const Statistics& statistics) {
  const float* row = embeddings + first_text_ * lexicon.width;
  const float* subject = embeddings + subject_text_ * lexicon.width;
  subject_.assign(subject, subject + lexicon.width);
  centred_ = direction_ = Vector(row, row + lexicon.width);
  const float spread = to_direction(direction_, statistics);
  if (lexicon.is_empty()) return;
  const auto count = static_cast<float>(read_.size());
  const Vector outputs = lexicon.sentence_network(
      {std::log(count) - 1, 1.0f * (count == 1), std::log(static_cast<float>(word_count_)) - 2,
       200 * spread - 4.6f, 50 * dot(centred_, lexicon.mean_frame) + 1.5f});
  similarity_weight_ = softplus(outputs[0]), lead_weight_ = softplus(outputs[1]);
  bias_ += outputs[2];
  add_scaled(centred_, lexicon.mean_sentence, -1);
  rivals_ = lexicon.nearest_sentences(centred_), empty_scenes_ = lexicon.empty_scenes;
  for (const ec_part& each : read_) {
    if (each.concept_id < 0) row += lexicon.width;
    parts_.push_back(part_of(each, row, lexicon, statistics));
  }
}

float Claim::Part::doubt(const Vector& frame) const {
  float holds = slope * probe(frame) + bias, best = -INFINITY;
  for (const Probe& rival : rivals) {
    const float score = rival(frame);
    best = std::max(best, score), holds += mean_rival * score / EC_WORD_RIVALS;
  }
  if (!rivals.empty()) holds += best_rival * (best - 1.5f);
  return weight * softplus(-holds);
}

// Someone who stands at a table may hide it.
float Claim::doubt_of_setting(const Vector& frame, float* backdrop) const {
  const auto doubt_in = [&](const Vector& seen) {
    float sum = 0;
    for (const Part& part : parts_) sum += part.is_setting ? part.doubt(seen) : 0;
    return sum;
  };
  const float own = doubt_in(frame);
  if (!backdrop || own == 0) return own;
  const Vector earlier(backdrop, backdrop + frame.size());
  const float then = dot(earlier, frame) > kSameScene ? doubt_in(earlier) : INFINITY;
  if (own <= then) std::copy(frame.begin(), frame.end(), backdrop);
  return std::min(own, then);
}

// A probe also learns where its concept is usually seen: that of cars answers to bare asphalt.
float Claim::odds_over_empty(const Vector& frame) const {
  float emptiness = -1;
  for (const Vector& each : empty_scenes_) emptiness = std::max(emptiness, dot(each, frame));
  return std::max(kEmpty, 100 * dot(subject_, frame) + kTrailing) - 100 * emptiness;
}

float Claim::odds(const Vector& frame, float* backdrop) const {
  const float similarity = dot(direction_, frame);
  if (rivals_.empty()) return plain_odds(similarity);
  const double own = dot(centred_, frame);
  double rivals = 0;
  for (const Vector& each : rivals_) rivals += std::exp((dot(each, frame) - own) / kTemperature);
  const auto lead = static_cast<float>(-std::log(rivals / rivals_.size()));
  float odds = bias_ + similarity_weight_ * (similarity / kSpread - 2) + lead_weight_ * lead;
  for (const Part& part : parts_) odds -= part.is_setting ? 0 : part.doubt(frame);
  odds -= doubt_of_setting(frame, backdrop);
  return odds > kHopeless ? std::min(odds, std::max(odds_over_empty(frame), kHopeless)) : odds;
}

Vector Claim::gradient() const {
  Vector sum(direction_.size());
  add_scaled(sum, direction_, rivals_.empty() ? kSlope : similarity_weight_ / kSpread);
  for (const Vector& each : rivals_) {
    const float share = lead_weight_ / kTemperature / static_cast<float>(rivals_.size());
    add_scaled(sum, centred_, share), add_scaled(sum, each, -share);
  }
  for (const Part& part : parts_) add_scaled(sum, part.probe.weights, part.weight * part.slope / 2);
  return sum;
}

}  // namespace ec
