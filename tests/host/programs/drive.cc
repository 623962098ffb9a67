// drive MODEL PRECISION THREADS EFFORT: does what stdin says through the C++ wrapper, and
// prints the events.
#include <eventcap.hpp>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <optional>

template <class T>
T next() {
  T value;
  std::cin >> value;
  return value;
}

template <class T>
std::vector<T> raw(size_t count) {
  std::vector<T> values(count);
  std::cin.ignore().read(reinterpret_cast<char*>(values.data()), count * sizeof(T));
  return values;
}

eventcap::SearchOptions next_options() {
  eventcap::SearchOptions options;
  options.search = next<std::string>() == "paper" ? "paper" : "dense";
  std::cin >> options.rounds >> options.beam >> options.top_k >> options.no_change_points >>
      options.min_confidence >> options.no_overlaps >> options.no_windows >> options.event_length >>
      options.overlaps >> options.shots;
  return options;
}

// A picture, and then a sentence on each line.
eventcap::Session next_alerts(const eventcap::Model& model) {
  eventcap::SearchOptions options;
  options.min_confidence = next<double>(), options.thumbnails = 1;
  std::vector<std::string> sentences(next<size_t>());
  const auto width = next<size_t>(), height = next<size_t>();
  const auto rgb = raw<uint8_t>(3 * width * height);
  std::vector<eventcap::Query> queries = {{rgb.data(), width, height, 3 * width}};
  for (std::string& each : sentences) {
    std::getline(std::cin, each);
    queries.push_back(each.c_str());
  }
  return eventcap::Session::alerts(model, queries, options);
}

void print(const std::vector<eventcap::Event>& events) {
  std::cout << events.size() << '\n' << std::setprecision(17);
  for (const auto& e : events)
    std::cout << e.start << '\t' << e.end << '\t' << e.sentence << '\t' << e.confidence << '\t'
              << e.wall_end << '\t' << e.alert << '\t' << e.query << '\t' << e.thumbnail_width
              << '\t' << std::accumulate(e.thumbnail.begin(), e.thumbnail.end(), 0LL) << '\n';
  std::cout.flush();
}

int main(int, char** argv) {
  std::ios::sync_with_stdio(false);
  eventcap::ModelOptions settings;
#ifdef ENGINE
  settings.engine = ENGINE;
#endif
  settings.precision = argv[2];
  settings.threads = std::stoi(argv[3]);
  settings.effort = argv[4];
  const eventcap::Model model(argv[1], settings);
  std::optional<eventcap::Video> video;
  std::optional<eventcap::Session> session;
  for (std::string verb; std::cin >> verb;) {
    eventcap::SearchOptions options;
    if (verb == "features") {
      const auto frames = next<size_t>(), width = next<size_t>();
      const auto duration = next<double>();
      video.emplace(model, raw<float>(frames * width).data(), frames, width, duration);
    } else if (verb == "new") {
      video.emplace(model);
    } else if (verb == "frame") {
      const auto width = next<size_t>(), height = next<size_t>(), stride = next<size_t>();
      const auto time = next<double>(), length = next<double>();
      video->add_frame(raw<uint8_t>(height * stride).data(), width, height, stride, time, length);
    } else if (verb == "caption") {
      options = next_options();
      std::vector<eventcap::Event> heard;
      options.on_event_data = &heard;
      options.on_event = [](const eventcap_event* e, void* all) {
        static_cast<decltype(heard)*>(all)->push_back(
            {e->start, e->end, e->sentence, e->confidence});
      };
      print(video->caption(options));
      print(heard);
    } else if (verb == "session") {
      session.emplace(model, next_options());
    } else if (verb == "alerts") {
      session = next_alerts(model);
    } else if (verb == "live_frame") {
      const auto width = next<size_t>(), height = next<size_t>();
      const auto time = next<double>(), length = next<double>();
      const auto rgb = raw<uint8_t>(3 * width * height);
      print(session->add_frame(rgb.data(), width, height, 3 * width, time, length));
    } else if (verb == "live_features") {
      const auto frames = next<size_t>(), width = next<size_t>();
      print(session->add_features(raw<float>(frames * width).data(), frames, width));
    } else if (verb == "finish") {
      print(session->finish());
    } else if (verb == "describe") {
      print(video->describe(raw<eventcap_segment>(next<size_t>())));
    } else {
      std::string sentence;
      std::getline((std::cin >> options.top_k >> options.no_windows).ignore(), sentence);
      print(video->locate(sentence, options));
    }
  }
}
