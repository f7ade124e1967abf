#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"

namespace simak::text {

/// How tokens are turned back into text. The fields are in the order in which they act.
struct Decoder {
  struct Replacement {
    std::string from;
    std::string to;
    bool dropped_in_first_token = false;
  };
  enum class Bytes { none, byte_level, byte_fallback };

  bool spaced = true;                              ///< Tokens have spaces between them,
  std::optional<std::string> continuation_prefix;  ///< except before one that starts with this.
  std::vector<Replacement> replacements;           ///< Within each token.
  Bytes bytes = Bytes::none;
  int leading_spaces_dropped = 0;
  bool trimmed = false;  ///< White space is dropped at both ends of the text.

  /// From tokenizer.json's `decoder`, which may be null.
  static Decoder read(const Config& decoder);

  /// A token after the steps that act on each token alone, before its bytes are read.
  [[nodiscard]] std::string respelled(std::string_view token, bool first) const;
  /// What a token adds in the middle of a text.
  [[nodiscard]] std::string bytes_of(std::string_view token) const;
};

/// One text being decoded. What it appends is valid UTF-8 and final.
class DecodeStream {
 public:
  /// `continued` says that other tokens came before.
  DecodeStream(const Decoder& decoder, bool continued);

  void push(std::string_view token, std::string& out);
  /// Appends what was held back.
  void finish(std::string& out);
  /// Whole characters that are held back only because a later byte token could still spoil their run.
  [[nodiscard]] std::string_view tentative() const;

 private:
  void push_byte_level(std::string_view token, std::string& out);
  void end_bytes(std::string& out);
  void emit(std::string_view text, std::string& out);

  const Decoder* decoder_;
  bool started_;
  bool has_text_;
  int spaces_to_drop_;
  std::string bytes_;           ///< An unfinished character, or a run of byte tokens.
  std::size_t valid_ = 0;       ///< How much of that run is whole characters.
  std::string trailing_space_;  ///< Dropped if the text is trimmed and ends here.
};

}  // namespace simak::text
