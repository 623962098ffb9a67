// Answers the requests of ../locate.h.
#include "hits.h"

namespace ec {
namespace {

std::vector<ec_event> run(const Owned<ec_search>& search, ModelRunner& runner,
                          const Request& options, const Clip& clip, const Words& query) {
  for (std::vector<float> curves;;) {
    ec_request request;
    const int kind = checked(ec_search_next(search.get(), curves.data(), &request), "search");
    const std::vector<ec_event> events(request.events, request.events + request.count);
    if (kind == EC_DONE) return events;
    options.poll();
    curves.clear();
    for (const ec_event& tile : events) {
      options.poll();
      runner.encode(clip.pooled(tile.span, options.config.window));
      for (const float each : runner.localize({query})) curves.push_back(each);
    }
  }
}

}  // namespace

ec_query Query::view() const {
  return {direction.empty() ? nullptr : direction.data(), is_picture, !words.empty(),
          localizer_weight};
}

Query sentence_query(Model& model, const std::string& sentence) {
  Query query;
  Words& words = query.words = model.folder.encode(sentence);
  words.resize(std::min<size_t>(words.size(), model.folder.sizes.max_words));
  const QueryEncoder* text = model.text();
  require(text || !words.empty(), "the model knows no word of the sentence");
  if (!text) return query;
  bool readable = false;
  const std::vector<int> tokens = text->tokens(sentence, &readable);
  require(readable || !words.empty(), "the model can read no word of the sentence");
  query.direction = text->direction(
      model.with_runner([&](ModelRunner& runner) { return runner.embed_text(tokens); }));
  query.localizer_weight = text->localizer_weight(words);
  return query;
}

Query picture_query(std::vector<float> features) {
  Query query;
  query.direction = std::move(features), query.is_picture = true;
  return query;
}

TimedEvents locate(Model& model, const Clip& clip, const std::string& sentence,
                   const Request& request) {
  const ec_search_config& config = request.config;
  if (clip.frames > config.window && !request.windows)
    return locate(model, clip.fitted(config.window), sentence, request);
  const Query query = sentence_query(model, sentence);
  const ec_query view = query.view();
  return model.with_runner([&](ModelRunner& runner) {
    const auto search = own(ec_search_free, ec_locate_search_new, &config, clip.features.data(),
                            clip.frames, &view);
    TimedEvents hits;
    for (const ec_event& hit : run(search, runner, request, clip, query.words)) {
      double seconds[2];
      ec_span_seconds(&hit.span, clip.frames, clip.duration, config.window, config.fps, seconds);
      hits.push_back({{seconds[0], seconds[1]}, query.words, hit.confidence});
    }
    return hits;
  });
}

}  // namespace ec
