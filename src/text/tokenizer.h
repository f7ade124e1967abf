#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simak/request.h"

namespace simak::text {

/// Bytes [begin, end) of a text.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

/// One entry for each token in every vector, except that `offsets` and `words` are empty unless they were asked for.
struct Encoding {
  std::vector<Token> ids;
  std::vector<Token> type_ids;
  std::vector<int> sequences;      ///< 0 or 1 for the text that it came from; -1 for what the tokenizer put in.
  std::vector<ByteRange> offsets;  ///< In that text.
  std::vector<int> words;          ///< The pre-token that it is part of; -1 for what the tokenizer put in.
  int truncated = 0;               ///< How many tokens `max_tokens` cut off.
};

struct EncodeOptions {
  bool add_special_tokens = true;
  bool offsets = false;
  bool target = false;  ///< The text is a decoder's, which some models split in another way.
  /// Cut to this many, special tokens included: from the end, and of a pair the longer text first.
  std::optional<int> max_tokens;
  /// Sorted parts of the (first) text that users wrote. A special token that overlaps one stays text.
  std::span<const ByteRange> plain;
  /// For a model that `has_languages`: the text's language. The default is that of tokenizer_config.json.
  std::optional<std::string> language;
};

struct Pipeline;

/// Immutable, so any thread may use it. Text that is not valid UTF-8 is a `bad_request` that names the byte.
class Tokenizer {
 public:
  /// `markup` is the source of the model's chat templates. An added token in it, such as <think>, is guarded as special
  /// tokens are: see `EncodeOptions::plain`.
  explicit Tokenizer(const std::filesystem::path& folder, std::string_view markup = {});
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  [[nodiscard]] Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;
  [[nodiscard]] Encoding encode_pair(std::string_view first, std::string_view second,
                                     const EncodeOptions& options = {}) const;
  /// Valid UTF-8. Ids that have no token give nothing.
  [[nodiscard]] std::string decode(std::span<const Token> ids, bool skip_special_tokens = true) const;
  /// What a token adds in the middle of a text, which may be part of a character.
  [[nodiscard]] std::string bytes_of(Token id, bool skip_special_tokens = true) const;

  [[nodiscard]] std::optional<Token> id_of(std::string_view token) const;
  /// Empty if there is none.
  [[nodiscard]] std::string_view token_of(Token id) const;
  /// The text of "bos_token", "eos_token", "mask_token" and so on.
  [[nodiscard]] std::optional<std::string> special_token(std::string_view role) const;
  /// `model_max_length`, unless it is absent or stands for "no limit".
  [[nodiscard]] std::optional<int> max_length() const;

  /// Whether texts are marked with their language, as for mBART, M2M100 and NLLB.
  [[nodiscard]] bool has_languages() const;
  /// The token that stands for a language. An unknown one is a `bad_request` that lists some of the model's codes.
  [[nodiscard]] Token language_id(std::string_view language) const;

 private:
  friend class Detokenizer;
  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace simak::text
