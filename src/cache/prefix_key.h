#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "simak/request.h"

namespace simak {

/// Stands for a list of tokens. It is their polynomial modulo 2^61 - 1 at two points that each process draws at
/// random, so no input can be made to collide: two lists of n tokens do with a chance of (n / 2^61)^2.
class PrefixKey {
 public:
  /// The key of this list with `tokens` after it.
  [[nodiscard]] PrefixKey extended(std::span<const Token> tokens) const;

  bool operator==(const PrefixKey&) const = default;
  struct Hash {
    std::size_t operator()(const PrefixKey& key) const { return key.values_[0]; }
  };

 private:
  std::array<std::uint64_t, 2> values_{1, 1};
};

}  // namespace simak
