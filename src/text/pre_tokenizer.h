#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/config.h"
#include "text/aligned_text.h"

namespace simak::text {

/// A text and the words in it, none of them empty.
struct Words {
  AlignedText text;
  std::vector<ByteRange> ranges;
};

/// Splits a text into the words that no token crosses, and spells them in the vocabulary's alphabet.
struct PreTokenizer {
  std::vector<std::function<void(Words&)>> steps;
  /// Whether a step asks where in the input a word lies, so that the text has to be tracked.
  bool needs_origins = false;

  /// Appends the steps of tokenizer.json's `pre_tokenizer`, which may be null.
  void read(const Config& pre_tokenizer);

  /// `text` is not empty.
  [[nodiscard]] Words split(AlignedText text) const;
};

/// How SentencePiece's sign for a space is written: the settings that a pre-tokenizer and its decoder share.
struct Metaspace {
  enum class Prepend { always, first, never };
  explicit Metaspace(const Config& metaspace);

  std::string sign;
  Prepend prepend = Prepend::always;
};

}  // namespace simak::text
