/* A whole step of the search in one call on the CPU: `attend`, the captioner's step and `advance`.
 *
 * Unlike a graph it computes only the beams that are alive, and keeps every thread busy between the
 * matrix products too. A row's result depends on neither the other rows nor the number of threads.
 */
#ifndef EVENTCAP_DECODER_H
#define EVENTCAP_DECODER_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An LSTM cell as PyTorch stores it. */
typedef struct {
  const float *weight_ih, *weight_hh, *bias_ih, *bias_hh;
} ec_lstm_weights;

/* The weights are those of training/models/captioner.py. They are copied. */
typedef struct {
  int width, vocabulary, int8, threads;
  const float *embed, *query, *output_weight, *output_bias;
  ec_lstm_weights lstm1, lstm2;
  const float *evidence_weight, *evidence_bias, *evidence_penalty; /* null without that head */
} ec_decoder_args;

/* One cell without attention, an LSTM's or else ReLU, as in training/models/cell.py. */
typedef struct {
  int width, vocabulary, int8, threads, lstm;
  const float *embed, *weight_ih, *weight_hh, *output_weight, *output_bias;
} ec_cell_args;

typedef struct ec_decoder ec_decoder;

/* Whether these kernels have a decoder. With the others, the step graph runs. */
EC_KERNEL int ec_decoder_exists(const ec_step_kernels* kernels);
EC_KERNEL int ec_decoder_open(const ec_step_kernels* kernels, const ec_decoder_args* args,
                              ec_decoder** decoder);
EC_KERNEL int ec_cell_decoder_open(const ec_step_kernels* kernels, const ec_cell_args* args,
                                   ec_decoder** decoder);
EC_KERNEL void ec_decoder_close(ec_decoder* decoder);

/* The carries are h1, c1, h2 and c2. As the step graph would, it writes their sources, the query
 * and the logits, though in int8 not those that it screens (cpu/logit_screen.h). Several threads
 * may call it at once.
 *
 * A cell's carries are h, and c for an LSTM. Of `attend` it reads only `context`, which is each
 * proposal's share of the gates. */
EC_KERNEL int ec_decoder_step(ec_decoder* decoder, const ec_attend_args* attend,
                              const ec_advance_args* advance);

#ifdef __cplusplus
}
#endif
#endif
