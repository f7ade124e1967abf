#include "schema/scalars.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <utility>

#include "schema/pattern.h"

namespace simak::schema {
namespace {

constexpr int kWholeDigits = 19;
constexpr int kFractionDigits = 20;
/// Validators test multiples in doubles, which hold this many digits.
constexpr int kExactDigits = 15;

/// The nearest value on the side of `bound` that `direction` (1 or -1) points to, in decimals. Reading a text rounds
/// monotonically, so one on the right side of these digits is on the right side of the bound.
std::string nearest_inside(NumberRange::Bound bound, int direction, bool whole) {
  const long double value = std::clamp(bound.value * direction, -1e20L, 1e20L);
  if (whole) return fmt::format("{:.0f}", (bound.exclusive ? std::floor(value) + 1 : std::ceil(value)) * direction + 0);
  double nearest = value;
  if (nearest < value || (nearest == value && bound.exclusive)) nearest = std::nextafter(nearest, DBL_MAX);
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), nearest * direction + 0, std::chars_format::fixed).ptr};
}

/// Of the well-formed decimals, those at or beyond `limit` in `direction`.
Dfa beyond(std::string_view limit, int direction, Budget& budget) {
  const bool negative_limit = limit.starts_with('-');
  if (negative_limit) limit.remove_prefix(1);
  const int point = std::min(limit.find('.'), limit.size());
  struct Read {
    bool negative = false;
    bool in_fraction = false;
    int position = 0;  // In `limit`.
    int order = 0;     // Of the magnitudes, by the digits so far.
    auto operator<=>(const Read&) const = default;
  };
  const auto whole_order = [&](Read at) { return at.position == point ? at.order : at.position < point ? -1 : 1; };
  return explore(Read{}, budget, [&](Read at, Dfa::State& state, auto id_of) {
    int order = at.in_fraction ? at.order : whole_order(at);
    if (order == 0 && std::cmp_less(at.position, limit.size())) order = -1;
    if (at.negative != negative_limit) order = 1;
    state.accepts = (at.negative ? -order : order) * direction >= 0;
    state.next['-'] = id_of(Read{true});
    if (!at.in_fraction) state.next['.'] = id_of(Read{at.negative, true, point + 1, whole_order(at)});
    const char wanted = std::cmp_less(at.position, limit.size()) ? limit[at.position] : '0';
    for (char digit = '0'; digit <= '9'; ++digit) {
      Read to = at;
      to.position = std::min(at.position + 1, point + 1 + kFractionDigits);
      if (at.order == 0) to.order = std::clamp(digit - wanted, -1, 1);
      state.next[digit] = id_of(to);
    }
  });
}

Dfa multiples_of(int divisor, Budget& budget) {
  return explore(0, budget, [&](int remainder, Dfa::State& state, auto id_of) {
    state.accepts = remainder == 0;
    state.next['-'] = id_of(0);
    for (int digit = 0; digit < 10; ++digit) state.next['0' + digit] = id_of((remainder * 10 + digit) % divisor);
  });
}

}  // namespace

bool NumberRange::contains(long double value) const {
  return (!whole || value == std::floor(value)) &&
         std::ranges::all_of(lower, [&](Bound b) { return b.exclusive ? value > b.value : value >= b.value; }) &&
         std::ranges::all_of(upper, [&](Bound b) { return b.exclusive ? value < b.value : value <= b.value; }) &&
         std::ranges::all_of(divisors, [&](int divisor) { return std::fmod(value, divisor) == 0; });
}

Dfa numbers_in(const NumberRange& range, Budget& budget) {
  const bool whole = range.whole || !range.divisors.empty();
  const int digits = range.divisors.empty() ? kWholeDigits : kExactDigits;
  std::string syntax = fmt::format(R"(^(0|-?[1-9]\d{{0,{}}}))", digits - 1);
  if (!whole) {
    syntax = fmt::format(R"(^-?(0|[1-9]\d{{0,{}}})(\.\d{{1,{}}})?)", digits - 1, kFractionDigits);
    if (range.lower.empty() && range.upper.empty()) syntax += R"(([eE][+-]?\d\d?)?)";
  }
  Dfa dfa = matching(syntax + '$', budget);
  for (const auto& bound : range.lower) dfa = both(dfa, beyond(nearest_inside(bound, 1, whole), 1, budget), budget);
  for (const auto& bound : range.upper) dfa = both(dfa, beyond(nearest_inside(bound, -1, whole), -1, budget), budget);
  for (const int divisor : range.divisors) dfa = both(dfa, multiples_of(divisor, budget), budget);
  return dfa;
}

std::optional<StringFormat> string_format(std::string_view name) {
  const auto whole = [](const std::string& pattern, int max_length = kUnbounded) {
    return StringFormat{"^(" + pattern + ")$", max_length};
  };
  const std::string date = R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
                           R"((0[13578]|1[02])-31)|)"
                           R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string subdomain = R"(([a-z\d]+(-[a-z\d]+)*\.))";
  if (name == "date") return whole(date);
  if (name == "time") return whole(time);
  if (name == "date-time") return whole(date + 'T' + time);
  if (name == "duration") {
    return whole(fmt::format("P({0}W|({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1})", R"(\d{1,5})",
                             fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", R"(\d{1,5})")));
  }
  if (name == "ipv4") return whole(fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"));
  // At this length no part of an address can pass its own limit.
  if (name == "email") return whole(R"([\w+-]+(\.[\w+-]+)*@)" + subdomain + "+[a-z]{2,}", 64);
  if (name == "uri") {
    return whole(fmt::format(R"(https?://{0}*[a-z]+(:[1-9]\d{{0,3}})?([/?]{1}*)?(#{1}*)?)", subdomain,
                             R"(([\w.~!$&'()*+,;=:@/?-]|%[\da-fA-F]{2}))"));
  }
  const bool versioned = name.size() == 5 && name[4] >= '1' && name[4] <= '8';
  if (name.starts_with("uuid") && (name.size() == 4 || versioned)) {
    const std::string_view hex = R"([\da-fA-F])";
    return whole(fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", hex,
                             versioned ? name.substr(4) : hex, versioned ? "[89abAB]" : hex));
  }
  return std::nullopt;
}

}  // namespace simak::schema
