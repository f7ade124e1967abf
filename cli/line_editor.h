#pragma once

#include <memory>
#include <optional>
#include <string>

namespace simak::cli {

/// Reads what a user types on the terminal, with editing keys and this run's history. Make it before any thread
/// starts, since it sets the locale.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  /// Lines that end in a backslash or that were pasted together are one text. Ctrl-C drops it and gives an empty one.
  /// Absent at the end of input.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace simak::cli
