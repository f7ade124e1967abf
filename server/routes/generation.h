#pragma once

#include <cstddef>

#include "server/call.h"

// What the routes that generate read alike.
namespace simak::server {

constexpr int kMostTopLogprobs = 20;

/// Those that `read_generation` reads, but for the limit on tokens, which each route names in its own way.
Parameters generation_parameters();
GenerateRequest read_generation(const Call& call);
/// `n`, `stream` and `stream_options`.
Parameters choice_parameters();
/// How many choices each prompt gets.
std::size_t read_choice_count(const Call& call);

/// Adds `count` generations to the call's streams. Their seeds count up from the request's.
void start_choices(Call& call, GenerateRequest request, std::size_t count);

}  // namespace simak::server
