#pragma once

#include <fmt/format.h>

#include "simak/error.h"

namespace simak {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

/// Throws an `Error`. The message starts in lower case and names the file or field, the cause and what to do.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format.get(), fmt::make_format_args(args...));
}

}  // namespace simak
