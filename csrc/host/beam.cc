#include "beam.h"

#include <cmath>

#include "failure.h"

namespace ec {
namespace {

constexpr int kMostRows = EC_MAX_SENTENCES;
constexpr const char* kCarried[] = {"h1", "c1", "h2", "c2"};

}  // namespace

BeamSearch::BeamSearch(Executor& executor, const Folder& folder, const Tensors& frames,
                       int beam_count)
    : beams(beam_count), executor_(executor), folder_(folder), frames_(frames) {
  const Sizes& sizes = folder.sizes;
  const auto allocate = [&](Tensors& into, std::initializer_list<const char*> names, Type type,
                            std::vector<int64_t> shape) {
    shape.insert(shape.begin(), kMostRows);
    for (const char* name : names) into[name] = executor.empty(type, shape);
  };
  allocate(graph_, {"context", "h1", "c1", "next_h1", "next_c1", "query"}, executor.activations,
           {sizes.width});
  allocate(graph_, {"h2", "c2", "next_h2", "next_c2"}, executor.activations, {beams, sizes.width});
  allocate(graph_, {"logits"}, executor.activations, {beams, sizes.vocabulary});
  allocate(graph_, {"tokens"}, Type::kInt32, {beams});
  allocate(state_, {"steps", "done"}, Type::kInt32, {});
  allocate(state_, {"spans"}, Type::kInt32, {2});
  allocate(state_, {"scores"}, Type::kFloat32, {beams});
  allocate(state_, {"history"}, Type::kInt32, {beams, sizes.max_words});
  allocate(state_, {"best_words"}, Type::kInt32, {sizes.max_words});
  allocate(state_, {"best_scores"}, Type::kFloat32, {2});
}

Call BeamSearch::make_step(int rows) {
  const Sizes& sizes = folder_.sizes;
  const BeamRules& rules = folder_.beam_rules;
  const int dtype = executor_.activations == Type::kFloat16 ? EC_FLOAT16 : EC_FLOAT32;
  const ec_attend_args attend{dtype,
                              rows,
                              sizes.width,
                              state_["spans"].data<ec_span>(),
                              graph_["query"].data(),
                              frames_.at("keys").data(),
                              frames_.at("values").data(),
                              frames_.at("weight").data(),
                              graph_["context"].data()};
  ec_advance_args advance{dtype,
                          rows,
                          beams,
                          sizes.vocabulary,
                          rules.min_words,
                          sizes.max_words,
                          rules.no_repeat,
                          static_cast<float>(rules.length_penalty),
                          graph_["logits"].data(),
                          state_["steps"].data<int>(),
                          state_["done"].data<int>(),
                          graph_["tokens"].data<int>(),
                          state_["scores"].data<float>(),
                          state_["history"].data<int>(),
                          state_["best_words"].data<int>(),
                          state_["best_scores"].data<float>(),
                          0,
                          {}};
  for (const std::string name : kCarried) {
    const bool per_beam = graph_[name].shape.size() == 3;
    advance.carries[advance.carry_count++] = {graph_["next_" + name].data(), graph_[name].data(),
                                              sizes.width, per_beam};
  }
  if (ec_decoder* decoder = executor_.decoder)
    return [=] { checked(ec_decoder_step(decoder, &attend, &advance), "step"); };
  Tensors first_rows;
  for (const auto& [name, tensor] : graph_) first_rows[name] = tensor.cut(0, rows);
  return [&executor = executor_, attend, forward = executor_.bind("step", first_rows), advance] {
    checked(executor.kernels->attend(&attend, executor.stream), "attend");
    forward();
    checked(executor.kernels->advance(&advance, executor.stream), "advance");
  };
}

// Rows past the spans fill a bucket: they attend to nothing and are done from the start.
void BeamSearch::reset(std::vector<ec_span> spans, int rows) {
  for (const char* name : kCarried) executor_.zero(graph_[name].cut(0, rows));
  executor_.zero(graph_["query"].cut(0, rows));
  executor_.zero(state_["steps"]);
  executor_.zero(state_["best_words"]);
  std::vector<int> done(spans.size(), 0);
  done.resize(rows, 1);
  spans.resize(rows, {0, 0});
  std::vector<float> scores(rows * beams, -INFINITY);
  for (int row = 0; row < rows; ++row) scores[row * beams] = 0;
  executor_.write(state_["spans"], spans);
  executor_.write(state_["done"], done);
  executor_.write(state_["scores"], scores);
  executor_.write(state_["best_scores"], std::vector<float>(2 * rows, -INFINITY));
  executor_.write(graph_["tokens"], std::vector<int>(rows * beams, EC_START));
}

void BeamSearch::search(const std::vector<ec_span>& spans, const Call& poll) {
  const int rows = executor_.bucket(static_cast<int>(spans.size())),
            max_words = folder_.sizes.max_words;
  if (!steps_.count(rows)) {
    reset(spans, rows);  // an executor may try the step out
    steps_.emplace(rows, executor_.replayable(make_step(rows)));
  }
  reset(spans, rows);
  for (int taken = 1; taken <= max_words; ++taken) {
    try {
      poll();
    } catch (...) {
      executor_.wait();  // so that no work outlives the call
      throw;
    }
    steps_[rows]();
    if (executor_.is_async) continue;
    const auto done = executor_.read<int>(state_["done"].cut(0, rows));
    if (!std::count(done.begin(), done.end(), 0)) break;
  }
}

std::vector<Caption> BeamSearch::operator()(const std::vector<ec_span>& spans, const Call& poll,
                                            const OnSentences& on_sentences) {
  const int max_words = folder_.sizes.max_words;
  std::vector<std::pair<Fetched<int>, Fetched<float>>> found;
  // In parts of nearly equal size, the larger ones first.
  auto next = spans.begin();
  for (size_t parts = (spans.size() + kMostRows - 1) / kMostRows; parts > 0; --parts) {
    const int count = static_cast<int>((spans.end() - next + parts - 1) / parts);
    search({next, next + count}, poll);
    next += count;
    const Tensor& words = state_["best_words"];
    found.emplace_back(executor_.fetch<int>(words.cut(0, count)),
                       executor_.fetch<float>(state_["best_scores"].cut(0, count)));
    if (on_sentences)
      on_sentences({words.memory, words.type, {1, executor_.bucket(count), max_words}}, count);
  }
  if (!found.empty()) executor_.wait();

  std::vector<Caption> captions;
  for (const auto& [words, scores] : found) {
    for (size_t row = 0; row < scores->size() / 2; ++row) {
      const double mean = (*scores)[2 * row + 1];
      require(std::isfinite(mean),
              "the captioner's scores are not finite; its weights may be damaged", EVENTCAP_FAILED);
      const auto first = words->begin() + row * max_words;
      captions.push_back(
          {Words(first, std::find(first, first + max_words, EC_PAD)), std::exp(mean)});
    }
  }
  return captions;
}

}  // namespace ec
