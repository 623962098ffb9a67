/* eventcap: timed sentences from video.
 *
 *   eventcap_model* model;
 *   eventcap_video* video;
 *   eventcap_events* events;
 *   if (eventcap_model_load("model", NULL, &model) ||
 *       eventcap_video_from_features(model, features, frames, width, seconds, &video) ||
 *       eventcap_caption(video, NULL, &events)) {
 *     fail(eventcap_last_error());
 *   }
 *   for (size_t i = 0; i < eventcap_events_count(events); ++i)
 *     show(eventcap_events_get(events, i));
 *   eventcap_events_free(events);
 *   eventcap_video_free(video);
 *   eventcap_model_free(model);
 *
 * Threads. Any number may use one model at once. They may also search one video at once, as long as
 * nobody is adding frames to it.
 *
 * Forks. A forked child may use and free its parent's models and videos. Its first call loads the
 * graphs again, from the same folder; with the trt engine it fails with EVENTCAP_UNAVAILABLE.
 *
 * Folders. Any can run on features. Frames, the text tower, and int8 on a CPU with neither AVX2 nor
 * NEON need one from `eventcap export --self-contained`. Its TensorRT plans hold code, and are
 * loaded only for the trt engine, which says on stderr if it cannot use CUDA graphs. That engine
 * takes the GPU that is current when the model loads. Inputs have the same limits as in Python, and
 * a sentence must be under 2^20 bytes.
 *
 * The library sets ORT_DISABLE_TELEMETRY=1 unless it is set, since ONNX Runtime otherwise reports
 * to Microsoft.
 *
 * Failures. Nothing here throws or aborts. A failure is a status, a null result, and a
 * message from eventcap_last_error. Text is UTF-8, and times are in seconds. */
#ifndef EVENTCAP_H
#define EVENTCAP_H

#include <stddef.h>
#include <stdint.h>

#define EVENTCAP_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  EVENTCAP_OK = 0,
  EVENTCAP_BAD_ARGUMENT = 1,
  EVENTCAP_BAD_MODEL = 2,   /* damaged, too new, or without what was asked of it */
  EVENTCAP_UNAVAILABLE = 3, /* this build or this machine cannot run that engine */
  EVENTCAP_CANCELLED = 4,
  EVENTCAP_OUT_OF_MEMORY = 5,
  EVENTCAP_FAILED = 6
} eventcap_status;

typedef struct eventcap_model eventcap_model;
typedef struct eventcap_video eventcap_video;
typedef struct eventcap_session eventcap_session;
typedef struct eventcap_events eventcap_events;

/* Zero is the default of every option, and null stands for all the defaults. Start from
 *
 *   eventcap_search_options options = {sizeof options};
 *
 * Later versions only add fields at the end, and `size` tells them which ones the caller has. A
 * field that is removed keeps its place, and a program that sets it is refused. */
typedef struct {
  size_t size;
  const char* engine;    /* "ort" (the default, on the CPU) or "trt" */
  const char* precision; /* "fp32", "fp16" or "int8"; by default the folder's, or for trt fp16 */
  int64_t threads;       /* by default one a core, up to 16 */
  int64_t reserved;      /* must be 0 */
  const char* effort; /* how many frames are embedded: "quick" (the default), "careful", "full" */
} eventcap_model_options;

enum { EVENTCAP_ALERT_BEGIN = 1, EVENTCAP_ALERT_END = 2 };

/* Only the library makes these, so later versions may add fields at the end. */
typedef struct {
  double start, end;
  const char* sentence; /* valid until its events are freed, like `thumbnail` */
  double confidence;    /* from 0 to 1 */
  /* Only a session sets the rest. */
  double wall_start, wall_end; /* in Unix time, judged by when its frames were added */
  int32_t alert;               /* EVENTCAP_ALERT_BEGIN or _END, or 0 if it is no alert */
  int32_t query;               /* the index of an alert's query */
  const uint8_t* thumbnail;    /* dense RGB of an alert's best frame so far, or null */
  size_t thumbnail_width, thumbnail_height;
} eventcap_event;

#define EVENTCAP_NO_ROUNDS (-1)

typedef struct {
  size_t size;
  const char* search; /* "dense" (the default) or "paper" */
  int32_t rounds;     /* of localizing captions; by default 1. Up to 16, or EVENTCAP_NO_ROUNDS */
  int32_t beam;       /* by default 5. Up to 16 */
  int32_t top_k; /* most events of the whole video; by default all, and 1 for eventcap_locate */
  int32_t no_change_points; /* nonzero finds events with the localizer alone */
  /* Asked often, on the calling thread. Nonzero ends the call with EVENTCAP_CANCELLED. */
  int (*cancel)(void* cancel_data);
  void* cancel_data;
  double min_confidence; /* leaves out events less confident than this; not in eventcap_describe */
  int32_t no_overlaps;   /* nonzero leaves out an event that overlaps another which is kept */
  int32_t no_windows;    /* nonzero averages a long video down, and searches it as a whole */
  /* eventcap_caption calls this, on the calling thread, with each event as soon as it is final. An
   * event that spans others comes after them. `event` is valid only during the call. */
  void (*on_event)(const eventcap_event* event, void* on_event_data);
  void* on_event_data;
  double event_length; /* about how many seconds an event should last; by default as the video
                          suggests */
  int32_t overlaps;    /* nonzero adds long events that span shorter ones */
  int32_t shots;       /* nonzero gives one event for each shot; it needs frames, not features */
  int64_t thumbnails;  /* nonzero gives each alert a thumbnail */
} eventcap_search_options;

typedef struct {
  double start, end;
} eventcap_segment;

/* A sentence, or else a picture as eventcap_video_add_frame takes it, which `sentence` may name. */
typedef struct {
  const char* sentence;
  const uint8_t* rgb;
  size_t width, height, stride;
} eventcap_query;

/* Such as "0.2.0". */
EVENTCAP_API const char* eventcap_version(void);

/* Why this thread's last failed call failed. Valid until its next failure. */
EVENTCAP_API const char* eventcap_last_error(void);

EVENTCAP_API eventcap_status eventcap_model_load(const char* folder,
                                                 const eventcap_model_options* options,
                                                 eventcap_model** model);

/* Its videos stay usable. Like every free here, it accepts null. */
EVENTCAP_API void eventcap_model_free(eventcap_model* model);

/* Copies `features`, which are (frames, width). A `duration` of 0 goes by the model's frame rate.
 */
EVENTCAP_API eventcap_status eventcap_video_from_features(const eventcap_model* model,
                                                          const float* features, size_t frames,
                                                          size_t width, double duration,
                                                          eventcap_video** video);

/* A video to add frames to. The model's folder must have been exported with its backbone. */
EVENTCAP_API eventcap_status eventcap_video_new(const eventcap_model* model,
                                                eventcap_video** video);

/* Adds an upright picture of 8-bit RGB, whose rows are `stride` bytes apart, shown from `time` on.
 *
 * Pass frames in order, at any rate: only those that the model samples go through the backbone.
 * Times count from the first frame's. The video ends `length` after the last frame's `time`, and
 * may be searched at any point and then added to. */
EVENTCAP_API eventcap_status eventcap_video_add_frame(eventcap_video* video, const uint8_t* rgb,
                                                      size_t width, size_t height, size_t stride,
                                                      double time, double length);

EVENTCAP_API void eventcap_video_free(eventcap_video* video);

/* Finds the events and describes each, in a video of any length. */
EVENTCAP_API eventcap_status eventcap_caption(const eventcap_video* video,
                                              const eventcap_search_options* options,
                                              eventcap_events** events);

/* One event for each segment, in the order given. */
EVENTCAP_API eventcap_status eventcap_describe(const eventcap_video* video,
                                               const eventcap_segment* segments, size_t count,
                                               const eventcap_search_options* options,
                                               eventcap_events** events);

/* Separate places where the sentence fits, the best first.
 *
 * If the folder was exported with its text tower, which the first call loads, any English words
 * will do, and a confidence under 0.5 is probably no match: set `min_confidence` to leave it out.
 * Otherwise words that the model does not know are left out, and it must know at least one. */
EVENTCAP_API eventcap_status eventcap_locate(const eventcap_video* video, const char* sentence,
                                             const eventcap_search_options* options,
                                             eventcap_events** events);

/* A session follows a live video in bounded memory, for one thread at a time. It keeps a copy of
 * `options`, which may not ask for top_k, no_windows or the paper's search.
 *
 * Each call gives the events that it closed, mostly within ten seconds of their end, in order and
 * apart. They also go to the options' on_event, so `closed` may be null. */
EVENTCAP_API eventcap_status eventcap_session_new(const eventcap_model* model,
                                                  const eventcap_search_options* options,
                                                  eventcap_session** session);

/* A session whose events are alerts: one when a query's match begins, with `end` as far as it has
 * been seen, and one when it ends. A sentence needs the text tower. Of the options it reads
 * min_confidence (by default 0.5), thumbnails and the callbacks. */
EVENTCAP_API eventcap_status eventcap_alert_session_new(const eventcap_model* model,
                                                        const eventcap_query* queries, size_t count,
                                                        const eventcap_search_options* options,
                                                        eventcap_session** session);

/* As eventcap_video_add_frame, but events are on the clock of `time` itself. */
EVENTCAP_API eventcap_status eventcap_session_add_frame(eventcap_session* session,
                                                        const uint8_t* rgb, size_t width,
                                                        size_t height, size_t stride, double time,
                                                        double length, eventcap_events** closed);

/* In place of frames: (frames, width) of features, at the model's frame rate. */
EVENTCAP_API eventcap_status eventcap_session_add_features(eventcap_session* session,
                                                           const float* features, size_t frames,
                                                           size_t width, eventcap_events** closed);

/* Ends the events or matches that are open. More may be added, as after a camera was off. */
EVENTCAP_API eventcap_status eventcap_session_finish(eventcap_session* session,
                                                     eventcap_events** closed);

EVENTCAP_API void eventcap_session_free(eventcap_session* session);

EVENTCAP_API size_t eventcap_events_count(const eventcap_events* events);

/* Null past the last. */
EVENTCAP_API const eventcap_event* eventcap_events_get(const eventcap_events* events, size_t index);

EVENTCAP_API void eventcap_events_free(eventcap_events* events);

#ifdef __cplusplus
}
#endif
#endif
