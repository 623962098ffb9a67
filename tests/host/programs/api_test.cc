// api_test CASE MODEL: one behaviour of the C API. It prints only if the behaviour does not hold.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <eventcap.hpp>
#include <map>
#include <optional>
#include <thread>

#define CHECK(holds)                                                           \
  if (!(holds)) {                                                              \
    std::printf("line %d: %s; %s\n", __LINE__, #holds, eventcap_last_error()); \
    std::exit(1);                                                              \
  }
#define REFUSED(call, cause) \
  CHECK((call) == EVENTCAP_BAD_ARGUMENT && std::strstr(eventcap_last_error(), cause))

namespace {

constexpr size_t kFrames = 20, kWidth = 24;
const char* folder;

std::vector<float> scenes(int seed) {
  std::vector<float> features(kFrames * kWidth);
  for (size_t i = 0; i < features.size(); ++i)
    features[i] = std::sin((i % kWidth + seed) * (1.0 + i / kWidth / 7));
  return features;
}

std::string text(const std::vector<eventcap::Event>& events) {
  std::string all;
  for (const auto& e : events)
    all += std::to_string(e.start) + e.sentence + std::to_string(e.confidence);
  return all;
}

std::string work(const eventcap::Model& model, int seed) {
  eventcap::SearchOptions options;
  options.beam = 1 + seed % 4;
  const eventcap::Video stored(model, scenes(seed).data(), kFrames, kWidth);
  eventcap::Video live(model);
  for (int second = 0; second < 4; ++second)
    live.add_frame(std::vector<uint8_t>(3 * 9 * 7, 60 * second + seed).data(), 9, 7, 27, second, 1);
  return text(stored.caption(options)) + text(stored.locate("a dog")) +
         text(live.describe({{0, 2}, {1, 9}}));
}

// The child leaves by _exit, since a leak checker would find what it must not free.
void forks() {
  eventcap::ModelOptions two;
  two.threads = 2;
  std::optional<eventcap::Model> model(std::in_place, folder, two);
  const std::string wanted = work(*model, 0);
  for (const bool uses_it : {false, true}) {
    // Another thread is in a call at the fork, and stays there until the child has ended.
    std::atomic<int> stage{0};
    eventcap::SearchOptions held;
    held.on_event_data = &stage;
    held.on_event = [](const eventcap_event*, void* data) {
      auto& now = *static_cast<std::atomic<int>*>(data);
      for (now |= 1; now == 1;) usleep(1000);
    };
    std::thread other;
    if (uses_it) {
      other = std::thread(
          [&] { eventcap::Video(*model, scenes(0).data(), kFrames, kWidth).caption(held); });
      while (!stage) usleep(1000);
    }
    const pid_t child = fork();
    if (!child) {
      alarm(60);
      const bool same = !uses_it || work(*model, 0) == wanted;
      model.reset();
      _exit(!same);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    stage = 2;
    if (uses_it) other.join();
  }
  CHECK(work(*model, 0) == wanted);
}

void threads() {
  const eventcap::Model model(folder), alone(folder);
  const eventcap::Video shared(model, scenes(0).data(), kFrames, kWidth);
  const std::string shared_events = text(shared.caption());
  std::vector<std::string> wanted;
  for (int seed = 0; seed < 12; ++seed) wanted.push_back(work(alone, seed));
  CHECK(wanted[0] != wanted[4]);
  std::vector<std::thread> pool;
  for (int thread = 0; thread < 4; ++thread) {
    pool.emplace_back([&, thread] {
      for (int turn = 0; turn < 12; ++turn)
        CHECK(work(model, (turn + thread) % 12) == wanted[(turn + thread) % 12]);
      CHECK(text(shared.caption()) == shared_events);
    });
  }
  for (std::thread& thread : pool) thread.join();
}

struct Handles {
  Handles() {
    CHECK(!eventcap_model_load(folder, nullptr, &model));
    CHECK(!eventcap_video_from_features(model, features.data(), kFrames, kWidth, 0, &video));
    CHECK(!eventcap_video_new(model, &live));
  }
  ~Handles() {
    eventcap_model_free(model);
    eventcap_video_free(video);
    eventcap_video_free(live);
    eventcap_events_free(events);
  }
  std::vector<float> features = scenes(0);
  const uint8_t pixel[3] = {};
  eventcap_model* model = nullptr;
  eventcap_video *video = nullptr, *live = nullptr, *none = nullptr;
  eventcap_events* events = nullptr;
};

void null_pointers() {
  Handles h;
  eventcap_model* other = h.model;
  REFUSED(eventcap_model_load(nullptr, nullptr, &other), "null");
  CHECK(!other);
  REFUSED(eventcap_model_load(folder, nullptr, nullptr), "null");
  REFUSED(eventcap_video_from_features(nullptr, h.features.data(), kFrames, kWidth, 0, &h.none),
          "null");
  REFUSED(eventcap_video_from_features(h.model, nullptr, kFrames, kWidth, 0, &h.none), "null");
  REFUSED(eventcap_video_new(nullptr, &h.none), "null");
  REFUSED(eventcap_video_add_frame(nullptr, h.pixel, 1, 1, 3, 0, 1), "null");
  REFUSED(eventcap_video_add_frame(h.live, nullptr, 1, 1, 3, 0, 1), "null");
  REFUSED(eventcap_caption(nullptr, nullptr, &h.events), "null");
  REFUSED(eventcap_caption(h.video, nullptr, nullptr), "null");
  REFUSED(eventcap_describe(h.video, nullptr, 1, nullptr, &h.events), "null");
  REFUSED(eventcap_locate(h.video, nullptr, nullptr, &h.events), "null");
  CHECK(!eventcap_events_count(nullptr) && !eventcap_events_get(nullptr, 0));
  eventcap_model_free(nullptr);
  eventcap_video_free(nullptr);
}

void bad_input() {
  Handles h;
  REFUSED(eventcap_video_from_features(h.model, h.features.data(), kFrames, 7, 0, &h.none),
          "7 wide, and the model takes 24");
  REFUSED(eventcap_video_from_features(h.model, h.features.data(), 0, kWidth, 0, &h.none),
          "frames");
  REFUSED(eventcap_video_from_features(h.model, h.features.data(), SIZE_MAX, kWidth, 0, &h.none),
          "frames");
  REFUSED(eventcap_video_from_features(h.model, h.features.data(), kFrames, kWidth, NAN, &h.none),
          "duration");
  h.features[3 * kWidth] = NAN;
  REFUSED(eventcap_video_from_features(h.model, h.features.data(), kFrames, kWidth, 0, &h.none),
          "row 3");
  for (const eventcap_segment segment :
       {eventcap_segment{3, 3}, {-1, 2}, {50, 60}, {0, NAN}, {0, INFINITY}}) {
    REFUSED(eventcap_describe(h.video, &segment, 1, nullptr, &h.events), "segment");
  }
  const std::vector<eventcap_segment> many(100001, {0, 1});
  REFUSED(eventcap_describe(h.video, many.data(), many.size(), nullptr, &h.events), "limit");
  eventcap::SearchOptions unsure;
  unsure.min_confidence = NAN;
  REFUSED(eventcap_caption(h.video, &unsure, &h.events), "min_confidence");
  eventcap::SearchOptions backwards;
  backwards.event_length = -1;
  REFUSED(eventcap_caption(h.video, &backwards, &h.events), "event_length");
  REFUSED(eventcap_locate(h.video, "zebra \xff", nullptr, &h.events), "no word");

  REFUSED(eventcap_caption(h.live, nullptr, &h.events), "no frames");
  REFUSED(eventcap_video_add_frame(h.video, h.pixel, 1, 1, 3, 0, 1), "features");
  REFUSED(eventcap_video_add_frame(h.live, h.pixel, 0, 1, 3, 0, 1), "sides");
  REFUSED(eventcap_video_add_frame(h.live, h.pixel, 1, 1, 2, 0, 1), "stride");
  REFUSED(eventcap_video_add_frame(h.live, h.pixel, 1, 1, 3, 0, 0), "length");
  CHECK(!eventcap_video_add_frame(h.live, h.pixel, 1, 1, 3, 5, 0.04));
  REFUSED(eventcap_video_add_frame(h.live, h.pixel, 1, 1, 3, 4, 1), "order");
  REFUSED(eventcap_video_add_frame(h.live, h.pixel, 1, 1, 3, 1e12, 1), "seconds");
  CHECK(!eventcap_caption(h.live, nullptr, &h.events));
  CHECK(eventcap_events_count(h.events) == 1 && eventcap_events_get(h.events, 0)->end == 0.04);
}

void options_of_other_versions() {
  Handles h;
  const std::vector<size_t> oldest{sizeof(size_t)};  // on the heap, where reading past it is caught
  CHECK(!eventcap_caption(h.video, reinterpret_cast<const eventcap_search_options*>(oldest.data()),
                          &h.events));
  eventcap_events_free(h.events);
  eventcap::SearchOptions released;  // as it was before event_length, which is then never read
  released.size = offsetof(eventcap_search_options, event_length);
  released.event_length = -1;
  CHECK(!eventcap_caption(h.video, &released, &h.events));
  eventcap_events_free(h.events);
  struct {
    eventcap::SearchOptions known;
    int64_t later = 0;
  } newer;
  newer.known.size = sizeof newer;
  CHECK(!eventcap_caption(h.video, &newer.known, &h.events));
  eventcap_events_free(h.events);
  newer.later = 1;
  REFUSED(eventcap_caption(h.video, &newer.known, &h.events), "this version");
  eventcap_search_options options{};
  REFUSED(eventcap_caption(h.video, &options, &h.events), "size");
  options.size = sizeof options;
  options.beam = 17;
  REFUSED(eventcap_caption(h.video, &options, &h.events), "beam");

  struct {  // as a program that was built with every_frame lays it out
    size_t size;
    const char *engine, *precision;
    int64_t threads, every_frame;
    const char* effort;
  } old{sizeof old, nullptr, nullptr, 1, 0, "most"};
  const auto* as_given = reinterpret_cast<const eventcap_model_options*>(&old);
  eventcap_model* model;
  REFUSED(eventcap_model_load(folder, as_given, &model), "not most");
  old.every_frame = 1, old.effort = nullptr;
  REFUSED(eventcap_model_load(folder, as_given, &model), "every_frame has been removed");
}

// Programs that are already built rely on these. A change to one needs a new SOVERSION.
#define AT(type, field, word) static_assert(offsetof(type, field) == 8 * (word));
#if UINTPTR_MAX == UINT64_MAX
AT(eventcap_model_options, engine, 1)
AT(eventcap_model_options, precision, 2)
AT(eventcap_model_options, threads, 3)
AT(eventcap_model_options, effort, 5)
AT(eventcap_search_options, search, 1)
AT(eventcap_search_options, rounds, 2)
AT(eventcap_search_options, beam, 2.5)
AT(eventcap_search_options, top_k, 3)
AT(eventcap_search_options, no_change_points, 3.5)
AT(eventcap_search_options, cancel, 4)
AT(eventcap_search_options, cancel_data, 5)
AT(eventcap_search_options, min_confidence, 6)
AT(eventcap_search_options, no_overlaps, 7)
AT(eventcap_search_options, no_windows, 7.5)
AT(eventcap_search_options, on_event, 8)
AT(eventcap_search_options, on_event_data, 9)
AT(eventcap_search_options, event_length, 10)
AT(eventcap_search_options, overlaps, 11)
AT(eventcap_search_options, shots, 11.5)
AT(eventcap_search_options, thumbnails, 12)
AT(eventcap_event, end, 1)
AT(eventcap_event, sentence, 2)
AT(eventcap_event, confidence, 3)
AT(eventcap_event, wall_start, 4)
AT(eventcap_event, alert, 6)
AT(eventcap_event, thumbnail, 7)
static_assert(sizeof(eventcap_query) == 40);
static_assert(sizeof(eventcap_segment) == 16);  // callers pass arrays of them
#endif
// A field in what was padding would be read from an older program's uninitialized bytes.
static_assert(std::has_unique_object_representations_v<eventcap_model_options>);
static_assert(sizeof(eventcap_search_options) ==
              offsetof(eventcap_search_options, thumbnails) + sizeof(int64_t));

void cancelling() {
  const eventcap::Model model(folder);
  const eventcap::Video video(model, scenes(1).data(), kFrames, kWidth);
  const std::string wanted = text(video.caption());
  eventcap::SearchOptions options;
  options.cancel = [](void* left) { return static_cast<int>(--*static_cast<int*>(left) < 0); };
  for (const int after : {0, 1, 5}) {
    int left = after;
    options.cancel_data = &left;
    try {
      video.caption(options);
      CHECK(!"it was cancelled");
    } catch (const eventcap::Error& error) {
      CHECK(error.status == EVENTCAP_CANCELLED && left == -1);
    }
    CHECK(text(video.caption()) == wanted);
  }
}

void long_video() {
  std::vector<float> features;
  for (int scene = 0; scene < 12; ++scene) {
    const std::vector<float> more = scenes(scene % 5);
    features.insert(features.end(), more.begin(), more.end());
  }
  const eventcap::Video video(eventcap::Model(folder), features.data(), 12 * kFrames, kWidth);
  const std::vector<eventcap::Event> all = video.caption();
  CHECK(all.back().end > 11 * kFrames && !video.locate("a dog").empty());

  size_t heard = 0;
  eventcap::SearchOptions options;
  options.on_event = [](const eventcap_event*, void* count) { ++*static_cast<size_t*>(count); };
  options.cancel = [](void* count) { return static_cast<int>(*static_cast<size_t*>(count) > 0); };
  options.on_event_data = options.cancel_data = &heard;
  try {
    video.caption(options);
    CHECK(!"it was cancelled");
  } catch (const eventcap::Error& error) {
    CHECK(error.status == EVENTCAP_CANCELLED && 0 < heard && heard < all.size());
  }
}

void session() {
  Handles h;
  double heard_until = 0;
  eventcap::SearchOptions options;
  options.on_event = [](const eventcap_event* e, void* end) {
    *static_cast<double*>(end) = e->end;
  };
  options.on_event_data = &heard_until;
  eventcap_session* live;
  options.top_k = 1;
  REFUSED(eventcap_session_new(h.model, &options, &live), "top_k");
  options.top_k = 0;
  REFUSED(eventcap_session_finish(nullptr, &h.events), "session is null");
  CHECK(!eventcap_session_new(h.model, &options, &live));
  CHECK(!eventcap_session_finish(live, nullptr) && !heard_until);
  const std::vector<uint8_t> rgb(3 * 9 * 7, 80);
  CHECK(!eventcap_session_add_frame(live, rgb.data(), 9, 7, 27, 500, 1, nullptr));
  REFUSED(eventcap_session_add_frame(live, rgb.data(), 9, 7, 27, 499, 1, nullptr), "order");
  REFUSED(eventcap_session_add_frame(live, rgb.data(), 9, 7, 27, 1e9, 1, nullptr), "seconds");
  REFUSED(eventcap_session_add_frame(live, rgb.data(), 9, 7, 26, 501, 1, nullptr), "stride");
  REFUSED(eventcap_session_add_features(live, h.features.data(), 1, kWidth, nullptr), "frames");
  CHECK(!eventcap_session_add_frame(live, rgb.data(), 9, 7, 27, 600, 0.25, nullptr));
  CHECK(!eventcap_session_finish(live, &h.events) && heard_until == 600.25);
  CHECK(eventcap_events_get(h.events, 0)->start == 500);
  eventcap_session_free(live);
}

void alerts() {
  Handles h;
  std::vector<uint8_t> rgb(3 * 1300 * 7);
  for (size_t i = 0; i < rgb.size(); ++i) rgb[i] = static_cast<uint8_t>(i / 99);
  eventcap_query query{"the van", rgb.data(), 1299, 7, 3900}, empty{};
  eventcap::SearchOptions options;
  options.thumbnails = 1;
  eventcap_session* live;
  REFUSED(eventcap_alert_session_new(h.model, nullptr, 1, nullptr, &live), "queries is null");
  REFUSED(eventcap_alert_session_new(h.model, &query, 0, nullptr, &live), "need a query");
  REFUSED(eventcap_alert_session_new(h.model, &empty, 1, nullptr, &live), "or a picture");
  empty.sentence = "a dog";
  CHECK(eventcap_alert_session_new(h.model, &empty, 1, nullptr, &live) == EVENTCAP_BAD_MODEL);
  empty.rgb = rgb.data();
  REFUSED(eventcap_alert_session_new(h.model, &empty, 1, nullptr, &live), "sides");
  CHECK(!eventcap_alert_session_new(h.model, &query, 1, &options, &live));
  CHECK(!eventcap_session_finish(live, nullptr));
  for (int second = 0; second < 4; ++second)
    CHECK(!eventcap_session_add_frame(live, rgb.data(), 1299, 7, 3900, 9 + second, 1, nullptr));
  CHECK(!eventcap_session_finish(live, &h.events));
  eventcap_session_free(live);  // its events outlive it
  const eventcap_event& end = *eventcap_events_get(h.events, eventcap_events_count(h.events) - 1);
  CHECK(end.alert == EVENTCAP_ALERT_END && end.start == 9 && end.end == 13);
  CHECK(!std::strcmp(end.sentence, "the van") && end.thumbnail_width == 433);
  CHECK(end.thumbnail_height == 2 && end.thumbnail[3 * 433 * 2 - 1]);
}

void video_outlives_model() {
  const eventcap::Video video(eventcap::Model(folder), scenes(0).data(), kFrames, kWidth);
  CHECK(!video.caption().empty());
}

// Prints the status and the message, for the caller to judge.
void load(const char* engine) {
  eventcap::ModelOptions options;
  options.engine = engine;
  try {
    const eventcap::Video video{eventcap::Model(folder, options)};
  } catch (const eventcap::Error& error) {
    std::printf("%d %s", error.status, error.what());
  }
}

}  // namespace

int main(int, char** argv) {
  folder = argv[2];
  const std::map<std::string, void (*)()> cases = {
      {"threads", threads},          {"forks", forks},
      {"session", session},          {"alerts", alerts},
      {"long_video", long_video},    {"null_pointers", null_pointers},
      {"bad_input", bad_input},      {"options_of_other_versions", options_of_other_versions},
      {"cancelling", cancelling},    {"video_outlives_model", video_outlives_model},
      {"load", [] { load("ort"); }}, {"load_trt", [] { load("trt"); }}};
  cases.at(argv[1])();
}
