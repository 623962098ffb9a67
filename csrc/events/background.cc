#include "background.h"

#include <climits>

#include "common.h"

namespace ec {
namespace {

// Outlines, in cells.
constexpr int kFaint = 4;        // less is noise, or a clock in a corner
constexpr int kSubstantial = 8;  // and a stay reaches this
constexpr int kStirring = 4;

constexpr double kClearer = 1.25;  // times the contrast: the picture that holds the thing
constexpr double kFarClearer = 2.5;
constexpr double kInPlace = 0.6;  // of a thing's cells, while somebody has a hand on it
constexpr double kMoment = 3;     // seconds in which a hand lets go and is gone
constexpr double kLong = 60;      // seconds, after which what lies still belongs to the scene
constexpr int kManyStays = 3;     // for each other change
constexpr size_t kRecent = 256;   // rows that can be judged again

template <class Change>
bool is_added(const Change& change) {
  return change.contrast_after > kClearer * change.contrast_before;
}

template <class Change>
bool is_removed(const Change& change, double clearer = kClearer) {
  return change.contrast_before > clearer * change.contrast_after;
}

int rows_in(double seconds, double fps) {
  return static_cast<int>(std::clamp(std::round(seconds * fps), 2.0, kRecent / 2.0));
}

}  // namespace

Background::Background(double fps)
    : moment_(rows_in(kMoment, fps)), long_(rows_in(kLong, fps)), held_before_(moment_) {}

// Things take time to come and go, while a slide, a title or a menu is there at once. And a slow
// camera gives each picture more than once, so one rests only if it outlasts the picture before.
void Background::add(const uint8_t* thumbnail) {
  Row row{planar(thumbnail), Step::kStirred, false};
  if (rows_) {
    const Difference step(recent_.back().picture, row.picture);
    const int held = rows_ - rest_;
    if (step.outline >= kFaint) {
      row.step = Step::kChanged;
      row.is_moving = held <= moment_ && at(rest_).step == Step::kChanged;
    } else if (step.stirred < kStirring) {
      row.step = held < held_before_ ? Step::kRepeated : Step::kCalm;
    }
    if (row.step >= Step::kStirred) held_before_ = std::min(held, moment_), rest_ = rows_;
  }
  if (recent_.size() == kRecent) recent_.pop_front();
  recent_.push_back(row);
  ++rows_;
  if (views_.empty()) {
    if (row.step == Step::kCalm || returned_to()) begin_view();
  } else if (const Difference change = follow(rows_ - 1); open_) {
    reconsider(change);
  }
}

bool Background::Intrusion::is_faint() const { return peak < kSubstantial; }

// A stay that has only begun counts, so that live video need not wait for its end. Somebody who
// talks to a camera is never quite still, and so is no background, though leaves in the wind may
// be.
bool Background::is_fixed(const View& view, bool with_open) const {
  const bool is_left = with_open && open_ && open_->is_cutaway();
  const int lasted = (is_left ? open_->span.first : view.span.stop) - view.began;
  if ((is_left || view.is_among_others) && lasted < long_) return false;  // a shot of edited video
  int balance = view.stays - view.other_changes;
  if (with_open && open_) {
    const bool is_coming = open_->moved_in && is_added(*open_) && !open_->is_faint();
    balance += open_->is_cutaway() ? -1 : is_coming && !ended_ && open_->span.first > oldest();
  }
  const bool is_plain = view.stays >= kManyStays * (view.other_changes + 1);
  return is_plain || (balance > 0 && 2 * view.restless <= view.calm);
}

// Judges a row against the background, which follows the light wherever it is in full view.
Difference Background::follow(int row) {
  const Difference change(background_, at(row).picture);
  View& view = views_.back();
  view.span.stop = row + 1;
  if (change.outline < kFaint) {
    if (!open_ && row > view.span.first)
      view.calm += at(row).step == Step::kCalm, view.restless += at(row).step == Step::kStirred;
    close(row, false);
    if (at(row).step < Step::kStirred || !change.outline) background_ = at(row).picture;
    return change;
  }
  if (!open_) open_ = {{row, row}};
  open_->span.stop = row + 1;
  open_->peak = std::max(open_->peak, change.outline);
  open_->other_views += change.is_other_view();
  open_->contrast_before += change.contrast_before, open_->contrast_after += change.contrast_after;
  open_->moved_in |=
      row > open_->span.first && length(open_->span) <= moment_ + 1 && at(row).is_moving;
  return change;
}

void Background::close(int stop, bool is_proven) {
  if (!open_) return;
  Intrusion each = *open_;
  View& view = views_.back();
  open_.reset();
  if (each.is_faint()) {
    view.restless += length(each.span) > moment_ ? length(each.span) : 1;
    return;
  }
  const bool has_moved = each.moved_in || at(stop).is_moving;
  const bool is_stay = !each.is_cutaway() && (is_proven || (has_moved && is_added(each)));
  each.span.stop = stop;
  view.is_among_others |= each.is_cutaway() && length(each.span) >= moment_;
  ++(is_stay && length(each.span) > 0 ? view.stays : view.other_changes);
  if (length(each.span) > 0) view.intrusions.push_back(each);
}

// The newest row is not the background. Should it become that?
void Background::reconsider(const Difference& change) {
  const Thumbnail& picture = recent_.back().picture;
  const int rested = rows_ - std::max(rest_, open_->span.first), since = rows_ - rested;
  const bool is_calm = recent_.back().step == Step::kCalm;
  const bool is_sure = is_fixed(views_.back());
  if (change.is_other_view()) {
    if ((is_calm && rested > (is_sure ? moment_ : 1)) || returned_to()) begin_view();
    return;
  }
  const ec_span last{std::max(since - moment_ * held_before_, open_->span.first), since};
  const bool has_settled = is_calm && rested > 1 && at(rows_ - 2).step != Step::kCalm;
  if (has_settled && is_handled(last, picture, change, is_removed(change, kFarClearer))) {
    // The recording may have begun with somebody standing there, who has now gone.
    const ec_span first{open_->span.first, std::min(open_->span.first + moment_, since)};
    const bool was_somebody = is_removed(change) && !is_handled(first, background_, change, false);
    if (was_somebody && !is_sure) return begin_view();
    close(since, true);
    return adopt(since);
  }
  if (is_calm && rested >= (open_->is_faint() ? moment_ : long_))
    return adopt(std::max(since, oldest()));
  // Somebody who sits there comes back too, whenever another has passed. A bag is smaller.
  const bool may_be_somebody = is_sure ? !is_removed(change) : is_added(change);
  if (const std::optional<int> row = returned_to(may_be_somebody ? 2 * change.area() : 0)) {
    if (!is_sure && !may_be_somebody) return begin_view();
    adopt(*row >= open_->span.first ? *row : rows_ - 1);
  }
}

// Whether, in one of these rows, the cells that have changed are as they are in `beside`, and
// something else of their size is there too. So a thing that was put down is told from somebody
// who has come and stands still. What plainly `is_gone` need not be in its place.
bool Background::is_handled(ec_span rows, const Thumbnail& beside, const Difference& change,
                            bool is_gone) const {
  for (int row = std::max(rows.first, oldest()); row < rows.stop; ++row) {
    const Difference extra(beside, at(row).picture);
    const double area = change.area();
    const double displaced = static_cast<double>((extra.cells & change.cells).count());
    if ((is_gone || displaced <= (1 - kInPlace) * area) && extra.outline >= kSubstantial &&
        extra.area() - displaced >= area / 3)
      return true;
  }
  return false;
}

// An earlier row that the newest repeats, now that something of `area` has been in front of it.
std::optional<int> Background::returned_to(int area) const {
  const Thumbnail& newest = recent_.back().picture;
  if (recent_.back().step != Step::kChanged) return std::nullopt;
  int nearest = 0, least = INT_MAX;
  for (int row = oldest(); row < rows_ - 2; ++row) {
    if (const int each = distance(at(row).picture, newest); each <= least)
      least = each, nearest = row;
  }
  if (least == INT_MAX) return std::nullopt;
  const Difference again(at(nearest).picture, newest);
  if (again.outline >= kFaint || again.stirred >= kSubstantial) return std::nullopt;
  const Difference midway(newest, at((nearest + rows_ - 1) / 2).picture);
  if (midway.outline < kSubstantial || midway.area() < area || !is_added(midway))
    return std::nullopt;
  for (int row = nearest + 1; row < rows_ - 1; ++row) {
    const Difference between(newest, at(row).picture);
    if (between.outline >= kSubstantial && is_removed(between, kFarClearer))
      return std::nullopt;  // that row was emptier
  }
  return nearest;
}

// The newest row becomes the background, and rows are judged again.
void Background::adopt(int from) {
  close(from, false);
  background_ = recent_.back().picture;
  for (int row = from; row < rows_; ++row) follow(row);
}

// The same, for as far back as the camera has had this view, unless those rows are accounted for.
void Background::begin_view() {
  int earliest = oldest();
  if (!views_.empty()) {
    View& last = views_.back();
    const int stop = open_->span.first;
    open_.reset();
    last.span.stop = stop, last.is_among_others = true, ++last.other_changes;
    if (is_fixed(last)) {
      earliest = std::max(earliest, stop);
    } else {
      views_.pop_back();
      if (!views_.empty()) earliest = std::max(earliest, views_.back().span.stop);
    }
  }
  int first = rows_ - 1;
  for (int row = first - 1; row >= earliest && first - row <= moment_; --row) {
    if (!Difference(recent_.back().picture, at(row).picture).is_other_view()) first = row;
  }
  views_.push_back({{first, first}, first, first >= moment_});
  views_.back().other_changes = first >= moment_;  // in edited video, one pass proves little
  adopt(first);
}

int Background::mark(int row) const {
  const auto is_past = [row](const auto& each) { return each.span.stop <= row; };
  const auto view = std::partition_point(views_.begin(), views_.end(), is_past);
  if (view == views_.end() || row < view->span.first || !is_fixed(*view, view + 1 == views_.end()))
    return 0;
  const auto each = std::partition_point(view->intrusions.begin(), view->intrusions.end(), is_past);
  const Intrusion* next = each != view->intrusions.end() ? &*each : open_ ? &*open_ : nullptr;
  if (!next || row < next->span.first || next->is_faint()) return EC_BACKGROUND;
  return next->is_cutaway() ? 0 : EC_STAY;
}

void Background::forget_before(int row) {
  while (views_.size() > 1 && views_[0].span.stop <= row) views_.pop_front();
  if (views_.empty() || views_[0].span.first >= row) return;
  auto& intrusions = views_[0].intrusions;
  for (; !intrusions.empty() && intrusions[0].span.stop <= row; intrusions.pop_front())
    views_[0].span.first = intrusions[0].span.stop;
}

}  // namespace ec

int ec_stays(const uint8_t* thumbnails, int rows, double fps, ec_span* stays) {
  if (rows < 0 || !(fps > 0)) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    ec::Background background(fps);
    for (int row = 0; row < rows; ++row, thumbnails += EC_THUMBNAIL_BYTES)
      background.add(thumbnails);
    background.end();
    int count = 0;
    for (int row = 0; row < rows; ++row) {
      if (background.mark(row) != EC_STAY) continue;
      if (!count || stays[count - 1].stop < row) stays[count++].first = row;
      stays[count - 1].stop = row + 1;
    }
    return count;
  });
}
