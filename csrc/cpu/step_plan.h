// Which rows a step computes, and where. See simd.h for how this file is included.
#pragma once

#include "logit_screen.h"

namespace {

// Rows that go through products together, with room for their inputs in int8 and their outputs.
class Batch {
 public:
  // `columns` is 0 if each row comes with its own output.
  void reset(bool int8, size_t most_rows, int depth, int columns) {
    int8_ = int8, depth_ = depth, columns_ = columns;
    rows.clear();
    const size_t bytes = most_rows * depth + 64;  // the screen reads whole cache lines
    if (int8 && levels_.size() < bytes) levels_.resize(bytes);
    if (outputs_.size() < most_rows * columns) outputs_.resize(most_rows * columns);
  }

  void add(const float* input, float* output = nullptr) {
    rows.push_back({input, 1, output ? output : &outputs_[rows.size() * columns_]});
  }

  // To be called once for each row, when its input has been computed.
  void ready(size_t index) {
    if (!int8_) return;
    Row& row = rows[index];
    uint8_t* levels = &levels_[index * depth_];
    row.scale =
        quantize(static_cast<const float*>(row.input), depth_, kMostInput, kInputZero, levels);
    row.input = levels;
  }

  int size() const { return static_cast<int>(rows.size()); }

  std::vector<Row> rows;

 private:
  bool int8_ = false;
  int depth_ = 0, columns_ = 0;
  std::vector<uint8_t> levels_;
  std::vector<float> outputs_;
};

float* row_of(const void* array, int64_t row, int width) {
  return static_cast<float*>(const_cast<void*>(array)) + row * width;
}

// A row of carried state, before and after the step.
const float* now(const ec_carry& state, int64_t row) {
  return row_of(state.target, row, state.width);
}
float* next(const ec_carry& state, int64_t row) { return row_of(state.source, row, state.width); }

// Only the proposals that are not done, and only their live beams.
struct StepPlan {
  struct Proposal {
    int64_t index;
    int first_beam, stop_beam, first_parent, stop_parent;
    const float* word_bias = nullptr;  // (vocabulary), added to each of its beams' logits
  };
  struct Beam {
    int64_t row;
    int parent;
    float sigma;  // of the screen
  };

  // `hidden` is the state that words are read from. `rank` is the screen's, or 0.
  void make(const ec_advance_args& a, const ec_carry& hidden, int gates, bool int8, int rank) {
    const int width = hidden.width;
    const size_t most_beams = static_cast<size_t>(a.proposals) * a.beams;
    proposals.clear();
    beams.clear();
    parents.reset(int8, most_beams, width, gates);
    output.reset(int8, most_beams, width, 0);
    projected.resize(most_beams * rank);
    for (int64_t p = 0; p < a.proposals; ++p) {
      if (a.done[p]) continue;
      const int first_beam = output.size(), first_parent = parents.size();
      for (int64_t row = p * a.beams; row < (p + 1) * a.beams; ++row) {
        if (a.scores[row] == -INFINITY) continue;
        const float* state = now(hidden, row);
        int parent = first_parent;
        while (parent < parents.size() &&
               std::memcmp(parents.rows[parent].input, state, width * sizeof *state))
          ++parent;
        if (parent == parents.size()) parents.add(state);
        beams.push_back({row, parent, INFINITY});
        output.add(next(hidden, row), row_of(a.logits, row, a.vocabulary));
      }
      proposals.push_back({p, first_beam, output.size(), first_parent, parents.size()});
    }
  }

  void ready_parents(const Proposal& p) {
    for (int parent = p.first_parent; parent < p.stop_parent; ++parent) parents.ready(parent);
  }

  std::vector<Proposal> proposals;
  std::vector<Beam> beams;
  Batch parents;  // for each distinct state: beams that share a parent share its product
  Batch output;   // for each beam
  std::vector<Row> unscreened;
  std::vector<float> projected;  // (beams, rank)
  std::vector<float> estimates;  // (threads, beams of one proposal, vocabulary)
};

}  // namespace
