#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "../kernels.h"
#include "vectors.h"

namespace ec {

// The products of every two frames, summed so that any span's squared error takes constant time.
class Gram {
 public:
  Gram(const float* features, int frames, size_t width)
      : frames_(frames), squares_(frames + 1, 0.0), sums_(index(frames + 1, 0), 0.0) {
    for (int i = 0; i < frames; ++i) {
      double row = 0, product = 0;
      for (int j = 0; j <= i; ++j) {
        product = dot<double>(features + i * width, features + j * width, width);
        row += product;
        sums_[index(i + 1, j + 1)] = row + (j < i ? sum(i, j + 1) : sum(i, i) + row - product);
      }
      squares_[i + 1] = squares_[i] + product;
    }
  }

  int frames() const { return frames_; }

  // The sum of the frames' squared distances from their mean.
  double error(ec_span span) const {
    const auto [first, stop] = span;
    const double explained = (sum(stop, stop) - 2 * sum(stop, first) + sum(first, first));
    return std::max(squares_[stop] - squares_[first] - explained / (stop - first), 0.0);
  }

  // Half of the squared distance, which for frames of unit length is 1 - cosine.
  double distance(int i, int j) const {
    const double product = sum(i + 1, j + 1) - sum(i, j + 1) - sum(i + 1, j) + sum(i, j);
    return (squares_[i + 1] - squares_[i] + squares_[j + 1] - squares_[j]) / 2 - product;
  }

 private:
  static size_t index(size_t row, size_t column) { return row * (row + 1) / 2 + column; }

  // Over the products of the first `a` frames with the first `b`.
  double sum(int a, int b) const { return sums_[index(std::max(a, b), std::min(a, b))]; }

  int frames_;
  std::vector<double> squares_, sums_;
};

}  // namespace ec
