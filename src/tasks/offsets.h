#pragma once

#include <string_view>
#include <utility>

#include "simak/result.h"
#include "text/tokenizer.h"

namespace simak::tasks {

/// Turns byte offsets into code points. It goes on from the last answer, so a text's tokens take linear time.
class CodePointCounter {
 public:
  explicit CodePointCounter(std::string_view text) : text_(text) {}

  std::pair<std::size_t, std::size_t> of(text::ByteRange bytes) {
    const std::size_t begin = before(bytes.begin);
    return {begin, before(bytes.end)};
  }

  Span span(text::ByteRange bytes) {
    const auto [start, end] = of(bytes);
    return {std::string(text_.substr(bytes.begin, bytes.end - bytes.begin)), start, end};
  }

 private:
  std::size_t before(std::size_t byte) {
    if (byte == 0) return 0;  // As inserted tokens have, wherever they are.
    for (; byte_ < byte; ++byte_) count_ += starts_character(byte_);
    for (; byte_ > byte; --byte_) count_ -= starts_character(byte_ - 1);
    return count_;
  }
  [[nodiscard]] std::size_t starts_character(std::size_t byte) const { return (text_[byte] & 0xC0) == 0x80 ? 0 : 1; }

  std::string_view text_;
  std::size_t byte_ = 0;
  std::size_t count_ = 0;
};

}  // namespace simak::tasks
