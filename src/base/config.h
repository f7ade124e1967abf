#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace simak {

using Json = nlohmann::ordered_json;

/// Parses JSON as Python writes it, with Infinity and NaN. `origin` names it in errors. Deep nesting is refused.
Json parse_json(std::string_view text, std::string_view origin);

/// A value in one of a model's JSON files. Reading it as the wrong type throws an error that names the file and key.
class Config {
 public:
  /// An empty object.
  Config();
  static Config read(const std::filesystem::path& file);
  /// An empty object if there is no such file.
  static Config read_if_present(const std::filesystem::path& file);
  static Config parse(std::string_view text, std::string origin);

  /// This object, with the members of the JSON object `defaults` for keys that are absent. A null stays null.
  [[nodiscard]] Config with_defaults(std::string_view defaults) const;
  /// This object, with the members of the JSON object `overrides` in place of its own.
  [[nodiscard]] Config with_overrides(std::string_view overrides) const;

  /// The member `key`; null if it is absent or this is null.
  Config operator[](std::string_view key) const;
  /// Whether the key is there, even as null.
  [[nodiscard]] bool contains(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// An array's elements. Null has none, and any other value is its own only element.
  [[nodiscard]] std::vector<Config> items() const;

  /// Whether it is neither absent nor null.
  explicit operator bool() const;
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;

  // Without a fallback, null is an error.
  [[nodiscard]] int integer(std::optional<int> fallback = {}) const;
  /// A size: from 1 to 2^24.
  [[nodiscard]] int count(std::optional<int> fallback = {}) const;
  [[nodiscard]] double real(std::optional<double> fallback = {}) const;
  [[nodiscard]] bool flag(std::optional<bool> fallback = {}) const;
  [[nodiscard]] std::string text(std::optional<std::string_view> fallback = {}) const;
  /// Which of `names` it is.
  [[nodiscard]] int choice(std::initializer_list<std::string_view> names) const;

  [[nodiscard]] const Json& json() const { return *value_; }
  /// For messages: `rope_scaling.type in /some/config.json`.
  [[nodiscard]] std::string where() const;

 private:
  Config(std::shared_ptr<const Json> value, std::string origin, std::string path);
  [[noreturn]] void fail_type(std::string_view wanted) const;

  std::shared_ptr<const Json> value_;
  std::string origin_;
  std::string path_;
};

}  // namespace simak
