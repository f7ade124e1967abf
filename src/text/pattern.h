#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/config.h"
#include "text/tokenizer.h"

struct pcre2_real_code_8;

namespace simak::text {

/// A string or a regular expression to look for in valid UTF-8.
class Pattern {
 public:
  static Pattern literal(std::string text);
  /// In Oniguruma's syntax. `origin` names it in errors.
  static Pattern regex(std::string_view expression, std::string_view origin = "a tokenizer");
  /// tokenizer.json's `{"String": ...}` or `{"Regex": ...}`.
  static Pattern read(const Config& pattern);

  /// The first match from `from` on that is not empty.
  [[nodiscard]] std::optional<ByteRange> find(std::string_view text, std::size_t from) const;

 private:
  std::string literal_;
  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace simak::text
