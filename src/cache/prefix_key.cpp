#include "cache/prefix_key.h"

#include <random>

namespace simak {
namespace {

constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61) - 1;

std::uint64_t random_point() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(0, kPrime - 1)(device);
}

}  // namespace

PrefixKey PrefixKey::extended(std::span<const Token> tokens) const {
  static const std::array<std::uint64_t, 2> kPoints{random_point(), random_point()};
  PrefixKey key = *this;
  for (const Token token : tokens) {
    for (std::size_t i = 0; i < kPoints.size(); ++i) {
      const __uint128_t product = static_cast<__uint128_t>(key.values_[i]) * kPoints[i];
      key.values_[i] = static_cast<std::uint64_t>((product + static_cast<std::uint32_t>(token)) % kPrime);
    }
  }
  return key;
}

}  // namespace simak
