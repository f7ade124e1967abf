#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "arguments.h"
#include "process.h"

namespace simak::python {

/// One input on its way through the engine.
class Call {
 public:
  virtual ~Call() = default;

  // These two run without the GIL.
  virtual void submit(Engine& engine) = 0;
  /// Whether the result came within `timeout`.
  virtual bool collect(std::chrono::milliseconds timeout) = 0;
  virtual nb::object result() = 0;
};

/// The inputs of one method call, in order. It takes the GIL once for all that are ready, and not for each.
class Batch {
 public:
  /// `task` is a method's name, and `options` are its keyword arguments. `engine` must outlive the batch.
  Batch(const InProcess<Engine>& engine, const std::string& task, nb::handle options);

  /// Adds `inputs`, and works until all are done or for `kPatience`. Returns a result or an exception for each input
  /// that it finished.
  nb::list advance(const nb::list& inputs);
  /// Cancels what is left.
  void close() { queue_.close(); }

 private:
  struct Entry {
    std::unique_ptr<Call> call;
    std::exception_ptr error;
  };
  struct Queue {
    std::function<std::unique_ptr<Call>(nb::handle input)> call_for;
    std::deque<Entry> entries;
    std::size_t submitted = 0;
  };

  static std::vector<Entry> work(Engine& engine, Queue& queue);

  const InProcess<Engine>& engine_;
  InProcess<Queue> queue_;
};

/// The request of `stream`, which reads its input as `generate` does.
GenerateRequest generation_of(nb::handle input, nb::handle options);

}  // namespace simak::python
