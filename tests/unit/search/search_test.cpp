#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "search/beam.h"
#include "search/lookup.h"
#include "simak/error.h"
#include "unit/backend/definitions.h"

namespace simak::test {
namespace {

using Logits = std::function<std::vector<float>(const Tokens&)>;
constexpr Token kEnd = 0;

/// Runs a search with the plain definition of `select`, and returns how many steps it took.
int run(Search& search, const Logits& logits) {
  for (int steps = 1;; ++steps) {
    for (int i = 0; const Tokens& tokens : search.sequences()) {
      const Selection selection = search.ask(i, search.length() - 1);
      std::vector<Candidate> best;
      for (Token token = 0; const double score : scores_after(selection, logits(tokens))) {
        if (score > -INFINITY) best.push_back({token, static_cast<float>(score), static_cast<float>(score)});
        ++token;
      }
      std::ranges::stable_sort(best, std::greater(), &Candidate::rank);
      best.resize(std::min<std::size_t>(best.size(), selection.count));
      search.tell(i++, {.candidates = best});
    }
    if (search.advance().empty()) return steps;
  }
}

bool repeats_last_ngram(const Tokens& tokens, int n) {
  if (n == 0 || std::ssize(tokens) <= n) return false;
  return std::search(tokens.begin(), tokens.end(), tokens.end() - n, tokens.end()) != tokens.end() - n;
}

TEST(BeamSearch, ABeamThatHoldsEveryPrefixFindsWhatBruteForceDoes) {
  const Tokens prompt{1, 2};
  for (int seed = 0; seed < 27; ++seed) {
    const Logits logits = [&](const Tokens& tokens) {
      return Matrix::random(1, 5, std::accumulate(tokens.begin(), tokens.end(), std::uint64_t(seed), random_bits))
          .values;
    };
    const float penalty = static_cast<float>(seed % 3);
    const int ngram = std::array{0, 2, 3}[seed / 9];

    std::pair<double, Tokens> best{-INFINITY, {}};
    const std::function<void(const Tokens&, double)> visit = [&](const Tokens& tokens, double sum) {
      const Tokens added(tokens.begin() + 2, tokens.end());
      if (repeats_last_ngram(tokens, ngram)) return;
      if (tokens.back() == kEnd || added.size() == 4) {
        best = std::max(best, {sum / std::pow(added.size(), penalty), added});
        return;
      }
      for (Token token = 0; const double score : scores_after({.normalize = true}, logits(tokens))) {
        Tokens longer = tokens;
        longer.push_back(token++);
        visit(longer, sum + score);
      }
    };
    visit(prompt, 0);

    BeamSearch search(prompt, {.prompt_length = 2, .max_length = 6, .end_tokens = {kEnd}, .no_repeat_ngram = ngram},
                      {625, penalty, static_cast<EarlyStopping>(seed / 3 % 3)});
    run(search, logits);
    EXPECT_EQ(search.generated, best.second) << seed;
    EXPECT_NEAR(search.score.value(), best.first, kFormula * 10) << seed;
  }
}

// Two beams. The end token finishes one hypothesis in each of the first two steps, with ln 0.5 = -0.69 and
// ln (0.3 * 0.6) / 2 = -0.86. The best live beam then has ln (0.3 * 0.4) = -2.12 and loses no more: -1.06 at its
// present length, and -0.21 at the limit.
TEST(BeamSearch, EachEarlyStoppingModeEndsWhereItsRuleSays) {
  const auto model = [](float second_end) {
    return [=](const Tokens& tokens) -> std::vector<float> {
      if (tokens.size() == 1) return {std::log(0.5F), std::log(0.3F), std::log(0.2F)};
      if (tokens == Tokens{1, 1}) return {std::log(second_end), std::log(1 - second_end), -50};
      return tokens[1] == 2 ? std::vector{0.0F, 0.1F, 0.2F} : std::vector{-50.0F, 0.0F, -40.0F};
    };
  };
  const auto outcome = [&](EarlyStopping mode, float second_end) {
    BeamSearch search({1}, {.prompt_length = 1, .max_length = 11, .end_tokens = {kEnd}}, {2, 1, mode});
    const int steps = run(search, model(second_end));
    return std::pair(steps, search.generated);
  };
  EXPECT_EQ(outcome(EarlyStopping::heuristic, 0.6F), std::pair(2, Tokens{kEnd}));
  EXPECT_EQ(outcome(EarlyStopping::never, 0.6F), std::pair(10, Tokens(10, 1)));
  // Now the live beam is ahead of the second hypothesis.
  EXPECT_EQ(outcome(EarlyStopping::heuristic, 0.4F), std::pair(10, Tokens(10, 1)));
  EXPECT_EQ(outcome(EarlyStopping::at_once, 0.4F), std::pair(2, Tokens{kEnd}));
}

/// What a model that always prefers lower ids writes after `prompt`.
Tokens greedy(const Tokens& prompt, Rules rules) {
  rules.prompt_length = static_cast<int>(prompt.size());
  rules.max_length = rules.prompt_length + 5;
  Sampler search(prompt, rules, [](const ScoredToken& /*token*/, const Rules& /*rules*/) { return false; });
  run(search, [](const Tokens& /*tokens*/) { return std::vector<float>{8, 7, 6, 5}; });
  return search.generated;
}

TEST(Rules, EachDoesWhatItsSettingSays) {
  EXPECT_EQ(greedy({3}, {}), (Tokens{0, 0, 0, 0, 0}));
  EXPECT_EQ(greedy({3}, {.end_tokens = {2, 0}}), (Tokens{0}));
  EXPECT_EQ(greedy({3}, {.min_length = 3, .end_tokens = {0}}), (Tokens{1, 1, 0}));
  EXPECT_EQ(greedy({3}, {.sequence_bias = {{{0, 0, 2}, 2.5}}}), (Tokens{0, 0, 2, 0, 0}));
  EXPECT_EQ(greedy({0}, {.presence_penalty = 1.5}), (Tokens{0, 1, 0, 0, 0}));
  EXPECT_EQ(greedy({0}, {.frequency_penalty = 0.7}), (Tokens{0, 0, 1, 0, 1}));
  EXPECT_EQ(greedy({0}, {.repetition_penalty = 1.5}), (Tokens{1, 2, 0, 0, 0}));
  EXPECT_EQ(greedy({0}, {.no_repeat_ngram = 2}), (Tokens{0, 1, 0, 2, 0}));
  EXPECT_EQ(greedy({3}, {.no_source_ngram = 2, .source = {0, 0, 1}}), (Tokens{0, 2, 0, 2, 0}));
  EXPECT_EQ(greedy({3}, {.forced_second = {2}, .forced_last = {3}, .suppressed_first = {0}}), (Tokens{2, 1, 0, 0, 3}));
  EXPECT_EQ(greedy({3, 3}, {.forced_second = {3}, .suppressed = {0}, .suppressed_first = {1}}),
            (Tokens{2, 1, 1, 1, 1}));
  EXPECT_THROW(greedy({3}, {.no_repeat_ngram = 1}), Error);
}

TEST(Rules, NoiseDependsOnTheSeedAndThePositionAlone) {
  const auto noise = [](std::uint64_t seed, const Tokens& tokens) {
    return Rules{.seed = seed}.selection(tokens).noise;
  };
  EXPECT_EQ(noise(1, {4, 5}), noise(1, {6, 7}));
  EXPECT_NE(noise(1, {4, 5}), noise(2, {4, 5}));
  EXPECT_NE(noise(1, {4, 5}), noise(1, {4}));
}

TEST(Lookup, FollowsTheLongestMatchAndNeverCrossesTexts) {
  const auto experience = std::make_shared<Experience>();
  // The long match is behind more short ones than a chain is followed for.
  Tokens source{1, 2, 3, 4, 5, 6, 7};
  for (Token filler = 100; filler < 200; ++filler) source.insert(source.end(), {filler, 4, 5, filler});
  source.push_back(9);
  const Lookup lookup(experience, source, Tokens{0, 1, 2, 3, 4, 5});
  EXPECT_EQ(lookup.guess({}).token, 6);
  EXPECT_EQ(lookup.guess(Tokens{6}).token, 7);
  EXPECT_GT(lookup.guess(Tokens{6}).chance, lookup.guess(Tokens{8, 6}).chance);
  EXPECT_EQ(lookup.guess(Tokens{9}).chance, 0);
}

TEST(Lookup, RemembersTheLatestOutputsAndNoPrompts) {
  const auto experience = std::make_shared<Experience>();
  constexpr int kLength = 10000;
  for (int text = 0; text < 7; ++text) {
    Tokens tokens(kLength);
    std::ranges::iota(tokens, text * kLength);
    Lookup lookup(experience, {}, std::span(tokens).first(10));
    lookup.follow(tokens);
    lookup.finish();
  }
  const auto after = [&](Token token) { return Lookup(experience, {}, Tokens{token}).guess({}); };
  EXPECT_EQ(after(6 * kLength + 20).token, 6 * kLength + 21);
  EXPECT_EQ(after(4 * kLength + 20).token, 4 * kLength + 21);
  EXPECT_EQ(after(6 * kLength + 5).chance, 0);
  EXPECT_EQ(after(20).chance, 0);
}

}  // namespace
}  // namespace simak::test
