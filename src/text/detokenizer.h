#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/decoder.h"
#include "text/tokenizer.h"

namespace simak::text {

/// Turns tokens into text as they come, in time that does not grow with the text. Each piece is valid UTF-8 and is
/// never taken back, and the pieces join to what the tokenizer decodes, cut before the first stop string.
class Detokenizer {
 public:
  /// `context` is the prompt that the text continues, which decides whether it starts with a space. It may be empty.
  Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context, std::vector<std::string> stops);

  /// The text that is now certain.
  std::string push(Token token);
  /// What was held back.
  std::string finish();
  /// Whether a stop string has been seen. Nothing more comes then.
  [[nodiscard]] bool stopped() const;

 private:
  [[nodiscard]] bool tentative_text_stops() const;
  bool cut_at_stop();

  const Pipeline* pipeline_;
  DecodeStream stream_;
  std::vector<std::string> stops_;
  std::string held_;  ///< Text that may be the start of a stop string.
  bool stopped_ = false;
};

}  // namespace simak::text
