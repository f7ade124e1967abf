#pragma once

#include <string>

namespace simak::server {

/// The page at `/`: one HTML document that tries the loaded models and shows their attention.
std::string page();

}  // namespace simak::server
