#include "base/config.h"

#include <fmt/ranges.h>

#include <fmt/format.h>
#include <algorithm>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"

namespace simak {
namespace {

constexpr int kMaxDepth = 128;
constexpr int kMaxCount = 1 << 24;

/// Spells Python's bare Infinity and NaN as `transformers` 5 does, which is valid JSON, and checks the nesting.
std::string strict_json(std::string_view text, std::string_view origin) {
  std::string out;
  out.reserve(text.size());
  bool quoted = false;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      out += c;
      if (c == '\\' && i + 1 < text.size()) out += text[++i];
      quoted = c != '"';
      continue;
    }
    quoted = c == '"';
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth > kMaxDepth) fail(ErrorCode::bad_checkpoint, "{} is nested more than {} deep", origin, kMaxDepth);
    std::string_view word;
    for (const std::string_view candidate : {"Infinity", "-Infinity", "NaN"}) {
      if (text.substr(i).starts_with(candidate)) word = candidate;
    }
    if (word.empty()) {
      out += c;
    } else {
      out += fmt::format(R"({{"__float__":"{}"}})", word);
      i += word.size() - 1;
    }
  }
  return out;
}

bool is_spelled_float(const Json& value) {
  return value.is_object() && value.contains("__float__") && value["__float__"].is_string();
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  try {
    return Json::parse(strict_json(text, origin));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail(ErrorCode::bad_checkpoint, "{} is not valid JSON: {}", origin, what.substr(what.find("] ") + 2, 200));
  }
}

Config::Config() : value_(std::make_shared<const Json>(Json::object())) {}

Config::Config(std::shared_ptr<const Json> value, std::string origin, std::string path)
    : value_(std::move(value)), origin_(std::move(origin)), path_(std::move(path)) {}

Config Config::read(const std::filesystem::path& file) { return parse(read_file(file), file.string()); }

Config Config::read_if_present(const std::filesystem::path& file) {
  // A dangling link is a damaged file, not an absent one.
  std::error_code ignored;
  return exists(symlink_status(file, ignored)) ? read(file) : parse("{}", file.string());
}

Config Config::parse(std::string_view text, std::string origin) {
  auto value = std::make_shared<const Json>(parse_json(text, origin));
  return {std::move(value), std::move(origin), ""};
}

Config Config::with_defaults(std::string_view defaults) const {
  if (!is_object()) fail_type("an object");
  Json merged = Json::parse(defaults);
  merged.update(*value_);
  return {std::make_shared<const Json>(std::move(merged)), origin_, path_};
}

Config Config::with_overrides(std::string_view overrides) const {
  if (!is_object()) fail_type("an object");
  Json merged = *value_;
  merged.update(Json::parse(overrides));
  return {std::make_shared<const Json>(std::move(merged)), origin_, path_};
}

Config Config::operator[](std::string_view key) const {
  static const Json kNull;
  const Json* member = contains(key) ? &(*value_)[std::string(key)] : &kNull;
  return {{value_, member}, origin_, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

bool Config::contains(std::string_view key) const {
  if (*this && !is_object()) fail_type("an object");
  return value_->contains(key);
}

std::vector<std::string> Config::keys() const {
  if (*this && !is_object()) fail_type("an object");
  std::vector<std::string> keys;
  for (const auto& member : value_->items()) keys.push_back(member.key());
  return keys;
}

std::vector<Config> Config::items() const {
  if (!is_array()) return *this ? std::vector{*this} : std::vector<Config>{};
  std::vector<Config> items;
  for (const Json& item : *value_) {
    items.push_back({{value_, &item}, origin_, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

Config::operator bool() const { return !value_->is_null(); }
bool Config::is_text() const { return value_->is_string(); }
bool Config::is_number() const { return value_->is_number() || is_spelled_float(*value_); }
bool Config::is_array() const { return value_->is_array(); }
bool Config::is_object() const { return value_->is_object(); }

int Config::integer(std::optional<int> fallback) const {
  if (!*this && fallback) return *fallback;
  const double value = is_number() ? real() : NAN;
  if (value != std::trunc(value) || std::abs(value) > std::numeric_limits<int>::max()) fail_type("a whole number");
  return static_cast<int>(value);
}

int Config::count(std::optional<int> fallback) const {
  const int value = integer(fallback);
  if (value < 1 || value > kMaxCount) fail_type(fmt::format("a whole number from 1 to {}", kMaxCount));
  return value;
}

double Config::real(std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  if (is_spelled_float(*value_)) return std::strtod((*value_)["__float__"].get<std::string>().c_str(), nullptr);
  if (!is_number()) fail_type("a number");
  return value_->get<double>();
}

bool Config::flag(std::optional<bool> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!value_->is_boolean()) fail_type("true or false");
  return value_->get<bool>();
}

std::string Config::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback) return std::string(*fallback);
  if (!is_text()) fail_type("a string");
  return value_->get<std::string>();
}

int Config::choice(std::initializer_list<std::string_view> names) const {
  const auto* found = std::ranges::find(names, text());
  if (found != names.end()) return static_cast<int>(found - names.begin());
  fail(ErrorCode::unsupported, "{} is {:.40?}, which is none of {}", where(), text(), fmt::join(names, ", "));
}

std::string Config::where() const { return path_.empty() ? origin_ : fmt::format("{} in {}", path_, origin_); }

void Config::fail_type(std::string_view wanted) const {
  if (!*this) fail(ErrorCode::bad_checkpoint, "{} is missing; it must be {}", where(), wanted);
  fail(ErrorCode::bad_checkpoint, "{} must be {}, not {:.60}", where(), wanted, value_->dump());
}

}  // namespace simak
