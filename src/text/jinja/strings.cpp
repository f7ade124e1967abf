#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"

namespace simak::text::jinja {
namespace {

constexpr std::size_t kAbsent = std::string_view::npos;

/// Python's white space has four separators more than Unicode's.
bool is_space(std::int32_t code) { return is_whitespace(code) || (code >= 0x1C && code <= 0x1F); }

Character character_before(std::string_view text, std::size_t byte) {
  std::size_t start = byte;
  const char32_t code = previous_character(text, start);
  return {static_cast<std::int32_t>(code), byte - start};
}

bool is_line_break(std::int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_cased(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

std::string to_lower(std::int32_t code, bool ends_word) {
  if (code == U'Σ' && ends_word) return "ς";
  if (code == U'İ') return "i\u0307";
  return to_utf8(utf8proc_tolower(code));
}

/// A letter such as ß becomes several, and these are the ones that case folding gives.
std::string to_upper(std::int32_t code, bool title) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    return to_utf8(title ? utf8proc_totitle(code) : utf8proc_toupper(code));
  }
  std::string letters;
  for (int i = 0; i < count; ++i) letters += to_utf8(title && i > 0 ? folded[i] : utf8proc_toupper(folded[i]));
  return letters;
}

/// The bytes [begin, end) of the first or last separator; `begin` is `kAbsent` if there is none.
std::pair<std::size_t, std::size_t> find_separator(Heap& heap, std::string_view text, const Value& separator,
                                                   Side from) {
  if (!separator.is<None>()) {
    const std::string_view part = separator.text().bytes;
    if (part.empty()) fail(ErrorCode::bad_request, "the separator is empty");
    const std::size_t at = from == Side::left ? find(heap, text, part) : find_last(heap, text, part);
    return {at, at + part.size()};
  }
  for (std::size_t done = 0; done < text.size();) {
    const Character c = from == Side::left ? character_at(text, done) : character_before(text, text.size() - done);
    const std::size_t at = from == Side::left ? done : text.size() - done - c.size;
    if (is_space(c.code)) return {at, at + c.size};
    done += c.size;
  }
  return {kAbsent, kAbsent};
}

}  // namespace

std::size_t skip_space(std::string_view text, std::size_t byte) {
  while (byte < text.size()) {
    const Character c = character_at(text, byte);
    if (!is_space(c.code)) break;
    byte += c.size;
  }
  return byte;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    const Character c = character_before(text, text.size());
    if (!is_space(c.code)) break;
    text.remove_suffix(c.size);
  }
  return text;
}

std::int64_t count_characters(Heap& heap, std::string_view text) {
  heap.scan(text.size());
  return std::ranges::count_if(text, [](char byte) { return !is_continuation(byte); });
}

std::size_t offset_of(Heap& heap, std::string_view text, std::int64_t index) {
  std::size_t byte = index < 0 ? text.size() : 0;
  const std::size_t start = byte;
  for (; index > 0 && byte < text.size(); --index) byte += character_at(text, byte).size;
  for (; index < 0 && byte > 0; ++index) byte -= character_before(text, byte).size;
  heap.scan(std::max(start, byte) - std::min(start, byte));
  return byte;
}

std::size_t find(Heap& heap, std::string_view text, std::string_view part, std::size_t from) {
  if (part.empty()) return from;
  if (from + part.size() > text.size()) return kAbsent;
  // Unlike string_view::find, memmem is linear on repetitive text.
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const std::size_t at = found != nullptr ? static_cast<const char*>(found) - text.data() : kAbsent;
  heap.scan(std::min(at, text.size()) - from + part.size());
  return at;
}

std::size_t find_last(Heap& heap, std::string_view text, std::string_view part) {
  for (std::size_t end = text.size() + 1; end-- > part.size();) {
    heap.scan(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kAbsent;
}

Text strip(Heap& heap, Text text, const Value& characters, Side side) {
  const auto stripped = [&](const Character& c, std::size_t at) {
    heap.work();
    if (characters.is<None>()) return is_space(c.code);
    return find(heap, characters.text().bytes, text.bytes.substr(at, c.size)) != kAbsent;
  };
  while (side != Side::right && text.size() != 0) {
    const Character c = character_at(text.bytes, 0);
    if (!stripped(c, 0)) break;
    text = text.slice(c.size);
  }
  while (side != Side::left && text.size() != 0) {
    const Character c = character_before(text.bytes, text.size());
    if (!stripped(c, text.size() - c.size)) break;
    text = text.slice(0, text.size() - c.size);
  }
  return text;
}

List split(Heap& heap, Text text, const Value& separator, std::int64_t limit, Side from) {
  heap.scan(text.size());
  List parts = heap.list();
  while (true) {
    if (separator.is<None>()) text = strip(heap, text, None{}, from);
    const auto [begin, end] = find_separator(heap, text.bytes, separator, from);
    if (begin == kAbsent || parts.size == limit) break;
    heap.push(parts, from == Side::left ? text.slice(0, begin) : text.slice(end));
    text = from == Side::left ? text.slice(end) : text.slice(0, begin);
  }
  if (!separator.is<None>() || text.size() != 0) heap.push(parts, text);
  if (from == Side::right) std::ranges::reverse(*parts.items);
  return parts;
}

List split_lines(Heap& heap, const Text& text) {
  heap.scan(text.size());
  List lines = heap.list();
  std::size_t begin = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Character c = character_at(text.bytes, at);
    const std::size_t next = at + (text.bytes.substr(at).starts_with("\r\n") ? 2 : c.size);
    if (is_line_break(c.code)) {
      heap.push(lines, text.slice(begin, at));
      begin = next;
    }
    at = next;
  }
  if (begin < text.size()) heap.push(lines, text.slice(begin));
  return lines;
}

Text replace(Heap& heap, const Text& text, std::string_view old, const Text& with, std::int64_t limit) {
  Writer out(heap);
  std::size_t done = 0;
  for (std::size_t from = 0; limit != 0 && from <= text.size(); limit -= static_cast<int>(limit > 0)) {
    const std::size_t at = find(heap, text.bytes, old, from);
    if (at == kAbsent) break;
    out.write(text.slice(done, at));
    out.write(with);
    from = done = at + old.size();
    // The empty string is found between all characters.
    if (old.empty()) from += at < text.size() ? character_at(text.bytes, at).size : 1;
  }
  if (done == 0 && !old.empty()) return text;
  out.write(text.slice(done));
  return out.finish();
}

Text escape_html(Heap& heap, const Text& text) {
  static constexpr std::string_view kEscaped = "&<>'\"";
  static constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  if (text.markup) return text;
  Writer out(heap);
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t entity = kEscaped.find(text.bytes[at]);
    out.write(entity != kAbsent ? kEntities[entity] : text.bytes.substr(at, 1), text.origin_at(at));
  }
  Text escaped = out.finish();
  escaped.markup = true;
  return escaped;
}

Text change_case(Heap& heap, const Text& text, Case to) {
  Writer out(heap);
  std::int32_t previous = ' ';
  for (std::size_t at = 0; at < text.size();) {
    const Character c = character_at(text.bytes, at);
    const std::size_t next = at + c.size;
    const bool after_break = is_space(previous) || std::u32string_view(U"-({[<").contains(previous);
    const bool title = (to == Case::capitalized && at == 0) || (to == Case::title && !is_cased(previous));
    if (title || to == Case::upper || (to == Case::title_words && after_break)) {
      out.write(to_upper(c.code, title), text.origin_at(at));
    } else {
      const bool last = next == text.size() || !is_cased(character_at(text.bytes, next).code);
      out.write(to_lower(c.code, last && is_cased(previous)), text.origin_at(at));
    }
    previous = c.code;
    at = next;
  }
  Text changed = out.finish();
  changed.markup = text.markup;
  return changed;
}

}  // namespace simak::text::jinja
