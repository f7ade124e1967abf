#pragma once

#include <cstddef>

#include "base/config.h"
#include "base/fail.h"

// What keeps the time and memory of any tokenizer linear in its text.
namespace simak::text {

/// Steps that each double a text would soon fill the memory. NFKC and then spelling bytes come to 22 times at most.
constexpr std::size_t most_grown(std::size_t bytes) { return 32 * bytes + 256; }

inline void check_growth(std::size_t bytes, std::size_t most) {
  if (bytes > most) fail(ErrorCode::unsupported, "the tokenizer's steps make a text more than 32 times as long");
}

/// For the steps of a normalizer, pre-tokenizer or decoder, and the tokens that a post-processor adds.
inline void check_steps(std::size_t steps, const Config& setting) {
  constexpr std::size_t kMaxSteps = 256;
  if (steps > kMaxSteps) fail(ErrorCode::unsupported, "{} makes more than {} steps", setting.where(), kMaxSteps);
}

}  // namespace simak::text
