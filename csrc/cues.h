/* What a video's pixels tell of its time, beside its features. */
#ifndef EVENTCAP_CUES_H
#define EVENTCAP_CUES_H

#include <stdint.h>

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EC_THUMBNAIL_SIDE = 28, EC_THUMBNAIL_BYTES = 2352 };

/* Row k shows the shot that is on at (k + 1/2) / fps. A *brief* shot holds no such moment, so its
 * features come apart from the rows. Times are in seconds, and rise. */
typedef struct {
  int cut_count, brief_count;
  const double* cuts;          /* the first frame's time of each shot but the first */
  const double* brief_starts;  /* a cut, or 0 */
  const float* brief_features; /* (brief_count, width) */
  const uint8_t* thumbnails;   /* (rows, EC_THUMBNAIL_SIDE, EC_THUMBNAIL_SIDE, 3) */
} ec_cues;

/* Averages a row's picture, (size, size, 3), down to its thumbnail. */
EC_KERNEL int ec_thumbnail(const unsigned char* rgb, int size, unsigned char* thumbnail);

/* The rows in which something is before a fixed camera, each stay from coming to going, in order
 * and apart. Other footage has none. `stays` holds `rows`. */
EC_KERNEL int ec_stays(const uint8_t* thumbnails, int rows, double fps, ec_span* stays);

#ifdef __cplusplus
}
#endif
#endif
