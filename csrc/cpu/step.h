// The decoder of ../decoder.h. See simd.h for how this file is included.
#pragma once

#include <optional>

#include "attend.h"
#include "isa.h"
#include "lstm.h"
#include "plan.h"
#include "team.h"

namespace {

// Products are shared out by blocks of columns, so that each weight is read once a step. All else
// is shared out by proposals.
class Decoder final : public ec_decoder {
 public:
  explicit Decoder(const ec_decoder_args& a)
      : width_(a.width),
        gates_(4 * a.width),
        threads_(a.threads),
        context_(a.lstm1.weight_ih, gates_, width_, width_, a.int8),
        recurrent_(a.lstm1.weight_hh, gates_, width_, width_, a.int8),
        video_(a.lstm2.weight_ih + width_, gates_, width_, 2 * width_, a.int8),
        query_(a.query, width_, width_, width_, a.int8),
        parent_(a.lstm2.weight_hh, gates_, width_, width_, a.int8),
        output_(a.output_weight, a.vocabulary, width_, width_, a.int8),
        word_gates_(allocate<float>(static_cast<size_t>(a.vocabulary) * gates_)),
        team_(a.threads) {
    context_.add_bias(a.lstm1.bias_ih);
    recurrent_.add_bias(a.lstm1.bias_hh);
    output_.add_bias(a.output_bias);
    if (a.int8 && Screen::pays(a.vocabulary, width_)) screen_.emplace(a.output_weight, output_);
    Matrix words(a.lstm2.weight_ih, gates_, width_, 2 * width_, false);
    words.add_bias(a.lstm2.bias_ih);
    words.add_bias(a.lstm2.bias_hh);
    std::vector<Row> rows;
    for (int64_t word = 0; word < a.vocabulary; ++word)
      rows.push_back({a.embed + word * width_, 1, &word_gates_[word * gates_]});
    multiply(words, rows);
  }

  int step(const ec_attend_args& attention, const ec_advance_args& a) override {
    if (a.dtype != EC_FLOAT32 || !ec::valid(a) || a.carry_count != State::kParts ||
        a.vocabulary != output_.columns || attention.width != width_) {
      return EC_BAD_ARGUMENT;
    }
    static thread_local Plan reused;
    Plan& plan = reused;  // the team's threads must see this thread's
    plan.make(attention, a, output_.int8, screen_ ? screen_->rank : 0);
    const State state{a.carries};
    const int proposals = static_cast<int>(plan.proposals.size());

    team_.run(proposals, [&](int at, int) {
      const Plan::Proposal& p = plan.proposals[at];
      attend_one(attention, p.index);
      plan.context.ready(at);
      plan.recurrent.ready(at);
      for (int parent = p.first_parent; parent < p.stop_parent; ++parent)
        plan.parents.ready(parent);
    });
    multiply(context_, plan.context.rows);
    multiply(recurrent_, plan.recurrent.rows);
    team_.run(proposals, [&](int at, int) {
      const int64_t row = plan.proposals[at].index;
      update_lstm({plan.context.rows[at].output, plan.recurrent.rows[at].output}, width_,
                  state.now(State::kC1, row), state.next(State::kH1, row),
                  state.next(State::kC1, row));
      plan.video.ready(at);
      plan.query.ready(at);
    });
    multiply(query_, plan.query.rows);
    multiply(video_, plan.video.rows);
    multiply(parent_, plan.parents.rows);
    team_.run(proposals, [&](int at, int) { update_beams(a, plan, at); });

    plan.unscreened.clear();
    for (size_t beam = 0; beam < plan.beams.size(); ++beam) {
      if (!Screen::takes(plan.beams[beam].doubt)) plan.unscreened.push_back(plan.output.rows[beam]);
    }
    multiply(output_, plan.unscreened);
    const size_t room = screen_ ? a.beams * screen_->room() : 0;
    plan.estimates.resize(threads_ * room);
    team_.run(proposals, [&](int at, int thread) {
      Shortlist lists[EC_MAX_BEAMS];
      if (screen_) shortlist(a, plan, plan.proposals[at], &plan.estimates[thread * room], lists);
      advance_one(a, plan.proposals[at].index, lists);
    });
    return EC_OK;
  }

 private:
  void multiply(const Matrix& matrix, const std::vector<Row>& rows) {
    const Product product{matrix, rows.data(), rows.size()};
    const int tasks = product.tasks(threads_);
    team_.run(tasks, [&](int task, int) { product.run(task, tasks); });
  }

  void update_beams(const ec_advance_args& a, Plan& plan, int at) const {
    const State state{a.carries};
    const Plan::Proposal& p = plan.proposals[at];
    Row projections[EC_MAX_BEAMS];
    size_t count = 0;
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      const int64_t row = plan.beams[beam].row;
      update_lstm({&word_gates_[static_cast<size_t>(a.tokens[row]) * gates_],
                   plan.video.rows[at].output, plan.parents.rows[plan.beams[beam].parent].output},
                  width_, state.now(State::kC2, row), state.next(State::kH2, row),
                  state.next(State::kC2, row));
      plan.output.ready(beam);
      if (!screen_) continue;
      projections[count] = plan.output.rows[beam];
      projections[count++].output = &plan.projected[static_cast<size_t>(beam) * screen_->rank];
    }
    if (!screen_) return;
    screen_->project(projections, count);
    for (size_t i = 0; i < count; ++i) {
      Plan::Beam& beam = plan.beams[p.first_beam + i];
      beam.doubt = screen_->doubt(state.next(State::kH2, beam.row), projections[i].output);
    }
  }

  // The screen's weights fit in L2, so it is fast a proposal at a time, and its estimates stay
  // there.
  void shortlist(const ec_advance_args& a, const Plan& plan, const Plan::Proposal& p, float* room,
                 Shortlist* lists) const {
    Row estimates[EC_MAX_BEAMS];
    int taken[EC_MAX_BEAMS];
    size_t count = 0;
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      if (!Screen::takes(plan.beams[beam].doubt)) continue;
      estimates[count] = {&plan.projected[static_cast<size_t>(beam) * screen_->rank], 1,
                          room + count * screen_->room()};
      taken[count++] = beam;
    }
    screen_->estimate(estimates, count);
    for (size_t i = 0; i < count; ++i) {
      const Plan::Beam& beam = plan.beams[taken[i]];
      int banned[EC_MAX_WORDS];
      const int wanted = a.beams + ec::list_repeats(a.history + beam.row * a.max_words,
                                                    a.steps[p.index], a.no_repeat, banned);
      const Row& row = plan.output.rows[taken[i]];
      Shortlist& list = lists[beam.row % a.beams];
      if (screen_->shortlist(row, estimates[i].output, beam.doubt, wanted, list)) continue;
      Product{output_, &row, 1}.run_all();
    }
  }

  const int width_, gates_, threads_;
  Matrix context_, recurrent_, video_, query_, parent_, output_;
  const Memory<float> word_gates_;  // (vocabulary, gates): each word's share of LSTM 2's gates
  std::optional<Screen> screen_;
  ec::Team team_;
};

}  // namespace
