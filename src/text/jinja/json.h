#pragma once

#include <string_view>

#include "text/jinja/heap.h"

namespace simak::text::jinja {

/// A user's JSON object, as Python reads it. Anything else is a `bad_request` that calls it `name`.
const Dict* read_json_object(Heap& heap, std::string_view json, std::string_view name);

}  // namespace simak::text::jinja
