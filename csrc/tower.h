/* SigLIP's image or text tower in int8 as one CPU kernel, in place of a runtime.
 *
 * It takes the named tensors of the graph that engine/graphs/backbones/tower_int8.py writes, and
 * does that graph's arithmetic, but with attention in int16. An embedding depends on neither the
 * rest of its batch, the number of threads nor the instruction set. */
#ifndef EVENTCAP_TOWER_H
#define EVENTCAP_TOWER_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ec_tower ec_tower;

/* Returns 1 and writes one line to `why`, which holds `size` bytes, if a tensor is missing or does
 * not fit. Leaves `tower` null where the graph is right but a runtime must run it: this instruction
 * set has no tower, or a head's or a layer's width is not a multiple of 32. */
EC_KERNEL int ec_tower_open(const ec_step_kernels* kernels, const char* graph, int threads,
                            ec_tower** tower, char* why, int size);
EC_KERNEL void ec_tower_close(ec_tower* tower);

/* `count` inputs of `input_bytes` each to (count, width). An input is (size, size, 3) of RGB, or a
 * sentence's tokens in int32. Several threads may call it at once. */
EC_KERNEL int ec_tower_embed(ec_tower* tower, const void* inputs, int count, int input_bytes,
                             float* features, int width);

/* As `ec_tower_embed` of pictures, and from their (count, boxes_each, 4) `boxes` to `regions` of
 * (count, boxes_each, width), as the graph `region_backbone` does. */
EC_KERNEL int ec_tower_regions(ec_tower* tower, const void* pixels, int count, int input_bytes,
                               const float* boxes, int boxes_each, float* features, float* regions,
                               int width);

#ifdef __cplusplus
}
#endif
#endif
