#include "schema/pattern.h"

#include <algorithm>

#include "schema/regex.h"

namespace simak::schema {
namespace {

/// A nondeterministic automaton over the bytes of a JSON string. It is built backwards: each function is given the node
/// that follows, and returns the node to enter by.
class Nfa {
 public:
  Nfa(const Regex& regex, bool canonical, Budget& budget) : canonical_(canonical), budget_(budget) {
    const Regex any{Regex::Kind::repeat, {}, {Regex{Regex::Kind::characters, {{0, kLastCharacter}}}}};
    matched_ = build(any, add({Kind::fork}));
    first_ = build(any, build(regex, matched_));
    seen_.resize(nodes_.size());
  }

  Dfa determinized() {
    const Nodes open = closure({matched_}, Kind::fork);
    const auto settle = [&](const Nodes& nodes, Kind passable) {
      Nodes reached = closure(nodes, passable);
      return seen_[matched_] == visit_ ? open : reached;
    };
    return explore(settle({first_}, Kind::start), budget_, [&](const Nodes& at, Dfa::State& state, auto id_of) {
      budget_.spend(at.size() * 32);
      state.open = at == open;
      state.accepts = state.open || settle(at, Kind::end) == open;
      Nodes moved;
      Nodes previous;
      for (int byte = 0; byte < 256; ++byte, moved.swap(previous)) {
        moved.clear();
        for (const int node : at) {
          if (nodes_[node].bytes[byte]) moved.push_back(nodes_[node].next[0]);
        }
        if (!moved.empty())
          state.next[byte] = moved == previous ? state.next[byte - 1] : id_of(settle(moved, Kind::fork));
      }
    });
  }

 private:
  using Nodes = std::vector<int>;
  enum class Kind { byte, fork, start, end };
  struct Node {
    Kind kind;
    Nodes next;
    ByteSet bytes;
  };

  /// The nodes that wait for a byte or for the end, once forks and the anchors of one kind are passed.
  Nodes closure(Nodes pending, Kind passable) {
    ++visit_;
    Nodes waiting;
    while (!pending.empty()) {
      budget_.spend(2);
      const int id = pending.back();
      pending.pop_back();
      if (std::exchange(seen_[id], visit_) == visit_) continue;
      const Node& node = nodes_[id];
      if (node.kind == Kind::fork || node.kind == passable) {
        pending.append_range(node.next);
      } else if (node.kind != Kind::start) {
        waiting.push_back(id);
      }
    }
    std::ranges::sort(waiting);
    return waiting;
  }

  int add(Node node) {
    budget_.spend(sizeof(Node));
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  int build(const Regex& regex, int next) {
    budget_.spend(1);
    Nodes options;
    switch (regex.kind) {
      case Regex::Kind::characters:
        for (const auto& [first, last] : regex.characters) spell(first, last, next, options);
        break;
      case Regex::Kind::sequence:
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) next = build(*part, next);
        return next;
      case Regex::Kind::choice:
        for (const Regex& part : regex.parts) options.push_back(build(part, next));
        break;
      case Regex::Kind::repeat:
        return repeat(regex, next);
      case Regex::Kind::start:
        return add({Kind::start, {next}});
      case Regex::Kind::end:
        return add({Kind::end, {next}});
    }
    return add({Kind::fork, std::move(options)});
  }

  int repeat(const Regex& regex, int next) {
    int entry = next;
    if (regex.max == kUnbounded) {
      entry = add({Kind::fork, {next}});
      const int body = build(regex.parts[0], entry);
      nodes_[entry].next.push_back(body);
    } else {
      for (int i = regex.min; i < regex.max; ++i) entry = add({Kind::fork, {next, build(regex.parts[0], entry)}});
    }
    for (int i = 0; i < regex.min; ++i) entry = build(regex.parts[0], entry);
    return entry;
  }

  /// One byte for each of `steps`, which lists ranges as their first and last bytes. Equal tails are shared.
  int chain(const std::vector<std::string>& steps, int next) {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      budget_.spend(16);
      const auto [entry, added] = chains_.try_emplace({next, *step});
      if (added) {
        ByteSet bytes;
        for (std::size_t i = 0; i < step->size(); i += 2) {
          for (int byte = (*step)[i] & 0xFF; byte <= ((*step)[i + 1] & 0xFF); ++byte) bytes.set(byte);
        }
        entry->second = add({Kind::byte, {next}, bytes});
      }
      next = entry->second;
    }
    return next;
  }

  /// Adds to `options` the ways to write the characters from `first` to `last`.
  void spell(int first, int last, int next, Nodes& options) {
    const std::string backslash = R"(\\)";
    if (first == 0 && last == kLastCharacter && !canonical_) {
      const std::string hex = "09afAF";
      options.push_back(chain({backslash, "//"}, next));
      options.push_back(chain({backslash, "uu", "09acefACEF", hex, hex, hex}, next));
      options.push_back(chain({backslash, "uu", "ddDD", "07", hex, hex}, next));
      const int low_surrogate = chain({backslash, "uu", "ddDD", "cfCF", hex, hex}, next);
      options.push_back(chain({backslash, "uu", "ddDD", "89abAB", hex, hex}, low_surrogate));
    }
    std::string plain;
    std::string escaped;
    std::array<std::string, 2> numbered;
    for (int c = first; c <= std::min(last, 0x7F); ++c) {
      if (const std::size_t i = std::string_view("\"\\\b\f\n\r\t").find(c); i != std::string_view::npos) {
        escaped.append(2, R"("\bfnrt)"[i]);
      } else if (c < ' ') {
        numbered[c / 16].append(2, "0123456789abcdef"[c % 16]);
      } else {
        plain.append(2, c);
      }
    }
    if (!plain.empty()) options.push_back(chain({plain}, next));
    if (!escaped.empty()) options.push_back(chain({backslash, escaped}, next));
    for (const int high : {0, 1}) {
      if (numbered[high].empty()) continue;
      options.push_back(chain({backslash, "uu", "00", "00", high == 0 ? "00" : "11", numbered[high]}, next));
    }
    spell_utf8(std::max(first, 0x80), std::min(last, 0x7FF), 2, next, options);
    spell_utf8(std::max(first, 0x800), std::min(last, 0xD7FF), 3, next, options);
    spell_utf8(std::max(first, 0xE000), std::min(last, 0xFFFF), 3, next, options);
    spell_utf8(std::max(first, 0x10000), last, 4, next, options);
  }

  /// Splits a range of characters of `size` bytes until each byte has a range of its own.
  void spell_utf8(int first, int last, int size, int next, Nodes& options) {
    if (first > last) return;
    for (int tail = 1; tail < size; ++tail) {
      const int low = (1 << 6 * tail) - 1;
      if ((first | low) == (last | low) || ((first & low) == 0 && (last & low) == low)) continue;
      const int split = (first & low) != 0 ? (first | low) + 1 : last & ~low;
      spell_utf8(first, split - 1, size, next, options);
      spell_utf8(split, last, size, next, options);
      return;
    }
    std::vector<std::string> steps(size);
    for (int i = 0; i < size; ++i) {
      for (const int end : {first, last}) {
        steps[i] += static_cast<char>((i == 0 ? 0xFF00 >> size : 0x80) | (end >> 6 * (size - 1 - i) & 0x3F));
      }
    }
    options.push_back(chain(steps, next));
  }

  bool canonical_;
  Budget& budget_;
  std::vector<Node> nodes_;
  std::map<std::pair<int, std::string>, int> chains_;
  int first_;
  int matched_;  ///< From here on, any text will do.
  std::vector<int> seen_;
  int visit_ = 0;
};

Dfa every_text(bool canonical) {
  Budget budget;
  return Nfa({Regex::Kind::sequence}, canonical, budget).determinized();
}

}  // namespace

Dfa matching(std::string_view pattern, Budget& budget) {
  return Nfa(parse_regex(pattern), false, budget).determinized();
}

const Dfa& any_text() {
  static const Dfa dfa = every_text(false);
  return dfa;
}

const Dfa& any_canonical_text() {
  static const Dfa dfa = every_text(true);
  return dfa;
}

}  // namespace simak::schema
