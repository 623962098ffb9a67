// Where a hit starts and ends, round the moment that fits its query best.
#pragma once

#include "moments.h"
#include "vectors.h"

namespace ec {

// A moment's log-odds of showing the query.
struct Verdict {
  float odds, steady;  // its own, and with its neighbours'
  float similarity;    // with the query's direction
  bool is_denied;      // something is there that the query says is not
};

// The moments round a peak. The pointers are to the first.
struct Neighbourhood {
  int count, width;
  const Moment* moments;
  const Verdict* verdicts;
  bool is_edited;             // the video has more than one shot
  bool open_start, open_end;  // the video goes on there, so nothing says that an event ends
};

// The span that holds `peak`, holds nothing that fails to match, and is expected to overlap the
// true one most.
ec_span hit_span(const Neighbourhood& near, int peak);

}  // namespace ec
