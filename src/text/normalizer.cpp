#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/fail.h"
#include "text/charsmap.h"
#include "text/normal_form.h"
#include "text/pattern.h"

namespace simak::text {
namespace {

template <class Rule>
void rewrite(AlignedText& text, Rule rule) {
  Rewriter out(text);
  for (std::size_t at = 0; at < text.bytes.size();) rule(next_character(text.bytes, at), out);
  text = out.finish();
}

void clean(AlignedText& text) {
  if (std::ranges::all_of(text.bytes, [](char byte) { return byte >= ' ' && byte <= '~'; })) return;
  rewrite(text, [](char32_t c, Rewriter& out) {
    if (c == 0xFFFD || (is_control(c) && c != '\t' && c != '\n' && c != '\r')) {
      out.drop();
    } else {
      out.replace(is_whitespace(c) ? ' ' : c);
    }
  });
}

void space_ideographs(AlignedText& text) {
  if (is_ascii(text.bytes)) return;
  rewrite(text, [](char32_t c, Rewriter& out) {
    out.replace(is_ideograph(c) ? ' ' : c);
    if (!is_ideograph(c)) return;
    out.insert(c);
    out.insert(' ');
  });
}

void drop_accents(AlignedText& text) {
  if (is_ascii(text.bytes)) return;
  rewrite(text, [](char32_t c, Rewriter& out) { is_accent(c) ? out.drop() : out.replace(c); });
}

void lowercase(AlignedText& text) {
  for (char& byte : text.bytes) byte = static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
  if (is_ascii(text.bytes)) return;
  rewrite(text, [](char32_t c, Rewriter& out) {
    out.replace(c < 0x80 ? c : utf8proc_tolower(static_cast<utf8proc_int32_t>(c)));
    if (c == U'İ') out.insert(U'\u0307');  // The one letter whose lower case is two characters.
  });
}

void replace(AlignedText& text, const Pattern& pattern, std::string_view content) {
  auto match = pattern.find(text.bytes, 0);
  if (!match) return;
  AlignedText out = text.successor();
  std::size_t at = 0;
  for (; match; match = pattern.find(text.bytes, at)) {
    out.append(text, {at, match->begin});
    out.append(content, text, match->end - 1);
    at = match->end;
  }
  out.append(text, {at, text.bytes.size()});
  text = std::move(out);
}

void prepend(AlignedText& text, std::string_view prefix) {
  AlignedText out = text.successor();
  out.append(prefix, text, 0);
  out.append(text, {0, text.bytes.size()});
  text = std::move(out);
}

void strip(AlignedText& text, bool left, bool right) {
  const std::size_t begin = left ? skip_whitespace(text.bytes, 0) : 0;
  const std::size_t end = right ? size_without_trailing_whitespace(text.bytes) : text.bytes.size();
  AlignedText out = text.successor();
  out.append(text, {begin, std::max(begin, end)});
  text = std::move(out);
}

std::string from_base64(const Config& field) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  unsigned count = 0;
  for (const char digit : field.text("")) {
    if (digit == '=') break;
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail(ErrorCode::bad_checkpoint, "{} is not base64", field.where());
    bits = bits << 6U | value;
    count += 6;
    if (count >= 8) bytes.push_back(static_cast<char>(bits >> (count -= 8)));
  }
  return bytes;
}

}  // namespace

void Normalizer::read(const Config& normalizer) {
  if (!normalizer) return;
  check_steps(steps.size(), normalizer);
  const std::string type = normalizer["type"].text();
  if (type == "Sequence") {
    for (const Config& step : normalizer["normalizers"].items()) read(step);
  } else if (type == "BertNormalizer") {
    const bool lower = normalizer["lowercase"].flag(true);
    if (normalizer["clean_text"].flag(true)) steps.emplace_back(clean);
    if (normalizer["handle_chinese_chars"].flag(true)) steps.emplace_back(space_ideographs);
    if (normalizer["strip_accents"].flag(lower)) steps.insert(steps.end(), {NormalForm("NFD"), drop_accents});
    if (lower) steps.emplace_back(lowercase);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back(NormalForm(type));
  } else if (type == "Lowercase") {
    steps.emplace_back(lowercase);
  } else if (type == "Replace") {
    steps.emplace_back([pattern = Pattern::read(normalizer["pattern"]), content = normalizer["content"].text()](
                           AlignedText& text) { replace(text, pattern, content); });
  } else if (type == "Prepend") {
    steps.emplace_back([prefix = normalizer["prepend"].text()](AlignedText& text) { prepend(text, prefix); });
  } else if (type == "Strip") {
    steps.emplace_back([left = normalizer["strip_left"].flag(),
                        right = normalizer["strip_right"].flag()](AlignedText& text) { strip(text, left, right); });
  } else if (type == "Precompiled") {
    const std::string bytes = from_base64(normalizer["precompiled_charsmap"]);
    if (bytes.empty()) return;
    steps.emplace_back([map = Charsmap(bytes, normalizer.where())](AlignedText& text) { map.apply_by_grapheme(text); });
  } else {
    fail(ErrorCode::unsupported, "{} is a {} normalizer, which simak does not support", normalizer.where(), type);
  }
}

}  // namespace simak::text
