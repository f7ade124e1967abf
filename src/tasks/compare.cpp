#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "search/reading.h"
#include "tasks/pending.h"
#include "tasks/score.h"
#include "tasks/tasks.h"

namespace simak::tasks {
namespace {

/// A long text is compared in stretches of so many logits, each of which finds the earlier ones in the KV cache.
constexpr int kStretchLogits = 16 << 20;

struct Distribution {
  explicit Distribution(std::span<const float> row) : logits(row), best(std::ranges::max_element(row) - row.begin()) {
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit - row[best]);
    log_total = row[best] + std::log(sum);
    if (!std::isfinite(log_total)) fail(ErrorCode::device_failure, "the model gave logits that are not finite");
  }
  [[nodiscard]] double logprob(std::size_t token) const { return logits[token] - log_total; }

  std::span<const float> logits;
  std::ptrdiff_t best;
  double log_total = 0;
};

/// Its work begins when it is first waited for, so that many may be pending without holding their logits.
class Comparing final : public Pending<Comparison>::Source {
 public:
  Comparing(std::shared_ptr<const Loaded> model, std::shared_ptr<const Loaded> reference, const ScoreRequest& request)
      : models_{std::move(model), std::move(reference)}, input_(*models_[0], request) {}

  bool wait(std::chrono::milliseconds timeout) override {
    if (done_ == positions()) return true;
    if (!jobs_) submit();
    if (!jobs_->wait(timeout)) return false;
    add_stretch();
    return done_ == positions() || (submit(), false);
  }

  Comparison get() override {
    while (!wait(std::chrono::seconds(1))) continue;
    const double count = positions();
    return {.positions = positions(),
            .kl = divergence_ / count,
            .top1_agreement = agreed_ / count,
            .perplexity = std::exp(-logprobs_[0] / count),
            .reference_perplexity = std::exp(-logprobs_[1] / count),
            .usage = input_.usage};
  }

 private:
  [[nodiscard]] int positions() const { return static_cast<int>(input_.tokens.size()) - 1; }

  void submit() {
    const int end = std::min(positions(), done_ + std::max(kStretchLogits / models_[0]->info().vocabulary, 1));
    jobs_.emplace();
    for (int i = 0; i < 2; ++i) {
      const Tokens start(input_.tokens.begin(), input_.tokens.begin() + end);
      readings_[i] = std::make_shared<ReadFeatures>(start, Readout::task, Positions{done_, end});
      jobs_->submit(*models_[i], readings_[i], input_.source);
    }
  }

  void add_stretch() {
    std::ignore = jobs_->join();
    const std::span<const float> own = readings_[0]->result.values;
    const std::span<const float> other = readings_[1]->result.values;
    const std::size_t size = readings_[0]->result.columns;
    for (std::size_t at = 0; at < own.size(); at += size) {
      const Distribution q(own.subspan(at, size));
      const Distribution p(other.subspan(at, size));
      for (std::size_t token = 0; token < size; ++token) {
        divergence_ += std::exp(static_cast<float>(p.logprob(token))) * (p.logprob(token) - q.logprob(token));
      }
      agreed_ += p.best == q.best ? 1 : 0;
      const Token next = input_.tokens[++done_];
      logprobs_[0] += q.logprob(next);
      logprobs_[1] += p.logprob(next);
    }
    readings_ = {};
  }

  std::array<std::shared_ptr<const Loaded>, 2> models_;
  ScoredInput input_;
  std::optional<Jobs> jobs_;
  std::array<std::shared_ptr<ReadFeatures>, 2> readings_;
  int done_ = 0;
  int agreed_ = 0;
  double divergence_ = 0;
  std::array<double, 2> logprobs_{};
};

}  // namespace

Pending<Comparison> compare(std::shared_ptr<const Loaded> model, std::shared_ptr<const Loaded> reference,
                            const ScoreRequest& request) {
  reference->require("score");
  const ModelInfo& own = model->info();
  if (own.family != reference->info().family || own.vocabulary != reference->info().vocabulary) {
    fail(ErrorCode::bad_request, "a model can be compared only with one of its own family and vocabulary");
  }
  return Pending<Comparison>(std::make_unique<Comparing>(std::move(model), std::move(reference), request));
}

}  // namespace simak::tasks
