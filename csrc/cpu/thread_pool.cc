#include "thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace ec {

// Longer than the gaps within a search. After it the cores belong to the runtime's threads again.
constexpr std::chrono::microseconds kStayAwake{500};

struct ThreadPool::State {
  struct alignas(64) Share {
    std::atomic<int> next{0};
    int stop = 0;
  };

  explicit State(int threads) : shares(threads) {}

  ~State() {
    stopping = true;
    wake_all();
    for (std::thread& worker : workers) worker.join();
  }

  void wake_all() {
    const std::lock_guard lock(sleep);
    wake.notify_all();
  }

  void drain(size_t member) {
    for (size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(member + i) % shares.size()];
      while (share.next < share.stop) {
        if (const int index = share.next++; index < share.stop)
          (*task)(index, static_cast<int>(member));
      }
    }
  }

  void await_job_after(uint64_t seen) {
    const auto called = [&] { return stopping || open > seen; };
    const auto until = std::chrono::steady_clock::now() + kStayAwake;
    while (!called() && std::chrono::steady_clock::now() < until) std::this_thread::yield();
    if (called()) return;
    std::unique_lock lock(sleep);
    ++sleepers;
    // A job may finish before this thread wakes. It then spins for the next one.
    wake.wait(lock, [&, last = jobs.load()] { return called() || jobs > last; });
    --sleepers;
  }

  void work(size_t member) {
    for (uint64_t seen = 0; !stopping; await_job_after(seen)) {
      ++inside;  // before looking, so that the job cannot end unnoticed in between
      if (const uint64_t job = open) {
        seen = job;
        drain(member);
      }
      --inside;
    }
  }

  const pid_t process = getpid();  // a forked child has none of the workers
  std::vector<Share> shares;
  const std::function<void(int, int)>* task = nullptr;
  std::atomic<uint64_t> jobs{0}, open{0};  // `open` is the number of the job under way, or 0
  std::atomic<int> inside{0}, sleepers{0};
  std::atomic<bool> stopping{false};
  std::mutex busy, sleep;
  std::condition_variable wake;
  std::vector<std::thread> workers;
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(threads)) {
  for (int member = 1; member < threads; ++member)
    state_->workers.emplace_back(&State::work, state_.get(), member);
}

ThreadPool::~ThreadPool() {
  if (state_->process != getpid()) static_cast<void>(state_.release());
}

void ThreadPool::run(int count, const std::function<void(int, int)>& task) {
  State& s = *state_;
  std::unique_lock turn(s.busy, std::defer_lock);
  if (count < 2 || s.workers.empty() || s.process != getpid() || !turn.try_lock()) {
    for (int index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const int64_t members = s.shares.size();
  for (int64_t member = 0; member < members; ++member) {
    s.shares[member].next = static_cast<int>(count * member / members);
    s.shares[member].stop = static_cast<int>(count * (member + 1) / members);
  }
  s.task = &task;
  s.open = ++s.jobs;
  if (s.sleepers) s.wake_all();
  s.drain(0);
  s.open = 0;
  // On a busy machine yielding costs a whole time slice, and the last tasks are shorter than that.
  const auto until = std::chrono::steady_clock::now() + kStayAwake;
  while (s.inside) {
    if (std::chrono::steady_clock::now() > until) std::this_thread::yield();
  }
}

}  // namespace ec
