#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "search/rules.h"
#include "tasks/loaded.h"
#include "text/detokenizer.h"
#include "text/reply_parser.h"

namespace simak::tasks {

/// Turns a generation's tokens into its reply.
class Transcript {
 public:
  /// `context` is the prompt that the text continues, if it is no text of its own.
  Transcript(const Loaded& model, const Tokens& context, std::vector<std::string> stops,
             const text::ReplyFormat& format);

  /// What this token makes certain.
  Delta add(const ScoredToken& token, const Rules& rules);
  /// Takes whole tokens at once, as a beam search gives them.
  Delta add_all(std::span<const Token> tokens, const Rules& rules);
  /// What was held back.
  Delta finish();

  [[nodiscard]] bool met_stop_string() const { return detokenizer_.stopped(); }
  [[nodiscard]] bool made_its_call() const { return made_its_call_; }
  [[nodiscard]] bool has_stopped() const { return met_stop_string() || made_its_call_; }

 private:
  std::shared_ptr<const text::Tokenizer> tokenizer_;
  std::vector<std::pair<Token, std::string>> markers_;
  text::Detokenizer detokenizer_;
  text::ReplyParser parser_;
  bool made_its_call_ = false;
};

}  // namespace simak::tasks
