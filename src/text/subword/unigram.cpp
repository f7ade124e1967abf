#include <algorithm>

#include "base/fail.h"
#include "text/subword/model.h"
#include "text/subword/trie.h"
#include "text/subword/whole_words.h"

namespace simak::text {
namespace {

constexpr double kUnknownPenalty = 10;

/// Takes the split whose scores have the largest sum, by Viterbi's algorithm.
class Unigram final : public SubwordModel {
 public:
  Unigram(Vocabulary tokens, std::vector<double> scores, UnigramOptions options)
      : SubwordModel(std::move(tokens)),
        trie_(vocabulary()),
        whole_words_(vocabulary()),
        scores_(std::move(scores)),
        unknown_score_(std::ranges::min(scores_) - kUnknownPenalty),
        options_(options) {}

  void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const override {
    const Token id = whole_words_.find(word, banned, [&](std::vector<Subword>& tokens) { search(word, {}, tokens); });
    id == kNoToken ? search(word, banned, out) : out.push_back({id, {0, word.size()}});
  }

 private:
  struct Path {
    double score = 0;
    Token last = kNoToken;
    std::uint32_t size = 0;  ///< Of the last token.
  };

  [[nodiscard]] double rounded(double sum) const { return options_.float_sums ? static_cast<float>(sum) : sum; }

  void search(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const {
    std::vector<Path> best(word.size() + 1);  // The best path to each byte.
    for (std::size_t at = 0; at < word.size();) {
      const auto offer = [&](Token id, std::size_t end, double score) {
        const double sum = rounded(best[at].score + score);
        if (best[end].size == 0 || sum > best[end].score) best[end] = {sum, id, static_cast<std::uint32_t>(end - at)};
      };
      const std::size_t next = at + character_size(word[at]);
      bool known = false;
      trie_.for_each_match(Trie::kRoot, word, at, [&](Token id, std::size_t end) {
        if (banned.contains(id)) return;
        offer(id, end, scores_[id]);
        known |= end == next;
      });
      if (!known) offer(options_.unknown, next, rounded(unknown_score_));
      at = next;
    }
    const std::size_t first = out.size();
    for (std::size_t end = word.size(); end > 0; end -= best[end].size) {
      const Subword token{best[end].last, {end - best[end].size, end}};
      if (token.id == options_.unknown && out.size() > first && out.back().id == token.id) {
        out.back().range.begin = token.range.begin;
      } else {
        out.push_back(token);
      }
    }
    std::ranges::reverse(std::span(out).subspan(first));
  }

  Trie trie_;
  WholeWords whole_words_;
  std::vector<double> scores_;
  double unknown_score_;
  UnigramOptions options_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_unigram(Vocabulary vocabulary, std::vector<double> scores, UnigramOptions options) {
  if (options.unknown < 0 || options.unknown >= vocabulary.size()) {
    fail(ErrorCode::bad_checkpoint, "{} has no token for unknown text", vocabulary.origin());
  }
  return std::make_unique<Unigram>(std::move(vocabulary), std::move(scores), options);
}

}  // namespace simak::text
