// The kernels of ../encoder.h. See simd.h for how this file is included.
#pragma once

#include <atomic>
#include <numeric>

#include "../guard.h"
#include "encoder_layers.h"
#include "isa.h"
#include "thread_pool.h"

namespace {

// training/models/localizer.py, in fp32.
class Localizer {
 public:
  explicit Localizer(const ec_encoder_args& a)
      : width_(a.width),
        hidden_(a.word_hidden, width_, width_, kFloats),
        embed_(a.word_embed, width_, width_, kFloats),
        words_(a.words, a.words + static_cast<size_t>(a.vocabulary) * width_),
        importance_(a.importance, a.importance + width_),
        scale_(*a.fit_scale),
        bias_(*a.fit_bias) {}

  EC_TARGET void operator()(const ec_localizer_args& a, size_t video) const {
    constexpr float kMatchWeight = 5;
    const size_t width = width_, first = video * a.sentences;
    const int frames = a.lengths[video];
    const float* own = a.concept_frames + video * a.frames * width;
    Floats unit(own, own + frames * width), words;
    l2_normalize(unit.data(), frames, width_);
    for (size_t at = first * a.words; at < (first + a.sentences) * a.words; ++at) {
      const float* word = &words_[a.tokens[at] * width];
      if (is_word(a, at)) words.insert(words.end(), word, word + width);
    }
    const size_t count = words.size() / width;
    Floats hidden = hidden_(words.data(), count);
    relu(hidden.data(), hidden.size());
    embed_(hidden.data(), count, words.data());
    l2_normalize(words.data(), count, width_);

    Floats cosines(static_cast<size_t>(a.words) * frames), weights(a.words);
    for (size_t sentence = first, row = 0; sentence < first + a.sentences; ++sentence) {
      const size_t start = sentence * a.words;
      int length = 0;
      for (int at = 0; at < a.words; ++at) {
        if (!is_word(a, start + at)) continue;
        float* matches = &cosines[length * frames];
        for (int frame = 0; frame < frames; ++frame)
          matches[frame] = dot(&words[row], &unit[frame * width], width_);
        weights[length++] = dot(importance_.data(), &hidden[row], width_) +
                            kMatchWeight * highest_of(matches, frames);
        row += width;
      }
      softmax(weights.data(), length);
      for (int at = 0, word = 0; at < a.words; ++at)
        a.word_weights[start + at] = is_word(a, start + at) ? weights[word++] : 0;
      float* fit = a.frame_weights + sentence * a.frames;
      std::fill_n(fit, frames, 0.0f);
      add_weighted(cosines.data(), frames, weights.data(), length, frames, fit);
      for (int frame = 0; frame < frames; ++frame)
        fit[frame] = logistic(scale_ * fit[frame] + bias_);
    }
  }

 private:
  // The graph's softmax takes every place of a sentence that is all padding.
  static bool is_word(const ec_localizer_args& a, size_t at) {
    const int* sentence = a.tokens + at / a.words * a.words;
    return a.tokens[at] != EC_PAD || std::count(sentence, sentence + a.words, EC_PAD) == a.words;
  }

  const int width_;
  const Linear hidden_, embed_;
  const Floats words_, importance_;
  const float scale_, bias_;
};

// Ecsl.encode. Only `gather` sees a whole video, so the rest is shared out by runs of frames.
class Encoder final : public ec_encoder {
 public:
  // Narrow products gain nothing from int8.
  Encoder(const ec_encoder_args& a, bool dot)
      : Encoder(a, arithmetic_for(a.width >= 64 && a.features % 4 == 0, dot)) {}

  Encoder(const ec_encoder_args& a, Arithmetic how)
      : features_(a.features),
        width_(a.width),
        concepts_(a.concepts),
        inducing_(std::min(a.inducing, a.concepts)),
        vocabulary_(a.vocabulary),
        threads_(a.threads),
        hidden_(a.hidden, width_, features_, kFloats),
        embed_(a.embed, width_, width_, kFloats),
        project_(a.project, width_, features_, how),
        classify_(a.classify, concepts_, width_, how),
        key_(a.key, width_, width_, how),
        gather_(a.gather, width_, how),
        spread_(a.spread, width_, how),
        mean_(a.feature_mean, a.feature_mean + features_),
        attention_(a.attention_weight, a.attention_weight + width_),
        vectors_(a.classify.weight, a.classify.weight + static_cast<size_t>(concepts_) * width_),
        concept_bias_(a.classify.bias, a.classify.bias + concepts_),
        localizer_(a),
        pool_(a.threads) {}

  int isab(const ec_isab_args& a) override {
    if (!fit(a.lengths, a.videos, a.frames)) return EC_BAD_ARGUMENT;
    std::copy(attention_.begin(), attention_.end(), a.weight);
    std::vector<Video> videos(a.videos);
    std::vector<Run> runs;
    for (int at = 0; at < a.videos; ++at) {
      constexpr int kLeastRun = 16;  // frames, which pay for reading the weights
      const int64_t frames = a.lengths[at], row = int64_t{at} * a.frames;
      const int parts = std::min(threads_, ceil_div(a.lengths[at], kLeastRun));
      videos[at] = {row, a.lengths[at], Floats(frames * width_), Floats(frames * width_),
                    std::vector<Floats>(parts)};
      for (int part = 0; part < parts; ++part) {
        const int64_t first = frames * part / parts, stop = frames * (part + 1) / parts;
        runs.push_back({&videos[at], part, first, row + first, static_cast<size_t>(stop - first)});
      }
    }
    share(runs.size(), [&](int at) { embed_frames(a, runs[at]); });
    share(videos.size(), [&](int at) { gather(a, videos[at]); });
    share(runs.size(), [&](int at) {
      const Run& run = runs[at];
      float* values = a.values + run.row * width_;
      spread_(values, run.count,
              {run.video->keys.data(), run.video->values.data(), inducing_, width_});
      key_(values, run.count, a.keys + run.row * width_);
    });
    return EC_OK;
  }

  int localizer(const ec_localizer_args& a) override {
    if (!fit(a.lengths, a.videos, a.frames) || a.sentences < 1 || a.words < 1)
      return EC_BAD_ARGUMENT;
    const auto is_known = [&](int token) { return 0 <= token && token < vocabulary_; };
    if (!std::all_of(a.tokens, a.tokens + int64_t{a.videos} * a.sentences * a.words, is_known))
      return EC_BAD_ARGUMENT;
    share(a.videos, [&](int video) { localizer_(a, video); });
    return EC_OK;
  }

 private:
  struct Video {
    int64_t row;  // its first, in the graph's tensors
    int frames;
    Floats keys, values;         // what `gather` attends to, and after it what `spread` does
    std::vector<Floats> logits;  // for each run, the concepts' highest
  };
  struct Run {
    Video* video;
    int part;
    int64_t first, row;  // in the video, and in the graph's tensors
    size_t count;
  };

  static bool fit(const int* lengths, int videos, int frames) {
    const auto inside = [&](int length) { return 1 <= length && length <= frames; };
    return videos >= 0 && std::all_of(lengths, lengths + videos, inside);
  }

  // The tasks allocate, and the pool's must not throw.
  template <class Task>
  void share(size_t count, Task task) {
    std::atomic<bool> failed{false};
    pool_.run(static_cast<int>(count), [&](int at, int) {
      if (ec::guarded([&] { return task(at), EC_OK; })) failed = true;
    });
    if (failed) throw std::bad_alloc();
  }

  EC_TARGET void embed_frames(const ec_isab_args& a, const Run& run) const {
    const size_t count = run.count, features = features_, concepts = concepts_;
    const float* given = a.features + run.row * features;
    float* unit = a.unit + run.row * features;
    float *frames = a.concept_frames + run.row * width_, *values = a.values + run.row * width_;
    for (size_t row = 0; row < count * features; row += features) {
      for (size_t i = 0; i < features; ++i) unit[row + i] = given[row + i] - mean_[i];
    }
    l2_normalize(unit, count, features_);
    Floats scaled(unit, unit + count * features);
    const float gain = std::sqrt(static_cast<float>(features));
    for (float& each : scaled) each *= gain;

    Floats hidden = hidden_(scaled.data(), count);
    relu(hidden.data(), hidden.size());
    embed_(hidden.data(), count, frames);
    Floats& logits = run.video->logits[run.part] = classify_(frames, count);
    for (size_t row = concepts; row < logits.size(); row += concepts)
      keep_highest(logits.data(), &logits[row]);
    logits = Floats(logits.begin(), logits.begin() + concepts);

    project_(scaled.data(), count, values);
    relu(values, count * width_);
    gather_.key(values, count, &run.video->keys[run.first * width_]);
    gather_.value(values, count, &run.video->values[run.first * width_]);
  }

  EC_INLINE void keep_highest(float* highest, const float* logits) const {
    for (int i = 0; i < concepts_; ++i) highest[i] = std::max(highest[i], logits[i]);
  }

  EC_TARGET void gather(const ec_isab_args& a, Video& video) const {
    Floats& logits = video.logits[0];
    for (const Floats& each : video.logits) keep_highest(logits.data(), each.data());
    // So that they can be sorted, and a damaged concept is among the top.
    for (float& each : logits) each = std::isnan(each) ? INFINITY : each;
    std::vector<int> top(concepts_);
    std::iota(top.begin(), top.end(), 0);
    std::partial_sort(top.begin(), top.begin() + inducing_, top.end(), [&](int x, int y) {
      return logits[x] > logits[y] || (logits[x] == logits[y] && x < y);
    });

    const size_t width = width_;
    const KeyValues frames{a.concept_frames + video.row * width, a.values + video.row * width,
                           video.frames, width_};
    Floats induced(inducing_ * width), scores(video.frames);
    for (int at = 0; at < inducing_; ++at) {
      const float* vector = &vectors_[top[at] * width];
      float* row = &induced[at * width];
      // int8 only chooses the concepts: the highest score gives the logit itself.
      const float highest = attend_head(vector, 1, frames, 0, width_, scores.data(), row);
      const float strength = logistic(highest + concept_bias_[top[at]]);
      blend(row, strength, vector, strength, width_);
    }
    gather_(induced.data(), inducing_,
            {video.keys.data(), video.values.data(), video.frames, width_});
    video.keys = spread_.key(induced.data(), inducing_);
    video.values = spread_.value(induced.data(), inducing_);
  }

  const int features_, width_, concepts_, inducing_, vocabulary_, threads_;
  const Linear hidden_, embed_, project_, classify_, key_;
  const Mab gather_, spread_;
  const Floats mean_, attention_, vectors_, concept_bias_;
  const Localizer localizer_;
  ec::ThreadPool pool_;
};

}  // namespace
