#include "base/config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/paths.h"

namespace simak {
namespace {

constexpr int kMaxCount = 1 << 24;

/// Frees a document, and meanwhile holds an index of its large objects, since the library finds a key by looking
/// through them all. As the deleter, it can be reached from the pointer to any part.
struct Keeper {
  static constexpr std::size_t kLarge = 64;

  void operator()(const Json* root) const { std::default_delete<const Json>()(root); }

  void index(const Json& value) {
    if (!value.is_structured()) return;
    for (const Json& part : value) index(part);
    if (!value.is_object() || value.size() < kLarge) return;
    for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) members[{&value, key}] = &member;
  }

  std::map<std::pair<const Json*, std::string_view>, const Json*> members;
};

std::shared_ptr<const Json> indexed(Json value) {
  std::shared_ptr<const Json> root(new Json(std::move(value)), Keeper());
  std::get_deleter<Keeper>(root)->index(*root);
  return root;
}

const Json* find_member(const std::shared_ptr<const Json>& object, std::string_view key) {
  if (object->size() < Keeper::kLarge) {
    const auto found = object->find(key);
    return found == object->end() ? nullptr : &*found;
  }
  const auto& members = std::get_deleter<Keeper>(object)->members;
  const auto found = members.find({object.get(), key});
  return found == members.end() ? nullptr : found->second;
}

bool is_spelled_float(const Json& value) {
  return value.is_object() && value.contains("__float__") && value["__float__"].is_string();
}

}  // namespace

Config::Config() : value_(std::make_shared<const Json>(Json::object())) {}

Config::Config(std::shared_ptr<const Json> value, std::string origin, std::string path)
    : value_(std::move(value)), origin_(std::move(origin)), path_(std::move(path)) {}

Config Config::read(const std::filesystem::path& file) { return parse(read_file(file), file.string()); }

Config Config::read_if_present(const std::filesystem::path& file) {
  return is_present(file) ? read(file) : parse("{}", file.string());
}

Config Config::parse(std::string_view text, std::string origin) {
  auto value = indexed(parse_json(text, origin));
  return {std::move(value), std::move(origin), ""};
}

Config Config::with_defaults(std::string_view defaults) const {
  if (!is_object()) fail_type("an object");
  Json merged = *value_;
  const Json usual = parse_json(defaults, "the defaults");
  for (const auto& member : usual.items()) merged.emplace(member.key(), Json(member.value()));
  return {indexed(std::move(merged)), origin_, path_};
}

Config Config::with_overrides(std::string_view overrides) const {
  if (!is_object()) fail_type("an object");
  Json merged = *value_;
  merged.update(parse_json(overrides, "the overrides"));
  return {indexed(std::move(merged)), origin_, path_};
}

Config Config::operator[](std::string_view key) const {
  static const Json kNull;
  const Json* member = contains(key) ? find_member(value_, key) : &kNull;
  return {{value_, member}, origin_, fmt::format("{}{}{:.200}", path_, path_.empty() ? "" : ".", key)};
}

bool Config::contains(std::string_view key) const {
  if (*this && !is_object()) fail_type("an object");
  return find_member(value_, key) != nullptr;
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
  fail(ErrorCode::unsupported, "{} is {:.40?}, which is none of {}", where(), text(),
       fmt::join(std::span(names), ", "));
}

std::string Config::where() const { return path_.empty() ? origin_ : fmt::format("{} in {}", path_, origin_); }

void Config::fail_type(std::string_view wanted) const {
  if (!*this) fail(ErrorCode::bad_checkpoint, "{} is missing; it must be {}", where(), wanted);
  fail(ErrorCode::bad_checkpoint, "{} must be {}, not {:.60}", where(), wanted, value_->dump());
}

}  // namespace simak
