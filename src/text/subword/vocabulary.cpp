#include "text/subword/vocabulary.h"

#include <bit>
#include <functional>
#include <utility>

#include "base/fail.h"

namespace simak::text {

Vocabulary::Vocabulary(std::string origin, std::size_t expected_size)
    : origin_(std::move(origin)), slots_(std::bit_ceil(2 * expected_size + 2)) {
  entries_.reserve(expected_size);
}

void Vocabulary::add(std::string_view token, std::int64_t id) {
  if (id < 0 || id >= kMaxTokens) {
    fail(ErrorCode::bad_checkpoint, "{} gives \"{:.40}\" the id {}; ids go from 0 to {}", origin_, token, id,
         kMaxTokens - 1);
  }
  // Matching may read this far from each place in a text.
  constexpr std::size_t kLongestToken = 4096;
  if (token.size() > kLongestToken) {
    fail(ErrorCode::unsupported, "{} has a token of {} bytes, and the limit is {}", origin_, token.size(),
         kLongestToken);
  }
  // A trie takes up to 50 bytes for each.
  constexpr std::size_t kMaxBytes = 32 << 20;
  if (text_.size() + token.size() > kMaxBytes)
    fail(ErrorCode::unsupported, "{} has more than {} bytes of tokens", origin_, kMaxBytes);
  if (2 * ++count_ > slots_.size()) {
    for (const Entry entry : std::exchange(slots_, std::vector<Entry>(2 * slots_.size()))) {
      if (entry.id != kNoToken) slots_[slot_of(text_of(entry))] = entry;
    }
  }
  const Entry entry{static_cast<std::uint32_t>(text_.size()), static_cast<std::uint32_t>(token.size()),
                    static_cast<Token>(id)};
  slots_[slot_of(token)] = entry;
  text_ += token;
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = entry;
}

Token Vocabulary::require(std::string_view token) const {
  const Token id = find(token);
  if (id == kNoToken) fail(ErrorCode::bad_checkpoint, "{} lacks the token \"{:.40}\"", origin_, token);
  return id;
}

std::size_t Vocabulary::slot_of(std::string_view token) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>()(token) & mask;
  while (slots_[slot].id != kNoToken && text_of(slots_[slot]) != token) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace simak::text
