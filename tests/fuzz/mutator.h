#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace simak::fuzz {

/// Changes bytes without regard to what they mean.
using ByteMutator = std::function<void(std::string&)>;

/// `input` with one part changed. Most parts are JSON, which random bytes would only break, so most changes are to
/// whole values and members. New ones come from `donor`, which is another input, or from a list of edge cases.
std::string mutated(std::string_view input, std::string_view donor, std::uint32_t seed, const ByteMutator& bytes);

}  // namespace simak::fuzz
