/* The decisions that only live video needs. search.h's rules hold. */
#ifndef EVENTCAP_LIVE_H
#define EVENTCAP_LIVE_H

#include "cues.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One query's matches in one video. Set the first two fields, and start the others at 0. */
typedef struct {
  double fps, min_confidence;
  /* The newest match so far, in seconds, and the confidence of its best sample. */
  double start, end, confidence;
  int is_best; /* whether that is the last sample */
  /* Its own state. */
  int is_on, rows, streak;
  double evidence, doubt;
} ec_alert;

enum { EC_ALERT_BEGIN = 1, EC_ALERT_END = 2 };

/* Takes the confidence of the next sample, which stands for `rows`: 0 for a brief shot. `cut` is
 * when its shot begins, if it is the first of one, and otherwise negative.
 *
 * Returns EC_ALERT_BEGIN, EC_ALERT_END or 0. A match gives each once, and in that order. */
EC_KERNEL int ec_alert_step(ec_alert* alert, double confidence, int rows, double cut);

/* The video ends, and any later sample is of a new one. Returns EC_ALERT_END or 0. */
EC_KERNEL int ec_alert_finish(ec_alert* alert, double duration);

/* Shrinks a picture for an alert, by a whole factor, to at most EC_SNAPSHOT_SIDE each way. Writes
 * its height and width to `shape`, and its RGB to `snapshot` unless that is null. */
enum { EC_SNAPSHOT_SIDE = 640 };
EC_KERNEL int ec_snapshot(const unsigned char* rgb, int height, int width, int* shape,
                          unsigned char* snapshot);

/* The features of the views that a camera showed last, so that an unchanged one is never embedded
 * again. Views are given as their thumbnails. */
typedef struct ec_views ec_views;

EC_KERNEL int ec_views_new(int width, ec_views** views);
EC_KERNEL void ec_views_free(ec_views* views);
/* Call it for every sample, in order. Returns 1 if it knows the view, and writes its features. */
EC_KERNEL int ec_views_find(ec_views* views, const unsigned char* thumbnail, float* features);
EC_KERNEL int ec_views_add(ec_views* views, const unsigned char* thumbnail, const float* features);

#ifdef __cplusplus
}
#endif
#endif
