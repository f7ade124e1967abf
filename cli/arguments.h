#pragma once

#include <charconv>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "wire/names.h"

namespace simak::cli {

/// The command line is wrong: exit status 2.
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Ends a command whose help has been printed.
struct HelpShown : std::exception {};

template <class T>
struct Range {
  T min = std::numeric_limits<T>::lowest();
  T max = std::numeric_limits<T>::max();
};

/// One command's arguments. A command declares them and calls `parse`, which fills the targets.
class Arguments {
 public:
  /// Takes an option's value. It throws `UsageError` with what the option expects, if the value is not that.
  using Setter = std::function<void(const std::string&)>;

  Arguments(const std::string& command, const std::string& summary, const std::string& example,
            std::vector<std::string> words);
  ~Arguments();

  /// The heading in the help for the options that follow.
  void group(const std::string& heading);

  /// A required argument without a name.
  void positional(const char* name, std::string& target, const char* help);
  /// All the other arguments without a name.
  void positionals(const char* name, std::vector<std::string>& target, const char* help);

  void flag(const char* name, bool& target, const char* help, bool value = true);
  void option(const char* name, const std::string& placeholder, Setter set, const char* help);
  void text(const char* name, const char* placeholder, std::optional<std::string>& target, const char* help);
  /// An option that may be given many times.
  void texts(const char* name, const char* placeholder, std::vector<std::string>& target, const char* help);

  /// `target` is a `T` or an optional one.
  template <class T, class Target>
  void number(const char* name, Target& target, Range<T> range, const char* help) {
    constexpr bool kWhole = std::is_integral_v<T>;
    const auto set = [&target, range](const std::string& text) {
      T value{};
      const char* end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, value);
      if (error != std::errc{} || stop != end || !(value >= range.min && value <= range.max)) {
        refuse_number(kWhole, bound(range.min, Range<T>{}.min), bound(range.max, Range<T>{}.max));
      }
      target = value;
    };
    option(name, kWhole ? "N" : "X", set, help);
  }

  template <class T, class Target>
  void choice(const char* name, Target& target, wire::Names<T> names, const char* help) {
    const std::string words = wire::joined(names, "|");
    const auto set = [&target, kept = std::vector(names.begin(), names.end()), words](const std::string& text) {
      const std::optional<T> value = wire::value_named<T>(kept, text);
      target = value ? *value : throw UsageError(words);
    };
    option(name, words, set, help);
  }
  template <class T, class Target>
  void choice(const char* name, Target& target, std::initializer_list<wire::Named<T>> names, const char* help) {
    choice<T>(name, target, wire::Names<T>(names), help);
  }

  /// Throws `UsageError` or `HelpShown`.
  void parse();

 private:
  template <class T>
  static std::optional<double> bound(T value, T none) {
    return value == none ? std::nullopt : std::optional(static_cast<double>(value));
  }
  [[noreturn]] static void refuse_number(bool whole, std::optional<double> min, std::optional<double> max);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace simak::cli
