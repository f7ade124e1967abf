#include "server/parameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace simak::server {

Parameters operator+(Parameters first, const Parameters& second) {
  first.append_range(second);
  return first;
}

std::vector<std::string_view> alternatives(std::string_view text) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, '|')) parts.emplace_back(part.begin(), part.end());
  return parts;
}

void check(const Value& object, const Parameters& parameters) {
  object.each_member([&](std::string_view name, const Value& value) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end()) value.refuse_unknown();
    const auto types = alternatives(parameter->types);
    const auto takes = [&](std::string_view type) { return std::ranges::contains(types, type); };
    if (!takes(value.type()) && !(value.type() == "integer" && takes("number"))) {
      value.refuse(fmt::format("must be a JSON {}, not {}", fmt::join(types, " or "), value.type()));
    }
    const auto only = alternatives(parameter->only);
    if (!only.empty() && !std::ranges::contains(only, value.json())) {
      value.refuse(fmt::format("is not implemented, so it can only be {}", fmt::join(only, " or ")));
    }
  });
}

std::string with_parameter_names(std::string message, const Parameters& parameters) {
  for (auto at = message.find("--"); at != std::string::npos; at = message.find("--", at + 2)) {
    if (at > 0 && message[at - 1] != ' ') continue;
    std::string name = message.substr(at + 2, message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at) - at - 2);
    std::ranges::replace(name, '-', '_');
    if (std::ranges::contains(parameters, name, &Parameter::name))
      message.replace(at, name.size() + 2, '"' + name + '"');
  }
  return message;
}

}  // namespace simak::server
