#pragma once

#include "schema/automaton.h"
#include "schema/matcher.h"

namespace simak::schema {

/// Texts in level order, so that a node's children lie side by side.
class TokenTrie {
 public:
  /// Leaves out empty texts.
  explicit TokenTrie(std::span<const std::string> texts = {});
  /// Adds to `mask` the tokens whose texts the automaton can read from `state`. If that makes the automaton grow past
  /// `max_bytes`, or has too many readings to follow, some that are longer than a byte are left out.
  void mark(Automaton& automaton, int state, std::size_t max_bytes, TokenMask& mask) const;

 private:
  /// Both ranges end where the next node's begin.
  struct Node {
    int first_child;
    int first_token;
    unsigned char byte;
  };
  std::vector<Node> nodes_;
  std::vector<Token> tokens_;
};

/// Finds the tokens that an automaton allows.
class Vocabulary {
 public:
  Vocabulary(std::vector<std::string> tokens, std::span<const Token> end_tokens);

  [[nodiscard]] std::string_view bytes(Token token) const;
  /// The bytes that are in some token.
  [[nodiscard]] const ByteSet& alphabet() const { return alphabet_; }
  [[nodiscard]] int longest() const { return longest_; }
  [[nodiscard]] TokenMask allowed(Automaton& automaton, int state, std::size_t max_bytes) const;

 private:
  std::vector<std::string> tokens_;
  std::vector<Token> end_tokens_;
  ByteSet alphabet_;
  int longest_ = 0;
  TokenTrie all_;
  // A string that takes any text allows nearly every token, so most are not looked at one by one.
  std::vector<TokenMask> plain_up_to_;  ///< By length, the tokens of whole characters that need no escape.
  TokenTrie others_;
};

}  // namespace simak::schema
