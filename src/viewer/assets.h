#pragma once

#include <string_view>

// The files in assets/, in the order of their names. cmake/viewer.cmake compiles them in.

namespace simak::viewer {

extern const std::string_view kStyle;
extern const std::string_view kScript;

}  // namespace simak::viewer
