#pragma once

// The formulas of `Backend::select` that must be the same on every device.

#include <cmath>
#include <cstdint>

#include "base/arithmetic.h"
#include "ops/selection.h"

#ifdef __CUDACC__
#define SIMAK_ANY_DEVICE __host__ __device__
#else
#define SIMAK_ANY_DEVICE
#endif

namespace simak {

inline constexpr auto kRanksHigher = [](const Candidate& a, const Candidate& b) {
  return a.rank != b.rank ? a.rank > b.rank : a.token < b.token;
};

static constexpr float penalised(float score, float penalty) { return score < 0 ? score * penalty : score / penalty; }

/// No token below this score is among the likeliest that hold `top_p` of `mass`: tokens that each hold less than an
/// even share of 1 - top_p hold less than that together.
SIMAK_ANY_DEVICE static inline float top_p_floor(const Sampling& sampling, float peak, float mass, int tokens) {
  return peak + sampling.temperature * std::log(mass * (1 - sampling.top_p) / static_cast<float>(tokens));
}

/// A token's luck in a draw. Its top 53 bits are a number u between 0 and 1.
static constexpr std::uint64_t luck_of(std::uint64_t noise, Token token) {
  return random_bits(noise, token) | (1U << 11);
}

/// Adding this to each score and taking the best is a draw from their softmax, without replacement.
SIMAK_ANY_DEVICE static inline float gumbel_noise(std::uint64_t luck) {
  return -static_cast<float>(std::log(-std::log1p(-static_cast<double>(luck >> 11) * 0x1p-53)));
}

}  // namespace simak
