#include "search/beam.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace simak {

BeamSearch::BeamSearch(Tokens prompt, Rules rules, BeamOptions options)
    : Generator(std::move(prompt), std::move(rules)), options_(std::move(options)) {
  if (rules_.sampling) rules_.sampling->keep = candidates_needed() / options_.width;
}

int BeamSearch::candidates_needed() const {
  return std::max(2, 1 + static_cast<int>(rules_.end_tokens.size())) * options_.width;
}

float BeamSearch::penalised(float sum, int new_tokens) const {
  return sum / static_cast<float>(std::pow(new_tokens, static_cast<double>(options_.length_penalty)));
}

Selection BeamSearch::ask(int sequence, int position) const {
  Selection selection = Generator::ask(sequence, position);
  selection.normalize = true;
  selection.count = candidates_needed();
  selection.noise = random_bits(selection.noise, sequence);
  return selection;
}

void BeamSearch::tell(int sequence, Selected selected) {
  for (const auto& [token, own, rank] : selected.candidates) {
    extensions_.push_back({sequence, {token, sums_[sequence] + own, sums_[sequence] + rank}});
  }
}

// By rank first and then by score, which differ only when sampling.
void BeamSearch::keep_best_extensions() {
  const auto by = [](float Candidate::* key) {
    return [key](const Extension& a, const Extension& b) {
      return std::tuple(b.candidate.*key, a.parent, a.candidate.token) <
             std::tuple(a.candidate.*key, b.parent, b.candidate.token);
    };
  };
  const auto end = extensions_.begin() + std::min<std::ptrdiff_t>(candidates_needed(), std::ssize(extensions_));
  std::nth_element(extensions_.begin(), end, extensions_.end(), by(&Candidate::rank));
  extensions_.erase(end, extensions_.end());
  std::ranges::sort(extensions_, by(&Candidate::score));
}

std::vector<int> BeamSearch::advance() {
  keep_best_extensions();
  std::vector<int> parents;
  std::vector<Tokens> live;
  sums_.clear();
  // Only the best `width` may finish, and all of those have been seen once `width` go on.
  for (int i = 0; i < std::ssize(extensions_) && std::ssize(live) < options_.width; ++i) {
    const auto& [parent, candidate] = extensions_[i];
    Tokens tokens = sequences_[parent];
    tokens.push_back(candidate.token);
    const auto added = std::span(tokens).subspan(rules_.prompt_length);
    if (rules_.is_end(candidate.token) || std::ssize(tokens) >= rules_.max_length ||
        (options_.stops && options_.stops(added, rules_))) {
      if (i < options_.width) finish(added, candidate.score);
    } else {
      parents.push_back(parent);
      sums_.push_back(candidate.score);
      live.push_back(std::move(tokens));
    }
  }
  extensions_.clear();
  if (live.empty() && !score) fail_all_banned();
  if (live.empty()) return {};
  sequences_ = std::move(live);
  follow_schema(parents);
  return can_improve() ? parents : std::vector<int>();
}

void BeamSearch::finish(std::span<const Token> tokens, float sum) {
  const float own = penalised(sum, static_cast<int>(tokens.size()));
  if (!score || own > *score) {
    generated.assign(tokens.begin(), tokens.end());
    score = own;
  }
  finished_.insert(std::ranges::upper_bound(finished_, own, std::greater()), own);
  if (std::ssize(finished_) > options_.width) finished_.pop_back();
}

bool BeamSearch::can_improve() const {
  if (std::ssize(finished_) < options_.width) return true;
  if (options_.early_stopping == EarlyStopping::at_once) return false;
  const bool longest = options_.early_stopping == EarlyStopping::never && options_.length_penalty > 0;
  return penalised(sums_.front(), (longest ? rules_.max_length : length()) - rules_.prompt_length) > finished_.back();
}

}  // namespace simak
