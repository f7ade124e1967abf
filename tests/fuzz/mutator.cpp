#include "mutator.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>
#include <utility>
#include <vector>

#include "target.h"

namespace simak::fuzz {
namespace {

// clang-format off
constexpr auto kEdges = std::to_array<std::string_view>({
    "0", "1", "-1", "2", "3", "31", "33", "64", "257", "1000", "65536", "1000000", "16777216", "2147483647",
    "-2147483648", "4294967296", "9223372036854775807", "18446744073709551615", "0.5", "-0.0", "1e-45", "1e-320",
    "3e38", "1e308", "-1e308", "NaN", "Infinity", "true", "false", "null", "[]", "{}", "[[]]", "[null]", "[-1]",
    "[0,0]", R"("")", R"([""])", R"(" ")", R"("a")", R"("\u0000")", R"("\ud83d")", R"("é🦔")", R"("..")"});
// clang-format on

/// A JSON value at [begin, end). Its key, if it has one, starts at `member`.
struct Place {
  std::size_t member;
  std::size_t begin;
  std::size_t end;

  [[nodiscard]] std::string_view key(std::string_view text) const { return text.substr(member, begin - member); }
  [[nodiscard]] std::string_view value(std::string_view text) const { return text.substr(begin, end - begin); }
  [[nodiscard]] std::string_view whole(std::string_view text) const { return text.substr(member, end - member); }
};

std::size_t end_of_scalar(std::string_view text, std::size_t at) {
  if (text[at] != '"') return std::min(text.find_first_of(",:]} \n", at), text.size());
  for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// It takes broken JSON too.
std::vector<Place> places_in(std::string_view text) {
  std::vector<Place> places;
  std::vector<Place> open;
  std::size_t key = std::string_view::npos;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t begin = at++;
    const char c = text[begin];
    if (c == ',' || c == ':' || c == ' ' || c == '\n') continue;
    const std::size_t member = std::min(std::exchange(key, std::string_view::npos), begin);
    if (c == '[' || c == '{') {
      open.push_back({member, begin});
    } else if (c != ']' && c != '}') {
      at = end_of_scalar(text, begin);
      text.substr(at).starts_with(':') ? void(key = begin) : places.push_back({member, begin, at});
    } else if (!open.empty()) {
      places.push_back({open.back().member, open.back().begin, at});
      open.pop_back();
    }
  }
  return places;
}

class Mutator {
 public:
  Mutator(std::uint32_t seed, const ByteMutator& bytes) : random_(seed), bytes_(bytes) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  void change(std::string& text, std::string_view donor) {
    const bool is_json = text.starts_with("{\"") || text.starts_with("{\n") || text.starts_with('[') || text == "{}";
    const std::vector<Place> places = is_json ? places_in(text) : std::vector<Place>{};
    if (!places.empty() && below(16) != 0) return change_value(text, pick(places), donor);
    if (donor.empty() || below(4) != 0) return bytes_(text);
    const std::string piece(donor.substr(below(donor.size()), 1 + below(80)));
    text.replace(below(text.size() + 1), below(2) * below(40), piece);
  }

 private:
  /// Members that have keys are preferred, and so are those near an end, where settings are and vocabularies are not.
  Place pick(const std::vector<Place>& places) {
    const std::size_t reach = below(2) == 0 ? places.size() : std::min<std::size_t>(places.size(), 60);
    const Place& first = below(2) == 0 ? places[below(reach)] : places[places.size() - 1 - below(reach)];
    return first.member < first.begin ? first : places[below(places.size())];
  }

  void change_value(std::string& text, const Place& place, std::string_view donor) {
    std::string value(place.value(text));
    std::vector<Place> gifts = places_in(donor);
    const std::size_t kind = below(gifts.empty() ? 5 : 9);
    if (kind == 0) {
      const bool is_first = text.substr(place.end).starts_with(',');
      const std::size_t begin = is_first ? place.member : std::min(text.rfind(',', place.member), place.member);
      return void(text.erase(begin, place.end + (is_first ? 1 : 0) - begin));
    }
    if (kind >= 7) {
      std::erase_if(gifts, [&](const Place& gift) { return gift.key(donor).empty() != place.key(text).empty(); });
      if (!gifts.empty()) text.insert(place.end, "," + std::string(pick(gifts).whole(donor)));
      return;
    }
    if (kind == 6) std::erase_if(gifts, [&](const Place& gift) { return gift.key(donor) != place.key(text); });
    if (kind >= 5 && !gifts.empty()) {
      value = pick(gifts).value(donor);
    } else if (kind < 3 || !nudge(value)) {
      value = kEdges[below(kEdges.size())];
    }
    text.replace(place.begin, place.end - place.begin, value);
  }

  /// A small change to a string or a whole number.
  bool nudge(std::string& value) {
    if (value.starts_with('"') && value.size() >= 2) {
      std::string inside = value.substr(1, value.size() - 2);
      bytes_(inside);
      std::erase_if(inside, [](unsigned char c) { return c < ' '; });
      value = '"' + inside + '"';
      return true;
    }
    int number = 0;
    if (std::from_chars(value.data(), value.data() + value.size(), number).ec != std::errc{}) return false;
    const std::array<std::int64_t, 4> near{number + 1L, number - 1L, number * 2L, number / 2L};
    value = std::to_string(near[below(near.size())]);
    return true;
  }

  std::mt19937 random_;
  const ByteMutator& bytes_;
};

}  // namespace

std::string mutated(std::string_view input, std::string_view donor, std::uint32_t seed, const ByteMutator& bytes) {
  Mutator mutator(seed, bytes);
  Parts parts = split(input);
  // A part whose name starts with @ chooses one of the prepared folders, and stays as it is.
  const auto fixed = std::ranges::count_if(parts, [](const auto& one) { return one.first.starts_with('@'); });
  if (std::ssize(parts) == fixed) return std::string(donor);
  for (std::size_t skip = mutator.below(parts.size() - fixed); auto& [name, text] : parts) {
    if (!name.starts_with('@') && skip-- == 0) mutator.change(text, part(split(donor), name));
  }
  std::string output;
  for (const auto& [name, text] : parts) output.append(kPartMark).append(name).append("\n").append(text);
  return output;
}

}  // namespace simak::fuzz
