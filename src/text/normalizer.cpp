#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <list>

#include "base/fail.h"
#include "text/charsmap.h"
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

/// NFC, NFD, NFKC or NFKD. utf8proc gives the tables; the algorithm is here because it has to carry offsets.
class NormalForm {
 public:
  explicit NormalForm(std::string_view name) : compatible_(name[2] == 'K'), composed_(name.back() == 'C') {}

  void operator()(AlignedText& text) const {
    if (is_ascii(text.bytes)) return;
    Rewriter out(text);
    std::vector<Unit> run;
    run.reserve(32);
    for (std::size_t at = 0; at < text.bytes.size();) {
      const char32_t c = next_character(text.bytes, at);
      // Nothing moves or joins across the start of an ASCII character.
      if (c < 0x80) flush(run, out);
      decompose(static_cast<utf8proc_int32_t>(c), run);
    }
    flush(run, out);
    text = out.finish();
  }

 private:
  struct Unit {
    utf8proc_int32_t c;
    int combining_class;
    int replaces;  ///< How many characters of the old text.
  };

  void decompose(utf8proc_int32_t c, std::vector<Unit>& run) const {
    if (c < 0x80 || escapes_normal_forms(c)) {
      run.push_back({c, 0, 1});
      return;
    }
    std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the most.
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible_ ? UTF8PROC_COMPAT : 0));
    const auto count = utf8proc_decompose_char(c, parts.data(), parts.size(), options, nullptr);
    for (int i = 0; i < count; ++i) {
      run.push_back({parts.at(i), utf8proc_get_property(parts.at(i))->combining_class, i == 0 ? 1 : 0});
    }
  }

  static void order_marks(std::vector<Unit>& run) {
    for (auto first = run.begin(); first != run.end();) {
      const auto last = std::ranges::find(first + 1, run.end(), 0, &Unit::combining_class);
      if (!std::ranges::is_sorted(first, last, {}, &Unit::combining_class)) {
        std::list<Unit> marks(first, last);  // Its sort is stable.
        marks.sort([](const Unit& a, const Unit& b) { return a.combining_class < b.combining_class; });
        std::ranges::copy(marks, first);
      }
      first = last;
    }
  }

  static bool absorb(Unit& starter, const Unit& next) {
    std::array pair{starter.c, next.c};
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1 || escapes_normal_forms(pair[0])) return false;
    starter = {pair[0], 0, starter.replaces + next.replaces};
    return true;
  }

  static void compose(std::vector<Unit>& run) {
    Unit* starter = nullptr;
    Unit* kept = run.data();
    for (const Unit unit : run) {
      const bool reaches =
          starter != nullptr && (kept - 1 == starter || kept[-1].combining_class < unit.combining_class);
      if (reaches && absorb(*starter, unit)) continue;
      if (unit.combining_class == 0) starter = kept;
      *kept++ = unit;
    }
    run.resize(kept - run.data());
  }

  void flush(std::vector<Unit>& run, Rewriter& out) const {
    if (run.size() > 1) order_marks(run);
    if (run.size() > 1 && composed_) compose(run);
    for (const Unit& unit : run) {
      unit.replaces == 0 ? out.insert(unit.c) : out.replace(unit.c);
      for (int i = 1; i < unit.replaces; ++i) out.drop();
    }
    run.clear();
  }

  bool compatible_;
  bool composed_;
};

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
