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

  /// A candidate whose rank is below this cannot get in.
  [[nodiscard]] float floor() const { return floor_; }

  void offer(Candidate candidate) {
    kept_.push_back(candidate);
    if (std::ssize(kept_) == 2 * count_) trim();
  }

  Candidates sorted() && {
    trim();
    std::ranges::sort(kept_, kRanksHigher);
    return std::move(kept_);
  }

 private:
  void trim() {
    if (std::ssize(kept_) <= count_) return;
    std::ranges::nth_element(kept_, kept_.begin() + count_ - 1, kRanksHigher);
    kept_.resize(count_);
    floor_ = kept_.back().rank;
  }

  std::ptrdiff_t count_;
  float floor_ = -INFINITY;
  Candidates kept_;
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

  /// The tokens that pass the filters.
  [[nodiscard]] Candidates filter(const Sampling& sampling, float peak) const {
    const auto [floor, mass] = bounds(sampling, peak);
    Candidates kept;
    for (int i = 0; (i = kernels_.find_above(scores_, i, size_, floor)) < size_; ++i) {
      kept.push_back(scaled(i, sampling, peak));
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

  /// What `draw` takes first from `filter`, where there is neither top-k nor typical-p. Most tokens may then pass, so
  /// they are not listed or sorted: the luckiest is found first, and top-p asks only about those that score more.
  [[nodiscard]] Candidate draw_one(const Sampling& sampling, float peak, std::uint64_t noise) const {
    auto [floor, mass] = bounds(sampling, peak);
    const float least = std::log(sampling.min_p);
    Candidate edge{.rank = -INFINITY};  // Only those that rank above it are still in the draw.
    const auto is_in = [&](const Candidate& each) { return each.score >= least && kRanksHigher(each, edge); };
    while (true) {
      const Candidate drawn = luckiest(sampling, peak, noise, floor, is_in);
      if (sampling.top_p >= 1) return drawn;
      edge = scaled(drawn.token, sampling, peak);
      // A slightly lower logit may scale to the same score.
      const float logit = scores_[drawn.token];
      floor = std::max(floor, logit - 1e-5F * (1 + std::abs(logit) + std::abs(peak)));
      double above = 0;
      for (int i = 0; (i = kernels_.find_above(scores_, i, size_, floor)) < size_; ++i) {
        if (const Candidate each = scaled(i, sampling, peak); is_in(each)) above += std::exp(each.score);
      }
      if (above == 0 || above < sampling.top_p * static_cast<double>(mass)) return drawn;
    }
  }

  static double mass_of(const Candidates& candidates) {
    double mass = 0;
    for (const Candidate& candidate : candidates) mass += std::exp(candidate.score);
    return mass;
  }

 private:
  struct Bounds {
    float floor;  ///< Only tokens above it can pass, so most of the vocabulary is only ever seen by vector code.
    float mass;   ///< Of all the tokens, if top-p is the first filter. Otherwise 0.
  };

  [[nodiscard]] Bounds bounds(const Sampling& sampling, float peak) const {
    float floor = peak + sampling.temperature * std::log(sampling.min_p);
    float mass = 0;
    if (sampling.top_k > 0) {
      floor = best(std::max(sampling.top_k, sampling.keep)).back().score;
    } else if (sampling.top_p < 1) {
      mass = kernels_.sum_exp(scores_, size_, peak, sampling.temperature);
      floor = top_p_floor(sampling, peak, mass, size_);
    }
    const float always_kept = sampling.keep == 1 ? peak : best(sampling.keep).back().score;
    return {std::nextafter(std::min(floor, always_kept), -INFINITY), mass};
  }

  /// A token with its score less the peak, over the temperature.
  [[nodiscard]] Candidate scaled(Token token, const Sampling& sampling, float peak) const {
    const float score = (scores_[token] - peak) / sampling.temperature;
    return {token, score, score};
  }

  /// The best after the noise, of the tokens above `floor` that are in the draw.
  template <class IsIn>
  [[nodiscard]] Candidate luckiest(const Sampling& sampling, float peak, std::uint64_t noise, float floor,
                                   const IsIn& is_in) const {
    constexpr int kBlock = 256;
    constexpr float kRounding = 0.01F;
    Candidate best{.rank = -INFINITY};
    for (int first = 0, end = 0; (first = kernels_.find_above(scores_, end, size_, floor)) < size_;) {
      end = std::min(first + kBlock, size_);
      // The noise is at most -log(u), so the block's highest score says how small a u it takes to win.
      const float highest = (kernels_.maximum(scores_ + first, end - first) - peak) / sampling.temperature;
      const double u = std::exp(highest - best.rank + kRounding);
      const std::uint64_t most_bits = u < 1 ? static_cast<std::uint64_t>(u * 0x1p64) | 0x7FF : ~std::uint64_t{0};
      for (Token token = first; token < end; ++token) {
        const std::uint64_t bits = luck_of(noise, token);
        if (bits > most_bits || scores_[token] <= floor) [[likely]]
          continue;
        const Candidate each = scaled(token, sampling, peak);
        const float rank = each.score + gumbel_noise(bits);
        if (rank > best.rank && is_in(each)) best = {token, each.score, rank};
      }
    }
    return best;
  }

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

/// Whether `Row::draw_one` serves.
bool is_lone_open_draw(const Selection& selection) {
  const std::optional<Sampling>& sampling = selection.sampling;
  return sampling && sampling->top_k == 0 && sampling->typical_p >= 1 && sampling->keep == 1 && selection.count == 1 &&
         !selection.normalize && !selection.renormalize;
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
  if (is_lone_open_draw(selection)) {
    selected.candidates = {row.draw_one(*selection.sampling, peak, selection.noise)};
  } else if (selection.sampling) {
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
