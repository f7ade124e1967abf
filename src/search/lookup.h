#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "search/search.h"

namespace simak {

/// How often something has come true of late.
class Rate {
 public:
  Rate(float expected = 0) : value_(expected) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] float value() const { return value_; }
  void add(bool outcome) {
    weight_ = std::min(weight_ + 1, kMostWeight);
    value_ += (static_cast<float>(outcome) - value_) / weight_;
  }

 private:
  static constexpr float kMostWeight = 48;
  float value_;
  float weight_ = 8;  // What the expected value counts for, in outcomes.
};

struct Guess {
  Token token = 0;
  float chance = 0;  ///< That it is right, if the tokens before it are.
};

/// Texts, with an index of the places that follow each short run of tokens.
class Corpus {
 public:
  static constexpr int kLongestMatch = 16;

  /// A token that has followed the end of some text.
  struct Vote {
    Token token;
    float weight;
    int longest;  ///< The most tokens that matched before it.
  };

  [[nodiscard]] const Tokens& tokens() const { return tokens_; }
  void append(std::span<const Token> tokens);
  /// No match runs across this point.
  void end_text();
  /// Adds the votes of the latest places that match the end of `text`. The time does not depend on the corpus.
  void vote(std::span<const Token> text, float weight, std::vector<Vote>& votes) const;

 private:
  static constexpr std::array kRuns{1, 2, 5};

  /// Places whose runs have one hash, the latest first. Place 0 follows nothing, and ends a chain.
  struct Chains {
    std::vector<int> latest;
    std::vector<int> earlier;
  };

  void index(int place);

  Tokens tokens_;
  std::array<Chains, kRuns.size()> chains_;
};

/// What a user's finished generations leave for later ones.
struct Experience {
  Experience();

  Corpus outputs;
  /// How often a guess is right: by the octave of its longest match, and then by its fifth of the votes.
  std::array<std::array<Rate, 5>, 5> odds;
};

/// Guesses a generation's next tokens by what followed its last few elsewhere: in its source, its prompt, its own
/// output, and the outputs in `experience`.
class Lookup {
 public:
  Lookup(std::shared_ptr<Experience> experience, const Tokens& source, std::span<const Token> prompt);

  /// Reads what is new in `tokens`, and learns whether it would have guessed each.
  void follow(std::span<const Token> tokens);
  /// The token after those that it has read and `draft`. Its chance is 0 if nothing matches.
  [[nodiscard]] Guess guess(std::span<const Token> draft) const;
  /// Adds the output and the odds to the experience.
  void finish();

 private:
  struct Winner {
    Token token;
    int octave;
    int fifth;
  };

  [[nodiscard]] std::optional<Winner> elect(std::span<const Token> draft) const;

  std::shared_ptr<Experience> experience_;
  decltype(Experience::odds) odds_;  // A copy, since they depend on the task and the temperature.
  Corpus own_;
  std::size_t prompt_length_;
  std::size_t read_;
};

}  // namespace simak
