// A fixed camera's empty scene, and the stays before it, from a recording's thumbnails.
//
// The background is not the commonest picture, which in a busy room is somebody. It is the one that
// comes back after something has been in front of it. Later rows may change what earlier ones are
// taken for. In doubt, a row has no mark, and is searched like any other footage.
#pragma once

#include <deque>
#include <optional>

#include "../search.h"
#include "difference.h"

namespace ec {

class Background {
 public:
  explicit Background(double fps);

  void add(const uint8_t* thumbnail);
  void end() { ended_ = true; }
  int rows() const { return rows_; }

  // EC_BACKGROUND, EC_STAY or 0.
  int mark(int row) const;
  void forget_before(int row);

 private:
  enum class Step { kCalm, kRepeated, kStirred, kChanged };  // from the row before
  struct Row {
    Thumbnail picture;
    Step step;
    bool is_moving;  // it has changed, and so had the picture before it
  };
  // Rows in which the background is not all that there is to see.
  struct Intrusion {
    ec_span span;
    int peak = 0, other_views = 0;
    double contrast_before = 0, contrast_after = 0;
    bool moved_in = false;

    bool is_cutaway() const { return 2 * other_views > span.stop - span.first; }
    bool is_faint() const;
  };
  // Rows with one background, and the evidence for and against its being a fixed camera's.
  struct View {
    ec_span span;  // less what has been forgotten
    int began;
    bool is_among_others;
    std::deque<Intrusion> intrusions = {};
    int stays = 0, other_changes = 0, calm = 0, restless = 0;
  };

  const Row& at(int row) const { return recent_[row - oldest()]; }
  int oldest() const { return rows_ - static_cast<int>(recent_.size()); }
  bool is_fixed(const View& view, bool with_open = false) const;

  Difference follow(int row);
  void close(int stop, bool is_proven);
  void reconsider(const Difference& change);
  bool is_handled(ec_span rows, const Thumbnail& beside, const Difference& change,
                  bool is_gone) const;
  std::optional<int> returned_to(int area = 0) const;
  void adopt(int from);
  void begin_view();

  const int moment_, long_;  // in rows
  int rows_ = 0, rest_ = 0;  // `rest_` is where the newest picture began to be held
  int held_before_;          // rows, of the picture before it
  bool ended_ = false;
  std::deque<Row> recent_;
  std::deque<View> views_;  // the last is the current one
  Thumbnail background_;
  std::optional<Intrusion> open_;
};

}  // namespace ec
