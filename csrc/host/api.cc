// The C API: checks arguments, calls the library, and turns every exception into a status.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <list>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "hits.h"
#include "session.h"

struct eventcap_model {
  std::shared_ptr<ec::Model> model;
};

struct eventcap_video {
  ec::Video video;
};

struct eventcap_session {
  std::unique_ptr<ec::Session> session;
  eventcap_search_options options;
};

struct eventcap_events {
  std::list<ec::Report> reports;  // a list, so that none moves
  std::vector<eventcap_event> events;

  const eventcap_event& add(ec::Report given) {
    const auto& [when, sentence, confidence, wall, alert, query, snapshot] =
        reports.emplace_back(std::move(given));
    return events.emplace_back(
        eventcap_event{when.start, when.end, sentence.c_str(), confidence, wall.start, wall.end,
                       alert, query, snapshot ? snapshot->rgb.data() : nullptr,
                       snapshot ? snapshot->width : 0, snapshot ? snapshot->height : 0});
  }
};

namespace {

using ec::require;

thread_local char last_error[1024];  // fixed, so that reporting a failure cannot fail

eventcap_status fail(eventcap_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%.*s",
                static_cast<int>(std::strcspn(message, "\n")), message);
  return status;
}

template <class Body>
eventcap_status guarded(Body body) noexcept {
  try {
    body();
    return EVENTCAP_OK;
  } catch (const ec::Failure& failure) {
    return fail(failure.status, failure.what());
  } catch (const std::bad_alloc&) {
    return fail(EVENTCAP_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(EVENTCAP_FAILED, error.what());
  } catch (...) {
    return fail(EVENTCAP_FAILED, "an unknown exception");
  }
}

// Hands the caller what `make` returns, or null.
template <class T, class Make>
eventcap_status produce(T** result, Make make) noexcept {
  return guarded([&] {
    require(result, "the pointer for the result is null");
    *result = nullptr;
    *result = new T(make());
  });
}

template <class T>
T& present(T* pointer, const char* name) {
  require(pointer, std::string(name) + " is null");
  return *pointer;
}

// An older caller lacks the last fields, and gets their defaults. A newer one may have more, as
// long as it leaves them at theirs.
template <class Options>
Options read_options(const Options* given) {
  Options known{};
  if (!given) return known;
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  size_t size;
  std::memcpy(&size, bytes, sizeof size);
  require(size >= sizeof size && size % sizeof size == 0 && size <= 4096,
          "set the options' size to sizeof the structure");
  const size_t shared = std::min(size, sizeof known);
  require(std::all_of(bytes + shared, bytes + size, [](unsigned char byte) { return !byte; }),
          "an option is set that this version of the library does not have");
  std::memcpy(&known, bytes, shared);
  return known;
}

void require_within(const std::string& name, int64_t value, int least, int most) {
  require(least <= value && value <= most, name + " must be from 1 to " + std::to_string(most));
}

int usable_cores() {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

ec::Effort effort_of(const eventcap_model_options& o) {
  require(!o.reserved, "every_frame has been removed; set effort to \"full\" and build again");
  const std::string name = o.effort ? o.effort : "quick";
  if (name == "full") return ec::Effort::kFull;
  require(name == "quick" || name == "careful",
          "effort must be quick, careful or full, not " + name);
  return name == "quick" ? ec::Effort::kQuick : ec::Effort::kCareful;
}

ec::Request request_of(const eventcap_search_options& o, const ec::Folder& folder) {
  const std::string search = o.search ? o.search : "dense";
  require(search == "dense" || search == "paper", "search must be dense or paper, not " + search);
  require_within("rounds", o.rounds, EVENTCAP_NO_ROUNDS, EC_MAX_ROUNDS);
  require_within("beam", o.beam, 0, EC_MAX_BEAMS);
  require(o.top_k >= 0, "top_k must not be negative");
  require(o.min_confidence >= 0 && o.min_confidence <= 1, "min_confidence must be from 0 to 1");
  require(o.event_length >= 0 && std::isfinite(o.event_length),
          "event_length must be a positive number of seconds, or 0");
  require(!o.event_length || (search == "dense" && !o.no_change_points),
          "event_length needs the dense search, with its change points");
  require(!o.shots || (search == "dense" && !o.no_change_points && !o.no_windows &&
                       !o.event_length && !o.overlaps),
          "shots takes no event_length, overlaps, paper search, no_change_points or no_windows");
  const auto poll = [o] {
    if (o.cancel && o.cancel(o.cancel_data)) throw ec::Failure(EVENTCAP_CANCELLED, "cancelled");
  };
  ec_search_config config = folder.search;
  config.paper = search == "paper";
  config.change_points = !o.no_change_points;
  config.rounds = o.rounds ? std::max(o.rounds, 0) : EC_DEFAULT_ROUNDS;
  config.top_k = o.top_k, config.no_overlaps = o.no_overlaps;
  config.min_confidence = o.min_confidence, config.event_length = o.event_length;
  config.overlaps = o.overlaps, config.shots = o.shots;
  return {config, o.beam ? o.beam : EC_DEFAULT_BEAM, !o.no_windows, poll};
}

// Hands over the events of `search(model, clip, request)`, with `sentence` in place of their own.
template <class Search>
eventcap_status search_video(const eventcap_video* handle, const eventcap_search_options* options,
                             eventcap_events** result, const char* sentence,
                             Search search) noexcept {
  return produce(result, [&] {
    const ec::Video& video = present(handle, "video").video;
    const ec::Folder& folder = video.model->folder;
    const ec::Request request = request_of(read_options(options), folder);
    request.poll();
    eventcap_events events;
    for (const ec::TimedEvent& each : search(*video.model, video.clip(), request))
      events.add({each.when, sentence ? sentence : folder.decode(each.words), each.confidence});
    return events;
  });
}

// Has `step(session)` go on, and hands over what that closed.
template <class Step>
eventcap_status step_session(eventcap_session* handle, eventcap_events** closed,
                             Step step) noexcept {
  eventcap_events* events = nullptr;
  const eventcap_status status = produce(&events, [&] {
    auto& [session, options] = present(handle, "session");
    step(*session);
    eventcap_events found;
    for (const ec::Report& each : session->found) found.add(each);
    session->found.clear();
    for (const eventcap_event& event : found.events) {
      if (options.on_event) options.on_event(&event, options.on_event_data);
    }
    return found;
  });
  if (closed) {
    *closed = events;
  } else {
    delete events;
  }
  return status;
}

}  // namespace

const char* eventcap_version(void) { return EC_VERSION; }
const char* eventcap_last_error(void) { return last_error; }

eventcap_status eventcap_model_load(const char* folder, const eventcap_model_options* options,
                                    eventcap_model** model) {
  return produce(model, [&] {
    const eventcap_model_options o = read_options(options);
    require(folder && *folder, "folder is null or empty");
    require_within("threads", o.threads, 0, EC_MAX_THREADS);
    const int threads = o.threads ? static_cast<int>(o.threads)
                                  : std::clamp<int>(usable_cores(), 1, EC_MAX_DEFAULT_THREADS);
    return eventcap_model{std::make_shared<ec::Model>(folder, o.engine ? o.engine : "ort",
                                                      o.precision ? o.precision : "", threads,
                                                      effort_of(o))};
  });
}

eventcap_status eventcap_video_from_features(const eventcap_model* model, const float* features,
                                             size_t frames, size_t width, double duration,
                                             eventcap_video** video) {
  return produce(video, [&] {
    return eventcap_video{{present(model, "model").model, features, frames, width, duration}};
  });
}

eventcap_status eventcap_video_new(const eventcap_model* model, eventcap_video** video) {
  return produce(video, [&] { return eventcap_video{ec::Video(present(model, "model").model)}; });
}

eventcap_status eventcap_video_add_frame(eventcap_video* video, const uint8_t* rgb, size_t width,
                                         size_t height, size_t stride, double time, double length) {
  return guarded(
      [&] { present(video, "video").video.add_frame({rgb, width, height, stride, time, length}); });
}

eventcap_status eventcap_caption(const eventcap_video* video,
                                 const eventcap_search_options* options, eventcap_events** events) {
  return search_video(
      video, options, events, nullptr, [&](auto& model, const auto& clip, const auto& request) {
        const auto tell = [&, o = read_options(options)](const ec::TimedEvent& each) {
          if (!o.on_event) return;
          eventcap_events one;
          o.on_event(&one.add({each.when, model.folder.decode(each.words), each.confidence}),
                     o.on_event_data);
        };
        return ec::caption_clip(model, clip, request, tell);
      });
}

eventcap_status eventcap_describe(const eventcap_video* video, const eventcap_segment* segments,
                                  size_t count, const eventcap_search_options* options,
                                  eventcap_events** events) {
  return search_video(
      video, options, events, nullptr, [&](auto& model, const auto& clip, const auto& request) {
        require(segments || !count, "segments is null");
        require(count <= EC_MOST_SEGMENTS,
                "too many segments; the limit is " + std::to_string(EC_MOST_SEGMENTS));
        return ec::caption_segments(model, clip, {segments, segments + count}, request);
      });
}

eventcap_status eventcap_locate(const eventcap_video* video, const char* sentence,
                                const eventcap_search_options* options, eventcap_events** events) {
  return search_video(video, options, events, sentence,
                      [&](auto& model, const auto& clip, const auto& request) {
                        return ec::locate(model, clip, &present(sentence, "sentence"), request);
                      });
}

eventcap_status eventcap_session_new(const eventcap_model* model,
                                     const eventcap_search_options* options,
                                     eventcap_session** session) {
  return produce(session, [&] {
    const eventcap_search_options o = read_options(options);
    const auto& owner = present(model, "model").model;
    return eventcap_session{ec::event_session(owner, request_of(o, owner->folder)), o};
  });
}

eventcap_status eventcap_alert_session_new(const eventcap_model* model,
                                           const eventcap_query* queries, size_t count,
                                           const eventcap_search_options* options,
                                           eventcap_session** session) {
  return produce(session, [&] {
    const eventcap_search_options o = read_options(options);
    const auto& owner = present(model, "model").model;
    require(queries || !count, "queries is null");
    return eventcap_session{ec::alert_session(owner, request_of(o, owner->folder),
                                              {queries, queries + count}, o.thumbnails),
                            o};
  });
}

eventcap_status eventcap_session_add_frame(eventcap_session* session, const uint8_t* rgb,
                                           size_t width, size_t height, size_t stride, double time,
                                           double length, eventcap_events** closed) {
  return step_session(session, closed, [&](ec::Session& own) {
    own.add_frame({rgb, width, height, stride, time, length});
  });
}

eventcap_status eventcap_session_add_features(eventcap_session* session, const float* features,
                                              size_t frames, size_t width,
                                              eventcap_events** closed) {
  return step_session(session, closed,
                      [&](ec::Session& own) { own.add_features(features, frames, width); });
}

eventcap_status eventcap_session_finish(eventcap_session* session, eventcap_events** closed) {
  return step_session(session, closed, [](ec::Session& own) { own.finish(); });
}

size_t eventcap_events_count(const eventcap_events* events) {
  return events ? events->events.size() : 0;
}

const eventcap_event* eventcap_events_get(const eventcap_events* events, size_t index) {
  return index < eventcap_events_count(events) ? &events->events[index] : nullptr;
}

void eventcap_model_free(eventcap_model* model) { delete model; }
void eventcap_video_free(eventcap_video* video) { delete video; }
void eventcap_session_free(eventcap_session* session) { delete session; }
void eventcap_events_free(eventcap_events* events) { delete events; }
