// Chooses which of a video's frames go through the backbone, and gives every frame a row.
//
//   add a picture, or at last end();
//   while (wanted() >= 0) give(<that frame>, <its features>);  // in any order, or later
//   take the rows that are ready
//
// The pixels alone decide what is wanted, so the rows depend on neither the order of the answers
// nor how long they are put off.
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
  // Every shot has a frame embedded, and at the quick effort no row draws on another shot.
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
    int frame = 0, rows = 1, shot = 0;
    int block = 0;  // of the stills among which frames are chosen together
    FrameSignature signature;
    bool chosen = false;   // to be embedded
    bool faint = false;    // chosen for something small, which the frames most like it lack
    int duplicate_of = 0;  // what DuplicateFrames said
    std::vector<float> features;
  };

  void choose(Still& still);
  bool add_sparsely(const uint8_t* rgb, int size, bool new_shot);
  void close_block(int fewest = 0);
  void follow_arrival();
  bool blend(Still& still) const;
  void advance();

  Effort effort_;
  int frames_ = 0, chosen_ = 0, shot_ = 0;
  size_t width_ = 0;
  std::deque<Still> open_;       // without their rows yet
  std::deque<Still> recent_;     // the embedded stills before those, the newest first
  std::deque<Still> ready_;      // finished, with rows to take
  std::vector<float> last_row_;  // of the newest finished still
  std::deque<int> wanted_;

  DuplicateFrames duplicates_;

  int block_ = 0, block_rows_ = 0;      // the block that is open
  std::deque<FrameSignature> anchors_;  // of this shot's last chosen stills
  MotionDetector motion_;
  FrameSignature newest_, still_;  // of the last frame, and of the last still's first
  FrameSignature before_;          // of the frame before an arrival
  int following_ = 0;
};

}  // namespace ec
