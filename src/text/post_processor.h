#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/config.h"
#include "text/subword/vocabulary.h"
#include "text/tokenizer.h"

namespace simak::text {

/// Puts the special tokens around one text or two.
struct PostProcessor {
  struct Slot {
    enum class Kind { first, second, token, language } kind;
    Token id;
    Token type_id;
  };
  static constexpr Slot kFirst{Slot::Kind::first, kNoToken, 0};
  static constexpr Slot kSecond{Slot::Kind::second, kNoToken, 0};
  static constexpr Slot kLanguage{Slot::Kind::language, kNoToken, 0};
  static constexpr Slot token(Token id, Token type_id = 0) { return {Slot::Kind::token, id, type_id}; }

  std::vector<Slot> single{kFirst};
  std::vector<Slot> pair{kFirst, {Slot::Kind::second, kNoToken, 1}};
  bool trim_offsets = false;
  bool keep_prefix_space = false;  ///< The first token's one leading space is not trimmed.

  /// Takes on tokenizer.json's `post_processor`, which may be null.
  void read(const Config& post_processor);
  void frame_as_bert(Token cls, Token sep);
  void frame_as_roberta(Token cls, Token sep);

  /// `range` of `input`, less the spaces at the ends of the token that lies there.
  [[nodiscard]] ByteRange trimmed(std::string_view input, ByteRange range, std::string_view token, bool first) const;
  /// Truncates and joins texts that have only their ids, and their offsets and words if those were asked for.
  [[nodiscard]] Encoding assemble(std::span<const Encoding> texts, const EncodeOptions& options, Token language) const;
};

}  // namespace simak::text
