// Tells which frames can do without the backbone, because a recent one looks the same.
#pragma once

namespace ec {

class DuplicateFrames {
 public:
  static constexpr int kRecent = 4, kSignature = 8 * 8 * 8 + 14 * 14 * 3;

  // Takes a video's next picture, (size, size, 3). Returns n > 0 if it can have the features of the
  // nth newest embedded frame. Otherwise it becomes the newest, and 0 says to embed it.
  int match(const unsigned char* rgb, int size);

 private:
  int count_ = 0;    // of `embedded_`
  int skipped_ = 0;  // frames since the newest of those
  int motion_ = 0;   // how far the last frame, embedded or not, was from the one before
  int last_[kSignature] = {}, embedded_[kRecent][kSignature] = {};
};

}  // namespace ec
