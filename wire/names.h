#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "simak/result.h"

// What the command line, the server and Python call the values of enumerations.
namespace simak::wire {

template <class T>
using Named = std::pair<std::string_view, T>;
template <class T>
using Names = std::span<const Named<T>>;

template <class T>
std::optional<T> value_named(Names<T> names, std::string_view name) {
  const auto found = std::ranges::find(names, name, &Named<T>::first);
  return found == names.end() ? std::nullopt : std::optional(found->second);
}

template <class T>
std::string joined(Names<T> names, std::string_view between) {
  std::string all;
  for (const auto& [name, value] : names) all.append(all.empty() ? "" : between).append(name);
  return all;
}

inline constexpr auto kPrecisions = std::to_array<Named<Precision>>(
    {{"f32", Precision::f32}, {"bf16", Precision::bf16}, {"int8", Precision::int8}, {"int4", Precision::int4}});
inline constexpr auto kDevices =
    std::to_array<Named<DeviceKind>>({{"cpu", DeviceKind::cpu}, {"cuda", DeviceKind::cuda}});
inline constexpr auto kToolChoices = std::to_array<Named<ToolChoice>>(
    {{"auto", ToolChoice::automatic}, {"none", ToolChoice::none}, {"required", ToolChoice::required}});
inline constexpr auto kAggregations = std::to_array<Named<Aggregation>>({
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
