/* DETR as one CPU kernel, in place of a runtime: its ResNet in int8, and its transformer in int16.
 *
 * It takes the named tensors of the graph that engine/graphs/backbones/detr_int8.py writes. A
 * result depends on neither the rest of its batch, the number of threads nor the instruction set.
 */
#ifndef EVENTCAP_DETECTOR_H
#define EVENTCAP_DETECTOR_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ec_detector ec_detector;

/* As `ec_tower_open`. It leaves a graph in fp32 to a runtime too. */
EC_KERNEL int ec_detector_open(const ec_step_kernels* kernels, const char* graph, int threads,
                               ec_detector** detector, char* why, int size);
EC_KERNEL void ec_detector_close(ec_detector* detector);

/* `count` pictures of (size, size, 3) to `detections` of (count, queries, 5) and `classes` of
 * (count, queries). Several threads may call it at once. */
EC_KERNEL int ec_detector_detect(ec_detector* detector, const void* pixels, int count, int size,
                                 float* detections, float* classes, int queries);

#ifdef __cplusplus
}
#endif
#endif
