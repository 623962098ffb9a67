// One step of beam search on the CPU. See simd.h for how this file is included.
#pragma once

#include <algorithm>
#include <cmath>

#include "../beam_rules.h"
#include "../kernels.h"
#include "simd.h"

namespace {

// Few logits beat the current top k, so long runs of them are skipped at once, and then blocks.
constexpr int kBlock = kWays * kLanes, kStretch = 8 * kBlock;

EC_INLINE float highest_of(const float* x, int count) {
  Vec lanes[kWays];
  EC_EACH(n, kWays) lanes[n] = splat(-INFINITY);
  int i = 0;
  for (; i + kWays * kLanes <= count; i += kWays * kLanes) {
    EC_EACH(n, kWays) lanes[n] = vmax(load(x + i + n * kLanes), lanes[n]);
  }
  EC_EACH(n, kWays) lanes[0] = vmax(lanes[n], lanes[0]);
  float most = max_lanes(lanes[0]);
  for (; i < count; ++i) most = std::max(most, x[i]);
  return most;
}

EC_INLINE float sum_of_exp(const float* x, int count, float highest) {
  Total total;
  int i = 0;
  for (; i + kWays * kLanes <= count; i += kWays * kLanes) {
    Vec terms[kWays];
    EC_EACH(n, kWays) terms[n] = load(x + i + n * kLanes) - highest;
    exp_nonpositive(terms);
    EC_EACH(n, kWays) total[n * kLanes] += terms[n];
  }
  for (; i < count; i += kLanes) {
    Vec term[] = {load_tail(x + i, count - i, -INFINITY) - highest};
    exp_nonpositive(term);
    total[i] += term[0];
  }
  return total.sum();
}

struct Continuation {
  float score = -INFINITY;
  int beam = 0, word = EC_PAD;
};

// Unless `count` is 0, this stands for a beam's logits: the special tokens and then the only words
// that matter, in rising order.
struct Shortlist {
  static constexpr int kMost = 384;
  int count = 0, words[kMost];
  float logits[kMost];
  float log_total;  // of the softmax
};

// Adds one beam's words to `top`, which is sorted. Beams and words come in rising order and only a
// strictly higher score displaces another, which is the rule for ties.
EC_INLINE void collect(const ec_advance_args& a, const float* logits, const Shortlist* list,
                       float offset, int beam, const int* words, int length, Continuation* top) {
  int banned[EC_MAX_WORDS];
  const int banned_count = ec::list_repeats(words, length, a.no_repeat, banned);
  const float& worst = top[a.beams - 1].score;
  const auto offer = [&](int word, float logit) {
    const float score = logit + offset;
    if (!(score > worst) || ec::contains(banned, banned_count, word)) return;
    int rank = a.beams - 1;
    for (; rank > 0 && score > top[rank - 1].score; --rank) top[rank] = top[rank - 1];
    top[rank] = {score, beam, word};
  };
  if (list) {
    for (int i = EC_FIRST_WORD; i < list->count; ++i) offer(list->words[i], logits[i]);
    return;
  }
  for (int start = EC_FIRST_WORD; start < a.vocabulary; start += kStretch) {
    const int end = std::min(start + kStretch, a.vocabulary);
    if (!(highest_of(logits + start, end - start) + offset > worst)) continue;
    for (int block = start; block < end; block += kBlock) {
      const int stop = std::min(block + kBlock, end);
      if (!(highest_of(logits + block, stop - block) + offset > worst)) continue;
      for (int word = block; word < stop; ++word) offer(word, logits[word]);
    }
  }
}

void reorder(const ec_advance_args& a, int64_t p, const Continuation* top) {
  const int length = a.steps[p];
  int* history = a.history + p * a.beams * a.max_words;
  int before[EC_MAX_BEAMS * EC_MAX_WORDS];
  std::copy_n(history, a.beams * a.max_words, before);
  for (int beam = 0; beam < a.beams; ++beam) {
    std::copy_n(before + top[beam].beam * a.max_words, length, history + beam * a.max_words);
    history[beam * a.max_words + length] = a.tokens[p * a.beams + beam] = top[beam].word;
    a.scores[p * a.beams + beam] = top[beam].score;
  }
  for (int i = 0; i < a.carry_count; ++i) {
    const ec_carry& carry = a.carries[i];
    const int rows = carry.per_beam ? a.beams : 1;
    for (int row = 0; row < rows; ++row) {
      const int64_t parent = p * rows + (carry.per_beam ? top[row].beam : 0);
      std::copy_n(static_cast<const float*>(carry.source) + parent * carry.width, carry.width,
                  static_cast<float*>(carry.target) + (p * rows + row) * carry.width);
    }
  }
}

// `lists` is null, or has one for each beam.
EC_TARGET void advance_one(const ec_advance_args& a, int64_t p, const Shortlist* lists = nullptr) {
  const int length = a.steps[p];
  Continuation top[EC_MAX_BEAMS];
  for (int beam = 0; beam < a.beams; ++beam) {
    const int64_t row = p * a.beams + beam;
    if (a.scores[row] == -INFINITY) continue;
    const float* logits = static_cast<const float*>(a.logits) + row * a.vocabulary;
    const int* words = a.history + row * a.max_words;
    const Shortlist* list = lists && lists[beam].count ? &lists[beam] : nullptr;
    if (list) logits = list->logits;
    const float highest = list ? list->log_total : highest_of(logits, a.vocabulary);
    const float total = list ? 1 : sum_of_exp(logits, a.vocabulary, highest);
    const float offset = a.scores[row] - highest - std::log(total);
    if (length >= a.min_words)
      ec::offer_sentence(a, p, words, length, length + 1, logits[EC_END] + offset);
    if (highest + offset > top[a.beams - 1].score)
      collect(a, logits, list, offset, beam, words, length, top);
  }
  reorder(a, p, top);
  ec::close_step(a, p);
}

int advance(const ec_advance_args* args, void*) {
  const ec_advance_args& a = *args;
  if (a.dtype != EC_FLOAT32 || !ec::valid(a)) return EC_BAD_ARGUMENT;
  for (int64_t p = 0; p < a.proposals; ++p) {
    if (!a.done[p]) advance_one(a, p);
  }
  return EC_OK;
}

}  // namespace
