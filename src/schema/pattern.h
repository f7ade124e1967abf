#pragma once

#include "schema/dfa.h"

namespace simak::schema {

/// The contents of the JSON strings in which the regular expression finds a match, whether it is read as Python, Rust
/// or ECMAScript reads it. `pattern` is valid UTF-8. Throws `unsupported` or `bad_request`, naming the construct.
Dfa matching(std::string_view pattern, Budget& budget);

/// The contents of every JSON string.
const Dfa& any_text();
/// The same, but in one spelling each: escapes are as short and as few as can be.
const Dfa& any_canonical_text();

}  // namespace simak::schema
