#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "server/value.h"

namespace simak::server {

/// A field of a request's body. A route's list of them both checks its requests and describes it in /openapi.json.
struct Parameter {
  std::string_view name;
  std::string_view types;  ///< Of JSON Schema, with | between them.
  std::string_view about;
  std::string_view only;  ///< For what is not implemented: the JSON values that change nothing, with | between them.
};

using Parameters = std::vector<Parameter>;

inline constexpr Parameter kModel{"model", "string",
                                  "A name from /v1/models. It may be left out if only one model can do this."};
inline constexpr Parameter kTruncate{"truncate", "boolean", "Cut an input that is too long, instead of refusing it."};
inline constexpr std::string_view kUnused = "Accepted, and not used.";

Parameters operator+(Parameters first, const Parameters& second);

/// The parts of `Parameter::types` or `Parameter::only`.
std::vector<std::string_view> alternatives(std::string_view text);

/// Refuses a member that is not listed, has another type, or asks for what is not implemented.
void check(const Value& object, const Parameters& parameters);

/// The engine's messages name the command's options, such as --target-lang. Those that are parameters become those.
std::string with_parameter_names(std::string message, const Parameters& parameters);

}  // namespace simak::server
