#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace simak {

/// What the layers say of themselves as they are loaded, for `inspect`.
struct Anatomy {
  std::vector<std::pair<std::string, std::string>> traits;
  std::vector<std::pair<std::string, std::int64_t>> parts;

  /// The first that is said of a subject stands: a head's norm does not rename the model's.
  void note(std::string_view subject, std::string_view trait) {
    if (std::string& known = entry(traits, subject); known.empty()) known = trait;
  }
  void count(std::string_view part, std::int64_t parameters) {
    if (parameters > 0) entry(parts, part) += parameters;
  }

 private:
  template <class Value>
  static Value& entry(std::vector<std::pair<std::string, Value>>& entries, std::string_view name) {
    const auto found = std::ranges::find_if(entries, [&](const auto& known) { return known.first == name; });
    return found != entries.end() ? found->second : entries.emplace_back(name, Value()).second;
  }
};

}  // namespace simak
