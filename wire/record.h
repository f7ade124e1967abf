#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simak/request.h"

namespace simak::wire {

/// One input: a text, or an object of a JSON Lines file. What is wrong with it is thrown as `Error` when a command asks
/// for the part concerned, so a field that the command does not use may hold anything.
class Record {
 public:
  static Record from_text(std::string text);
  static Record from_json(std::string_view line);
  /// A line that cannot be an input, and why.
  static Record faulty(std::string problem);

  [[nodiscard]] bool is_text() const { return !object_; }
  /// Whether this is a JSON object with a field that holds an input.
  [[nodiscard]] bool has_input_field() const;
  /// The `id` field as JSON text. Empty if there is none.
  [[nodiscard]] std::string id() const;

  /// The line's text, or its `text` field.
  [[nodiscard]] std::string text() const;
  /// The same, or the `token_ids` field.
  [[nodiscard]] Input input() const;
  /// Whichever of the two fields is there.
  [[nodiscard]] std::optional<Input> input(const char* text_field, const char* ids_field) const;
  /// The `values` field, or a text that is such a list.
  [[nodiscard]] Series series() const;
  /// Sets the prompt from the text, `token_ids` or `messages`, and the settings that a line may have of its own.
  [[nodiscard]] GenerateRequest generation(GenerateRequest options) const;
  /// A string field, which takes the place of an option for this line.
  [[nodiscard]] std::optional<std::string> setting(const char* field,
                                                   const std::optional<std::string>& option = {}) const;
  /// The `source_lang` and `target_lang` fields, over the options.
  [[nodiscard]] LanguagePair languages(const LanguagePair& options) const;

 private:
  [[nodiscard]] bool has(const char* field) const;
  [[nodiscard]] std::optional<std::vector<Message>> messages() const;
  [[nodiscard]] std::optional<std::uint64_t> seed() const;
  [[nodiscard]] const nlohmann::json* find(const char* field) const;
  void refuse_both(const char* one, const char* other) const;

  std::string text_;
  std::string problem_;
  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace simak::wire
