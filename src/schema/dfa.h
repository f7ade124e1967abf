#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace simak::schema {

using ByteSet = std::bitset<256>;
constexpr int kUnbounded = 1 << 30;

/// Bounds the time and memory that one schema takes to compile. A step is about a byte or ten nanoseconds.
class Budget {
 public:
  static constexpr std::size_t kSteps = 32'000'000;
  /// Throws `unsupported` once it is used up.
  void spend(std::size_t steps);

 private:
  std::size_t spent_ = 0;
};

/// A regular language of JSON text: whole scalars, or what stands between a string's quotes, escapes included.
struct Dfa {
  static constexpr int kDead = 0;
  static constexpr int kStart = 1;

  struct State {
    std::array<std::uint16_t, 256> next{};
    bool accepts = false;
    bool open = false;  ///< It accepts, and every character that needs no escape leads back here.
    // `trimmed` sets these two.
    bool between_characters = false;
    int characters_needed = kUnbounded;
  };
  std::vector<State> states{1};

  [[nodiscard]] bool accepts(std::string_view text) const;
};
static_assert(Budget::kSteps / sizeof(Dfa::State) < UINT16_MAX);

/// Numbers the keys that can be reached from `start`. `describe(key, state, id_of)` fills in each one's state.
template <class Key, class Describe>
Dfa explore(const Key& start, Budget& budget, Describe describe) {
  std::map<Key, int> ids;
  std::vector<const Key*> keys;
  const auto id_of = [&](const Key& key) {
    const auto [entry, added] = ids.try_emplace(key, keys.size() + Dfa::kStart);
    if (added) {
      budget.spend(sizeof(Dfa::State));
      keys.push_back(&entry->first);
    }
    return entry->second;
  };
  id_of(start);
  Dfa dfa;
  while (dfa.states.size() <= keys.size()) {
    const Key& key = *keys[dfa.states.size() - Dfa::kStart];
    describe(key, dfa.states.emplace_back(), id_of);
  }
  return dfa;
}

Dfa one_of(std::span<const std::string> texts, Budget& budget);
Dfa both(const Dfa& a, const Dfa& b, Budget& budget);
Dfa without(const Dfa& a, const Dfa& b, Budget& budget);
/// Keeps only the steps that are in `alphabet` and can still lead to acceptance.
Dfa trimmed(Dfa dfa, const ByteSet& alphabet);

}  // namespace simak::schema
