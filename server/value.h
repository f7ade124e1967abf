#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simak/request.h"

namespace simak::server {

/// The most inputs of a request, and the most items of any other list but one of token ids or numbers.
constexpr std::size_t kMostInputs = 2048;

/// A part of a request's JSON body. It may be absent, as null is too. Reading it as what it is not throws a `Refusal`
/// that names it, such as "messages[2].role". Objects keep their order, which schemas and chat templates depend on.
class Value {
 public:
  Value() = default;
  /// Refuses all but an object.
  static Value parse(const std::string& body);

  explicit operator bool() const { return node_ != nullptr; }
  /// As JSON Schema has it: "string", "integer", "number", "boolean", "array", "object" or "null".
  [[nodiscard]] std::string_view type() const;
  [[nodiscard]] bool is_text() const { return type() == "string"; }
  /// Whether it is a list that begins with a number.
  [[nodiscard]] bool is_numbers() const;

  /// Absent, if this is.
  Value operator[](std::string_view key) const;
  /// Visits the members that are not null.
  void each_member(const std::function<void(std::string_view key, const Value&)>& visit) const;
  /// Refuses any other member.
  void allow(std::initializer_list<std::string_view> keys) const;
  /// None, if this is absent.
  [[nodiscard]] std::vector<Value> items() const;
  [[nodiscard]] const Value& required() const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::optional<std::string> optional_text() const;
  [[nodiscard]] bool flag(bool fallback = false) const;
  [[nodiscard]] std::optional<int> integer(int min, int max = std::numeric_limits<int>::max()) const;
  [[nodiscard]] std::optional<float> real(float min, float max) const;
  /// Any whole number of 64 bits, with or without a sign.
  [[nodiscard]] std::optional<std::uint64_t> bits() const;
  [[nodiscard]] std::vector<Token> tokens() const;
  [[nodiscard]] std::string json() const;

  /// `problem` follows the name: "must be a string".
  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void refuse_unknown() const;

 private:
  struct Node;
  Value(const Node& node, std::string name);
  template <class T>
  T as(const char* kind) const;

  std::shared_ptr<const Node> node_;
  std::string name_;
};

bool is_utf8(std::string_view bytes);

}  // namespace simak::server
