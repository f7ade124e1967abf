#pragma once

#include <map>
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

  /// Whether its text can end a generation, and not only a token.
  [[nodiscard]] bool may_stop() const { return may_stop_; }
  [[nodiscard]] bool met_stop_string() const { return detokenizer_.stopped(); }
  [[nodiscard]] bool made_its_call() const { return made_its_call_; }
  [[nodiscard]] bool has_stopped() const { return met_stop_string() || made_its_call_; }

 private:
  bool may_stop_;
  std::shared_ptr<const text::Tokenizer> tokenizer_;
  std::vector<std::pair<Token, std::string>> markers_;
  text::Detokenizer detokenizer_;
  text::ReplyParser parser_;
  bool made_its_call_ = false;
};

/// For `BeamOptions::stops`: says whether a beam's text has ended. Each goes on from its parent's transcript, so a step
/// decodes one token for each beam.
class BeamTranscripts {
 public:
  explicit BeamTranscripts(const Transcript& blank) : children_{{Tokens(), blank}} {}

  /// `tokens` are one more than some that were given in the step before.
  bool operator()(std::span<const Token> tokens, const Rules& rules);

 private:
  std::map<Tokens, Transcript> parents_;
  std::map<Tokens, Transcript> children_;
};

}  // namespace simak::tasks
