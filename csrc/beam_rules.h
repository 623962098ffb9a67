// Updates of the beam state, which CPU and CUDA share. Each finds the top continuations its own
// way.
#pragma once

#include "kernel_args.h"

#ifdef __CUDACC__
#define EC_SHARED __device__ inline
#define EC_MINUS_INFINITY __int_as_float(static_cast<int>(0xff800000u))
#else
#include <math.h>
#define EC_SHARED inline
#define EC_MINUS_INFINITY (-INFINITY)
#endif

namespace ec {

EC_SHARED bool valid(const ec_advance_args& a) {
  return a.proposals >= 0 && a.beams >= 1 && a.beams <= EC_MAX_BEAMS &&
         a.vocabulary > EC_FIRST_WORD && a.min_words >= 1 && a.max_words >= a.min_words &&
         a.max_words <= EC_MAX_WORDS && a.no_repeat >= 0 && a.length_penalty >= 0 &&
         a.carry_count >= 0 && a.carry_count <= EC_MAX_CARRIES;
}

// Lists the words that, after `words`, would complete a run of `run` words that is there already.
EC_SHARED int list_repeats(const int* words, int length, int run, int* banned) {
  int count = 0;
  for (int end = run - 1; run > 0 && end < length; ++end) {
    bool same = true;
    for (int back = 1; same && back < run; ++back) same = words[end - back] == words[length - back];
    if (same) banned[count++] = words[end];
  }
  return count;
}

EC_SHARED bool contains(const int* words, int count, int word) {
  for (int i = 0; i < count; ++i) {
    if (words[i] == word) return true;
  }
  return false;
}

EC_SHARED float penalized(const ec_advance_args& a, float log_probability, int tokens) {
  return log_probability / powf(static_cast<float>(tokens), a.length_penalty);
}

// Keeps the sentence if it beats the proposal's best. `tokens` counts the end token, if any.
EC_SHARED void offer_sentence(const ec_advance_args& a, long long proposal, const int* words,
                              int length, int tokens, float log_probability) {
  float* best = a.best_scores + 2 * proposal;
  const float score = penalized(a, log_probability, tokens);
  if (!(score > best[0])) return;
  best[0] = score;
  best[1] = log_probability / static_cast<float>(tokens);
  int* kept = a.best_words + proposal * a.max_words;
  for (int i = 0; i < a.max_words; ++i) kept[i] = i < length ? words[i] : static_cast<int>(EC_PAD);
}

// Ends a step, once the proposal's beams have been extended and sorted.
EC_SHARED void close_step(const ec_advance_args& a, long long proposal) {
  const int length = ++a.steps[proposal];
  float* scores = a.scores + proposal * a.beams;
  if (length == a.max_words) {
    offer_sentence(a, proposal, a.history + proposal * a.beams * a.max_words, length, length,
                   scores[0]);
  }
  // More words only lower a log-probability, so this bounds what a beam can reach. One that cannot
  // win is dropped: whatever takes its continuations' places is worse still, and cannot win either.
  const float best = a.best_scores[2 * proposal];
  int live = a.beams;
  while (live > 0 && !(penalized(a, scores[live - 1], a.max_words) > best))
    scores[--live] = EC_MINUS_INFINITY;
  a.done[proposal] = length == a.max_words || live == 0;
}

}  // namespace ec
