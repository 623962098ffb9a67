// EC-SL's decoder of ../decoder.h. See simd.h for how this file is included.
#pragma once

#include "attend.h"
#include "evidence.h"
#include "isa.h"
#include "lm_head.h"
#include "lstm.h"

namespace {

class Decoder final : public ec_decoder {
 public:
  Decoder(const ec_decoder_args& a, bool dot) : Decoder(a, arithmetic_for(a.int8, dot)) {}

  Decoder(const ec_decoder_args& a, Arithmetic how)
      : width_(a.width),
        gates_(4 * a.width),
        context_(a.lstm1.weight_ih, gates_, width_, width_, how),
        recurrent_(a.lstm1.weight_hh, gates_, width_, width_, how),
        video_(a.lstm2.weight_ih + width_, gates_, width_, 2 * width_, how),
        query_(a.query, width_, width_, width_, how),
        parent_(a.lstm2.weight_hh, gates_, width_, width_, how),
        head_(a.output_weight, a.output_bias, a.vocabulary, width_, how),
        pool_(a.threads),
        word_gates_(word_table(a)) {
    context_.add_bias(a.lstm1.bias_ih);
    recurrent_.add_bias(a.lstm1.bias_hh);
    if (!a.evidence_weight) return;
    evidence_.emplace(a.evidence_weight, a.vocabulary, width_, width_, how);
    evidence_->add_bias(a.evidence_bias);
    penalty_ = *a.evidence_penalty;
  }

  int step(const ec_attend_args& attention, const ec_advance_args& a) override {
    if (!head_.takes(a) || a.carry_count != kCarries || attention.width != width_)
      return EC_BAD_ARGUMENT;
    static thread_local Rows reused;
    Rows& plan = reused;  // the pool's threads must see this thread's
    begin(plan, attention, a);
    const int proposals = static_cast<int>(plan.proposals.size());

    pool_.run(proposals, [&](int at, int) {
      attend_one(attention, plan.proposals[at].index);
      if (evidence_) ready_evidence(plan, at);
      plan.context.ready(at);
      plan.recurrent.ready(at);
      plan.ready_parents(plan.proposals[at]);
    });
    pool_.multiply(context_, plan.context.rows);
    pool_.multiply(recurrent_, plan.recurrent.rows);
    pool_.run(proposals, [&](int at, int) {
      const int64_t row = plan.proposals[at].index;
      update_lstm({plan.context.rows[at].output, plan.recurrent.rows[at].output}, width_,
                  now(a.carries[kC1], row), next(a.carries[kH1], row), next(a.carries[kC1], row));
      plan.video.ready(at);
      plan.query.ready(at);
    });
    pool_.multiply(query_, plan.query.rows);
    pool_.multiply(video_, plan.video.rows);
    pool_.multiply(parent_, plan.parents.rows);
    if (evidence_) pool_.multiply(*evidence_, plan.evidence.rows);
    pool_.run(proposals, [&](int at, int) {
      update_beams(a, plan, at);
      if (evidence_) set_word_bias(plan, at);
    });
    head_.finish(plan, a, pool_);
    return EC_OK;
  }

 private:
  enum { kH1, kC1, kH2, kC2, kCarries };

  struct Rows : StepPlan {
    Batch context, recurrent, video, query, evidence;  // a row for each proposal
    std::vector<float> standardized;                   // (proposals, width): the evidence's input
  };

  Memory<float> word_table(const ec_decoder_args& a) {
    Matrix words(a.lstm2.weight_ih, gates_, width_, 2 * width_, kFloats);
    words.add_bias(a.lstm2.bias_ih);
    words.add_bias(a.lstm2.bias_hh);
    return pool_.embedding_table(words, a.embed, a.vocabulary);
  }

  void begin(Rows& plan, const ec_attend_args& attention, const ec_advance_args& a) const {
    head_.begin(plan, a, a.carries[kH2], gates_);
    for (Batch* batch : {&plan.context, &plan.recurrent, &plan.video})
      batch->reset(parent_.int8, a.proposals, width_, gates_);
    plan.query.reset(parent_.int8, a.proposals, width_, 0);
    for (const StepPlan::Proposal& p : plan.proposals) {
      plan.context.add(row_of(attention.context, p.index, width_));
      plan.recurrent.add(now(a.carries[kH1], p.index));
      plan.video.add(next(a.carries[kH1], p.index));
      plan.query.add(next(a.carries[kH1], p.index), row_of(attention.query, p.index, width_));
    }
    if (!evidence_) return;
    plan.evidence.reset(parent_.int8, plan.proposals.size(), width_, a.vocabulary);
    plan.standardized.resize(plan.proposals.size() * width_);
    for (size_t at = 0; at < plan.proposals.size(); ++at)
      plan.evidence.add(&plan.standardized[at * width_]);
  }

  // While the context's row still holds floats.
  void ready_evidence(Rows& plan, size_t at) const {
    standardize(static_cast<const float*>(plan.context.rows[at].input), width_,
                &plan.standardized[at * width_]);
    plan.evidence.ready(at);
  }

  void set_word_bias(Rows& plan, int at) const {
    StepPlan::Proposal& p = plan.proposals[at];
    float* bias = plan.evidence.rows[at].output;
    p.word_bias = bias;
    if (penalize(bias, evidence_->columns, penalty_)) return;
    // The screen would round damage away, so these beams are scored in full.
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) plan.beams[beam].sigma = INFINITY;
  }

  void update_beams(const ec_advance_args& a, Rows& plan, int at) const {
    const StepPlan::Proposal& p = plan.proposals[at];
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      const int64_t row = plan.beams[beam].row;
      update_lstm({&word_gates_[static_cast<size_t>(a.tokens[row]) * gates_],
                   plan.video.rows[at].output, plan.parents.rows[plan.beams[beam].parent].output},
                  width_, now(a.carries[kC2], row), next(a.carries[kH2], row),
                  next(a.carries[kC2], row));
    }
    head_.ready(plan, p);
  }

  const int width_, gates_;
  Matrix context_, recurrent_, video_, query_, parent_;
  std::optional<Matrix> evidence_;
  float penalty_ = 0;
  const LmHead head_;
  GemmPool pool_;
  const Memory<float> word_gates_;  // (vocabulary, gates): each word's share of LSTM 2's gates
};

}  // namespace
