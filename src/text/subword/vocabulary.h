#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "simak/request.h"

namespace simak::text {

inline constexpr Token kNoToken = -1;
/// Tables are indexed by id, so a damaged file must not name a huge one.
inline constexpr Token kMaxTokens = 1 << 22;

/// Tokens by id and ids by token. All text is in one buffer, since a string for each token would double the load time.
class Vocabulary {
 public:
  /// `origin` names it in errors.
  explicit Vocabulary(std::string origin, std::size_t expected_size = 0);

  /// `token` is valid UTF-8. Of two ids for one token, `find` gives the later.
  void add(std::string_view token, std::int64_t id);
  /// `kNoToken` if there is none.
  [[nodiscard]] Token find(std::string_view token) const { return slots_[slot_of(token)].id; }
  /// The id of a token that the tokenizer's settings call for.
  [[nodiscard]] Token require(std::string_view token) const;
  /// Empty if there is none.
  [[nodiscard]] std::string_view operator[](Token id) const {
    return id >= 0 && id < size() ? text_of(entries_[id]) : std::string_view();
  }
  /// One more than the largest id.
  [[nodiscard]] Token size() const { return static_cast<Token>(entries_.size()); }
  [[nodiscard]] const std::string& origin() const { return origin_; }

 private:
  struct Entry {
    std::uint32_t start = 0;
    std::uint32_t size = 0;
    Token id = kNoToken;
  };
  [[nodiscard]] std::string_view text_of(Entry entry) const { return {text_.data() + entry.start, entry.size}; }
  [[nodiscard]] std::size_t slot_of(std::string_view token) const;

  std::string origin_;
  std::string text_;
  std::vector<Entry> entries_;  ///< By id.
  std::vector<Entry> slots_;    ///< By hash, at most half full.
  std::size_t count_ = 0;
};

class TokenSet {
 public:
  void insert(Token id) {
    if (static_cast<std::size_t>(id) >= members_.size()) members_.resize(id + 1);
    members_[id] = true;
  }
  [[nodiscard]] bool contains(Token id) const { return static_cast<std::size_t>(id) < members_.size() && members_[id]; }

 private:
  std::vector<bool> members_;
};

}  // namespace simak::text
