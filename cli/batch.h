#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "output.h"
#include "reader.h"
#include "reply.h"
#include "settings.h"
#include "terminal.h"

namespace simak::cli {

/// The work on one input. Either function may throw the input's `Error`.
struct Job {
  /// Waits for the result. It is ready from the start if this is empty.
  std::function<bool(std::chrono::milliseconds timeout)> ready;
  std::function<void(Reply&)> write;
};

/// The job that waits for `pending` and gives its result to `write`.
template <class Result, class Write = void (*)(const Result&, Reply&)>
Job make_job(Pending<Result> pending, Write write) {
  const auto shared = std::make_shared<Pending<Result>>(std::move(pending));
  return {[shared](std::chrono::milliseconds timeout) { return shared->ready(timeout); },
          [shared, write](Reply& reply) { write(shared->get(), reply); }};
}

/// What a command does that is not the default.
struct BatchTraits {
  Stdin standard_input = Stdin::lines;
  bool writes_npy = false;
  bool in_turn = false;    ///< An input is submitted only when the result before it has been written.
  bool one_input = false;  ///< The output can hold one result only.
  bool plain_is_json = false;
};

/// Takes a command's inputs to its output, in order, with enough of them pending to keep the engine full.
class Batch {
 public:
  using Submit = std::function<Job(const Record&)>;

  /// Opens the files: do it before a model is loaded, so that a wrong path costs no wait.
  explicit Batch(const Settings& settings, BatchTraits traits = {});

  /// Returns the exit status.
  int run(const Submit& submit);

  /// Whether a result may be shown as it grows, with `stream`: there is one input, and the output is plain.
  [[nodiscard]] bool streams() const { return reader_.lone() && !json_; }
  void stream(std::string_view text);

 private:
  struct Entry {
    std::int64_t number = 0;
    std::size_t bytes = 0;
    bool blank = false;
    std::string id;
    Job job;
    std::optional<std::string> error;
  };

  void work(const Submit& submit);
  Entry start(const Line& line, const Submit& submit) const;
  static bool wait(Entry& entry, std::chrono::milliseconds timeout);
  void write(Entry& entry);
  void show_progress(Progress& progress);
  int finish();

  Reader reader_;
  Output output_;
  bool json_;
  std::optional<NpyWriter> npy_;
  std::size_t window_size_;
  bool one_input_;

  bool streamed_ = false;
  std::uint64_t bytes_done_ = 0;
  std::int64_t succeeded_ = 0;
  std::int64_t failed_ = 0;
  std::int64_t blank_ = 0;
};

}  // namespace simak::cli
