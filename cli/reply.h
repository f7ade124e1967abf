#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "npy.h"
#include "wire/results.h"

namespace simak::cli {

using wire::JsonWriter;

/// One input's result. A command gives it in every form, and the form that was asked for is kept.
class Reply {
 public:
  /// With `npy`, only `row` counts. `one_line` keeps plain output aligned with the input's lines.
  Reply(std::string& out, bool json, NpyWriter* npy, bool one_line);

  /// A field of the --json line.
  template <class T>
  Reply& field(std::string_view name, const T& value) {
    if (json_) json_->field(name, value);
    return *this;
  }
  void raw_field(std::string_view name, std::string_view json);
  /// All of a result's fields, and a report if the input was cut.
  template <class Result>
  void fields(const Result& result) {
    if (json_) wire::write(*json_, result);
    if constexpr (requires { result.usage; }) note_truncation(result.usage);
  }

  /// Plain output.
  void text(std::string_view text);
  template <class T>
  void numbers(const std::vector<T>& values) {
    if (!plain()) return;
    for (const T& value : values) {
      if (&value != values.data()) out_ += ' ';
      wire::append_number(out_, value);
    }
  }
  /// Plain output that is a whole file or picture, and goes out byte for byte.
  void document(std::string bytes);
  /// One of the results on a plain line, which tabs divide, with its score after it.
  void item(std::string_view text, float score);
  /// A vector: as plain output, or as a row of a .npy file.
  void row(const std::vector<float>& values);

  /// The `usage` field, and a report if the input was cut.
  void usage(const Usage& usage);
  /// For standard error, after the result. See `print_note` and `print_remark`.
  void note(std::string message) { notes_.push_back(std::move(message)); }
  void remark(std::string message) { remark_ = std::move(message); }

  [[nodiscard]] bool plain() const { return !json_ && npy_ == nullptr; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  [[nodiscard]] const std::string& remark() const { return remark_; }
  /// Ends the line.
  void close();

 private:
  void note_truncation(const Usage& usage);

  std::string& out_;
  std::optional<JsonWriter> json_;
  NpyWriter* npy_;
  bool one_line_;
  bool has_row_ = false;
  bool has_item_ = false;
  bool is_document_ = false;
  std::vector<std::string> notes_;
  std::string remark_;
};

}  // namespace simak::cli
