// The end of every decoder's step: from hidden states to logits, and then `advance`.
// See simd.h for how this file is included.
#pragma once

#include <optional>

#include "step_plan.h"
#include "thread_pool.h"

namespace {

// Products are shared out by blocks of columns, so that each weight is read once a step. All else
// is shared out by proposals.
struct GemmPool : ec::ThreadPool {
  explicit GemmPool(int count) : ThreadPool(count), threads(count) {}

  void multiply(const Matrix& matrix, const std::vector<Row>& rows) {
    const Gemm product{matrix, rows.data(), rows.size()};
    const int tasks = product.tasks(threads);
    run(tasks, [&](int task, int) { product.run(task, tasks); });
  }

  // (words, matrix.columns): each word's embedding times the matrix.
  Memory<float> embedding_table(const Matrix& matrix, const float* embed, int64_t words) {
    Memory<float> table = allocate<float>(words * matrix.columns);
    std::vector<Row> rows;
    for (int64_t word = 0; word < words; ++word)
      rows.push_back({embed + word * matrix.depth, 1, &table[word * matrix.columns]});
    multiply(matrix, rows);
    return table;
  }

  const int threads;
};

class LmHead {
 public:
  LmHead(const float* weight, const float* bias, int vocabulary, int width, Arithmetic how)
      : output_(weight, vocabulary, width, width, how) {
    output_.add_bias(bias);
    if (output_.int8 && LogitScreen::is_worthwhile(vocabulary, width))
      screen_.emplace(weight, output_);
    if (screen_ && !screen_->tells_words_apart()) screen_.reset();
  }

  bool takes(const ec_advance_args& a) const {
    return a.dtype == EC_FLOAT32 && ec::valid(a) && a.vocabulary == output_.columns;
  }

  void begin(StepPlan& plan, const ec_advance_args& a, const ec_carry& hidden, int gates) const {
    plan.make(a, hidden, gates, output_.int8, screen_ ? screen_->rank : 0);
  }

  // To be called once for each proposal, when its beams' next hidden states have been computed.
  void ready(StepPlan& plan, const StepPlan::Proposal& p) const {
    Row projections[EC_MAX_BEAMS];
    const float* hidden[EC_MAX_BEAMS];
    size_t count = 0;
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      hidden[count] = static_cast<const float*>(plan.output.rows[beam].input);
      plan.output.ready(beam);
      if (!screen_) continue;
      projections[count] = plan.output.rows[beam];
      projections[count++].output = &plan.projected[static_cast<size_t>(beam) * screen_->rank];
    }
    if (!screen_) return;
    screen_->project(projections, count);
    for (size_t i = 0; i < count; ++i)
      plan.beams[p.first_beam + i].sigma = screen_->sigma(hidden[i], projections[i].output);
  }

  void finish(StepPlan& plan, const ec_advance_args& a, GemmPool& pool) const {
    plan.unscreened.clear();
    for (size_t beam = 0; beam < plan.beams.size(); ++beam) {
      if (!LogitScreen::takes(plan.beams[beam].sigma))
        plan.unscreened.push_back(plan.output.rows[beam]);
    }
    pool.multiply(output_, plan.unscreened);
    const size_t room = screen_ ? a.beams * screen_->room() : 0;
    plan.estimates.resize(pool.threads * room);
    pool.run(static_cast<int>(plan.proposals.size()), [&](int at, int thread) {
      Shortlist lists[EC_MAX_BEAMS];
      const StepPlan::Proposal& p = plan.proposals[at];
      if (screen_) shortlist(a, plan, p, &plan.estimates[thread * room], lists);
      for (int beam = p.first_beam; p.word_bias && beam < p.stop_beam; ++beam) {
        if (!lists[plan.beams[beam].row % a.beams].count)
          add_word_bias(p.word_bias, a.vocabulary, plan.output.rows[beam].output);
      }
      advance_one(a, p.index, lists);
    });
  }

 private:
  // One proposal at a time, so that the screen's weights and its estimates both stay in L2.
  void shortlist(const ec_advance_args& a, const StepPlan& plan, const StepPlan::Proposal& p,
                 float* room, Shortlist* lists) const {
    Row estimates[EC_MAX_BEAMS];
    int taken[EC_MAX_BEAMS];
    size_t count = 0;
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      if (!LogitScreen::takes(plan.beams[beam].sigma)) continue;
      estimates[count] = {&plan.projected[static_cast<size_t>(beam) * screen_->rank], 1,
                          room + count * screen_->room()};
      taken[count++] = beam;
    }
    screen_->estimate(estimates, count);
    for (size_t i = 0; i < count; ++i) {
      const StepPlan::Beam& beam = plan.beams[taken[i]];
      int banned[EC_MAX_WORDS];
      const int wanted = a.beams + ec::list_repeats(a.history + beam.row * a.max_words,
                                                    a.steps[p.index], a.no_repeat, banned);
      const Row& row = plan.output.rows[taken[i]];
      Shortlist& list = lists[beam.row % a.beams];
      if (screen_->shortlist(row, estimates[i].output, p.word_bias, beam.sigma, wanted, list))
        continue;
      Gemm{output_, &row, 1}.run_all();
    }
  }

  Matrix output_;
  std::optional<LogitScreen> screen_;
};

}  // namespace
