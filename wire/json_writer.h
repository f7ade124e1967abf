#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include "simak/result.h"

namespace simak::wire {

/// Appends the shortest digits that read back as the same value.
void append_number(std::string& out, std::int64_t value);
void append_number(std::string& out, float value);
void append_number(std::string& out, double value);
template <std::integral T>
void append_number(std::string& out, T value) {
  append_number(out, static_cast<std::int64_t>(value));
}

/// Appends one JSON object to a string, with no tree in between.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) { out_ += '{'; }

  /// `value` is a number, a string, nullptr, a result's part, a function that fills an object, or an optional, a
  /// pair or a range of those. Strings must be UTF-8.
  template <class T>
  JsonWriter& field(std::string_view name, const T& value) {
    key(name);
    put(value);
    return *this;
  }
  void raw_field(std::string_view name, std::string_view json);
  /// Makes room for so many more bytes: growing by steps would copy a large text, and hold it twice.
  void reserve(std::size_t bytes) { out_.reserve(out_.size() + bytes); }
  void close() { out_ += '}'; }

 private:
  void key(std::string_view name);
  void put_string(std::string_view text);
  void put(std::nullptr_t) { out_ += "null"; }
  void put(const Usage& usage);
  void put(const Timings& timings);
  void put(const TokenLogprob& entry) { put(std::pair(entry.token, entry.logprob)); }
  void put(const Label& label);
  void put(const Entity& entity);
  void put(const Filler& filler);

  template <class T>
  void put(const std::optional<T>& value) {
    value ? put(*value) : put(nullptr);
  }

  template <class A, class B>
  void put(const std::pair<A, B>& pair) {
    out_ += '[';
    put(pair.first);
    out_ += ',';
    put(pair.second);
    out_ += ']';
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::same_as<T, bool>) {
      out_ += value ? "true" : "false";
    } else if constexpr (std::floating_point<T>) {
      std::isfinite(value) ? append_number(out_, value) : void(out_ += "null");
    } else if constexpr (std::integral<T>) {
      append_number(out_, value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      put_string(value);
    } else if constexpr (std::invocable<T, JsonWriter&>) {
      JsonWriter object(out_);
      value(object);
      object.close();
    } else {
      out_ += '[';
      for (const auto& item : value) {
        put(item);
        out_ += ',';
      }
      if (out_.back() == ',') out_.pop_back();
      out_ += ']';
    }
  }

  std::string& out_;
};

/// For `JsonWriter::field`: a list of `count` objects, which `fill(object, index)` fills.
template <class Fill>
auto objects(std::size_t count, Fill fill) {
  return std::views::iota(std::size_t{0}, count) | std::views::transform([fill](std::size_t index) {
           return [fill, index](JsonWriter& object) { fill(object, index); };
         });
}

}  // namespace simak::wire
