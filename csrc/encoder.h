/* EC-SL's graphs `isab` and `localizer` as CPU kernels, which stand in for a runtime in int8.
 *
 * Only the way to `values` and `keys` is in int8. What decides boundaries stays in fp32. A video's
 * result depends on neither its padding, the other videos, the threads nor the instruction set. */
#ifndef EVENTCAP_ENCODER_H
#define EVENTCAP_ENCODER_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EC_ATTENTION_HEADS = 4 };

/* A Linear or a LayerNorm, as PyTorch stores it. */
typedef struct {
  const float *weight, *bias;
} ec_layer;

typedef struct {
  ec_layer query, key, value, merge, ffn_in, ffn_out, attention_norm, ffn_norm;
} ec_mab_weights;

/* The weights are those of training/models/ecsl.py. They are copied. */
typedef struct {
  int features, width, concepts, inducing, vocabulary, threads;
  ec_layer project, hidden, embed, classify, key, word_hidden, word_embed;
  ec_mab_weights gather, spread;
  const float *feature_mean, *attention_weight, *words, *importance, *fit_scale, *fit_bias;
} ec_encoder_args;

/* The graphs' tensors, by the same names. docs/cpp.md gives their shapes. */
typedef struct {
  int videos, frames;
  const float* features;
  const int* lengths;
  float *values, *keys, *concept_frames, *unit, *weight;
} ec_isab_args;

typedef struct {
  int videos, frames, sentences, words;
  const float* concept_frames;
  const int *lengths, *tokens;
  float *word_weights, *frame_weights;
} ec_localizer_args;

typedef struct ec_encoder ec_encoder;

/* For the kernels that have a decoder (`ec_decoder_exists`). */
EC_KERNEL int ec_encoder_open(const ec_step_kernels* kernels, const ec_encoder_args* args,
                              ec_encoder** encoder);
EC_KERNEL void ec_encoder_close(ec_encoder* encoder);

/* Neither reads nor writes a video's padding. Several threads may call them at once. */
EC_KERNEL int ec_encoder_isab(ec_encoder* encoder, const ec_isab_args* args);
EC_KERNEL int ec_encoder_localizer(ec_encoder* encoder, const ec_localizer_args* args);

#ifdef __cplusplus
}
#endif
#endif
