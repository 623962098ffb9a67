#include "difference.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace ec {
namespace {

constexpr int kSide = EC_THUMBNAIL_SIDE;
// In levels of 255. A dark picture has less contrast, so there a plain change is a share of its
// mean.
constexpr double kPlain = 22, kPlainInTheDark = 10, kPlainShare = 0.25;
constexpr double kSharp = 0.7;        // of a plain change, between neighbours
constexpr double kStir = 0.4;         // of a plain change
constexpr double kMostGain = 3;       // beyond that, anything would pass for a black picture
constexpr double kMostStretch = 1.5;  // of the contrast, beside the gain
constexpr double kFlatSpread = 50;    // a variance; a flatter picture's slope is its gain

int median(const Plane& values) {
  int counts[256] = {}, value = 0;
  for (const uint8_t each : values) ++counts[each];
  for (int below = counts[0]; 2 * below < kCells;) below += counts[++value];
  return value;
}

uint8_t gap(uint8_t a, uint8_t b) { return std::max(a, b) - std::min(a, b); }

// For each cell, the gap in the channel that differs most.
Plane gaps(const Thumbnail& a, const Thumbnail& b) {
  Plane most{};
  for (int channel = 0; channel < 3; ++channel) {
    for (int i = 0; i < kCells; ++i) most[i] = std::max(most[i], gap(a[channel][i], b[channel][i]));
  }
  return most;
}

int contrast(const Thumbnail& of, int i, int j) {
  return std::max({gap(of[0][i], of[0][j]), gap(of[1][i], of[1][j]), gap(of[2][i], of[2][j])});
}

Plane scaled(const Plane& plane, double slope, double offset) {
  const int times = static_cast<int>(256 * slope), plus = static_cast<int>(256 * offset) + 128;
  Plane result;
  for (int i = 0; i < kCells; ++i)
    result[i] = static_cast<uint8_t>(std::clamp((times * plane[i] + plus) / 256, 0, 255));
  return result;
}

// `before` in the light of `after`: a line for each channel, fitted to the cells that agree best.
Thumbnail relit(const Thumbnail& before, const Thumbnail& after) {
  Plane ratios;
  for (int i = 0; i < kCells; ++i) {
    const auto level = [i](const Thumbnail& of) { return of[0][i] + of[1][i] + of[2][i] + 3.0f; };
    ratios[i] =
        static_cast<uint8_t>(std::min(static_cast<int>(64 * level(after) / level(before)), 255));
  }
  const double gain = std::clamp((median(ratios) + 0.5) / 64, 1 / kMostGain, kMostGain);
  Thumbnail lit;
  for (int channel = 0; channel < 3; ++channel) lit[channel] = scaled(before[channel], gain, 0);
  for (int round = 0; round < 2; ++round) {
    Plane agrees = gaps(lit, after);
    const int most = 2 * median(agrees) + 2;
    for (uint8_t& each : agrees) each = each <= most;
    const double count = std::accumulate(agrees.begin(), agrees.end(), 0);
    for (int channel = 0; channel < 3; ++channel) {
      int xs = 0, ys = 0, squares = 0, products = 0;
      for (int i = 0; i < kCells; ++i) {
        const int16_t x = agrees[i] * before[channel][i], y = agrees[i] * after[channel][i];
        xs += x, ys += y, squares += x * x, products += x * y;
      }
      const double x = xs / count, y = ys / count;
      const double fitted =
          (products / count - x * y + kFlatSpread * gain) / (squares / count - x * x + kFlatSpread);
      const double slope = std::clamp(fitted, gain / kMostStretch, gain * kMostStretch);
      lit[channel] = scaled(before[channel], slope, y - slope * x);
    }
  }
  return lit;
}

}  // namespace

Difference::Difference(const Thumbnail& before, const Thumbnail& after) {
  if (before == after) return;
  const Thumbnail lit = relit(before, after);
  const double mean = distance(after, {}) / (3.0 * kCells);
  const double plain = std::clamp(kPlainShare * mean, kPlainInTheDark, kPlain);
  const Plane changes = gaps(lit, after);
  for (int i = 0; i < kCells; ++i) cells[i] = changes[i] > plain;
  if (is_other_view()) {
    outline = stirred = area();
    return;
  }
  const auto at = [&](int row, int column) {
    return changes[std::clamp(row, 0, kSide - 1) * kSide + std::clamp(column, 0, kSide - 1)];
  };
  for (int i = 0; i < kCells; ++i) {
    if (changes[i] <= kStir * plain) continue;
    const int row = i / kSide, column = i % kSide;
    int edge = 0;
    for (const int j : {row ? i - kSide : i, row + 1 < kSide ? i + kSide : i, column ? i - 1 : i,
                        column + 1 < kSide ? i + 1 : i}) {
      edge = std::max(edge, std::abs(changes[i] - changes[j]));
      if (!cells[i] || cells[j]) continue;
      contrast_before += contrast(lit, i, j);
      contrast_after += contrast(after, i, j);
    }
    // An outline that shifts leaves a ridge, and a shadow only a slope or a step.
    const auto foot = [&](int down, int right) {
      return std::max(
          std::min(at(row + down, column + right), at(row + 2 * down, column + 2 * right)),
          std::min(at(row - down, column - right), at(row - 2 * down, column - 2 * right)));
    };
    stirred += changes[i] - std::min(foot(0, 1), foot(1, 0)) > kStir * plain;
    outline += cells[i] && edge > kSharp * plain;
  }
}

int distance(const Thumbnail& a, const Thumbnail& b) {
  int sum = 0;
  for (int channel = 0; channel < 3; ++channel) {
    for (int i = 0; i < kCells; ++i) sum += std::abs(a[channel][i] - b[channel][i]);
  }
  return sum;
}

Thumbnail planar(const uint8_t* rgb) {
  Thumbnail planes;
  for (int i = 0; i < kCells; ++i) {
    for (Plane& plane : planes) plane[i] = *rgb++;
  }
  return planes;
}

}  // namespace ec
