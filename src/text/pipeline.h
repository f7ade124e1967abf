#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/added_tokens.h"
#include "text/decoder.h"
#include "text/normalizer.h"
#include "text/post_processor.h"
#include "text/pre_tokenizer.h"
#include "text/subword/model.h"

namespace simak::text {

/// From the text between added tokens to ids.
struct Segmenter {
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<SubwordModel> model;
};

struct Languages {
  std::map<std::string, Token, std::less<>> ids;  ///< By code. Empty for most models.
  std::string source;                             ///< The defaults.
  std::string target;
};

/// All that a tokenizer is made of, whichever files it was read from.
struct Pipeline {
  AddedTokens added;
  Segmenter source;
  std::optional<Segmenter> target;  ///< Where a decoder's text is split in another way.
  bool leading_tag = false;         ///< Marian: a text may start with one token such as >>deu<<.
  PostProcessor post_processor;
  Decoder decoder;
  Languages languages;
  std::map<std::string, std::string, std::less<>> roles;  ///< "eos_token" and so on.
  std::optional<int> max_length;

  [[nodiscard]] const Segmenter& segmenter(bool for_target) const { return for_target && target ? *target : source; }

  /// `kNoToken` if there is none.
  [[nodiscard]] Token id_of(std::string_view token) const {
    const Token id = added.vocabulary().find(token);
    return id != kNoToken ? id : source.model->vocabulary().find(token);
  }

  /// What the decoder is given for an id. Empty if it is passed over.
  [[nodiscard]] std::string_view token_to_decode(Token id, bool skip_special) const {
    if (skip_special && added.special().contains(id)) return {};
    const std::string_view token = added.spelling(id);
    return token.empty() ? segmenter(true).model->vocabulary()[id] : token;
  }
};

}  // namespace simak::text
