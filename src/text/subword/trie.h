#pragma once

#include <cstdint>
#include <string_view>

#include "text/subword/pair_map.h"
#include "text/subword/vocabulary.h"
#include "text/unicode.h"

namespace simak::text {

/// Finds the tokens that a text starts with. Its edges are characters, in one hash table, so it is built in one pass.
class Trie {
 public:
  using Node = std::uint32_t;
  static constexpr Node kRoot = 0;

  Trie() = default;
  explicit Trie(const Vocabulary& vocabulary) : edges_(2 * static_cast<std::size_t>(vocabulary.size())) {
    for (Token id = 0; id < vocabulary.size(); ++id) add(vocabulary[id], id);
  }

  /// Returns the node that `token` leads to. With `kNoToken`, it only makes the path.
  Node add(std::string_view token, Token id) {
    Node node = kRoot;
    for (std::size_t at = 0; at < token.size();) {
      Edge& edge = edges_.insert(node, next_character(token, at));
      if (edge.child == kRoot) edge.child = edges_.size();
      if (at == token.size() && id != kNoToken) edge.id = id;
      node = edge.child;
    }
    return node;
  }

  /// Calls `visit(id, end)` for each token that goes on from `node` with the text at `at`, the shortest first.
  template <class Visit>
  void for_each_match(Node node, std::string_view text, std::size_t at, Visit visit) const {
    while (at < text.size()) {
      const Edge* edge = edges_.find(node, next_character(text, at));
      if (edge == nullptr) return;
      if (edge->id != kNoToken) visit(edge->id, at);
      node = edge->child;
    }
  }

 private:
  struct Edge {
    Node child = kRoot;
    Token id = kNoToken;
  };
  PairMap<Edge> edges_;
};

}  // namespace simak::text
