/* Tells which frames can do without the backbone, because a recent one looks the same. */
#ifndef EVENTCAP_LOOKALIKE_H
#define EVENTCAP_LOOKALIKE_H

#include "../kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EC_RECENT_FRAMES = 4, EC_SKETCH = 8 * 8 * 8 + 14 * 14 * 3 };

/* The last frames that were embedded, the newest first. All zeros at the start of a video. */
typedef struct {
  int count;
  int skipped; /* frames since the newest */
  int motion;  /* how far the last frame, embedded or not, was from the one before */
  int last[EC_SKETCH];
  int sketches[EC_RECENT_FRAMES][EC_SKETCH];
} ec_recent_frames;

/* Takes a video's next picture, (size, size, 3). Returns n > 0 if it can have the features of the
 * nth newest embedded frame. Otherwise it becomes the newest, and 0 says to embed it. */
EC_KERNEL int ec_lookalike(ec_recent_frames* recent, const unsigned char* rgb, int size);

#ifdef __cplusplus
}
#endif
#endif
