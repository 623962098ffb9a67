/* What a query means, and whether a frame shows it. search.h's rules hold, but an object that is
 * passed as const may be used by several threads at once. docs/search.md has the method. */
#ifndef EVENTCAP_QUERY_H
#define EVENTCAP_QUERY_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The sizes of a lexicon's file, whose layout is in input/lexicon.cc. */
enum {
  EC_LEXICON_VERSION = 1,
  EC_TRAITS = 10,          /* numbers that describe a concept */
  EC_WORD_RIVALS = 8,      /* concepts that each must beat */
  EC_SENTENCE_RIVALS = 16, /* of its sentences, that a query must beat */
  EC_HIDDEN_UNITS = 12,
  EC_MOST_PARTS = 8 /* of a sentence; the rest count only through the whole */
};

/* A backbone's words, with a probe for each concept, and everyday sentences to be rivals. */
typedef struct ec_lexicon ec_lexicon;

/* Returns 1 if the file is damaged, too new or of another width. With no bytes, it knows nothing,
 * and a sentence is judged by its similarity alone. */
EC_KERNEL int ec_lexicon_new(const char* bytes, long size, int width, ec_lexicon** lexicon);
EC_KERNEL void ec_lexicon_free(ec_lexicon* lexicon);

/* Something that must be in the picture if a sentence is true. */
typedef struct {
  int concept_id;  /* or -1 for a phrase that the text tower must embed */
  int first, stop; /* its words, as ec_split_words counts them */
  int is_setting;  /* it follows a preposition */
} ec_part;

/* Writes up to EC_MOST_PARTS of a sentence that denies nothing, and returns their count. */
EC_KERNEL int ec_parts(const ec_lexicon* lexicon, const char* sentence, int length, ec_part* parts);

/* Whether a sentence says that something is absent, which only a judge can look for. A model that
 * `knows_empty` has learned what that word means. */
EC_KERNEL int ec_denies(const char* sentence, int length, int knows_empty);

/* Turns a sentence's `embedding`, in place, into the direction that frames are compared with.
 *
 * `statistics` is (rows, width): what to take off every sentence; the mean frame, at unit length;
 * and the frames' principal axes. `rest` is their variance along every other axis. Ordinary frames
 * then have a similarity of about 0 with any sentence, and the same spread, so one threshold serves
 * a word and a long sentence. With no rows, nothing changes. */
EC_KERNEL int ec_direction(float* embedding, int width, const float* statistics, int rows,
                           double rest);

/* Judges frames by one sentence:
 *
 *   ec_judge_new; embed each ec_judge_text with the text tower; ec_judge_prepare */
typedef struct ec_judge ec_judge;

/* Returns how many texts are to be embedded. That is 0 for a negation that cannot be read with
 * certainty, and then `why`, which holds `size` bytes, has the reason. The lexicon must live until
 * the judge is prepared. */
EC_KERNEL int ec_judge_new(const ec_lexicon* lexicon, const char* sentence, int length, char* why,
                           int size, ec_judge** judge);
EC_KERNEL void ec_judge_free(ec_judge* judge);

/* Points `text` at it, and returns its length. */
EC_KERNEL int ec_judge_text(const ec_judge* judge, int index, const char** text);

/* `embeddings` are (texts, width), and the statistics are ec_direction's. Writes the `direction`
 * of what the sentence says is there, or zeros if it only says what is not. */
EC_KERNEL int ec_judge_prepare(ec_judge* judge, const float* embeddings, const float* statistics,
                               int rows, double rest, float* direction);

typedef struct {
  const float* direction; /* in the backbone's space; null leaves it all to the localizer */
  const ec_judge* judge;  /* a prepared one; or null, to judge by the direction alone */
  int is_picture;
  int has_words;          /* whether the localizer knows any */
  float localizer_weight; /* 0 or more: how much of the sentence the model was taught */
} ec_query;

/* The chance that each of `frames` rows shows the query, which must have a direction. It needs no
 * later row, so this serves live video as it does a search. `fit` is the localizer's curve for the
 * query's words, or null. It counts only where `localizer_weight` is above 0.
 *
 * A setting that was seen earlier in the same scene still counts, since the subject may hide it.
 * `backdrop` holds `width` and remembers it from call to call. It starts as zeros, or is null. */
EC_KERNEL int ec_match_after(const ec_query* query, float* backdrop, const float* features,
                             int frames, int width, const float* fit, float* confidences);

#ifdef __cplusplus
}
#endif
#endif
