#pragma once

#include <bit>

#include "base/arithmetic.h"
#include "engine/scheduler.h"
#include "search/beam.h"
#include "search/reading.h"

namespace simak::test {

/// The bits of everything that a search was told, in order.
using Trace = std::vector<std::int32_t>;

class Recorded final : public Search {
 public:
  explicit Recorded(std::unique_ptr<Search> inner) : Search(inner->sequences().front()), inner_(std::move(inner)) {}

  [[nodiscard]] int max_width() const override { return inner_->max_width(); }
  [[nodiscard]] int max_length() const override { return inner_->max_length(); }
  [[nodiscard]] Positions wanted() const override { return inner_->wanted(); }
  [[nodiscard]] std::optional<Readout> readout() const override { return inner_->readout(); }
  [[nodiscard]] Selection ask(int sequence, int position) const override { return inner_->ask(sequence, position); }
  [[nodiscard]] Selection foresee(std::span<const Token> tokens) const override { return inner_->foresee(tokens); }
  void tell_features(Features features) override {
    for (const float value : features.values) trace.push_back(std::bit_cast<int>(value));
  }
  void tell(int sequence, Selected selected) override {
    trace.insert(trace.end(), {sequence, std::bit_cast<int>(selected.target_score)});
    for (const auto [token, score, rank] : selected.candidates) {
      trace.insert(trace.end(), {token, std::bit_cast<int>(score), std::bit_cast<int>(rank)});
    }
    trace.push_back(std::bit_cast<int>(selected.chosen.logprob));
    for (const auto [token, logprob] : selected.chosen.top)
      trace.insert(trace.end(), {token, std::bit_cast<int>(logprob)});
    inner_->tell(sequence, std::move(selected));
  }
  std::vector<int> advance() override {
    std::vector<int> parents = inner_->advance();
    sequences_ = inner_->sequences();
    return parents;
  }

  Trace trace;

 private:
  std::unique_ptr<Search> inner_;
};

enum class Kind { greedy, sampled, beams, score, all_rows, last_row };

struct Request {
  Kind kind = Kind::greedy;
  Tokens tokens;
  int new_tokens = 0;
  Tokens source;
  Tokens end_tokens;
  std::vector<AttentionMap> maps;
  int beams = 3;
  bool speculate = false;
  int user = 0;

  [[nodiscard]] std::shared_ptr<Job> job() const {
    auto job = std::make_shared<Job>();
    job->search = std::make_shared<Recorded>(search());
    job->source = source;
    job->maps = maps;
    job->speculate = speculate;
    job->user = user;
    return job;
  }

 private:
  [[nodiscard]] std::unique_ptr<Search> search() const {
    const int length = static_cast<int>(tokens.size());
    Rules rules{.prompt_length = length, .max_length = length + new_tokens, .end_tokens = end_tokens, .seed = 5};
    if (kind == Kind::sampled) {
      rules.sampling = Sampling{.temperature = 1.5, .top_p = 0.95};
      rules.repetition_penalty = 1.1F;
      rules.frequency_penalty = 0.05F;
      rules.top_logprobs = 2;
    }
    if (kind == Kind::beams) return std::make_unique<BeamSearch>(tokens, rules, BeamOptions{.width = beams});
    if (kind == Kind::score) return std::make_unique<ReadLogprobs>(tokens, Positions{0, length - 1}, 1);
    if (kind == Kind::all_rows || kind == Kind::last_row) {
      return std::make_unique<ReadFeatures>(tokens, Readout::embedding,
                                            Positions{kind == Kind::all_rows ? 0 : length - 1, length});
    }
    return std::make_unique<Sampler>(tokens, rules,
                                     [](const ScoredToken& /*token*/, const Rules& /*rules*/) { return false; });
  }
};

/// Of a job that has ended. It throws the job's error.
inline Trace trace_of(Job& job) {
  if (!job.wait({})) throw std::logic_error("the job has not ended");
  job.join();
  return static_cast<Recorded&>(*job.search).trace;
}

inline Trace captured_by(const Job& job) {
  Trace bits;
  for (const AttentionMap& map : job.maps) {
    for (const float weight : map.weights) bits.push_back(std::bit_cast<int>(weight));
  }
  return bits;
}

/// Ids below `vocabulary`, of which the first `shared` are the same for every seed.
inline Tokens random_tokens(int count, int vocabulary, std::uint64_t seed, int shared = 0) {
  Tokens tokens(count);
  for (int i = 0; i < count; ++i)
    tokens[i] = static_cast<Token>(random_bits(i < shared ? 0 : seed + 1, i) % vocabulary);
  return tokens;
}

using Jobs = std::vector<std::shared_ptr<Job>>;

inline Jobs run_together(Scheduler& scheduler, const std::vector<Request>& requests) {
  Jobs jobs;
  for (const Request& request : requests) {
    jobs.push_back(request.job());
    scheduler.check(*jobs.back());
    scheduler.add(jobs.back());
  }
  for (int step = 0; step < 10000 && !scheduler.is_idle(); ++step) scheduler.step();
  return jobs;
}

}  // namespace simak::test
