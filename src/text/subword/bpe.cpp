#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <functional>

#include "base/fail.h"
#include "text/aligned_text.h"
#include "text/subword/model.h"
#include "text/subword/pair_map.h"
#include "text/subword/whole_words.h"

namespace simak::text {
namespace {

/// Byte-pair encoding: from single characters, join the neighbours with the best rank until no pair has one.
class Bpe final : public SubwordModel {
 public:
  Bpe(Vocabulary tokens, std::span<const Merge> merges, BpeOptions options)
      : SubwordModel(std::move(tokens)), options_(options), merges_(merges.size()), whole_words_(vocabulary()) {
    for (const Merge& merge : merges) {
      merges_.insert(merge.left, merge.right) = {static_cast<std::uint32_t>(merge.rank), merge.merged};
      const std::string_view left = vocabulary()[merge.left];
      const std::string_view right = vocabulary()[merge.right];
      if (left.empty() || right.empty()) continue;
      std::size_t end = left.size();
      std::size_t start = 0;
      joinable_.set(seam(previous_character(left, end), next_character(right, start)));
    }
    for (char32_t c = 0; c < common_characters_.size(); ++c) common_characters_[c] = vocabulary().find(to_utf8(c));
    for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = options.byte_fallback ? vocabulary().find(fmt::format("<0x{:02X}>", byte)) : kNoToken;
    }
  }

  void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const override {
    std::size_t offset = 0;
    if (take_whole(word, options_.ignore_merges, banned, offset, out)) return;
    // The word falls apart wherever no merge joins two known characters. That matters most to the tokenizers that do
    // not split text into words at all.
    std::size_t begin = 0;
    const auto encode_up_to = [&](std::size_t end) {
      const std::string_view part = part_of(word, {begin, end});
      if (part.size() == word.size() || !take_whole(part, false, banned, offset, out)) merge(part, banned, offset, out);
      begin = end;
    };
    std::size_t next = 0;
    char32_t last = next_character(word, next);
    for (std::size_t at = next; at < word.size(); at = next) {
      const char32_t c = next_character(word, next);
      if (!joinable_[seam(last, c)] && id_of(last, banned) != kNoToken && id_of(c, banned) != kNoToken)
        encode_up_to(at);
      last = c;
    }
    encode_up_to(word.size());
  }

 private:
  struct Result {
    std::uint32_t rank = 0;
    Token id = kNoToken;
  };
  /// A token so far, in a linked list.
  struct Symbol {
    Token id;
    std::uint32_t size;
    std::uint32_t previous;
    std::uint32_t next;
  };
  static constexpr unsigned kSeamBits = 20;

  static std::size_t seam(char32_t left, char32_t right) { return hash_pair(left, right) >> (64 - kSeamBits); }

  [[nodiscard]] Token id_of(char32_t c, const TokenSet& banned) const {
    const Token id = c < common_characters_.size() ? common_characters_[c] : vocabulary().find(to_utf8(c));
    return banned.contains(id) ? kNoToken : id;
  }

  /// Appends `text` as one token if that is what it comes to. With `unmerged`, any token will do.
  bool take_whole(std::string_view text, bool unmerged, const TokenSet& banned, std::size_t& offset,
                  std::vector<Subword>& out) const {
    const auto split = [&](std::vector<Subword>& tokens) {
      std::size_t start = 0;
      merge(text, {}, start, tokens);
    };
    const Token id = unmerged ? vocabulary().find(text) : whole_words_.find(text, banned, split);
    if (id == kNoToken || banned.contains(id)) return false;
    out.push_back({id, {offset, offset + text.size()}});
    offset += text.size();
    return true;
  }

  void to_symbols(std::string_view text, const TokenSet& banned, std::vector<Symbol>& symbols) const {
    const auto add = [&](Token id, std::size_t size) {
      const auto index = static_cast<std::uint32_t>(symbols.size());
      symbols.push_back({id, static_cast<std::uint32_t>(size), index - 1, index + 1});
    };
    bool after_unknown = false;
    for (std::size_t at = 0; at < text.size();) {
      const std::string_view character = text.substr(at, character_size(text[at]));
      const Token id = id_of(next_character(text, at), banned);
      const bool fuse = std::exchange(after_unknown, false) && options_.fuse_unknown;
      if (id != kNoToken) {
        add(id, character.size());
      } else if (std::ranges::all_of(character, [&](unsigned char byte) { return byte_tokens_[byte] != kNoToken; })) {
        for (const unsigned char byte : character) add(byte_tokens_[byte], 1);
      } else if (options_.unknown != kNoToken) {
        if (!fuse) add(options_.unknown, 0);
        symbols.back().size += character.size();
        after_unknown = true;
      }
    }
  }

  /// `offset` sums the tokens' sizes, so as in `tokenizers` it does not count the characters that are left out.
  void merge(std::string_view text, const TokenSet& banned, std::size_t& offset, std::vector<Subword>& out) const {
    std::vector<Symbol> symbols;
    symbols.reserve(text.size());
    to_symbols(text, banned, symbols);
    const auto result_at = [&](std::uint32_t left) -> const Result* {
      if (left >= symbols.size() || symbols[left].id == kNoToken || symbols[left].next >= symbols.size())
        return nullptr;
      const Result* result = merges_.find(symbols[left].id, symbols[symbols[left].next].id);
      return result != nullptr && !banned.contains(result->id) ? result : nullptr;
    };
    std::vector<std::uint64_t> queue;  // Rank, then position.
    queue.reserve(2 * symbols.size());
    const auto offer = [&](std::uint32_t left) {
      const Result* result = result_at(left);
      if (result == nullptr) return;
      queue.push_back(std::uint64_t{result->rank} << 32U | left);
      std::ranges::push_heap(queue, std::greater());
    };
    for (std::uint32_t i = 0; i < symbols.size(); ++i) offer(i);
    while (!queue.empty()) {
      std::ranges::pop_heap(queue, std::greater());
      const std::uint64_t best = queue.back();
      queue.pop_back();
      const auto at = static_cast<std::uint32_t>(best);
      const Result* result = result_at(at);
      if (result == nullptr || result->rank != best >> 32U) continue;  // One of the two has been merged since.
      Symbol& left = symbols[at];
      Symbol& right = symbols[left.next];
      left = {result->id, left.size + right.size, left.previous, right.next};
      right.id = kNoToken;
      if (left.next < symbols.size()) symbols[left.next].previous = at;
      offer(left.previous);
      offer(at);
    }
    for (std::size_t i = 0; i < symbols.size(); i = symbols[i].next) {
      out.push_back({symbols[i].id, {offset, offset + symbols[i].size}});
      offset += symbols[i].size;
    }
  }

  BpeOptions options_;
  PairMap<Result> merges_;
  std::bitset<1U << kSeamBits> joinable_;  ///< Hashes of the two characters that meet in some merge.
  std::array<Token, 0x800> common_characters_{};
  std::array<Token, 256> byte_tokens_{};
  WholeWords whole_words_;
};

}  // namespace

Merge Merge::of(const Vocabulary& vocabulary, std::string_view left, std::string_view right, std::size_t rank) {
  return {vocabulary.require(left), vocabulary.require(right), vocabulary.require(std::string(left).append(right)),
          static_cast<int>(rank)};
}

Merge Merge::parse(const Vocabulary& vocabulary, std::string_view line, std::size_t rank) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos) {
    fail(ErrorCode::bad_checkpoint, "merge {} for {} is \"{:.40}\", not two tokens", rank + 1, vocabulary.origin(),
         line);
  }
  return of(vocabulary, line.substr(0, space), line.substr(space + 1), rank);
}

std::unique_ptr<SubwordModel> make_bpe(Vocabulary vocabulary, std::span<const Merge> merges, BpeOptions options) {
  return std::make_unique<Bpe>(std::move(vocabulary), merges, options);
}

}  // namespace simak::text
