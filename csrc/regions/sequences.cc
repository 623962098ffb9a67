// Greedy region sequences, with lazy evaluation (Leskovec et al., 2007) of the one costly gain.
//
// Informativeness is submodular: a cell's gain only falls as a sequence grows, so an old one is an
// upper bound. Coherence is not, so it is brought up to date for every cell at every pick.
#include <algorithm>
#include <climits>
#include <cmath>
#include <vector>

#include "../guard.h"
#include "../regions.h"
#include "sums.h"

namespace {

using ec::sum_of;

class Greedy {
 public:
  explicit Greedy(const ec_sequence_args& a)
      : a_(a), cells_(a.frames * a.regions), covered_(a.concepts), alone_(cells_), apart_(cells_) {
    for (int cell = 0; cell < cells_; ++cell) alone_[cell] = information(cell);
    for (int cell = 0; cell < cells_; ++cell) cover(cell);
    all_ = std::max(total_covered(), kTiny);
  }

  void find(int* sequence) {
    std::fill(covered_.begin(), covered_.end(), 0.0f);
    std::fill_n(sequence, a_.frames, -1);
    std::vector<float> information_bound = alone_, alike(cells_);
    for (int length = 0; length < a_.frames; ++length) {
      const auto candidate = [&](int cell, bool fresh) {
        if (fresh && length) information_bound[cell] = information(cell);
        const double gain = double{a_.informativeness} * information_bound[cell] / all_ +
                            double{a_.coherence} * alike[cell] / std::max(length, 1) +
                            double{a_.diversity} * apart_[cell];
        return Candidate{std::isnan(gain) ? -INFINITY : gain, cell, fresh};
      };
      heap_.clear();
      for (int cell = 0; cell < cells_; ++cell) {
        if (sequence[cell / a_.regions] < 0) heap_.push_back(candidate(cell, !a_.lazy));
      }
      std::make_heap(heap_.begin(), heap_.end());
      while (!heap_.front().fresh) {
        std::pop_heap(heap_.begin(), heap_.end());
        heap_.back() = candidate(heap_.back().cell, true);
        std::push_heap(heap_.begin(), heap_.end());
      }
      const int best = heap_.front().cell;
      sequence[best / a_.regions] = best % a_.regions;
      cover(best);
      const float* similar = a_.similarities + static_cast<size_t>(best) * cells_;
      for (int cell = 0; cell < cells_; ++cell) alike[cell] += similar[cell];
    }
  }

  // Notes how far each cell is from the sequence just found, if that is the nearest so far.
  void keep_away(bool is_first) {
    const float total = std::max(total_covered(), kTiny);
    for (float& each : covered_) each /= total;
    const float* p = covered_.data();
    const float own = sum_of(a_.concepts, [&](int i) { return p[i] * std::log(p[i] + kTiny); });
    for (int cell = 0; cell < cells_; ++cell) {
      const float* log_q = a_.log_shares + static_cast<size_t>(cell) * a_.concepts;
      const float divergence = own - sum_of(a_.concepts, [&](int i) { return p[i] * log_q[i]; });
      const float apart = 1 - std::exp(-divergence);
      apart_[cell] = is_first ? apart : std::min(apart_[cell], apart);
    }
  }

  long long evaluations = 0;

 private:
  static constexpr float kTiny = 1e-30f;

  struct Candidate {
    double gain;
    int cell;
    bool fresh;
    bool operator<(const Candidate& other) const {
      return gain != other.gain ? gain < other.gain : cell > other.cell;
    }
  };

  const float* of(int cell) const {
    return a_.probabilities + static_cast<size_t>(cell) * a_.concepts;
  }

  float information(int cell) {
    ++evaluations;
    const float *p = of(cell), *covered = covered_.data();
    return sum_of(a_.concepts, [&](int i) { return std::max(p[i], covered[i]) - covered[i]; });
  }

  void cover(int cell) {
    const float* p = of(cell);
    for (int i = 0; i < a_.concepts; ++i) covered_[i] = std::max(covered_[i], p[i]);
  }

  float total_covered() const {
    return sum_of(a_.concepts, [&](int i) { return covered_[i]; });
  }

  const ec_sequence_args& a_;
  const int cells_;
  std::vector<float> covered_;  // each concept's highest probability in the sequence
  std::vector<float> alone_;    // each cell's information as a sequence's first
  std::vector<float> apart_;    // and its diversity
  std::vector<Candidate> heap_;
  float all_;  // the information of the whole video
};

}  // namespace

int ec_region_sequences(const ec_sequence_args* args, int* chosen) {
  const ec_sequence_args& a = *args;
  if (a.frames < 1 || a.regions < 1 || a.frames > INT_MAX / a.regions || a.concepts < 1 ||
      a.count < 1 || !(a.informativeness >= 0 && a.coherence >= 0 && a.diversity >= 0))
    return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    Greedy greedy(a);
    for (int sequence = 0; sequence < a.count; ++sequence) {
      if (sequence) greedy.keep_away(sequence == 1);
      greedy.find(chosen + static_cast<size_t>(sequence) * a.frames);
    }
    return static_cast<int>(std::min<long long>(greedy.evaluations, INT_MAX));
  });
}
