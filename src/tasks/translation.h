#pragma once

#include <optional>
#include <string>

#include "tasks/loaded.h"

namespace simak::tasks {

/// How a request's languages reach the model. mBART's decoder starts from the target language's token. mBART-50,
/// M2M100 and NLLB are made to write it first. Marian reads it at the start of the source.
class Translation {
 public:
  /// Fails for a language that the model lacks. `languages` must outlive this.
  Translation(const Loaded& model, const LanguagePair& languages);

  /// The tokens of a source, marked with the languages. `options` and `truncate` are as for `encode`.
  [[nodiscard]] text::Encoding encode_source(const Input& source, text::EncodeOptions options, bool truncate) const;
  /// The target language's code: the request's or else the model's own. Fails if one is needed and neither has one.
  [[nodiscard]] std::optional<std::string> target() const;

  /// The token that the decoder starts from, and the one that it must write next, if any.
  [[nodiscard]] Token start() const;
  [[nodiscard]] std::optional<Token> forced() const;

 private:
  [[nodiscard]] bool starts_with_language() const;
  [[nodiscard]] std::string tagged(const std::string& source) const;

  const Loaded& model_;
  const LanguagePair& languages_;
};

}  // namespace simak::tasks
