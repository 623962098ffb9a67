/* The kernels of the region models. They follow the rules of kernels.h. */
#ifndef EVENTCAP_REGIONS_H
#define EVENTCAP_REGIONS_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A region for each word, so that the words' `scores` (words, regions), plus `beta` for each two
 * neighbours that share a region, have the highest sum. */
EC_KERNEL int ec_align_words(const float* scores, int words, int regions, float beta, int* chosen);

/* A video has frames * regions cells, frame by frame. */
typedef struct {
  int frames, regions, concepts;
  int count; /* of sequences to find */
  int lazy;  /* 0 computes every gain at every pick; the result is the same */
  float informativeness, coherence, diversity; /* weights, each at least 0 */
  const float* probabilities;                  /* (cells, concepts) */
  const float* log_shares;   /* (cells, concepts): logarithms of those, scaled to sum to 1 */
  const float* similarities; /* (cells, cells) */
} ec_sequence_args;

/* The paper's search, whose gains engine/kinds/densevidcap/gains.py defines.
 * Fills `chosen` (count, frames) with a region for each frame, one sequence after another.
 *
 * A sequence grows by the cell of an unfilled frame that has the highest weighted gain, or the
 * first such. Returns how many gains of informativeness it computed.
 */
EC_KERNEL int ec_region_sequences(const ec_sequence_args* args, int* chosen);

typedef struct {
  int frames, regions, concepts;
  int columns;                                    /* of the grid */
  int count;                                      /* the most tracks to find */
  float least_cosine, growth, least_gain, repeat; /* see Tracking in engine/model/manifest.py */
  const float* probabilities;                     /* (cells, concepts) */
  const float* similarities;                      /* (cells, cells) */
} ec_track_args;

/* Sets `members` (count, frames, regions) to 1 at each track's cells. Returns how many it found.
 *
 * Every cell seeds a track, which takes the cell most like it from each frame before and after,
 * until none is alike. The track that adds most to its frames' words wins, and grows over the
 * neighbouring cells that show its main word. Its words then count as said in those frames.
 */
EC_KERNEL int ec_region_tracks(const ec_track_args* args, unsigned char* members);

#ifdef __cplusplus
}
#endif
#endif
