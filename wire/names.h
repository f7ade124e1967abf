#pragma once

#include <array>
#include <utility>

#include "simak/result.h"

// What the command line, the server and Python call the values of enumerations.
namespace simak::wire {

inline constexpr auto kAggregations = std::to_array<std::pair<const char*, Aggregation>>({
    {"simple", Aggregation::simple},
    {"first", Aggregation::first},
    {"average", Aggregation::average},
    {"max", Aggregation::max},
    {"none", Aggregation::none},
});

constexpr const char* name_of(Family family) {
  return family == Family::decoder_only   ? "decoder-only"
         : family == Family::encoder_only ? "encoder-only"
                                          : "encoder-decoder";
}

constexpr const char* name_of(FinishReason reason) {
  return reason == FinishReason::end      ? "end"
         : reason == FinishReason::stop   ? "stop"
         : reason == FinishReason::length ? "length"
                                          : "context";
}

}  // namespace simak::wire
