// The decoder of ../decoder.h. See simd.h for how this file is included.
#pragma once

#include <optional>

#include "attend.h"
#include "isa.h"
#include "lstm.h"
#include "screen.h"
#include "team.h"

namespace {

// The rows of one product, with room for their inputs in int8 and for their outputs.
class Batch {
 public:
  void reset(const Matrix& matrix, size_t most_rows, bool own_outputs) {
    matrix_ = &matrix;
    rows.clear();
    const size_t bytes = most_rows * matrix.depth + 64;  // the screen reads whole cache lines
    if (matrix.int8 && levels_.size() < bytes) levels_.resize(bytes);
    if (own_outputs && outputs_.size() < most_rows * matrix.columns)
      outputs_.resize(most_rows * matrix.columns);
  }

  int add(const float* input, float* output = nullptr) {
    rows.push_back({input, 1, output ? output : &outputs_[rows.size() * matrix_->columns]});
    return static_cast<int>(rows.size()) - 1;
  }

  // To be called once for each row, when its input has been computed.
  void ready(int index) {
    if (!matrix_->int8) return;
    Row& row = rows[index];
    uint8_t* levels = &levels_[static_cast<size_t>(index) * matrix_->depth];
    row.scale = quantize(static_cast<const float*>(row.input), matrix_->depth, kMostInput,
                         kInputZero, levels);
    row.input = levels;
  }

  Product product() const { return {*matrix_, rows.data(), rows.size()}; }

  std::vector<Row> rows;

 private:
  const Matrix* matrix_ = nullptr;
  std::vector<uint8_t> levels_;
  std::vector<float> outputs_;
};

// Which rows a step computes.
struct Plan {
  struct Proposal {
    int64_t index;
    int first_beam, stop_beam, first_state, stop_state;
  };
  struct Beam {
    int64_t row;
    int state;
    float doubt = INFINITY;  // of the screen
    bool screened() const { return doubt <= Screen::kMostDoubt; }
  };
  std::vector<Proposal> proposals;
  std::vector<Beam> beams;
  Batch context, recurrent, video, query;  // a row for each proposal
  Batch state;                             // for each distinct h2
  std::vector<Row> unscreened;
  Batch projection, estimate, output;  // for each beam
};

class Decoder final : public ec_decoder {
 public:
  explicit Decoder(const ec_decoder_args& a)
      : width_(a.width),
        gates_(4 * a.width),
        context_(a.lstm1.weight_ih, gates_, width_, width_, a.int8),
        recurrent_(a.lstm1.weight_hh, gates_, width_, width_, a.int8),
        video_(a.lstm2.weight_ih + width_, gates_, width_, 2 * width_, a.int8),
        query_(a.query, width_, width_, width_, a.int8),
        state_(a.lstm2.weight_hh, gates_, width_, width_, a.int8),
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
    multiply({words, rows.data(), rows.size()});
  }

  int step(const ec_attend_args& attention, const ec_advance_args& a) override {
    if (a.dtype != EC_FLOAT32 || !ec::valid(a) || a.carry_count != kCarries ||
        a.vocabulary != output_.columns || attention.width != width_) {
      return EC_BAD_ARGUMENT;
    }
    static thread_local Plan reused;
    Plan& plan = reused;  // the team's threads must see this thread's
    make_plan(attention, a, plan);
    const auto for_each_proposal = [&](auto body) {
      team_.run(static_cast<int>(plan.proposals.size()),
                [&](int at) { body(at, plan.proposals[at]); });
    };

    for_each_proposal([&](int at, const Plan::Proposal& p) {
      attend_one(attention, p.index);
      plan.context.ready(at);
      plan.recurrent.ready(at);
      for (int state = p.first_state; state < p.stop_state; ++state) plan.state.ready(state);
    });
    for (const Batch* batch : {&plan.context, &plan.recurrent}) multiply(batch->product());
    for_each_proposal([&](int at, const Plan::Proposal& p) {
      update_lstm({plan.context.rows[at].output, plan.recurrent.rows[at].output}, width_,
                  now(a, kC1, p.index), next(a, kH1, p.index), next(a, kC1, p.index));
      plan.video.ready(at);
      plan.query.ready(at);
    });
    for (const Batch* batch : {&plan.query, &plan.video, &plan.state}) multiply(batch->product());
    for_each_proposal([&](int at, const Plan::Proposal& p) {
      for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
        const int64_t row = plan.beams[beam].row, state = plan.beams[beam].state;
        const float* word = &word_gates_[static_cast<size_t>(a.tokens[row]) * gates_];
        update_lstm({word, plan.video.rows[at].output, plan.state.rows[state].output}, width_,
                    now(a, kC2, row), next(a, kH2, row), next(a, kC2, row));
        plan.output.ready(beam);
      }
      if (screen_) project(plan, p);
    });
    plan.unscreened.clear();
    for (size_t beam = 0; beam < plan.beams.size(); ++beam) {
      if (!plan.beams[beam].screened()) plan.unscreened.push_back(plan.output.rows[beam]);
    }
    multiply({output_, plan.unscreened.data(), plan.unscreened.size()});
    for_each_proposal([&](int, const Plan::Proposal& p) {
      Shortlist lists[EC_MAX_BEAMS];
      if (screen_) screen(a, plan, p, lists);
      advance_one(a, p.index, lists);
    });
    return EC_OK;
  }

 private:
  enum { kH1, kC1, kH2, kC2, kCarries };

  static float* row_of(const void* array, int64_t row, int width) {
    return static_cast<float*>(const_cast<void*>(array)) + row * width;
  }
  const float* now(const ec_advance_args& a, int carry, int64_t row) const {
    return row_of(a.carries[carry].target, row, width_);
  }
  float* next(const ec_advance_args& a, int carry, int64_t row) const {
    return row_of(a.carries[carry].source, row, width_);
  }

  void make_plan(const ec_attend_args& attention, const ec_advance_args& a, Plan& plan) const {
    const size_t most_beams = static_cast<size_t>(a.proposals) * a.beams;
    plan.proposals.clear();
    plan.beams.clear();
    plan.context.reset(context_, a.proposals, true);
    plan.recurrent.reset(recurrent_, a.proposals, true);
    plan.video.reset(video_, a.proposals, true);
    plan.query.reset(query_, a.proposals, false);
    plan.state.reset(state_, most_beams, true);
    plan.output.reset(output_, most_beams, false);
    if (screen_) {
      plan.projection.reset(screen_->projection, most_beams, true);
      plan.estimate.reset(screen_->estimate, most_beams, false);
    }
    for (int64_t p = 0; p < a.proposals; ++p) {
      if (a.done[p]) continue;
      plan.context.add(row_of(attention.context, p, width_));
      plan.recurrent.add(now(a, kH1, p));
      plan.video.add(next(a, kH1, p));
      plan.query.add(next(a, kH1, p), row_of(attention.query, p, width_));
      const int first_beam = static_cast<int>(plan.beams.size());
      const int first_state = static_cast<int>(plan.state.rows.size());
      int stop_state = first_state;
      for (int64_t row = p * a.beams; row < (p + 1) * a.beams; ++row) {
        if (a.scores[row] == -INFINITY) continue;
        // Beams with the same parent have the same h2, and share its product.
        const float* h2 = now(a, kH2, row);
        int state = first_state;
        while (state < stop_state && std::memcmp(plan.state.rows[state].input, h2, 4 * width_))
          ++state;
        if (state == stop_state) stop_state = plan.state.add(h2) + 1;
        plan.beams.push_back({row, state});
        float* logits = row_of(a.logits, row, a.vocabulary);
        const int beam = plan.output.add(next(a, kH2, row), logits);
        if (!screen_) continue;
        plan.projection.add(next(a, kH2, row));
        plan.estimate.add(plan.projection.rows[beam].output, logits);
      }
      plan.proposals.push_back(
          {p, first_beam, static_cast<int>(plan.beams.size()), first_state, stop_state});
    }
  }

  void project(Plan& plan, const Plan::Proposal& p) const {
    const Row* rows = plan.projection.rows.data();
    Product{screen_->projection, rows + p.first_beam,
            static_cast<size_t>(p.stop_beam - p.first_beam)}
        .run_all();
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      plan.beams[beam].doubt =
          screen_->doubt(static_cast<const float*>(rows[beam].input), rows[beam].output);
      if (plan.beams[beam].screened()) plan.estimate.ready(beam);
    }
  }

  // The estimates' weights fit in L2, so a proposal at a time is fast, and its logits stay there
  // too.
  void screen(const ec_advance_args& a, const Plan& plan, const Plan::Proposal& p,
              Shortlist* lists) const {
    Row rows[EC_MAX_BEAMS];
    size_t count = 0;
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      if (plan.beams[beam].screened()) rows[count++] = plan.estimate.rows[beam];
    }
    Product{screen_->estimate, rows, count}.run_all();
    for (int beam = p.first_beam; beam < p.stop_beam; ++beam) {
      const Plan::Beam& own = plan.beams[beam];
      if (!own.screened()) continue;
      int banned[EC_MAX_WORDS];
      const int wanted = a.beams + ec::list_repeats(a.history + own.row * a.max_words,
                                                    a.steps[p.index], a.no_repeat, banned);
      const Row& row = plan.output.rows[beam];
      Shortlist& list = lists[own.row % a.beams];
      if (screen_->shortlist(row, own.doubt, wanted, list)) continue;
      list.count = 0;
      Product{output_, &row, 1}.run_all();
    }
  }

  void multiply(const Product& product) {
    team_.run(product.tasks(), [&](int task) { product.run(task); });
  }

  const int width_, gates_;
  Matrix context_, recurrent_, video_, query_, state_, output_;
  const Memory<float> word_gates_;  // (vocabulary, gates): each word's share of LSTM 2's gates
  std::optional<Screen> screen_;
  ec::Team team_;
};

}  // namespace
