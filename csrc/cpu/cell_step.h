// The decoder of ../decoder.h that has one recurrent cell and no attention.
// See simd.h for how this file is included.
#pragma once

#include "isa.h"
#include "lm_head.h"
#include "lstm.h"

namespace {

class CellDecoder final : public ec_decoder {
 public:
  CellDecoder(const ec_cell_args& a, bool dot)
      : lstm_(a.lstm),
        width_(a.width),
        gates_(a.lstm ? 4 * a.width : a.width),
        parent_(a.weight_hh, gates_, width_, width_, arithmetic_for(a.int8, dot)),
        head_(a.output_weight, a.output_bias, a.vocabulary, width_, arithmetic_for(a.int8, dot)),
        pool_(a.threads),
        word_gates_(pool_.embedding_table(Matrix(a.weight_ih, gates_, width_, width_, kFloats),
                                          a.embed, a.vocabulary)) {}

  int step(const ec_attend_args& attention, const ec_advance_args& a) override {
    if (!head_.takes(a) || a.carry_count != 1 + lstm_ || a.carries[0].width != width_)
      return EC_BAD_ARGUMENT;
    static thread_local StepPlan reused;
    StepPlan& plan = reused;  // the pool's threads must see this thread's
    head_.begin(plan, a, a.carries[0], gates_);
    const int proposals = static_cast<int>(plan.proposals.size());
    if (parent_.int8)
      pool_.run(proposals, [&](int at, int) { plan.ready_parents(plan.proposals[at]); });
    pool_.multiply(parent_, plan.parents.rows);
    pool_.run(proposals, [&](int at, int) {
      update_beams(a, static_cast<const float*>(attention.context), plan, plan.proposals[at]);
      head_.ready(plan, plan.proposals[at]);
    });
    head_.finish(plan, a, pool_);
    return EC_OK;
  }

 private:
  EC_TARGET void update_beams(const ec_advance_args& a, const float* context, const StepPlan& plan,
                              const StepPlan::Proposal& p) const {
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      const int64_t row = plan.beams[beam].row;
      const float* const parts[] = {&word_gates_[static_cast<size_t>(a.tokens[row]) * gates_],
                                    context + p.index * gates_,
                                    plan.parents.rows[plan.beams[beam].parent].output};
      float* hidden = next(a.carries[0], row);
      if (lstm_) {
        update_lstm(parts, width_, now(a.carries[1], row), hidden, next(a.carries[1], row));
        continue;
      }
      for (int i = 0; i < width_; ++i) {
        const float sum = parts[0][i] + parts[1][i] + parts[2][i];
        hidden[i] = sum < 0 ? 0 : sum;  // NaN stays, so that damaged weights show
      }
    }
  }

  const bool lstm_;
  const int width_, gates_;
  const Matrix parent_;
  const LmHead head_;
  GemmPool pool_;
  const Memory<float> word_gates_;  // (vocabulary, gates): each word's share of the gates
};

}  // namespace
