// Defines `parse_json` of config.h.

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/config.h"
#include "base/fail.h"

namespace simak {
namespace {

constexpr std::size_t kMaxDepth = 128;
constexpr std::size_t kMaxValues = 1'000'000;

/// Spells Python's bare Infinity and NaN as `transformers` 5 does, which is valid JSON.
std::string strict_json(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      out += c;
      if (c == '\\' && i + 1 < text.size()) out += text[++i];
      quoted = c != '"';
      continue;
    }
    quoted = c == '"';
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

/// Takes the parser's events. The library's own builder looks through an object for each key that it adds, so its time
/// grows with the square of their number.
class JsonBuilder {
 public:
  explicit JsonBuilder(std::string_view origin) : origin_(origin) {}

  Json result() && { return std::move(open_.front().items.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }

  bool start_array(std::size_t /*size*/) {
    if (open_.size() > kMaxDepth) fail(ErrorCode::bad_checkpoint, "{} is nested more than {} deep", origin_, kMaxDepth);
    open_.emplace_back();
    return true;
  }
  bool end_array() { return close(std::move(open_.back().items)); }
  bool start_object(std::size_t size) { return start_array(size); }
  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }
  /// As in Python, a repeated key has its first place and its last value.
  bool end_object() {
    auto& [keys, items] = open_.back();
    Json::object_t object;
    object.reserve(keys.size());
    std::unordered_map<std::string_view, Json*> places;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Json*& place = places[keys[i]];
      if (place == nullptr) place = &object.emplace_back(keys[i], nullptr).second;
      *place = std::move(items[i]);
    }
    return close(std::move(object));
  }

  bool parse_error(std::size_t /*byte*/, const std::string& /*token*/, const std::exception& error) const {
    const std::string_view what = error.what();
    fail(ErrorCode::bad_checkpoint, "{} is not valid JSON: {}", origin_, what.substr(what.find("] ") + 2, 200));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t items;
  };

  bool close(Json container) {
    open_.pop_back();
    return add(std::move(container));
  }
  bool add(Json value) {
    if (++values_ > kMaxValues) fail(ErrorCode::bad_checkpoint, "{} has more than {} values", origin_, kMaxValues);
    open_.back().items.push_back(std::move(value));
    return true;
  }

  std::string_view origin_;
  std::vector<Container> open_{1};
  std::size_t values_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  JsonBuilder builder(origin);
  Json::sax_parse(strict_json(text), &builder);
  return std::move(builder).result();
}

}  // namespace simak
