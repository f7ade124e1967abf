#include "text/pattern.h"

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/fail.h"

namespace simak::text {
namespace {

/// Backtracking steps allowed in one search: enough for any linear pattern, and an end to an exponential one.
constexpr std::uint64_t kBaseSteps = 10'000'000;
constexpr std::uint64_t kStepsPerByte = 16;
/// For a pattern that is interpreted, as it may ask to be. PCRE2's own limit is 20 GB.
constexpr std::uint32_t kMaxHeapKilobytes = 64 << 10;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Matcher {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};

  Matcher() { pcre2_set_heap_limit(context.get(), kMaxHeapKilobytes); }
};

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  return {message.begin(), message.begin() + std::max(0, pcre2_get_error_message(error, message.data(), 256))};
}

/// PCRE2's \s takes in U+180E, and Oniguruma's does not.
std::string to_pcre2(std::string_view expression) {
  std::string out;
  for (std::size_t i = 0; i < expression.size();) {
    const std::string_view item = expression.substr(i, expression[i] == '\\' ? 2 : 1);
    if (item == R"(\s)") {
      out += R"(\p{White_Space})";
    } else {
      out += item == R"(\S)" ? R"(\P{White_Space})" : item;
    }
    i += item.size();
  }
  return out;
}

}  // namespace

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view expression, std::string_view origin) {
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  const std::string source = to_pcre2(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(units(source), source.size(), kOptions, &error, &offset, nullptr);
  if (code == nullptr) fail(ErrorCode::bad_checkpoint, "{} is not a valid pattern: {}", origin, message_of(error));
  // Where the system forbids executable memory this fails, and matching interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  Pattern pattern;
  pattern.code_ = Owned<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

Pattern Pattern::read(const Config& pattern) {
  return pattern["Regex"] ? regex(pattern["Regex"].text(), pattern.where()) : literal(pattern["String"].text());
}

std::optional<ByteRange> Pattern::find(std::string_view text, std::size_t from) const {
  if (from >= text.size()) return {};
  if (!code_) {
    const std::size_t at = text.find(literal_, from);
    if (at == std::string_view::npos || literal_.empty()) return {};
    return ByteRange{at, at + literal_.size()};
  }
  thread_local const Matcher kMatcher;
  pcre2_set_match_limit(kMatcher.context.get(),
                        std::min<std::uint64_t>(kBaseSteps + kStepsPerByte * text.size(), UINT32_MAX));
  const int result = pcre2_match(code_.get(), units(text), text.size(), from, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                                 kMatcher.data.get(), kMatcher.context.get());
  if (result == PCRE2_ERROR_NOMATCH) return {};
  if (result < 0)
    fail(ErrorCode::unsupported, "the tokenizer's pattern cannot split this text: {}", message_of(result));
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(kMatcher.data.get());
  return ByteRange{match[0], match[1]};
}

}  // namespace simak::text
