// What the search needs of a runtime and its device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <numeric>

#include "decoder.h"
#include "folder.h"

namespace ec {

enum class Type { kFloat32, kFloat16, kInt32, kUint8 };

// A dense array in a device's memory.
struct Tensor {
  std::shared_ptr<void> memory;
  Type type;
  std::vector<int64_t> shape;

  size_t count() const {
    return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
  }
  size_t bytes() const {
    return count() * (type == Type::kUint8 ? 1 : type == Type::kFloat16 ? 2 : 4);
  }
  template <class T = void>
  T* data() const {
    return static_cast<T*>(memory.get());
  }

  // The start of the same memory, with one axis shorter. All axes before it must have length 1.
  Tensor cut(size_t axis, int64_t length) const {
    Tensor shorter = *this;
    shorter.shape[axis] = length;
    return shorter;
  }
};

using Tensors = std::map<std::string, Tensor>;
using Call = std::function<void()>;
template <class T>
using Fetched = std::shared_ptr<std::vector<T>>;

// A queue of work with its own state. One thread uses it at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  Tensor empty(Type type, std::vector<int64_t> shape) {
    Tensor made{nullptr, type, std::move(shape)};
    made.memory = allocate(made.bytes());
    return made;
  }
  template <class T>
  void write(const Tensor& target, const std::vector<T>& source) {
    copy_in(target.data(), source.data(), source.size() * sizeof(T));
  }
  // Starts a copy to the host, which is whole after the next `wait`.
  template <class T>
  Fetched<T> fetch(const Tensor& source) {
    const auto copied = std::make_shared<std::vector<T>>(source.count());
    fetching_.push_back(copied);
    copy_out(copied->data(), source.data(), source.bytes());
    return copied;
  }
  void wait() {
    finish();
    fetching_.clear();
  }
  void wait_for_fetches() {
    if (!fetching_.empty()) wait();
  }
  template <class T>
  std::vector<T> read(const Tensor& source) {
    const Fetched<T> copied = fetch<T>(source);
    wait();
    return std::move(*copied);
  }

  virtual void zero(const Tensor& tensor) = 0;
  // A call that runs `graph`. `tensors` holds each of its inputs and outputs, by name.
  virtual Call bind(const std::string& graph, const Tensors& tensors) = 0;
  // `step` as a CUDA graph, where there are such. It may run `step` while it prepares.
  virtual Call replayable(Call step) { return step; }
  // The batch size at which to run this many proposals.
  virtual int bucket(int proposals) const { return proposals; }

  bool fixed_shapes = false;  // whether a new shape costs more than padding does
  Type activations = Type::kFloat32;
  const ec_step_kernels* kernels = nullptr;
  void* stream = nullptr;         // for those kernels
  ec_decoder* decoder = nullptr;  // if there is one, it takes the place of those and the step graph
  bool is_async = false;          // whether work runs later, so that each `wait` costs

 private:
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual void copy_in(void* target, const void* source, size_t bytes) = 0;
  virtual void copy_out(void* target, const void* source, size_t bytes) = 0;
  virtual void finish() {}

  std::vector<std::shared_ptr<void>> fetching_;
};

// Holds the weights, which its executors share. Thread-safe.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void load(const std::string& graph) = 0;
  virtual std::unique_ptr<Executor> new_executor() = 0;
};

// With the decoder, or else from the folder's own int8 step.
bool ort_has_int8(const Folder& folder);
std::unique_ptr<Runner> make_ort_runner(const Folder& folder, const std::string& precision,
                                        int threads);
std::unique_ptr<Runner> make_trt_runner(const Folder& folder, const std::string& precision);

}  // namespace ec
