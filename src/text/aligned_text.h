#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/limits.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace simak::text {

inline std::string_view part_of(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

/// Valid UTF-8 on its way through a tokenizer. If it is `tracked`, each byte knows the character of the input that it
/// came from.
struct AlignedText {
  struct Origin {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
  };

  std::string bytes;
  std::vector<Origin> origins;
  bool tracked = false;
  std::size_t most = SIZE_MAX;  ///< What it may grow to.

  static AlignedText of(std::string_view input, ByteRange range, bool tracked) {
    AlignedText text{std::string(part_of(input, range)), {}, tracked, most_grown(range.end - range.begin)};
    if (!tracked) return text;
    text.origins.resize(text.bytes.size());
    Origin origin;
    for (auto at = static_cast<std::uint32_t>(range.begin); at < range.end; ++at) {
      if (!is_continuation(input[at])) origin = {at, static_cast<std::uint32_t>(at + character_size(input[at]))};
      text.origins[at - range.begin] = origin;
    }
    return text;
  }

  /// An empty text with room for a rewriting of this one.
  [[nodiscard]] AlignedText successor() const {
    AlignedText text{.tracked = tracked, .most = most};
    text.bytes.reserve(bytes.size() + bytes.size() / 2);
    if (tracked) text.origins.reserve(text.bytes.capacity());
    return text;
  }

  /// Appends `text`, all of which comes from byte `at` of `source`.
  void append(std::string_view text, const AlignedText& source, std::size_t at) {
    check_growth(bytes.size() + text.size(), most);
    for (const char byte : text) {
      bytes.push_back(byte);
      if (tracked) origins.push_back(source.origins[at]);
    }
  }

  void append(const AlignedText& source, ByteRange range) {
    bytes += part_of(source.bytes, range);
    if (tracked) origins.insert(origins.end(), source.origins.data() + range.begin, source.origins.data() + range.end);
  }

  /// Where a part that is not empty lies in the input.
  [[nodiscard]] ByteRange origin_of(ByteRange range) const {
    return {origins[range.begin].begin, origins[range.end - 1].end};
  }
};

/// Writes a text anew. Each new character either takes the place of the next old one or is inserted after it, which
/// is how the `tokenizers` library carries offsets through a normalizer.
class Rewriter {
 public:
  explicit Rewriter(const AlignedText& old) : old_(old), new_(old.successor()) {}

  void replace(char32_t c) {
    append(c, std::min(next_, old_.bytes.size() - 1));
    drop();
  }
  void insert(char32_t c) {
    check_growth(new_.bytes.size(), new_.most);
    append(c, std::max<std::size_t>(next_, 1) - 1);
  }
  /// Passes over the next old character.
  void drop() {
    if (old_.tracked && next_ < old_.bytes.size()) next_ += character_size(old_.bytes[next_]);
  }
  /// Takes back the last new character.
  char32_t take_back() {
    std::size_t size = new_.bytes.size();
    const char32_t c = previous_character(new_.bytes, size);
    new_.bytes.resize(size);
    if (new_.tracked) new_.origins.resize(size);
    return c;
  }
  [[nodiscard]] bool empty() const { return new_.bytes.empty(); }
  AlignedText finish() { return std::move(new_); }

 private:
  void append(char32_t c, std::size_t at) {
    if (c >= 0x80) {
      new_.append(to_utf8(c), old_, at);
      return;
    }
    new_.bytes.push_back(static_cast<char>(c));
    if (new_.tracked) new_.origins.push_back(old_.origins[at]);
  }

  const AlignedText& old_;
  AlignedText new_;
  std::size_t next_ = 0;
};

}  // namespace simak::text
