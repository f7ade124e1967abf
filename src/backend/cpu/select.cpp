#include "backend/cpu/select.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

#include "backend/selection_rules.h"

namespace simak::cpu {
namespace {

using Candidates = std::vector<Candidate>;

/// The `count` best of the candidates that it is offered.
class Best {
 public:
  explicit Best(int count) : count_(count) {}

  /// What a candidate's rank must exceed to get in.
  [[nodiscard]] float floor() const { return std::ssize(heap_) < count_ ? -INFINITY : heap_.front().rank; }

  void offer(Candidate candidate) {
    heap_.push_back(candidate);
    std::ranges::push_heap(heap_, kRanksHigher);
    if (std::ssize(heap_) > count_) {
      std::ranges::pop_heap(heap_, kRanksHigher);
      heap_.pop_back();
    }
  }

  Candidates sorted() && {
    std::ranges::sort_heap(heap_, kRanksHigher);
    return std::move(heap_);
  }

 private:
  int count_;
  Candidates heap_;
};

class Row {
 public:
  Row(const Kernels& kernels, std::span<float> scores)
      : kernels_(kernels), scores_(scores.data()), size_(static_cast<int>(scores.size())) {}

  [[nodiscard]] float peak() const { return kernels_.maximum(scores_, size_); }

  void normalize(float peak) {
    kernels_.subtract(scores_, size_, peak + std::log(kernels_.sum_exp(scores_, size_, peak, 1)));
  }

  void apply_rules(const Selection& rules) {
    for (const auto& [token, bias] : rules.bias) scores_[token] += bias;
    // All are read before any is written, so a token that repeats is penalised once.
    std::vector<float> lowered;
    lowered.reserve(rules.repeated.size());
    for (const Token token : rules.repeated) lowered.push_back(penalised(scores_[token], rules.repetition_penalty));
    for (std::size_t i = 0; i < lowered.size(); ++i) scores_[rules.repeated[i]] = lowered[i];
    for (const Token token : rules.banned) scores_[token] = -INFINITY;
    if (rules.allowed) ban_all_but(*rules.allowed);
    if (!rules.forced.empty()) std::fill_n(scores_, size_, -INFINITY);
    for (const Token token : rules.forced) scores_[token] = 0;
  }

  [[nodiscard]] Candidates best(int count) const {
    if (count == 0) return {};
    Best best(count);
    for (int i = 0; (i = kernels_.find_above(scores_, i, size_, best.floor())) < size_; ++i) {
      best.offer({i, scores_[i], scores_[i]});
    }
    return std::move(best).sorted();
  }

  /// The tokens that pass the filters, with their scores less the peak, over the temperature.
  [[nodiscard]] Candidates filter(const Sampling& sampling, float peak) const {
    const float temperature = sampling.temperature;
    // Find the lowest score that could pass, so that most of the vocabulary is only ever seen by vector code.
    float floor = peak + temperature * std::log(sampling.min_p);
    float mass = 0;
    if (sampling.top_k > 0) {
      floor = best(std::max(sampling.top_k, sampling.keep)).back().score;
    } else if (sampling.top_p < 1) {
      mass = kernels_.sum_exp(scores_, size_, peak, temperature);
      floor = top_p_floor(sampling, peak, mass, size_);
    }
    floor = std::nextafter(std::min(floor, best(sampling.keep).back().score), -INFINITY);
    Candidates kept;
    for (int i = 0; (i = kernels_.find_above(scores_, i, size_, floor)) < size_; ++i) {
      const float score = (scores_[i] - peak) / temperature;
      kept.push_back({i, score, score});
    }

    if (sampling.top_p < 1) keep_mass(kept, sampling.top_p * (mass > 0 ? mass : mass_of(kept)), sampling.keep);
    if (sampling.min_p > 0) {
      std::ranges::sort(kept, kRanksHigher);
      while (std::ssize(kept) > sampling.keep && kept.back().score < std::log(sampling.min_p)) kept.pop_back();
    }
    if (sampling.typical_p < 1) {
      // The typical tokens are those whose score is nearest to the expected score.
      const double total = mass_of(kept);
      double expected = 0;
      for (const Candidate& candidate : kept) expected += std::exp(candidate.score) / total * candidate.score;
      for (Candidate& candidate : kept) candidate.rank = -std::abs(candidate.score - static_cast<float>(expected));
      keep_mass(kept, sampling.typical_p * total, sampling.keep);
    }
    return kept;
  }

  static double mass_of(const Candidates& candidates) {
    double mass = 0;
    for (const Candidate& candidate : candidates) mass += std::exp(candidate.score);
    return mass;
  }

 private:
  void ban_all_but(std::span<const std::uint64_t> allowed) {
    for (int first = 0; first < size_; first += 64) {
      const int count = std::min(64, size_ - first);
      std::uint64_t banned = ~allowed[first / 64] & (~std::uint64_t{0} >> (64 - count));
      if (allowed[first / 64] == 0) {
        std::fill_n(scores_ + first, count, -INFINITY);
        continue;
      }
      for (; banned != 0; banned &= banned - 1) scores_[first + std::countr_zero(banned)] = -INFINITY;
    }
  }

  /// Keeps the fewest of the highest ranks that hold `mass`.
  static void keep_mass(Candidates& candidates, double mass, int at_least) {
    // Usually a few do, so sort in growing pieces.
    auto sorted = candidates.begin();
    auto next = candidates.begin();
    for (; next != candidates.end() && (mass > 0 || at_least > 0); ++next, --at_least) {
      if (next == sorted) {
        sorted += std::min(candidates.end() - sorted, 64 + 3 * (sorted - candidates.begin()));
        std::nth_element(next, sorted, candidates.end(), kRanksHigher);
        std::sort(next, sorted, kRanksHigher);
      }
      mass -= std::exp(next->score);
    }
    candidates.erase(next, candidates.end());
  }

  const Kernels& kernels_;
  float* scores_;
  int size_;
};

Candidates draw(const Candidates& candidates, float offset, const Selection& selection) {
  Best best(selection.count);
  for (const Candidate& candidate : candidates) {
    const std::uint64_t bits = luck_of(selection.noise, candidate.token);
    const float score = candidate.score + offset;
    // The noise is at most -log(u), which the leading zeros bound without a logarithm.
    if (score + static_cast<float>(std::countl_zero(bits) + 1) * std::numbers::ln2_v<float> < best.floor()) continue;
    best.offer({candidate.token, score, score + gumbel_noise(bits)});
  }
  return std::move(best).sorted();
}

}  // namespace

Selected select(const Kernels& kernels, std::span<float> scores, const Selection& selection) {
  Row row(kernels, scores);
  float peak = row.peak();
  if (!std::isfinite(peak)) return {.finite = false};
  std::vector<float> logprobs;
  if (selection.report) {
    logprobs.assign(scores.begin(), scores.end());
    Row(kernels, logprobs).normalize(peak);
  }
  if (selection.normalize) row.normalize(peak);
  row.apply_rules(selection);
  if (selection.sampling || selection.renormalize) peak = row.peak();
  if (!std::isfinite(peak)) return {.finite = peak < 0};  // Every token is banned, or a rule overflowed.

  Selected selected;
  if (selection.sampling) {
    const Candidates kept = row.filter(*selection.sampling, peak);
    // Beams compare scores between rows. A lone draw does not, and a tiny temperature would swamp its noise.
    const float offset = selection.renormalize ? -static_cast<float>(std::log(Row::mass_of(kept)))
                         : selection.normalize ? peak / selection.sampling->temperature
                                               : 0;
    selected.candidates = draw(kept, offset, selection);
  } else {
    if (selection.renormalize) row.normalize(peak);
    selected.candidates = row.best(selection.count);
  }
  if (selection.target) selected.target_score = scores[*selection.target];
  if (selection.report && !selected.candidates.empty()) {
    selected.chosen.logprob = logprobs[selected.candidates.front().token];
    for (const Candidate& each : Row(kernels, logprobs).best(*selection.report))
      selected.chosen.top.push_back({each.token, each.score});
  }
  return selected;
}

}  // namespace simak::cpu
