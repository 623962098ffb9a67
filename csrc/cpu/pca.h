// The principal directions of a matrix's rows. See simd.h for how this file is included.
#pragma once

#include "gemm.h"

namespace {

// (rows, depth) times the transpose of (columns, depth).
std::vector<float> times_transposed(const float* left, int rows, const float* right, int columns,
                                    int depth) {
  const Matrix matrix(right, columns, depth, depth, kFloats);
  std::vector<float> result(static_cast<size_t>(rows) * columns);
  std::vector<Row> each;
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row)
    each.push_back({left + row * depth, 1, &result[row * columns]});
  Gemm{matrix, each.data(), each.size()}.run_all();
  return result;
}

EC_INLINE float dot(const float* a, const float* b, int count) {
  Total total;
  int i = 0;
  for (; i + 16 <= count; i += 16) {
    EC_EACH(n, Total::kParts) {
      total.parts[n] = fma(load(a + i + n * kLanes), load(b + i + n * kLanes), total.parts[n]);
    }
  }
  EC_EACH(n, Total::kParts) {
    if (const int at = i + n * kLanes, left = count - at; left > 0)
      total.parts[n] = fma(load_some(a + at, left), load_some(b + at, left), total.parts[n]);
  }
  return total.sum();
}

// Gram-Schmidt. A row that depends on the earlier ones becomes zero.
EC_TARGET void orthonormalize(float* rows, int count, int width) {
  for (float* row = rows; row < rows + static_cast<size_t>(count) * width; row += width) {
    const float before = dot(row, row, width);
    for (const float* earlier = rows; earlier < row; earlier += width) {
      const float shared = dot(row, earlier, width);
      for (int i = 0; i < width; ++i) row[i] -= shared * earlier[i];
    }
    const float after = dot(row, row, width);
    const float factor = after > 1e-8f * before ? 1 / std::sqrt(after) : 0;
    for (int i = 0; i < width; ++i) row[i] *= factor;
  }
}

// (count, width): orthonormal rows that span most of the energy of (rows, width) `x`.
std::vector<float> principal_directions(const float* x, size_t rows, int width, int count) {
  std::vector<float> columns(rows * width);
  for (size_t row = 0; row < rows; ++row) {
    for (int i = 0; i < width; ++i) columns[i * rows + row] = x[row * width + i];
  }
  const std::vector<float> gram =
      times_transposed(columns.data(), width, columns.data(), width, static_cast<int>(rows));
  std::vector<float> directions(gram.begin(), gram.begin() + static_cast<size_t>(count) * width);
  constexpr int kIterations = 8;  // any orthonormal rows are valid; more only refine them
  for (int iteration = 0;; ++iteration) {
    orthonormalize(directions.data(), count, width);
    if (iteration == kIterations) return directions;
    directions = times_transposed(directions.data(), count, gram.data(), width, width);
  }
}

}  // namespace
