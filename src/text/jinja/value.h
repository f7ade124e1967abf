#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// The values of a template, which behave as Python's do. Each is a small handle on memory that the `Heap`, the template
// or the caller keeps for the whole rendering, so copies and slices cost nothing.

namespace simak::text::jinja {

/// Who wrote a byte: the template's author, or whoever supplied the data.
enum class Origin : char { author, user };

/// Text of mixed origin. It never moves, and grows only into the capacity that it has.
struct Buffer {
  std::string bytes;
  std::string origins;  ///< An `Origin` for each byte.
};

/// Valid UTF-8.
struct Text {
  std::string_view bytes;
  Origin origin = Origin::author;  ///< Of every byte, where there is no buffer.
  bool markup = false;             ///< It passed the `safe` filter, so text that is added to it is escaped for HTML.
  Buffer* buffer = nullptr;

  [[nodiscard]] std::size_t size() const { return bytes.size(); }
  [[nodiscard]] Text slice(std::size_t begin, std::size_t end = std::string_view::npos) const {
    return {bytes.substr(begin, end - begin), origin, markup, buffer};
  }
  /// Needs a buffer.
  [[nodiscard]] std::string_view origins() const {
    return std::string_view(buffer->origins).substr(bytes.data() - buffer->bytes.data(), size());
  }
  [[nodiscard]] Origin origin_at(std::size_t byte) const {
    return buffer != nullptr ? static_cast<Origin>(origins()[byte]) : origin;
  }
};

class Value;
class Dict;
struct Loop;
struct Macro;

/// Every `step`th of `items` from `first` on. A range has no items: it holds those numbers themselves.
struct List {
  enum class Kind : char { list, tuple, range, dict_view, generator };

  std::vector<Value>* items = nullptr;
  std::int64_t size = 0;
  std::int64_t first = 0;
  std::int64_t step = 1;
  Kind kind = Kind::list;

  Value operator[](std::int64_t index) const;
  [[nodiscard]] bool indexable() const { return kind != Kind::dict_view && kind != Kind::generator; }

  struct Iterator {
    const List* list;
    std::int64_t index;
    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };
  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, size}; }
};

struct Undefined {
  std::string_view name;  ///< What was looked for.
};

struct None {};

/// A JSON integer beyond 64 bits. It prints exactly, and arithmetic on it is refused.
struct BigInteger {
  std::string_view digits;
};

struct Namespace {
  Dict* members;
};

/// A global function, or a method of `self`.
struct Function {
  std::string_view name;
  const Value* self = nullptr;
};

class Value {
  using Variant = std::variant<Undefined, None, bool, std::int64_t, BigInteger, double, Text, List, const Dict*,
                               Namespace, Function, const Macro*, Loop*>;

 public:
  Value() = default;
  template <class T>
    requires std::is_convertible_v<T, Variant>
  Value(T value) : variant_(value) {}  // NOLINT(google-explicit-constructor)

  template <class T>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<T>(variant_);
  }
  /// Null if it is of another type.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&variant_);
  }
  [[nodiscard]] const Dict* as_dict() const { return is<const Dict*>() ? *as<const Dict*>() : nullptr; }
  /// As in Python, a bool is an integer.
  [[nodiscard]] bool is_integer() const { return is<std::int64_t>() || is<bool>(); }
  [[nodiscard]] bool is_number() const { return is_integer() || is<double>() || is<BigInteger>(); }
  [[nodiscard]] bool same_type(const Value& other) const { return variant_.index() == other.variant_.index(); }

  // These throw for another type.
  [[nodiscard]] Text text() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const Dict& dict() const;

  [[nodiscard]] bool truthy() const;
  /// For messages: "a string", "undefined 'name'".
  [[nodiscard]] std::string describe() const;
  [[noreturn]] void fail_type(std::string_view wanted) const;

 private:
  Variant variant_;
};

inline Value List::operator[](std::int64_t index) const {
  const std::int64_t position = first + index * step;
  return items != nullptr ? (*items)[position] : Value(position);
}

inline Value List::Iterator::operator*() const { return (*list)[index]; }

/// Keeps the order of insertion. Keys are strings or integers.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  /// Null if it is absent.
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] const Value* find(const Value& key) const;
  void set(const Value& key, const Value& value);
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  using Key = std::variant<std::string_view, std::int64_t>;
  static std::optional<Key> key_of(const Value& value);
  /// The number of entries if it is absent.
  [[nodiscard]] std::size_t position(const Key& key) const;

  std::vector<Entry> entries_;
  /// Empty while a search from the start is faster. It is not hashed, since keys could be chosen to collide.
  std::map<Key, std::size_t> index_;
};

/// The variable `loop`.
struct Loop {
  List items;
  std::int64_t index = 0;
  /// Of a loop with a condition, which may read what the body changes: adds the next item that passes, if any.
  std::function<bool()> advance;

  [[nodiscard]] bool has(std::int64_t item) const {
    while (item >= items.size) {
      if (!advance || !advance()) return false;
    }
    return true;
  }
};

struct Node;
struct Scope;

struct Macro {
  const Node* definition;
  const Scope* scope;  ///< Where it was defined. Null once that block has ended.
};

}  // namespace simak::text::jinja
