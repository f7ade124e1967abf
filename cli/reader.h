#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "settings.h"
#include "wire/record.h"

namespace simak::cli {

using wire::Record;

/// A record's string field, or else the option of the same name. One of the two must be there.
std::string required(const Record& record, const char* field, const std::optional<std::string>& option);

/// How a command reads standard input when it is given neither TEXT nor --input.
enum class Stdin { lines, document };

struct Line {
  std::int64_t number = 0;
  std::size_t bytes = 0;         ///< With the line's end.
  std::optional<Record> record;  ///< Absent for a blank line.
};

/// A command's inputs, one at a time. It never waits for more input than it needs for the next one.
class Reader {
 public:
  Reader(const IoSettings& settings, Stdin standard_input);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  /// The next input, if all of it has arrived.
  std::optional<Line> next();
  /// Waits for more to arrive.
  void wait(std::chrono::milliseconds timeout) { fill(timeout); }
  [[nodiscard]] bool finished() const;

  /// Whether there is a single input by the form of the command line: one TEXT, or a document.
  [[nodiscard]] bool lone() const { return document_ || texts_.size() == 1; }
  /// Whether someone is typing the input.
  [[nodiscard]] bool interactive() const;
  /// The sum of all lines' `bytes`, where that is known.
  [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }
  /// What stands before a message about an input, such as "notes.txt, line 3: ".
  [[nodiscard]] std::string place(std::int64_t number) const;

 private:
  bool fill(std::chrono::milliseconds timeout);
  Record read_document(std::string_view bytes) const;
  std::optional<Record> read_line(std::string_view line);

  std::vector<std::string> texts_;
  std::string name_ = "standard input";
  int descriptor_ = -1;
  bool document_ = false;
  std::optional<std::uint64_t> size_;

  std::optional<InputFormat> format_;  ///< Absent until a line shows it.
  bool format_is_given_ = false;

  std::string buffer_;
  std::size_t start_ = 0;    ///< Where the next line begins in `buffer_`.
  std::size_t scanned_ = 0;  ///< There is no line feed from `start_` to here.
  bool at_end_ = false;
  std::int64_t count_ = 0;
};

}  // namespace simak::cli
