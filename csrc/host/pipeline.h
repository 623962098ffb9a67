// Answers the requests of ../search.h with a model runner. Every decision is made there.
#pragma once

#include "search.h"
#include "video.h"

namespace ec {

struct Request {
  ec_search_config config;
  int beam;
  bool windows;
  Call poll;  // throws to cancel
};

struct TimedEvent {
  eventcap_segment when;
  Words words;
  double confidence;
};
using TimedEvents = std::vector<TimedEvent>;

// Gives each distinct sentence an id, which is all that the search needs of it.
class SentenceIds {
 public:
  int operator()(const Words& words);
  const Words& operator[](int id) const { return sentences_[id]; }

 private:
  std::map<Words, int> ids_;
  std::vector<Words> sentences_;
};

// An ec_timeline, whose windows it searches.
class Timeline {
 public:
  // Without a `clip`, the video is live.
  Timeline(const Request& request, const Clip* clip);

  void add(const float* rows, int count, const ec_cues* cues = nullptr);
  void end(double duration);
  // Searches the next window, unless none is due.
  bool search_window(Model& model);
  TimedEvents take(bool all);

 private:
  Request request_;
  const Clip* clip_;
  Owned<ec_timeline> timeline_;
  SentenceIds ids_;
};

// `on_final` hears of each event as soon as it is final, which may be out of the result's order.
TimedEvents caption_clip(Model& model, const Clip& clip, const Request& request,
                         const std::function<void(const TimedEvent&)>& on_final);

TimedEvents caption_segments(Model& model, const Clip& clip,
                             const std::vector<eventcap_segment>& segments, const Request& request);

}  // namespace ec
