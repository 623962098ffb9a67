/* The C ABI of eventcap's kernels: everything outside the graphs that decides a result.
 *
 * Arrays are dense and row-major. Nothing here keeps state, throws or prints, and any thread may
 * call it. This ABI is private to eventcap; EC_ABI_VERSION changes whenever it does. */
#ifndef EVENTCAP_KERNELS_H
#define EVENTCAP_KERNELS_H

#include "constants.h"
#include "kernel_args.h"

#define EC_ABI_VERSION 13

#ifdef EC_EXPORT_KERNELS
#define EC_KERNEL __attribute__((visibility("default")))
#else
#define EC_KERNEL
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A function returns a count or EC_OK, or one of the negative codes. */
enum { EC_OK = 0, EC_BAD_ARGUMENT = -1, EC_NO_MEMORY = -2, EC_LAUNCH_FAILED = -3 };

EC_KERNEL int ec_abi_version(void);

/* One implementation of the two kernels of a search step (decoder.h has a whole step).
 * CPU kernels ignore `stream`. */
typedef struct {
  const char* name;
  int (*attend)(const ec_attend_args* args, void* stream);
  int (*advance)(const ec_advance_args* args, void* stream);
} ec_step_kernels;

/* The implementations that this CPU can run, fastest first. Null past the last. */
EC_KERNEL const ec_step_kernels* ec_cpu_kernels(int index);

/* What the CUDA kernels take as their `stream`. They choose a kernel of cuda/entries.cuh and its
 * grid, and the host launches it its own way, so this library links no CUDA library. */
typedef struct {
  /* `argument` is the kernel's one parameter. Returns 0 if the launch was accepted. */
  int (*launch)(void* handle, const char* kernel, int grid_x, int grid_y, int grid_z, int threads,
                const void* argument);
  void* handle;
  int multiprocessors;
  float* workspace; /* device memory; with too little, `attend` merely uses fewer blocks */
  long long workspace_floats;
} ec_cuda_stream;

/* These take fp32 or fp16. `attend` needs a width that is a multiple of 8, and 16-byte alignment.
 */
EC_KERNEL const ec_step_kernels* ec_cuda_kernels(void);

/* The whole video, 3 overlapping halves, 3 thirds and 8 eighths, each at least one frame long. */
EC_KERNEL int ec_fixed_proposals(int frames, ec_span* spans);

/* Temporal actionness grouping: up to `capacity` spans where `curve` is high, best first. */
EC_KERNEL int ec_tag(const float* curve, int frames, ec_span* spans, int capacity);

/* The segmentation with the least squared error plus `penalty` a segment. `spans` holds `frames`.
 */
EC_KERNEL int ec_change_points(const float* features, int frames, int width, float penalty,
                               ec_span* spans);

typedef struct {
  int frames, width, sentences; /* there may be no sentences */
  const float* features;        /* (frames, width), of unit length */
  const float* fit;             /* (sentences, frames) how well each sentence fits each frame */
  double fit_weight;            /* of that, beside the features' squared error */
  double penalty;               /* the most that a cut ever has to save */
  double event_rows;            /* about how long an event should be; 0 leaves that open */
} ec_boundary_args;

/* One or more events, in time order and apart. A fixed camera's empty scene is left out, and all
 * else is covered. `spans` holds `frames`. */
EC_KERNEL int ec_boundaries(const ec_boundary_args* args, ec_span* spans);

typedef struct {
  int frames, candidates;
  const ec_span* spans; /* (candidates) */
  const int* sentences; /* (candidates) the row of `fit` for each one's caption */
  const float* fit;     /* (sentences, frames) how well each sentence fits each frame */
  float penalty;
} ec_pick_args;

/* The best set of one or more candidates that do not overlap, where no sentence follows itself.
 * A candidate is worth the fit of its frames, less `penalty`. `picked` holds `candidates`, and is
 * filled in time order. */
EC_KERNEL int ec_pick_events(const ec_pick_args* args, int* picked);

/* Turns the captioner's `confidence` into a chance, by a calibration's `weights`: the bias, and one
 * for each of the two logarithms that go to `evidence`. `fit` is W^v over the event's frames. */
EC_KERNEL int ec_calibrate(const double* weights, const float* fit, int frames, double* confidence,
                           double* evidence);

/* Averages (frames, width) down to (target, width), in bins of nearly equal length. */
EC_KERNEL int ec_pool_frames(const float* features, int frames, int width, int target,
                             float* pooled);

/* Antialiased bicubic resize of RGB to (size, size, 3). `stride` is in bytes a row. */
EC_KERNEL int ec_resize(const unsigned char* rgb, int height, int width, long long stride, int size,
                        unsigned char* resized);

/* Chooses the frames of one video that go through the backbone. input/frame_selector.h describes
 * these calls. Unlike the others they keep state. `effort` counts from 0. */
typedef struct ec_selector ec_selector;
EC_KERNEL int ec_selector_new(int effort, ec_selector** selector);
EC_KERNEL void ec_selector_free(ec_selector* selector);
EC_KERNEL int ec_selector_add(ec_selector* selector, const unsigned char* rgb, int size,
                              int new_shot);
EC_KERNEL int ec_selector_end(ec_selector* selector);
EC_KERNEL int ec_selector_wanted(ec_selector* selector,
                                 int* frame); /* returns whether it wrote one */
EC_KERNEL int ec_selector_give(ec_selector* selector, int frame, const float* features, int width);
EC_KERNEL int ec_selector_take(ec_selector* selector, float* rows, int most);

/* Writes the lower-case words of UTF-8 `text`, one space apart. `words` holds `length` bytes. */
EC_KERNEL int ec_split_words(const char* text, int length, char* words);

/* Returns 1 and writes one line to `why`, which holds `size` bytes, if one of these files of a
 * model folder leads outside it, or is a graph that reads any other file or could run code. */
EC_KERNEL int ec_confine_folder(const char* folder, const char* const* names, int count, char* why,
                                int size);

#ifdef __cplusplus
}
#endif
#endif
