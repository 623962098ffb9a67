/* Every decision of the search for events. A host only runs the graphs that it is asked to.
 *
 * kernels.h's rules hold, but the objects here keep state, and each is for one thread at a time. */
#ifndef EVENTCAP_SEARCH_H
#define EVENTCAP_SEARCH_H

#include "cues.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  /* From the model's manifest. `window` is the most frames that the encoder takes. */
  int window, width, calibrated;
  double fps, change_penalty, event_penalty, feature_weight, calibration[3];
  /* The caller's options. A `top_k` or an `event_length` of 0 leaves that open. */
  int paper, change_points, rounds, top_k, no_overlaps;
  double min_confidence, event_length;
  int overlaps; /* adds long events that span others, unless `no_overlaps` */
  int shots;    /* one event for each shot */
} ec_search_config;

typedef struct {
  ec_span span;
  int sentence; /* the host's own id for it: equal sentences have equal ids */
  double confidence;
} ec_event;

typedef struct {
  double start, end; /* in seconds */
  int sentence;
  double confidence;
} ec_timed_event;

/* A search is a coroutine: call ec_search_next with the answer to its last request, until EC_DONE.
 * Searches made by one function with one config ask for the same kinds of thing in the same order,
 * so a host can answer them in batches. */
typedef struct ec_search ec_search;

enum {
  EC_DONE = 0,           /* `events` is the result */
  EC_NEEDS_UNIT = 1,     /* answer the encoder's unit features, (frames, width) */
  EC_NEEDS_CAPTIONS = 2, /* write each event's sentence and confidence in place; no answer */
  EC_NEEDS_FIT = 3, /* answer the localizer's curve for each event's sentence, (count, frames) */
  EC_NEEDS_QUERY_FIT = 4 /* encode each event's span alone; answer the query's curves, end to end */
};

typedef struct {
  int count;
  int will_localize; /* with EC_NEEDS_CAPTIONS: on a GPU, one wait can serve the localizer too */
  ec_event* events;
} ec_request;

/* Returns the kind of the request, which is valid until the next call. */
EC_KERNEL int ec_search_next(ec_search* search, const float* answer, ec_request* request);
EC_KERNEL void ec_search_free(ec_search* search);

enum { EC_AFTER_CUT = 1, EC_BACKGROUND = 2, EC_STAY = 4 };

/* What a timeline knows of a window. All but `frames` may be 0. */
typedef struct {
  int frames;
  double event_frames;       /* about how many an event should have */
  const uint8_t* marks;      /* (frames) of the bits above */
  const uint8_t* thumbnails; /* as in ec_cues */
} ec_window;

/* Finds every event of an encoded window: in time order and apart, or with the paper's search the
 * most confident first. */
EC_KERNEL int ec_event_search_new(const ec_search_config* config, const ec_window* window,
                                  ec_search** search);

/* Captions `count` segments of an encoded window, in the order given. */
EC_KERNEL int ec_segment_search_new(const ec_search_config* config, int frames,
                                    const ec_span* segments, int count, ec_search** search);

/* Returns 1 if the seconds from `start` to `end` lie within one of several shots. Such a segment is
 * encoded by itself: from row `brief` of the brief shots' features, or if that is -1, from the
 * video's rows `span`. */
EC_KERNEL int ec_rows_in_shot(const ec_cues* cues, int frames, double duration, double fps,
                              double start, double end, ec_span* span, int* brief);

/* Cuts a video's features into windows for the host to search, and joins and times what it finds.
 *
 *   after each ec_timeline_add, and after ec_timeline_end:
 *     while (ec_timeline_window(...) > 0) ec_timeline_report(<the search of that window>);
 *     show what ec_timeline_take gives
 *
 * Unless the video is live, the events do not depend on how many rows are added at a time. */
typedef struct ec_timeline ec_timeline;

/* `frames` and `duration` are 0 if they are not known yet. A video that is known to fit one window
 * is that window, unless `shots` is set: add only its cues, and search the video's own rows, which
 * may stay on a GPU. A `live` timeline closes each event a few seconds after its end, in bounded
 * memory. */
EC_KERNEL int ec_timeline_new(const ec_search_config* config, int frames, double duration, int live,
                              ec_timeline** timeline);
EC_KERNEL void ec_timeline_free(ec_timeline* timeline);

/* `cues` is null for a video that has none, and else has these rows' thumbnails. A cut or a brief
 * shot is given once, no later than the first row after it. */
EC_KERNEL int ec_timeline_add(ec_timeline* timeline, const float* rows, int count,
                              const ec_cues* cues);
EC_KERNEL int ec_timeline_end(ec_timeline* timeline, double duration);

/* Writes the next window's rows, and `window`, which is valid until it is reported. Returns the
 * count of rows, which is 0 if no search is due. */
EC_KERNEL int ec_timeline_window(ec_timeline* timeline, float* rows, ec_window* window);

/* That window's events, and its unit features. */
EC_KERNEL int ec_timeline_report(ec_timeline* timeline, const ec_event* events, int count,
                                 const float* unit);

/* Points `events` at those that have become final since the last call, and returns their count.
 * With `all`, at the whole result of a video that has ended, in order of their starts. */
EC_KERNEL int ec_timeline_take(ec_timeline* timeline, int all, const ec_timed_event** events);

/* Writes the start and the end of a span of a whole video's frames. */
EC_KERNEL int ec_span_seconds(const ec_span* span, int frames, double duration, int window,
                              double fps, double* seconds);

/* Joins, in place, neighbours with one sentence among a window's events. Returns the new count. */
EC_KERNEL int ec_join_repeats(ec_event* events, int count);

#ifdef __cplusplus
}
#endif
#endif
