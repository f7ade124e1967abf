#include "schema/vocabulary.h"

#include <algorithm>

#include "schema/pattern.h"

namespace simak::schema {
namespace {

constexpr int kMaxPlainLength = 32;
/// For one mask: the steps of stacks that share a state with others. Other requests wait while they are taken.
constexpr std::size_t kMaxSharedSteps = 1'000'000;

void set_bit(TokenMask& mask, Token token) { mask[token / 64] |= std::uint64_t{1} << token % 64; }

struct PlainPrefix {
  std::size_t bytes = 0;
  int characters = 0;
};

PlainPrefix plain_prefix(std::string_view text) {
  const Dfa& any = any_text();
  PlainPrefix prefix;
  int at = Dfa::kStart;
  for (std::size_t i = 0; i < text.size() && text[i] != '\\' && at != Dfa::kDead; ++i) {
    at = any.states[at].next[static_cast<unsigned char>(text[i])];
    if (at == Dfa::kStart) prefix = {i + 1, prefix.characters + 1};
  }
  return prefix;
}

}  // namespace

TokenTrie::TokenTrie(std::span<const std::string> texts) {
  struct Entry {
    Token token;
    int byte;  // At the current depth, or -1 past the end.
  };
  struct Group {
    std::span<Entry> entries;
    std::size_t depth;
  };
  std::vector<Entry> entries;
  for (Token token = 0; token < std::ssize(texts); ++token) {
    if (!texts[token].empty()) entries.push_back({token});
  }
  nodes_.emplace_back();
  std::deque<Group> groups{{entries, 0}};
  for (std::size_t node = 0; !groups.empty(); ++node, groups.pop_front()) {
    const auto [group, depth] = groups.front();
    nodes_[node].first_child = nodes_.size();
    nodes_[node].first_token = tokens_.size();
    for (Entry& entry : group) entry.byte = depth < texts[entry.token].size() ? texts[entry.token][depth] & 0xFF : -1;
    std::ranges::sort(group, {}, &Entry::byte);
    for (auto first = group.begin(); first != group.end();) {
      if (first->byte < 0) {
        tokens_.push_back((first++)->token);
        continue;
      }
      const auto last = std::find_if(first, group.end(), [&](const Entry& entry) { return entry.byte != first->byte; });
      nodes_.push_back({.byte = static_cast<unsigned char>(first->byte)});
      groups.push_back({{first, last}, depth + 1});
      first = last;
    }
  }
  nodes_.push_back({static_cast<int>(nodes_.size()), static_cast<int>(tokens_.size())});
}

void TokenTrie::mark(Automaton& automaton, int state, std::size_t max_bytes, TokenMask& mask) const {
  // Breadth first, which reads the nodes in the order in which they lie.
  std::vector<std::pair<int, int>> queue{{0, state}};
  // Steps that the automaton remembers from other walks count too, so that the mask does not depend on those.
  std::unordered_map<int, ByteSet> taken;
  std::size_t steps = 0;
  for (std::size_t i = 0; i < queue.size() && (i % 16 != 1 || automaton.bytes() <= max_bytes); ++i) {
    if (steps > kMaxSharedSteps) return;
    const auto [parent, from] = queue[i];
    ByteSet* const bytes = automaton.width(from) > 1 ? &taken[from] : nullptr;
    for (int node = nodes_[parent].first_child; node < nodes_[parent + 1].first_child; ++node) {
      if (bytes != nullptr && !(*bytes)[nodes_[node].byte]) {
        bytes->set(nodes_[node].byte);
        steps += automaton.width(from);
      }
      const int to = automaton.next(from, nodes_[node].byte);
      if (to == Automaton::kDead) continue;
      for (int t = nodes_[node].first_token; t < nodes_[node + 1].first_token; ++t) set_bit(mask, tokens_[t]);
      if (nodes_[node].first_child < nodes_[node + 1].first_child) queue.emplace_back(node, to);
    }
  }
}

Vocabulary::Vocabulary(std::vector<std::string> tokens, std::span<const Token> end_tokens)
    : tokens_(std::move(tokens)), plain_up_to_(kMaxPlainLength + 1, TokenMask((tokens_.size() + 63) / 64)) {
  for (const Token token : end_tokens) {
    if (token < 0 || token >= std::ssize(tokens_)) continue;
    end_tokens_.push_back(token);
    tokens_[token].clear();
  }
  // In such a string, plain characters are all alike. With one standing for the rest, the other tokens' trie is small.
  const auto stand_in =
      std::ranges::find_if(tokens_, [](auto& text) { return text.size() == 1 && plain_prefix(text).bytes == 1; });
  std::vector<std::string> others(tokens_.size());
  for (Token token = 0; token < std::ssize(tokens_); ++token) {
    const std::string& text = tokens_[token];
    if (text.empty()) continue;
    for (const unsigned char byte : text) alphabet_.set(byte);
    longest_ = std::max<int>(longest_, text.size());
    const PlainPrefix prefix = plain_prefix(text);
    if (prefix.bytes == text.size() && prefix.characters <= kMaxPlainLength) {
      set_bit(plain_up_to_[prefix.characters], token);
    } else if (stand_in == tokens_.end()) {
      others[token] = text;
    } else {
      others[token] = std::string(prefix.characters, (*stand_in)[0]) + text.substr(prefix.bytes);
    }
  }
  for (int length = 1; length <= kMaxPlainLength; ++length) {
    std::ranges::transform(plain_up_to_[length], plain_up_to_[length - 1], plain_up_to_[length].begin(), std::bit_or());
  }
  all_ = TokenTrie(tokens_);
  others_ = TokenTrie(others);
}

std::string_view Vocabulary::bytes(Token token) const {
  return token >= 0 && token < std::ssize(tokens_) ? tokens_[token] : std::string_view();
}

TokenMask Vocabulary::allowed(Automaton& automaton, int state, std::size_t max_bytes) const {
  const std::optional<int> room = automaton.room_in_open_string(state);
  TokenMask mask = plain_up_to_[std::min(room.value_or(0), kMaxPlainLength)];
  (room ? others_ : all_).mark(automaton, state, max_bytes, mask);
  if (automaton.can_end(state)) {
    for (const Token token : end_tokens_) set_bit(mask, token);
  }
  return mask;
}

}  // namespace simak::schema
