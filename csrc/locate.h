/* Finding a query in a video, or in a cache's compact copy. search.h's rules hold. */
#ifndef EVENTCAP_LOCATE_H
#define EVENTCAP_LOCATE_H

#include "cues.h"
#include "query.h"
#include "search.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Finds up to `top_k` (at least one) separate hits in a video of any length. `cues` may be null.
 * The arrays and the judge must outlive the search. docs/search.md has the method. */
EC_KERNEL int ec_locate_search_new(const ec_search_config* config, const float* features,
                                   int frames, double duration, const ec_cues* cues,
                                   const ec_query* query, ec_search** search);

/* Points `hits` at those of such a search that is done, the best first, and returns their count. */
EC_KERNEL int ec_hits(const ec_search* search, const ec_timed_event** hits);

/* A video's compact copy: a record of `width` bytes and an fp32 scale for each run of like frames.
 * `records` holds `frames`. Returns how many it wrote. */
EC_KERNEL int ec_compact(const float* features, int frames, int width, signed char* records);

/* Scores each video, whose records run from its `starts` to the next one's. The likeliest get about
 * the confidence of their best hit, and the others negative scores in order of likelihood. */
EC_KERNEL int ec_scan(const signed char* records, const int* starts, int videos, int width,
                      const ec_query* query, float* scores);

#ifdef __cplusplus
}
#endif
#endif
