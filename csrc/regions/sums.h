// The sum over concepts that both searches for moving regions use.
#pragma once

namespace ec {

// In a fixed order that vectorizes. Rounding is monotonic, so a bound on the terms holds.
template <class Term>
float sum_of(int count, Term term) {
  constexpr int kLanes = 16;
  float lanes[kLanes] = {}, total = 0;
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
  }
  for (; i < count; ++i) total += term(i);
  for (const float each : lanes) total += each;
  return total;
}

}  // namespace ec
