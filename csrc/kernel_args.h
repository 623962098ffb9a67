/* The arguments of `attend` and `advance`. Plain data with no includes, so that every compiler
 * that builds a kernel reads the same layout. */
#ifndef EVENTCAP_KERNEL_ARGS_H
#define EVENTCAP_KERNEL_ARGS_H

enum { EC_FLOAT32 = 0, EC_FLOAT16 = 1 };
enum { EC_PAD = 0, EC_START = 1, EC_END = 2, EC_UNKNOWN = 3, EC_FIRST_WORD = 4 };
enum { EC_MAX_BEAMS = 16, EC_MAX_WORDS = 64, EC_MAX_CARRIES = 4 };

/* Frames first .. stop - 1. */
typedef struct {
  int first, stop;
} ec_span;

/* context[p] = sum over the frames l of spans[p] of softmax_l(r) * values[l],
 * where r_l = weight . tanh(keys[l] + query[p]). An empty span gives zeros. */
typedef struct {
  int dtype, proposals, width;
  const ec_span* spans; /* (proposals), into the frames of all videos laid end to end */
  const void* query;    /* (proposals, width) */
  const void* keys;     /* (frames, width) */
  const void* values;   /* (frames, width) */
  const void* weight;   /* (width) */
  void* context;        /* (proposals, width) */
} ec_attend_args;

/* Decoder state to move from a step's outputs to the next step's inputs. The two do not overlap. */
typedef struct {
  const void* source;
  void* target;
  int width;    /* in elements of the call's dtype */
  int per_beam; /* 1: a row per beam, which follows its beam. 0: a row per proposal */
} ec_carry;

/* One step of beam search for each proposal that is not done.
 *
 * Every live beam may end here, if it has `min_words`; the proposal keeps the finished sentence
 * with the best log-probability / tokens^length_penalty. The best continuations by real words stay
 * live. Ties go to the lower beam, then the lower word, and to the sentence that finished first.
 * At `max_words` the best live beam finishes as it is. A beam that can no longer win dies, and a
 * proposal is done at `max_words` or when it has no live beam. */
typedef struct {
  int dtype, proposals, beams, vocabulary;
  int min_words, max_words;
  int no_repeat;        /* no run of this many words comes twice in a sentence; 0 allows any */
  float length_penalty; /* at least 0 */
  const void* logits;   /* (proposals, beams, vocabulary) */
  int* steps;           /* (proposals) words so far */
  int* done;            /* (proposals) */
  int* tokens;          /* (proposals, beams) the newest word */
  float* scores;        /* (proposals, beams) log-probabilities; -inf is a dead beam */
  int* history;         /* (proposals, beams, max_words) */
  int* best_words;      /* (proposals, max_words), padded with EC_PAD */
  float* best_scores;   /* (proposals, 2): with the length penalty, and the mean per token */
  int carry_count;
  ec_carry carries[EC_MAX_CARRIES];
} ec_advance_args;

#endif
