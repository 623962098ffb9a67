/* Finding a query in a video, or in a cache's compact copy. search.h's rules hold. */
#ifndef EVENTCAP_LOCATE_H
#define EVENTCAP_LOCATE_H

#include "search.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const float* direction; /* in the backbone's space; null leaves it all to the localizer */
  int is_picture;
  int has_words; /* whether the localizer knows any */
  float
      localizer_weight; /* 0 or more: how much of the sentence is words that the model was taught */
} ec_query;

/* The chance that each of `frames` rows shows the query, which must have a direction. A row is
 * judged by itself, so this serves live video as it does a search. `fit` is the localizer's curve
 * for the query's words, or null. It counts only where `localizer_weight` is above 0. */
EC_KERNEL int ec_match(const ec_query* query, const float* features, int frames, int width,
                       const float* fit, float* confidences);

/* Finds up to `top_k` (at least one) separate hits in a video of any length, the best first.
 * `features` must outlive the search. docs/search.md has the method. */
EC_KERNEL int ec_locate_search_new(const ec_search_config* config, const float* features,
                                   int frames, const ec_query* query, ec_search** search);

/* Turns a sentence's `embedding`, in place, into the direction that frames are compared with.
 *
 * `statistics` is (rows, width): what to take off every sentence; the mean frame, at unit length;
 * and the frames' principal axes. `rest` is their variance along every other axis. Ordinary frames
 * then have a similarity of about 0 with any sentence, and the same spread, so one threshold serves
 * a word and a long sentence. With no rows, nothing changes. */
EC_KERNEL int ec_direction(float* embedding, int width, const float* statistics, int rows,
                           double rest);

/* A video's compact copy: a record of `width` bytes and an fp32 scale for each EC_COMPACT_FRAMES
 * frames. Returns how many it wrote. */
EC_KERNEL int ec_compact(const float* features, int frames, int width, signed char* records);

/* For each video, whose records run from its `starts` to the next one's, about the confidence of
 * its best hit. */
EC_KERNEL int ec_scan(const signed char* records, const int* starts, int videos, int width,
                      const float* direction, int picture, float* confidences);

#ifdef __cplusplus
}
#endif
#endif
