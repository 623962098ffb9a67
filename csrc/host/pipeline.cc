#include "pipeline.h"

namespace ec {
namespace {

// Runs a search to its end.
std::vector<ec_event> run(const Owned<ec_search>& search, ModelRunner& runner,
                          const Request& options, SentenceIds& ids) {
  for (std::vector<float> answer;;) {
    ec_request request;
    const int kind = checked(ec_search_next(search.get(), answer.data(), &request), "search");
    const std::vector<ec_event> events(request.events, request.events + request.count);
    if (kind == EC_DONE) return events;
    options.poll();
    answer.clear();
    if (kind == EC_NEEDS_UNIT) {
      answer = runner.unit_features();
    } else if (kind == EC_NEEDS_CAPTIONS) {
      std::vector<ec_span> spans;
      for (const ec_event& each : events) spans.push_back(each.span);
      for (const Caption& each :
           runner.caption(spans, options.beam, options.poll, request.will_localize)) {
        request.events->sentence = ids(each.words);
        request.events++->confidence = each.confidence;
      }
    } else {
      std::vector<Words> sentences;
      for (const ec_event& each : events) sentences.push_back(ids[each.sentence]);
      answer = runner.localize(sentences);
    }
  }
}

}  // namespace

int SentenceIds::operator()(const Words& words) {
  const auto [entry, is_new] = ids_.try_emplace(words, sentences_.size());
  if (is_new) sentences_.push_back(words);
  return entry->second;
}

Timeline::Timeline(const Request& request, const Clip* clip)
    : request_(request),
      clip_(clip),
      timeline_(own(ec_timeline_free, ec_timeline_new, &request.config, clip ? clip->frames : 0,
                    clip ? clip->duration : 0, !clip)) {}

void Timeline::add(const float* rows, int count, const ec_cues* cues) {
  require(cues || !request_.config.shots,
          "these features hold no cuts, which shots needs; give the video's frames");
  checked(ec_timeline_add(timeline_.get(), rows, count, cues), "timeline");
}

void Timeline::end(double duration) {
  checked(ec_timeline_end(timeline_.get(), duration), "timeline");
}

bool Timeline::search_window(Model& model) {
  const ec_search_config& config = request_.config;
  const bool whole = clip_ && clip_->frames <= config.window && !config.shots;
  std::vector<float> rows(whole ? 0 : static_cast<size_t>(config.window) * config.width);
  ec_window window;
  const int frames = checked(ec_timeline_window(timeline_.get(), rows.data(), &window), "timeline");
  if (!frames) return false;
  if (!whole) rows.resize(static_cast<size_t>(frames) * config.width);
  if (!clip_) ids_ = {};  // a live video's closed events have been taken
  model.with_runner([&](ModelRunner& runner) {
    runner.encode(whole ? clip_->features : rows);
    const auto search = own(ec_search_free, ec_event_search_new, &config, &window);
    const std::vector<ec_event> events = run(search, runner, request_, ids_);
    checked(ec_timeline_report(timeline_.get(), events.data(), static_cast<int>(events.size()),
                               runner.unit_features().data()),
            "timeline");
  });
  return true;
}

TimedEvents Timeline::take(bool all) {
  const ec_timed_event* each;
  TimedEvents events;
  for (int left = checked(ec_timeline_take(timeline_.get(), all, &each), "timeline"); left--;
       ++each)
    events.push_back({{each->start, each->end}, ids_[each->sentence], each->confidence});
  return events;
}

TimedEvents caption_clip(Model& model, const Clip& clip, const Request& request,
                         const std::function<void(const TimedEvent&)>& on_final) {
  const int window = request.config.window;
  if (clip.frames > window && (!request.windows || request.config.paper))
    return caption_clip(model, clip.fitted(window), request, on_final);
  Timeline timeline(request, &clip);
  ec_cues cues = clip.cues ? clip.cues->view() : ec_cues{};
  for (int at = 0; at < clip.frames; at += window) {
    const int count = std::min(window, clip.frames - at);
    timeline.add(&clip.features[static_cast<size_t>(at) * request.config.width], count,
                 clip.cues ? &cues : nullptr);
    cues.cut_count = cues.brief_count = 0;  // the first rows have taken them all
    if (clip.cues) cues.thumbnails += static_cast<size_t>(count) * EC_THUMBNAIL_BYTES;
    if (at + window >= clip.frames) timeline.end(clip.duration);
    while (timeline.search_window(model)) {
      for (const TimedEvent& each : timeline.take(false)) on_final(each);
    }
  }
  return timeline.take(true);
}

TimedEvents caption_segments(Model& model, const Clip& clip,
                             const std::vector<eventcap_segment>& segments,
                             const Request& request) {
  std::vector<ec_span> spans;
  for (const eventcap_segment each : segments) spans.push_back(clip.span(each));
  TimedEvents events(segments.size());
  SentenceIds ids;
  const auto caption = [&](const std::vector<float>& rows, const std::vector<ec_span>& own_spans,
                           const size_t* at) {
    model.with_runner([&](ModelRunner& runner) {
      runner.encode(rows);
      const auto search =
          own(ec_search_free, ec_segment_search_new, &request.config, runner.frames(),
              own_spans.data(), static_cast<int>(own_spans.size()));
      for (const ec_event& each : run(search, runner, request, ids)) {
        const auto [start, end] = segments[*at];
        events[*at++] = {
            {start, std::min(end, clip.duration)}, ids[each.sentence], each.confidence};
      }
    });
  };
  const ec_search_config& config = request.config;
  const ec_cues cues = clip.cues ? clip.cues->view() : ec_cues{};
  std::vector<size_t> rest;
  std::vector<ec_span> rest_spans;
  for (size_t at = 0; at < segments.size(); ++at) {
    ec_span span = spans[at];
    int brief = -1;
    const bool in_shot = ec_rows_in_shot(&cues, clip.frames, clip.duration, config.fps,
                                         segments[at].start, segments[at].end, &span, &brief);
    if (brief >= 0) {
      const float* row = cues.brief_features + static_cast<size_t>(brief) * config.width;
      caption({row, row + config.width}, {{0, 1}}, &at);
    } else if (in_shot || clip.frames > config.window) {  // averaged as a whole, it would be lost
      caption(clip.pooled(span, config.window),
              {{0, std::min(span.stop - span.first, config.window)}}, &at);
    } else {
      rest.push_back(at), rest_spans.push_back(span);
    }
  }
  if (!rest.empty()) caption(clip.features, rest_spans, rest.data());
  return events;
}

}  // namespace ec
