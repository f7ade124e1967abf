// What the engine's threads mean for the interpreter: its lock, and forks.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <stdexcept>
#include <utility>

#include "simak/error.h"

namespace simak::python {

/// The longest that a call waits before it goes back to Python, which then sees Ctrl-C.
inline constexpr std::chrono::milliseconds kPatience{20};

template <class Work>
auto without_gil(const Work& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    // At exit, Python before 3.14 ends a daemon thread here by unwinding it, which would abort. Later ones park it.
    ~Released() {
      try {
        PyEval_RestoreThread(state);
      } catch (...) {
        while (true) pause();
      }
    }
  };
  const Released released;
  return work();
}

struct Forked : std::runtime_error {
  Forked()
      : std::runtime_error(
            "this model was loaded before the process forked, and its threads stayed in the parent; call simak.load "
            "in the child") {}
};

/// Owns something that has threads or locks. A forked process has neither, so there it is never used or destroyed.
/// Call it with the GIL, and keep a copy of the pointer while that is released.
template <class T>
class InProcess {
 public:
  explicit InProcess(std::shared_ptr<T> value, const char* closed = "") : value_(std::move(value)), closed_(closed) {}
  InProcess(InProcess&&) noexcept = default;
  ~InProcess() { close(); }

  [[nodiscard]] std::shared_ptr<T> get() const {
    if (process_ != getpid()) throw Forked();
    if (!value_) throw Error(ErrorCode::cancelled, closed_);
    return value_;
  }

  void close() {
    std::shared_ptr<T> value = std::move(value_);
    if (value && process_ != getpid()) new std::shared_ptr<T>(std::move(value));
  }

 private:
  std::shared_ptr<T> value_;
  const char* closed_;
  pid_t process_ = getpid();
};

}  // namespace simak::python
