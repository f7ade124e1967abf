#pragma once

#include <stdexcept>
#include <string>

namespace simak {

enum class ErrorCode {
  bad_request,     ///< The input or a setting is wrong.
  bad_checkpoint,  ///< The model's files are missing, damaged or inconsistent.
  unsupported,     ///< Valid, but simak or this model does not do it.
  overloaded,      ///< It does not fit in the memory that there is.
  io_failure,      ///< The network or the disk failed.
  device_failure,
  cancelled,
};

/// The one exception that simak throws. Its message names the cause and can be shown as it is.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace simak
