#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace simak::cli {

/// Buffered results, for standard output or a file. A file is written under another name, and takes its own in
/// `commit`. If that is never reached, an existing file stays as it was, and the user is told where the part is.
class Output {
 public:
  /// Fails now, not after the work, if the file cannot be written.
  explicit Output(const std::optional<std::string>& path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// What is appended here goes out with the next `flush`.
  std::string& buffer() { return buffer_; }
  /// Throws `Interrupted` if the reader has gone, and `Error` if the disk is full.
  void flush();
  /// Writes over the first bytes of a file.
  void rewrite_start(std::string_view bytes);
  void commit();
  /// Leaves the file that is there as it is, and says so.
  void discard();

  [[nodiscard]] bool is_file() const { return !target_.empty(); }
  /// Whether `commit` would replace a file.
  [[nodiscard]] bool replaces() const { return permissions_.has_value(); }

 private:
  void create_partial();
  [[noreturn]] void fail_to_write() const;

  std::string name_ = "standard output";
  std::filesystem::path target_;
  std::filesystem::path partial_;
  std::optional<unsigned> permissions_;  ///< Of the file that is there.
  int descriptor_ = -1;
  bool is_terminal_ = false;
  std::string buffer_;
};

}  // namespace simak::cli
