/* Finds hard cuts, from a small picture of each frame. */
#ifndef EVENTCAP_SHOTS_H
#define EVENTCAP_SHOTS_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A *sketch* is a frame squashed to a small square: planes of Y, Cb and Cr, in 4:2:0. It is made
 * from EC_SKETCH_LINES of the frame's lines, evenly spread. */
enum { EC_SKETCH_SIDE = 64, EC_SKETCH_BYTES = 6144, EC_SKETCH_LINES = 256 };

typedef struct {
  const void* data;
  int stride; /* bytes from one line to the next */
  int width, height;
  int channels; /* interleaved: 1, 2 for Cb and Cr, or 3 for RGB */
  int bits;     /* above 8, a sample takes two bytes */
} ec_plane;

/* Of one plane of RGB or of grey, or of a plane of Y and those of its chroma. */
EC_KERNEL int ec_sketch(const ec_plane* planes, int count, unsigned char* sketch);

/* As csrc/input/sketch_change.h describes them. */
typedef struct {
  int level, detail, colours;
} ec_change;

EC_KERNEL int ec_sketch_change(const unsigned char* a, const unsigned char* b, ec_change* change);

/* An ec::ShotDetector, which csrc/input/shot_detector.h describes. */
typedef struct ec_shots ec_shots;
enum { EC_UNDECIDED = 0, EC_NO_CUT = 1, EC_CUT = 2 };

EC_KERNEL int ec_shots_new(ec_shots** shots);
EC_KERNEL void ec_shots_free(ec_shots* shots);
EC_KERNEL int ec_shots_add(ec_shots* shots, const unsigned char* sketch, double time, int follows);
EC_KERNEL int ec_shots_verdict(ec_shots* shots, int ended);

#ifdef __cplusplus
}
#endif
#endif
