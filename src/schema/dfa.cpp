#include "schema/dfa.h"

#include <deque>

#include "base/fail.h"
#include "schema/pattern.h"

namespace simak::schema {
namespace {

Dfa product(const Dfa& a, const Dfa& b, bool subtract, Budget& budget) {
  using Pair = std::pair<int, int>;
  return explore(Pair{Dfa::kStart, Dfa::kStart}, budget, [&](Pair at, Dfa::State& state, auto id_of) {
    const Dfa::State& left = a.states[at.first];
    const Dfa::State& right = b.states[at.second];
    state.accepts = left.accepts && right.accepts != subtract;
    state.open = left.open && (subtract ? at.second == Dfa::kDead : right.open);
    for (int byte = 0; byte < 256; ++byte) {
      const Pair to{left.next[byte], right.next[byte]};
      if (to.first == Dfa::kDead || (to.second == Dfa::kDead && !subtract)) continue;
      const bool repeats = byte > 0 && to == Pair{left.next[byte - 1], right.next[byte - 1]};
      state.next[byte] = repeats ? state.next[byte - 1] : id_of(to);
    }
  });
}

}  // namespace

void Budget::spend(std::size_t steps) {
  spent_ += steps;
  if (spent_ > kSteps) {
    fail(ErrorCode::unsupported, "the schema is too complex: use smaller patterns, repeat counts, enums or unions");
  }
}

bool Dfa::accepts(std::string_view text) const {
  int at = kStart;
  for (const unsigned char byte : text) at = states[at].next[byte];
  return states[at].accepts;
}

Dfa one_of(std::span<const std::string> texts, Budget& budget) {
  Dfa dfa;
  dfa.states.emplace_back();
  for (const std::string& text : texts) {
    int at = Dfa::kStart;
    for (const unsigned char byte : text) {
      if (dfa.states[at].next[byte] == Dfa::kDead) {
        budget.spend(sizeof(Dfa::State));
        dfa.states[at].next[byte] = dfa.states.size();
        dfa.states.emplace_back();
      }
      at = dfa.states[at].next[byte];
    }
    dfa.states[at].accepts = true;
  }
  return dfa;
}

Dfa both(const Dfa& a, const Dfa& b, Budget& budget) { return product(a, b, false, budget); }

Dfa without(const Dfa& a, const Dfa& b, Budget& budget) { return product(a, b, true, budget); }

Dfa trimmed(Dfa dfa, const ByteSet& alphabet) {
  // Forwards, beside the language of all strings, which accepts exactly between characters.
  const Dfa& any = any_text();
  std::vector<std::vector<int>> sources(dfa.states.size());
  std::deque<int> settled;
  for (std::vector<std::pair<int, int>> pending{{Dfa::kStart, Dfa::kStart}}; !pending.empty();) {
    const auto [at, beside] = pending.back();
    pending.pop_back();
    Dfa::State& state = dfa.states[at];
    state.between_characters = any.states[beside].accepts;
    if (state.accepts) {
      state.characters_needed = 0;
      settled.push_back(at);
    }
    for (int byte = 0; byte < 256; ++byte) {
      if (!alphabet[byte]) state.next[byte] = Dfa::kDead;
      const int to = state.next[byte];
      if (to == Dfa::kDead) continue;
      if (sources[to].empty() && to != Dfa::kStart) pending.emplace_back(to, any.states[beside].next[byte]);
      if (sources[to].empty() || sources[to].back() != at) sources[to].push_back(at);
    }
  }
  // Backwards, where only a character's first byte adds to the distance.
  while (!settled.empty()) {
    const int at = settled.front();
    settled.pop_front();
    for (const int from : sources[at]) {
      Dfa::State& source = dfa.states[from];
      const int needed = dfa.states[at].characters_needed + static_cast<int>(source.between_characters);
      if (needed >= source.characters_needed) continue;
      source.characters_needed = needed;
      settled.insert(source.between_characters ? settled.end() : settled.begin(), from);
    }
  }
  for (Dfa::State& state : dfa.states) {
    for (std::uint16_t& to : state.next) {
      if (dfa.states[to].characters_needed == kUnbounded) to = Dfa::kDead;
    }
  }
  return dfa;
}

}  // namespace simak::schema
