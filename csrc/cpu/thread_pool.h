// A work-stealing pool for short tasks.
#pragma once

#include <functional>
#include <memory>

namespace ec {

class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // the caller of `run` is one of them
  ~ThreadPool();

  // Calls task(index, thread), which must not throw, for each index below `count`. Each thread
  // starts on its own run of consecutive tasks and then helps the others, so nobody waits for one
  // that is slow to wake. A caller that finds the pool busy works alone.
  void run(int count, const std::function<void(int, int)>& task);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ec
