// utf8proc gives the tables; the algorithm is here because it has to carry offsets.

#include "text/normal_form.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <list>

namespace simak::text {
namespace {

struct Unit {
  utf8proc_int32_t c;
  int combining_class;
  int replaces;  ///< How many characters of the old text.
};

void decompose(utf8proc_int32_t c, bool compatible, std::vector<Unit>& run) {
  if (c < 0x80 || escapes_normal_forms(c)) {
    run.push_back({c, 0, 1});
    return;
  }
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the most.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(c, parts.data(), parts.size(), options, nullptr);
  for (int i = 0; i < count; ++i) {
    run.push_back({parts.at(i), utf8proc_get_property(parts.at(i))->combining_class, i == 0 ? 1 : 0});
  }
}

void order_marks(std::vector<Unit>& run) {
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

bool absorb(Unit& starter, const Unit& next) {
  std::array pair{starter.c, next.c};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1 || escapes_normal_forms(pair[0])) return false;
  starter = {pair[0], 0, starter.replaces + next.replaces};
  return true;
}

void compose(std::vector<Unit>& run) {
  Unit* starter = nullptr;
  Unit* kept = run.data();
  for (const Unit unit : run) {
    const bool reaches = starter != nullptr && (kept - 1 == starter || kept[-1].combining_class < unit.combining_class);
    if (reaches && absorb(*starter, unit)) continue;
    if (unit.combining_class == 0) starter = kept;
    *kept++ = unit;
  }
  run.resize(kept - run.data());
}

void flush(std::vector<Unit>& run, bool composed, Rewriter& out) {
  if (run.size() > 1) order_marks(run);
  if (run.size() > 1 && composed) compose(run);
  for (const Unit& unit : run) {
    unit.replaces == 0 ? out.insert(unit.c) : out.replace(unit.c);
    for (int i = 1; i < unit.replaces; ++i) out.drop();
  }
  run.clear();
}

}  // namespace

void NormalForm::operator()(AlignedText& text) const {
  if (is_ascii(text.bytes)) return;
  Rewriter out(text);
  std::vector<Unit> run;
  run.reserve(32);
  for (std::size_t at = 0; at < text.bytes.size();) {
    const char32_t c = next_character(text.bytes, at);
    // Nothing moves or joins across the start of an ASCII character.
    if (c < 0x80) flush(run, composed_, out);
    decompose(static_cast<utf8proc_int32_t>(c), compatible_, run);
  }
  flush(run, composed_, out);
  text = out.finish();
}

}  // namespace simak::text
