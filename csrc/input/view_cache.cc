// A view is known if every cell of its thumbnail is within noise of one that was embedded, so a
// slow change adds up until it counts. All in integers, so that machines agree.
#include <algorithm>
#include <array>
#include <bitset>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <numeric>
#include <vector>

#include "../guard.h"
#include "../live.h"

namespace {

constexpr int kCells = EC_THUMBNAIL_SIDE * EC_THUMBNAIL_SIDE;
constexpr size_t kViews = 16;
constexpr int kLeastNoise = 2, kMostNoise = 8;  // levels of 255
// A few cells that keep changing are a clock in the corner or a blinking light, and are passed
// over. A cell is restless if it changed in so many of the last eight samples.
constexpr size_t kRestlessChanges = 3, kMostRestless = 8;

using Thumbnail = std::array<uint8_t, 3 * kCells>;

Thumbnail copy_of(const unsigned char* pixels) {
  Thumbnail copy;
  std::copy_n(pixels, copy.size(), copy.begin());
  return copy;
}

int change(const Thumbnail& a, const Thumbnail& b, int cell) {
  int most = 0;
  for (int i = 3 * cell; i < 3 * cell + 3; ++i) most = std::max(most, std::abs(a[i] - b[i]));
  return most;
}

// In the dark, a visitor is only a few levels from the background.
int noise_of(const Thumbnail& view) {
  const int mean = std::accumulate(view.begin(), view.end(), 0) / (3 * kCells);
  return std::clamp(mean / 8, kLeastNoise, kMostNoise);
}

}  // namespace

struct ec_views {
  struct View {
    Thumbnail thumbnail;
    std::vector<float> features;
  };

  explicit ec_views(int row_width) : width(row_width) {}

  const View* find(const Thumbnail& shown) {
    const int noise = noise_of(shown);
    std::bitset<kCells> restless;
    for (int cell = 0; cell < kCells; ++cell) {
      restless[cell] = changes[cell].count() >= kRestlessChanges;
      changes[cell] <<= 1;
      changes[cell][0] = change(shown, last, cell) > noise;
    }
    if (restless.count() > kMostRestless) restless.reset();
    last = shown;
    auto nearest = views.end();
    int least = INT_MAX;
    for (auto view = views.begin(); view != views.end(); ++view) {
      int total = 0, cell = 0;
      for (; cell < kCells; ++cell) {
        const int own = change(shown, view->thumbnail, cell);
        if (own > noise && !restless[cell]) break;
        total += own;
      }
      if (cell == kCells && total < least) least = total, nearest = view;
    }
    if (nearest == views.end()) return nullptr;
    views.splice(views.begin(), views, nearest);
    return &views.front();
  }

  const int width;
  std::list<View> views;  // the one that was used last comes first
  Thumbnail last{};
  std::array<std::bitset<8>, kCells> changes{};
};

int ec_views_new(int width, ec_views** views) {
  return width < 1 ? EC_BAD_ARGUMENT : ec::create<ec_views>(views, width);
}

void ec_views_free(ec_views* views) { delete views; }

int ec_views_find(ec_views* views, const unsigned char* thumbnail, float* features) {
  const ec_views::View* found = views->find(copy_of(thumbnail));
  if (found) std::copy(found->features.begin(), found->features.end(), features);
  return found != nullptr;
}

int ec_views_add(ec_views* views, const unsigned char* thumbnail, const float* features) {
  return ec::guarded([&] {
    views->views.push_front({copy_of(thumbnail), {features, features + views->width}});
    if (views->views.size() > kViews) views->views.pop_back();
    return EC_OK;
  });
}
