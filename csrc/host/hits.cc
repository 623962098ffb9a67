// Answers the requests of ../locate.h.
#include "hits.h"

namespace ec {
namespace {

void run(const Owned<ec_search>& search, ModelRunner& runner, const Request& options,
         const Clip& clip, const Words& query) {
  for (std::vector<float> curves;;) {
    ec_request request;
    const int kind = checked(ec_search_next(search.get(), curves.data(), &request), "search");
    const std::vector<ec_event> events(request.events, request.events + request.count);
    if (kind == EC_DONE) return;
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
  return {direction.empty() ? nullptr : direction.data(), judge.get(), is_picture, !words.empty(),
          localizer_weight};
}

Query sentence_query(Model& model, const std::string& sentence) {
  Query query;
  Words& words = query.words = model.folder.encode(sentence);
  words.resize(std::min<size_t>(words.size(), model.folder.sizes.max_words));
  const QueryEncoder* text = model.text();
  require(text || !words.empty(), "the model knows no word of the sentence");
  if (!text) {
    const int length = static_cast<int>(sentence.size());
    const bool knows_empty = !model.folder.encode("empty").empty();
    require(!checked(ec_denies(sentence.data(), length, knows_empty), "negation"),
            "cannot look for the sentence: without a text tower, absence is not understood");
    return query;
  }
  bool readable = false;
  text->tokens(sentence, &readable);
  require(readable || !words.empty(), "the model can read no word of the sentence");
  const auto embed = [&](const std::vector<int>& tokens) {
    return model.with_runner([&](ModelRunner& runner) { return runner.embed_text(tokens); });
  };
  query.judge = text->judge(sentence, embed, query.direction);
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
    const ec_cues cues = clip.cues ? clip.cues->view() : ec_cues{};
    const auto search = own(ec_search_free, ec_locate_search_new, &config, clip.features.data(),
                            clip.frames, clip.duration, clip.cues ? &cues : nullptr, &view);
    run(search, runner, request, clip, query.words);
    const ec_timed_event* found = nullptr;
    TimedEvents hits(checked(ec_hits(search.get(), &found), "search"));
    for (TimedEvent& hit : hits)
      hit = {{found->start, found->end}, query.words, found->confidence}, ++found;
    return hits;
  });
}

}  // namespace ec
