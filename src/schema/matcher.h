#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simak/request.h"

namespace simak::schema {

/// Token t is in the set if bit t % 64 of word t / 64 is set.
using TokenMask = std::vector<std::uint64_t>;

/// A model's tokens, arranged for matching. Any thread may use it.
class Lexicon {
 public:
  /// `tokens` has the bytes that each id adds to a text. One that adds none is never allowed, unless it is one of the
  /// `end_tokens`, which are allowed wherever the text may end, and nowhere else.
  Lexicon(std::vector<std::string> tokens, std::span<const Token> end_tokens);
  ~Lexicon();

  struct Parts;
  std::unique_ptr<const Parts> parts;
};

/// What stands around the JSON value.
struct Frame {
  std::string free_until;  ///< If it is not empty, any text comes first, up to and with the first of these.
  std::string before;
  std::string after;
  bool repeats = false;  ///< The free text may be all that there is, and follows each value again.

  bool operator==(const Frame&) const = default;
};

/// Follows one generation, and says which tokens keep it a prefix of a text that a JSON Schema accepts. A copy goes on
/// by itself. One thread at a time may use one, but different threads may use its copies.
class Matcher {
 public:
  /// Throws `bad_request` if the schema is malformed or accepts nothing, and `unsupported` for a keyword, by name.
  Matcher(std::shared_ptr<const Lexicon> lexicon, std::string_view json_schema, const Frame& frame = {});
  Matcher(const Matcher& other);
  Matcher& operator=(const Matcher& other);
  ~Matcher();

  /// Never null. It has a bit for each of the lexicon's tokens.
  [[nodiscard]] std::shared_ptr<const TokenMask> allowed() const;
  /// A token that adds no bytes changes nothing. After any other that was not allowed, nothing is.
  void accept(Token token);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace simak::schema
