// A loaded model, which lends each calling thread a ModelRunner of its own.
#pragma once

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "input/frame_selector.h"
#include "model_runner.h"
#include "text.h"

namespace ec {

class Model {
 public:
  // An empty `precision` is the folder's own.
  Model(const std::string& path, const std::string& engine, const std::string& precision,
        int threads, Effort effort);
  ~Model();

  void load_backbone();
  // Loaded by the first call. Null if the folder has no text tower.
  const QueryEncoder* text();

  // Runs `work` on an idle ModelRunner, or a new one.
  template <class Work>
  auto with_runner(Work work) {
    Pool& own = pool();
    const std::unique_ptr<ModelRunner, GiveBack> engine(borrow(own).release(), GiveBack{&own});
    return work(*engine);
  }

  const Folder folder;
  const Effort effort;

 private:
  // A forked child has none of a runner's threads, and freeing it would wait for them for ever. So
  // the child leaves its parent's pool alone, and opens another.
  struct Pool {
    const pid_t process = getpid();
    std::unique_ptr<Runner> runner;
    std::unique_ptr<QueryEncoder> text;
    std::mutex mutex;
    std::vector<std::unique_ptr<ModelRunner>> idle;
    size_t made = 0;
  };
  struct GiveBack {
    Pool* pool;
    void operator()(ModelRunner* engine) const noexcept;
  };
  std::unique_ptr<Pool> open_pool() const;
  Pool& pool();
  std::unique_ptr<ModelRunner> borrow(Pool& pool) const;

  const std::string engine_, precision_;
  const int threads_;
  std::atomic<Pool*> pool_;
};

}  // namespace ec
