#include "server/value.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "server/refusal.h"

namespace simak::server {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t kMostNesting = 64;

std::string parse_problem(simdjson::error_code error) {
  switch (error) {
    case simdjson::DEPTH_ERROR:
      return fmt::format("nests more than {} levels deep", kMostNesting);
    case simdjson::UTF8_ERROR:
      return "is not valid UTF-8";
    case simdjson::STRING_ERROR:
      return "has a string with a bad escape, such as half of a surrogate pair";
    default:
      return fmt::format("is not valid JSON ({})", simdjson::error_message(error));
  }
}

std::string member_name(const std::string& parent, std::string_view key) {
  return fmt::format("{}{}{:.80}", parent, parent.empty() ? "" : ".", key);
}

}  // namespace

struct Value::Node {
  std::shared_ptr<const dom::document> document;
  dom::element element;
};

Value::Value(const Node& node, std::string name)
    : node_(node.element.is_null() ? nullptr : std::make_shared<const Node>(node)), name_(std::move(name)) {}

Value Value::parse(const std::string& body) {
  const auto document = std::make_shared<dom::document>();
  dom::parser parser;
  dom::element root;
  simdjson::error_code error = parser.allocate(body.size(), kMostNesting + 1);
  if (error == simdjson::SUCCESS) error = parser.parse_into_document(*document, body).get(root);
  if (error != simdjson::SUCCESS) throw Refusal(400, "the request's body " + parse_problem(error));
  if (!root.is_object()) throw Refusal(400, "the request's body must be a JSON object");
  return {{document, root}, ""};
}

template <class T>
T Value::as(const char* kind) const {
  T value{};
  if (required().node_->element.get(value) != simdjson::SUCCESS) refuse(fmt::format("must be {}", kind));
  return value;
}

std::string_view Value::type() const {
  if (!node_) return "null";
  const dom::element element = node_->element;
  if (double number = 0; element.get(number) == simdjson::SUCCESS)
    return number == std::trunc(number) ? "integer" : "number";
  return element.is_string() ? "string" : element.is_bool() ? "boolean" : element.is_array() ? "array" : "object";
}

bool Value::is_numbers() const { return node_ && node_->element.at(0).is_number(); }

Value Value::operator[](std::string_view key) const {
  Value absent;
  absent.name_ = member_name(name_, key);
  dom::element member;
  if (!node_ || as<dom::object>("an object").at_key(key).get(member) != simdjson::SUCCESS) return absent;
  return {{node_->document, member}, absent.name_};
}

void Value::each_member(const std::function<void(std::string_view, const Value&)>& visit) const {
  if (!node_) return;
  const auto object = as<dom::object>("an object");
  if (object.size() > kMostInputs) refuse(fmt::format("has more than {} members", kMostInputs));
  for (const dom::key_value_pair member : object) {
    if (!member.value.is_null()) visit(member.key, {{node_->document, member.value}, member_name(name_, member.key)});
  }
}

void Value::allow(std::initializer_list<std::string_view> keys) const {
  each_member([&](std::string_view key, const Value& member) {
    if (!std::ranges::contains(keys, key)) member.refuse_unknown();
  });
}

std::vector<Value> Value::items() const {
  std::vector<Value> items;
  if (!node_) return items;
  const auto list = as<dom::array>("a list");
  if (list.size() > kMostInputs)
    refuse(fmt::format("has {} items, but at most {} are taken", list.size(), kMostInputs));
  for (const dom::element item : list)
    items.push_back({{node_->document, item}, fmt::format("{}[{}]", name_, items.size())});
  return items;
}

const Value& Value::required() const {
  if (!node_) refuse("is required");
  return *this;
}

std::string Value::text() const { return std::string(as<std::string_view>("a string")); }

std::optional<std::string> Value::optional_text() const { return node_ ? std::optional(text()) : std::nullopt; }

bool Value::flag(bool fallback) const { return node_ ? as<bool>("true or false") : fallback; }

std::optional<int> Value::integer(int min, int max) const {
  if (!node_) return std::nullopt;
  const auto number = as<double>("a whole number");
  if (type() != "integer" || number < min || number > max)
    refuse(fmt::format("must be a whole number from {} to {}", min, max));
  return static_cast<int>(number);
}

std::optional<float> Value::real(float min, float max) const {
  if (!node_) return std::nullopt;
  const auto number = as<double>("a number");
  if (number < min || number > max) refuse(fmt::format("must be a number from {} to {}", min, max));
  return static_cast<float>(number);
}

std::optional<std::uint64_t> Value::bits() const {
  if (!node_) return std::nullopt;
  constexpr const char* kKind = "a whole number that fits 64 bits";
  return node_->element.is_uint64() ? as<std::uint64_t>(kKind) : static_cast<std::uint64_t>(as<std::int64_t>(kKind));
}

std::vector<Token> Value::tokens() const {
  std::vector<Token> tokens;
  for (const dom::element item : as<dom::array>("a string or a list of token ids")) {
    std::uint64_t id = 0;
    if (item.get(id) != simdjson::SUCCESS || id > std::numeric_limits<Token>::max()) {
      refuse("must be a list of token ids, which are whole numbers from 0");
    }
    tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

std::string Value::json() const { return node_ ? simdjson::minify(node_->element) : "null"; }

void Value::refuse(std::string_view problem) const {
  if (name_.empty()) throw Refusal(400, fmt::format("the request's body {}", problem));
  throw Refusal(400, fmt::format("\"{}\" {}", name_, problem), name_);
}

void Value::refuse_unknown() const { refuse("is not a parameter that this server supports here"); }

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes.data(), bytes.size()); }

}  // namespace simak::server
