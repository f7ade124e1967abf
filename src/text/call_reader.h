#pragma once

#include <optional>
#include <string>

namespace simak::text {

/// Reads {"name": ..., "arguments": ...} a byte at a time, so that the arguments can be passed on as they come. It
/// follows only strings and brackets: whether the arguments are valid JSON is for the tool's owner to find.
class CallReader {
 public:
  enum class Status { reading, done, no_call };

  Status push(char byte);

  std::optional<std::string> name;  ///< Once all of it has been read.
  std::string arguments;            ///< As they were written. Take them away as you pass them on.

 private:
  enum class Place { before, key, value };
  void end_member();

  Place place_ = Place::before;
  int depth_ = 0;  // Within a member's value.
  bool in_string_ = false;
  bool escaped_ = false;
  bool is_streaming_ = false;
  bool has_arguments_ = false;
  std::string key_;
  std::string value_;
};

}  // namespace simak::text
