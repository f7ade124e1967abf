#include "search/lookup.h"

#include <bit>

#include "base/arithmetic.h"

namespace simak {
namespace {

constexpr Token kBetweenTexts = -1;
constexpr int kPlacesTried = 32;  // Of each chain.
constexpr std::size_t kRememberedTokens = 1 << 16;
constexpr float kRememberedWeight = 0.2F;  // Of a vote from an earlier output, beside one from the generation's own.
constexpr float kUnseenWeight = 3;         // Stands for the tokens that have no vote.

std::size_t bucket_of(std::span<const Token> run, std::size_t buckets) {
  std::uint64_t hash = 0;
  for (const Token token : run) hash = random_bits(hash, token);
  return hash & (buckets - 1);
}

int common_suffix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin());
}

std::span<const Token> at_most_last(std::span<const Token> tokens, std::size_t count) {
  return tokens.last(std::min(count, tokens.size()));
}

}  // namespace

void Corpus::append(std::span<const Token> tokens) {
  std::size_t indexed = tokens_.size();
  tokens_.append_range(tokens);
  if (tokens_.size() > chains_.front().latest.size()) {
    const std::size_t room = std::bit_ceil(std::max<std::size_t>(tokens_.size(), 256));
    chains_.fill({std::vector<int>(room), std::vector<int>(room)});
    indexed = 0;
  }
  for (; indexed < tokens_.size(); ++indexed) index(static_cast<int>(indexed));
}

void Corpus::end_text() { append(std::array{kBetweenTexts}); }

void Corpus::index(int place) {
  if (tokens_[place] == kBetweenTexts) return;
  for (std::size_t i = 0; i < kRuns.size() && kRuns[i] <= place; ++i) {
    auto& [latest, earlier] = chains_[i];
    const auto run = std::span(tokens_).first(place).last(kRuns[i]);
    earlier[place] = std::exchange(latest[bucket_of(run, latest.size())], place);
  }
}

void Corpus::vote(std::span<const Token> text, float weight, std::vector<Vote>& votes) const {
  if (tokens_.empty()) return;
  text = at_most_last(text, kLongestMatch);
  for (std::size_t i = 0; i < kRuns.size() && kRuns[i] <= std::ssize(text); ++i) {
    const auto& [latest, earlier] = chains_[i];
    int place = latest[bucket_of(text.last(kRuns[i]), latest.size())];
    for (int tried = 0; place > 0 && tried < kPlacesTried; place = earlier[place], ++tried) {
      const int length = common_suffix(text, std::span(tokens_).first(place));
      // A place votes once, in the chain of the longest run that it matches.
      if (length < kRuns[i] || (i + 1 < kRuns.size() && length >= kRuns[i + 1])) continue;
      auto vote = std::ranges::find(votes, tokens_[place], &Vote::token);
      if (vote == votes.end()) vote = votes.insert(vote, {tokens_[place], 0, 0});
      vote->weight += weight * static_cast<float>(length * length * length);
      vote->longest = std::max(vote->longest, length);
    }
  }
}

// Roughly those of a small instruction model, on a mix of chat, summaries, editing and code.
Experience::Experience()
    : odds{{{0.08F, 0.22F, 0.4F, 0.6F, 0.7F},
            {0.1F, 0.25F, 0.4F, 0.55F, 0.7F},
            {0.1F, 0.25F, 0.45F, 0.6F, 0.8F},
            {0.1F, 0.25F, 0.45F, 0.6F, 0.87F},
            {0.1F, 0.25F, 0.5F, 0.7F, 0.97F}}} {}

Lookup::Lookup(std::shared_ptr<Experience> experience, const Tokens& source, std::span<const Token> prompt)
    : experience_(std::move(experience)),
      odds_(experience_->odds),
      prompt_length_(prompt.size()),
      read_(prompt.size()) {
  own_.append(source);
  own_.end_text();
  own_.append(prompt);
}

std::optional<Lookup::Winner> Lookup::elect(std::span<const Token> draft) const {
  const auto certain = at_most_last(own_.tokens(), std::min<std::size_t>(read_, Corpus::kLongestMatch));
  Tokens text(certain.begin(), certain.end());
  text.append_range(draft);
  std::vector<Corpus::Vote> votes;
  own_.vote(text, 1, votes);
  experience_->outputs.vote(text, kRememberedWeight, votes);
  if (votes.empty()) return std::nullopt;

  float total = kUnseenWeight;
  for (const Corpus::Vote& vote : votes) total += vote.weight;
  const Corpus::Vote best = std::ranges::max(votes, {}, &Corpus::Vote::weight);
  const int octave = static_cast<int>(std::bit_width(static_cast<unsigned>(best.longest))) - 1;
  return Winner{best.token, octave, std::min(static_cast<int>(5 * best.weight / total), 4)};
}

void Lookup::follow(std::span<const Token> tokens) {
  for (; read_ < tokens.size(); ++read_) {
    if (const auto winner = elect({})) odds_[winner->octave][winner->fifth].add(winner->token == tokens[read_]);
    own_.append(tokens.subspan(read_, 1));
  }
}

Guess Lookup::guess(std::span<const Token> draft) const {
  const auto winner = elect(draft);
  return winner ? Guess{winner->token, odds_[winner->octave][winner->fifth].value()} : Guess{};
}

void Lookup::finish() {
  experience_->odds = odds_;
  Corpus& outputs = experience_->outputs;
  // The prompt's last token lets the next output's start match.
  const auto output = at_most_last(own_.tokens(), std::min(read_ - prompt_length_ + 1, kRememberedTokens / 4));
  if (outputs.tokens().size() + output.size() >= kRememberedTokens) {
    const Corpus full = std::exchange(outputs, {});
    outputs.append(at_most_last(full.tokens(), kRememberedTokens / 2));
  }
  outputs.append(output);
  outputs.end_text();
}

}  // namespace simak
