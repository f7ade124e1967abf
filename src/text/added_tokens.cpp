#include "text/added_tokens.h"

namespace simak::text {
namespace {

bool stands_alone(std::string_view text, ByteRange range) {
  return (range.begin == 0 || !is_word_character(previous_character(text, range.begin))) &&
         (range.end == text.size() || !is_word_character(next_character(text, range.end)));
}

}  // namespace

AddedToken AddedToken::read(const Config& token, bool special) {
  if (!token.is_object()) return {.content = token.text(), .special = special, .normalized = !special};
  special = token["special"].flag(special);
  return {token["content"].text(),
          special,
          token["normalized"].flag(!special),
          token["lstrip"].flag(false),
          token["rstrip"].flag(false),
          token["single_word"].flag(false)};
}

void AddedTokens::add(const AddedToken& token, Token id, const Normalizer& normalizer) {
  if (token.content.empty() || vocabulary_.find(token.content) != kNoToken) return;
  vocabulary_.add(token.content, id);
  if (token.special) {
    special_.insert(id);
    guarded_.insert(id);
  }
  AlignedText spelling = AlignedText::of(token.content, {0, token.content.size()}, false);
  if (token.normalized) normalizer.apply(spelling);
  if (spelling.bytes.empty()) return;
  spellings_.add(spelling.bytes, id);
  Finder& finder = token.normalized ? normalized_ : raw_;
  finder.entries.add(spelling.bytes, static_cast<Token>(entries_.size()));
  finder.first_bytes.set(static_cast<unsigned char>(spelling.bytes[0]));
  entries_.push_back({token, id});
}

void AddedTokens::guard(std::string_view markup) {
  Trie candidates;
  for (const auto& [token, id] : entries_) {
    const bool is_blank = skip_whitespace(token.content, 0) == token.content.size();
    if (!is_blank && !token.special) candidates.add(token.content, id);
  }
  for (std::size_t at = 0; at < markup.size(); at += character_size(markup[at])) {
    candidates.for_each_match(Trie::kRoot, markup, at, [&](Token id, std::size_t /*end*/) { guarded_.insert(id); });
  }
}

std::vector<AddedTokens::Part> AddedTokens::split(std::string_view text, bool normalized,
                                                  const Allowed& allowed) const {
  const Finder& finder = normalized ? normalized_ : raw_;
  std::vector<Part> parts;
  std::size_t done = 0;
  for (std::size_t at = finder.first_bytes.any() ? 0 : text.size(); at < text.size(); ++at) {
    if (!finder.first_bytes[static_cast<unsigned char>(text[at])]) continue;
    const Entry* found = nullptr;
    ByteRange range{at, at};
    finder.entries.for_each_match(Trie::kRoot, text, at, [&](Token index, std::size_t end) {
      if (guarded_.contains(entries_[index].id) && !allowed({at, end})) return;
      found = &entries_[index];
      range.end = end;
    });
    if (found == nullptr) continue;
    if (!found->token.single_word || stands_alone(text, range)) {
      if (found->token.lstrip) range.begin = done + size_without_trailing_whitespace(part_of(text, {done, at}));
      if (found->token.rstrip) range.end = skip_whitespace(text, range.end);
      if (done < range.begin) parts.push_back({kNoToken, {done, range.begin}});
      parts.push_back({found->id, range});
      done = range.end;
    }
    at = range.end - 1;
  }
  if (done < text.size()) parts.push_back({kNoToken, {done, text.size()}});
  return parts;
}

}  // namespace simak::text
