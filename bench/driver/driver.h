#pragma once

#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>

#include "backend/cpu/kernels.h"
#include "simak/engine.h"

namespace simak::bench {

using Json = nlohmann::json;
using Prompts = std::vector<std::vector<Token>>;

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Exactly so many greedy tokens, each from a pass of its own.
inline GenerateRequest greedy(const std::vector<Token>& prompt, int tokens) {
  return {.prompt = prompt, .max_tokens = tokens, .min_tokens = tokens, .temperature = 0.0F, .speculate = false};
}

const cpu::Kernels& kernels();
/// Causal attention over one sequence, with the storing of its keys and values. `store_only` leaves attention out.
Json time_attention(const Json& request);

/// Each of some clients asks for the next of the `prompts` when it has its answer to the last.
Json time_clients(Engine& engine, const Json& request);
/// What a running stream gets while a long prompt is read.
Json time_stall(Engine& engine, const Json& request);

/// The share of `work` that is serial, the share in ops with fewer pieces than threads, and the most that they gain.
Json record_scaling(const std::function<void()>& work);

}  // namespace simak::bench
