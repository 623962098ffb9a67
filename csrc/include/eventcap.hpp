// eventcap.h for C++: objects free themselves, and a failure is an eventcap::Error, thrown on the
// caller's side of the library.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "eventcap.h"

namespace eventcap {

struct Error : std::runtime_error {
  explicit Error(eventcap_status code) : std::runtime_error(eventcap_last_error()), status(code) {}
  eventcap_status status;
};

struct ModelOptions : eventcap_model_options {
  ModelOptions() : eventcap_model_options{} { size = sizeof(eventcap_model_options); }
};

struct SearchOptions : eventcap_search_options {
  SearchOptions() : eventcap_search_options{} { size = sizeof(eventcap_search_options); }
};

struct Event {
  double start, end;
  std::string sentence;
  double confidence;
  double wall_start = 0, wall_end = 0;
  int alert = 0, query = 0;
  std::vector<uint8_t> thumbnail = {};
  size_t thumbnail_width = 0, thumbnail_height = 0;
};

struct Query : eventcap_query {
  Query(const char* text) : eventcap_query{text, nullptr, 0, 0, 0} {}
  Query(const uint8_t* pixels, size_t wide, size_t high, size_t row_bytes)
      : eventcap_query{nullptr, pixels, wide, high, row_bytes} {}
};

namespace detail {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(eventcap_status status) {
  if (status != EVENTCAP_OK) throw Error(status);
}

template <class T, class Make, class... Arguments>
Owned<T> make(void (*release)(T*), Make maker, Arguments... arguments) {
  T* made = nullptr;
  check(maker(arguments..., &made));
  return {made, release};
}

template <class Search, class... Arguments>
std::vector<Event> events(Search search, Arguments... arguments) {
  const auto found = make(eventcap_events_free, search, arguments...);
  std::vector<Event> copied;
  while (const eventcap_event* each = eventcap_events_get(found.get(), copied.size())) {
    const size_t width = each->thumbnail_width, height = each->thumbnail_height;
    const std::vector<uint8_t> rgb(each->thumbnail, each->thumbnail + 3 * width * height);
    copied.push_back({each->start, each->end, each->sentence, each->confidence, each->wall_start,
                      each->wall_end, each->alert, each->query, rgb, width, height});
  }
  return copied;
}

}  // namespace detail

class Model {
 public:
  explicit Model(const std::string& folder, const ModelOptions& options = {})
      : model_(detail::make(eventcap_model_free, eventcap_model_load, folder.c_str(), &options)) {}

  const eventcap_model* get() const { return model_.get(); }

 private:
  detail::Owned<eventcap_model> model_;
};

class Video {
 public:
  explicit Video(const Model& model)
      : video_(detail::make(eventcap_video_free, eventcap_video_new, model.get())) {}

  Video(const Model& model, const float* features, size_t frames, size_t width, double duration = 0)
      : video_(detail::make(eventcap_video_free, eventcap_video_from_features, model.get(),
                            features, frames, width, duration)) {}

  void add_frame(const uint8_t* rgb, size_t width, size_t height, size_t stride, double time,
                 double length) {
    detail::check(eventcap_video_add_frame(video_.get(), rgb, width, height, stride, time, length));
  }

  std::vector<Event> caption(const SearchOptions& options = {}) const {
    return detail::events(eventcap_caption, video_.get(), &options);
  }

  std::vector<Event> describe(const std::vector<eventcap_segment>& segments,
                              const SearchOptions& options = {}) const {
    return detail::events(eventcap_describe, video_.get(), segments.data(), segments.size(),
                          &options);
  }

  std::vector<Event> locate(const std::string& sentence, const SearchOptions& options = {}) const {
    return detail::events(eventcap_locate, video_.get(), sentence.c_str(), &options);
  }

 private:
  detail::Owned<eventcap_video> video_;
};

// Each call returns the events that it closed, or the alerts that it raised.
class Session {
 public:
  explicit Session(const Model& model, const SearchOptions& options = {})
      : session_(detail::make(eventcap_session_free, eventcap_session_new, model.get(), &options)) {
  }

  static Session alerts(const Model& model, const std::vector<Query>& queries,
                        const SearchOptions& options = {}) {
    const std::vector<eventcap_query> plain(queries.begin(), queries.end());
    return Session(detail::make(eventcap_session_free, eventcap_alert_session_new, model.get(),
                                plain.data(), plain.size(), &options));
  }

  std::vector<Event> add_frame(const uint8_t* rgb, size_t width, size_t height, size_t stride,
                               double time, double length) {
    return detail::events(eventcap_session_add_frame, session_.get(), rgb, width, height, stride,
                          time, length);
  }

  std::vector<Event> add_features(const float* features, size_t frames, size_t width) {
    return detail::events(eventcap_session_add_features, session_.get(), features, frames, width);
  }

  std::vector<Event> finish() { return detail::events(eventcap_session_finish, session_.get()); }

 private:
  explicit Session(detail::Owned<eventcap_session> made) : session_(std::move(made)) {}

  detail::Owned<eventcap_session> session_;
};

}  // namespace eventcap
