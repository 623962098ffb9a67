/* What every host must agree on. Python reads the constants, structures and signatures of the C
 * headers from the files themselves (engine/base/constants.py), so each number is written as
 * `EC_NAME = number`. */
#ifndef EVENTCAP_CONSTANTS_H
#define EVENTCAP_CONSTANTS_H

enum {
  EC_MOST_FRAMES = 1048576,    /* rows of features: 12 days at one a second */
  EC_MOST_VALUES = 1073741824, /* in one video's features: 4 GiB in fp32 */
  EC_LONGEST_SIDE = 16384,     /* of a picture */
  EC_LONGEST_PAUSE = 14400,    /* seconds between live frames; more suggests a wrong unit of time */
  EC_MOST_SEGMENTS = 100000,
  EC_LARGEST_SETTING = 16777216, /* in a manifest */
  EC_MAX_ROUNDS = 16,
  EC_MAX_THREADS = 1024,
  EC_MAX_DEFAULT_THREADS = 16,

  EC_EVENTS_VERSION = 3, /* of the searches; results kept by another are not used */
  EC_DEFAULT_ROUNDS = 1,
  EC_DEFAULT_BEAM = 5,
  EC_FIXED_PROPOSALS = 15,
  EC_PAPER_PROPOSALS = 15,   /* that TAG makes in the paper's search */
  EC_SENTENCE_PROPOSALS = 2, /* that it makes for each sentence in the dense search */

  EC_TEXT_TOKENS = 64, /* that the text tower takes, with the end's token filling them up */

  /* A video is padded to a multiple of this, and shares a call only with videos padded to the same
   * length. So rounding inside the graphs does not depend on which others are in the batch. */
  EC_PAD_TO = 16,
  EC_MAX_SENTENCES = 64 /* of a video, in one run of the localizer */
};
static const double EC_LEAST_FEATURE_WEIGHT = 1e-3; /* which the dense search divides by */
static const float EC_LARGEST_FEATURE = 1e15;       /* its square must stay within fp32 */

#endif
