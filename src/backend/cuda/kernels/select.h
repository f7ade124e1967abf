#pragma once

// `Backend::select`, with a block of threads for each row. Nothing is sorted: a filter is a threshold, found by
// bisection over a list of the tokens that could pass. That list has no fixed order, so sums over it are of integers.

#include "backend/cuda/kernels/threads.h"
#include "backend/selection_rules.h"

namespace simak::cuda {
namespace {

/// Orders candidates as `kRanksHigher` does. 0 is for one that has been ruled out.
using Key = std::uint64_t;

SIMAK_DEVICE Key key_of(float rank, Token token) {
  if (rank == -INFINITY) return 0;
  const std::uint32_t bits = bits_of(rank + 0.0F);  // -0 ties with 0.
  return Key{bits >> 31 != 0 ? ~bits : bits | 0x80000000} << 32 | ~static_cast<std::uint32_t>(token);
}

SIMAK_DEVICE Key key_of(const Candidate& candidate) { return key_of(candidate.rank, candidate.token); }

/// Weights of up to 1, in fixed point. Millions of them add up within 64 bits.
constexpr float kWeightUnit = 0x1p40F;

SIMAK_DEVICE std::uint64_t fixed(float value) { return static_cast<std::uint64_t>(value * kWeightUnit); }

/// The threshold that leaves the fewest of the highest keys that are `count` or more and hold `mass`, or else all.
/// `items(visit)` calls `visit(key, score)` for each of this thread's items.
template <class Items>
SIMAK_DEVICE Key find_threshold(Items items, int count, double mass = 0) {
  const auto count_from = [&](Key threshold) {
    int own = 0;
    items([&](Key key, float /*score*/) { own += key >= threshold ? 1 : 0; });
    return reduce_block(own, Sum());
  };
  const auto holds_mass = [&](Key threshold) {
    std::uint64_t own = 0;
    items([&](Key key, float score) { own += key >= threshold ? fixed(expf(score)) : 0; });
    return static_cast<double>(reduce_block(own, Sum())) >= mass * kWeightUnit;
  };
  Key threshold = 0;
  int enough = count_from(1);
  int too_few = count - 1;
  for (Key bit = Key{1} << 63; bit != 0 && enough > too_few + 1; bit /= 2) {
    const int left = count_from(threshold | bit);
    if (left == enough || (left > too_few && (mass <= 0 || holds_mass(threshold | bit)))) {
      threshold |= bit;
      enough = left;
    } else {
      too_few = Max()(too_few, left);
    }
  }
  return Max()(threshold, Key{1});
}

/// A row of scores, of which each thread owns those that `for_own` visits.
class ScoreRow {
 public:
  SIMAK_DEVICE ScoreRow(float* scores, int size) : scores_(scores), size_(size) {}

  [[nodiscard]] SIMAK_DEVICE int size() const { return size_; }
  SIMAK_DEVICE float& operator[](Token token) const { return scores_[token]; }

  template <class Visit>
  SIMAK_DEVICE void for_own(Visit visit) const {
    for_loaded(thread_index(), size_, block_threads(), [&](Token token) { return scores_[token]; }, visit);
  }

  /// A NaN counts as infinity.
  [[nodiscard]] SIMAK_DEVICE float own_peak() const {
    float peak = -INFINITY;
    for_own([&](Token, float score) { peak = std::isnan(score) ? INFINITY : fmaxf(peak, score); });
    return peak;
  }
  [[nodiscard]] SIMAK_DEVICE float peak() const { return reduce_block(own_peak(), Max()); }

  [[nodiscard]] SIMAK_DEVICE float mass(float peak, float temperature) const {
    float own = 0;
    for_own([&](Token, float score) { own += expf((score - peak) / temperature); });
    return reduce_block(own, Sum());
  }

  SIMAK_DEVICE void normalize(float peak, const ScoreRow& to) const {
    const float amount = peak + logf(mass(peak, 1));
    for_own([&](Token token, float score) { to[token] = score - amount; });
    sync_block();
  }

  /// A score that the best `count` reach: so many threads each have one that does.
  [[nodiscard]] SIMAK_DEVICE float floor_for(int count) const {
    if (count == 1) return peak();
    if (count > block_threads()) return -INFINITY;
    const float own = own_peak();
    const Key key = key_of(own, thread_index());
    if (reduce_block(key != 0 ? 1 : 0, Sum()) < count) return -INFINITY;
    const Key threshold = find_threshold([&](auto visit) { visit(key, own); }, count);
    return reduce_block(key >= threshold ? own : INFINITY, Min());
  }

 private:
  float* scores_;
  int size_;
};

/// Appends to a list from all the threads of a block: `work(next)` calls `next()` for each place that it fills.
/// Gives the list's length.
template <class Work>
SIMAK_DEVICE int fill_list(Work work) {
  int* length = reinterpret_cast<int*>(shared_memory() + kReductionBytes) - 1;
  sync_block();
  if (thread_index() == 0) *length = 0;
  sync_block();
  work([&] { return increment(length); });
  sync_block();
  return *length;
}

/// The tokens that are still in question. A filter rules one out by giving it a rank of minus infinity.
class Shortlist {
 public:
  /// The tokens that reach `floor`, with their scores less `origin`, over the temperature.
  SIMAK_DEVICE Shortlist(Candidate* memory, const ScoreRow& row, float floor, float origin = 0, float temperature = 1)
      : list_(memory), size_(fill_list([&](auto next) {
          row.for_own([&](Token token, float score) {
            if (score < floor || score == -INFINITY) return;
            const float scaled = (score - origin) / temperature;
            memory[next()] = Candidate{token, scaled, scaled};
          });
        })) {}

  template <class Visit>
  SIMAK_DEVICE void for_own(Visit visit) const {
    for (int i = thread_index(); i < size_; i += block_threads()) {
      if (list_[i].rank != -INFINITY) visit(list_[i]);
    }
  }

  [[nodiscard]] SIMAK_DEVICE Key threshold(int count, double mass = 0) const {
    const auto items = [&](auto visit) { for_own([&](const Candidate& each) { visit(key_of(each), each.score); }); };
    return find_threshold(items, count, mass);
  }

  /// Rules out those below the threshold, unless their score reaches `spared`.
  SIMAK_DEVICE void cut(Key threshold, float spared = INFINITY) const {
    for_own([&](Candidate& each) {
      if (key_of(each) < threshold && each.score < spared) each.rank = -INFINITY;
    });
  }

  /// `term(score)` is from 0 to 1.
  template <class Term>
  [[nodiscard]] SIMAK_DEVICE double sum(Term term) const {
    std::uint64_t own = 0;
    for_own([&](const Candidate& each) { own += fixed(term(each.score)); });
    return static_cast<double>(reduce_block(own, Sum())) / kWeightUnit;
  }
  [[nodiscard]] SIMAK_DEVICE double mass() const {
    return sum([](float score) { return expf(score); });
  }

  /// The lowest score among the best `count`.
  [[nodiscard]] SIMAK_DEVICE float last_of(int count) const {
    const Key least = threshold(count);
    float own = INFINITY;
    for_own([&](const Candidate& each) { own = key_of(each) >= least ? fminf(own, each.score) : own; });
    return reduce_block(own, Min());
  }

  /// Writes the best `count`, and gives how many there were. `logprobs` is optional.
  SIMAK_DEVICE int write_best(int count, const float* logprobs, Choice* choices) const {
    if (count == 0) return 0;
    const Key least = threshold(count);
    return fill_list([&](auto next) {
      for_own([&](const Candidate& each) {
        if (key_of(each) >= least) choices[next()] = Choice{each, logprobs != nullptr ? logprobs[each.token] : 0};
      });
    });
  }

 private:
  Candidate* list_;
  int size_;
};

SIMAK_DEVICE void apply_rules(const SelectRow& rules, const std::int32_t* words, const ScoreRow& row) {
  const auto for_tokens = [&](Words list, auto change) {
    for (int i = thread_index(); i < list.count; i += block_threads()) change(row[words[list.first + i]], i);
    sync_block();
  };
  for_tokens(rules.biased, [&](float& score, int i) { score += float_of(words[rules.biases.first + i]); });
  for_tokens(rules.repeated, [&](float& score, int) { score = penalised(score, rules.repetition_penalty); });
  for_tokens(rules.banned, [](float& score, int) { score = -INFINITY; });
  if (rules.allowed.count == 0 && rules.forced.count == 0) return;
  row.for_own([&](Token token, float /*score*/) {
    const bool is_allowed =
        rules.forced.count == 0 && (words[rules.allowed.first + token / 32] >> (token % 32) & 1) != 0;
    if (!is_allowed) row[token] = -INFINITY;
  });
  sync_block();
  for_tokens(rules.forced, [](float& score, int) { score = 0; });
}

/// The tokens that pass the filters, with their scores less the peak, over the temperature.
SIMAK_DEVICE Shortlist filter(const Sampling& sampling, const ScoreRow& row, float peak, Candidate* memory) {
  const int most = Max()(sampling.top_k, sampling.keep);
  float floor = most == 1 ? peak : Shortlist(memory, row, row.floor_for(most)).last_of(most);
  double mass = 0;
  if (sampling.top_k == 0 && sampling.top_p < 1) {
    mass = row.mass(peak, sampling.temperature);
    floor = fminf(floor, top_p_floor(sampling, peak, static_cast<float>(mass), row.size()));
  } else if (sampling.top_k == 0) {
    floor = fminf(floor, peak + sampling.temperature * logf(sampling.min_p));
  }
  const Shortlist kept(memory, row, floor, peak, sampling.temperature);

  if (sampling.top_p < 1) kept.cut(kept.threshold(sampling.keep, sampling.top_p * (mass > 0 ? mass : kept.mass())));
  if (sampling.min_p > 0) kept.cut(kept.threshold(sampling.keep), logf(sampling.min_p));
  if (sampling.typical_p < 1) {
    const double total = kept.mass();
    const auto expected = static_cast<float>(-kept.sum([](float score) { return -score * expf(score); }) / total);
    kept.for_own([&](Candidate& each) { each.rank = -fabsf(each.score - expected); });
    kept.cut(kept.threshold(sampling.keep, sampling.typical_p * total));
  }
  return kept;
}

SIMAK_DEVICE SelectOutcome select_row(const SelectArgs& a, const SelectRow& rules) {
  const int size = a.logits.columns;
  const ScoreRow row(row_of(a.logits, grid_row()), size);
  Candidate* memory = a.lists + std::ptrdiff_t{grid_row()} * size;
  Choice* choices = a.choices + rules.first_choice;
  float* logprobs = rules.report < 0 ? nullptr : row_of(a.logprobs, grid_row());
  const auto write_best = [&](const ScoreRow& from, int count, Choice* to) {
    return count == 0 ? 0 : Shortlist(memory, from, from.floor_for(count)).write_best(count, logprobs, to);
  };

  float peak = row.peak();
  if (!std::isfinite(peak)) return {};
  SelectOutcome outcome{.is_finite = 1};
  if (logprobs != nullptr) {
    row.normalize(peak, {logprobs, size});
    outcome.reported = write_best({logprobs, size}, rules.report, choices + rules.count);
  }
  if (rules.normalize) row.normalize(peak, row);
  apply_rules(rules, a.words, row);
  if (rules.is_sampled || rules.renormalize) peak = row.peak();
  if (!std::isfinite(peak)) return {.is_finite = peak < 0 ? 1 : 0};  // Every token is banned, or a rule overflowed.

  if (rules.is_sampled) {
    const Shortlist kept = filter(rules.sampling, row, peak, memory);
    // Beams compare scores between rows. A lone draw does not, and a tiny temperature would swamp its noise.
    const float offset = rules.renormalize ? -static_cast<float>(log(kept.mass()))
                         : rules.normalize ? peak / rules.sampling.temperature
                                           : 0;
    kept.for_own([&](Candidate& each) {
      each.score += offset;
      each.rank = each.score + gumbel_noise(luck_of(rules.noise, each.token));
    });
    outcome.candidates = kept.write_best(rules.count, logprobs, choices);
  } else {
    if (rules.renormalize) row.normalize(peak, row);
    outcome.candidates = write_best(row, rules.count, choices);
  }
  if (rules.target >= 0) outcome.target_score = row[rules.target];
  return outcome;
}

SIMAK_KERNEL(kMostThreads) select_kernel(SelectArgs a) {
  take_turn();
  const SelectOutcome outcome = select_row(a, a.rows[grid_row()]);
  if (thread_index() == 0) a.outcomes[grid_row()] = outcome;
}

}  // namespace
}  // namespace simak::cuda
