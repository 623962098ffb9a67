// Chooses which of a video's frames go through the backbone, and gives every frame a row.
//
//   add a picture, or at last end();
//   while (wanted() >= 0) give(<that frame>, <its features>);  // in any order, or later
//   take the rows that are ready
//
// The rows depend on neither the order of the answers nor how long they are put off.
#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "duplicate_frames.h"
#include "frame_signature.h"

namespace ec {

using std::size_t;

enum class Effort { kQuick, kCareful, kFull };

class FrameSelector {
 public:
  explicit FrameSelector(Effort effort) : effort_(effort) {}

  // The next picture, (size, size, 3). Returns whether it may be wanted before its row is ready.
  // The first of a `new_shot` always is.
  bool add(const uint8_t* rgb, int size, bool new_shot = false);
  void end();
  // A frame to embed, counted from 0, or -1 for none at present.
  int wanted();
  // False if that frame is not awaited, or the width is not that of the others.
  bool give(int frame, const float* features, int width);
  // Appends up to `most` rows, and returns their count.
  int take(std::vector<float>& rows, int most);

 private:
  // A picture, for as long as it stays the same.
  struct Still {
    int frame = 0, rows = 1;
    FrameSignature signature;
    int jump = 0;          // its distance from the still before
    bool chosen = false;   // to be embedded
    bool sudden = false;   // chosen for its motion, so it says nothing of the frames around it
    int duplicate_of = 0;  // what DuplicateFrames said
    double limit = 0;  // a wider gap between its features and the last chosen still's is bisected
    int split = -1;    // how many of the stills between those two side with the earlier
    std::vector<float> features;
  };

  void choose(Still& still);
  bool add_sparsely(const uint8_t* rgb, int size, bool new_shot);
  size_t next_chosen(size_t after) const;
  void set_limits();
  void bisect(size_t left, size_t right);
  std::vector<float> blend(const Still& still, const Still& nearest, const Still& next) const;
  void finish(size_t right);
  void advance();

  Effort effort_;
  int frames_ = 0;
  size_t width_ = 0;
  std::deque<Still> open_;    // the last embedded still that is finished, and all after it
  std::deque<Still> recent_;  // the embedded stills before that, the newest first
  std::deque<Still> ready_;   // finished, with rows to take
  std::deque<int> wanted_;

  DuplicateFrames duplicates_;

  MotionDetector motion_;
  FrameSignature newest_, anchor_;  // of the last frame, and of the last still that add() chose
  int anchored_at_ = 0, following_ = 0;
  std::vector<float> anchor_features_;  // of the last anchor that has its limit
  double usual_gap_ = 0;
};

}  // namespace ec
