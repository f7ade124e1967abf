#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "engine/draft_model.h"
#include "engine/step_costs.h"

namespace simak {

/// What a scheduler drafts with, besides look-ups.
struct Drafting {
  const Model* model = nullptr;  ///< Optional, with the backend that it is loaded on.
  Backend* ops = nullptr;
  bool weighs_costs = true;  ///< If not, drafts are as long as they can be, and do not depend on the clock.
};

/// Decides what each job drafts: as many tokens as give it the most in a second. Nothing here can change a result.
class Speculator {
 public:
  Speculator(const ModelInfo& info, const Drafting& drafting, const Options& options, int sharers);

  /// Sets the `draft` of the jobs in a step, all of which are waiting for their next token.
  void propose(std::span<const Chunk> work);
  /// After the pass of the last `propose`, which had so many rows with its drafts.
  void learn(int rows, Job::Clock::duration time);
  /// After a step with no `propose`, or at the end of a job.
  void break_off() { last_.reset(); }
  /// Keeps what the job's user may draft from later.
  void finish(Progress& progress);

  /// Of the draft model's cache.
  [[nodiscard]] Statistics statistics() const { return model_ ? model_->cache().statistics() : Statistics{}; }

 private:
  struct Plan;
  struct Step {
    int sequences = 0;
    int rows = 0;
    double seconds = 0;
  };

  /// The most tokens that the job may draft.
  [[nodiscard]] int room_of(const Progress& progress) const;
  std::shared_ptr<Experience> experience_of(int user);
  [[nodiscard]] bool is_worth_following(Progress& progress);
  /// The best speed to expect if the plan's next token has this chance and cost, and the draft model may go on.
  [[nodiscard]] double prospect(const Plan& plan, double first_chance, double first_cost) const;
  /// Adds looked-up tokens, and returns whether the next token should be the draft model's.
  bool look_ahead(Plan& plan) const;
  void ask_model(std::span<Plan* const> plans);

  const ModelInfo& info_;
  int most_rows_;
  bool remembers_;
  bool weighs_costs_;
  std::optional<DraftModel> model_;
  std::list<std::pair<int, std::shared_ptr<Experience>>> users_;  // The latest first.

  StepCosts costs_;
  std::optional<Step> last_;
  double pass_cost_ = 0;  // Of the draft model, over that of a step with no drafts.
  // Of this step.
  int sequences_ = 0;
  std::vector<double> step_costs_;  // For each length of draft, over that of none.
  double quickest_pass_ = 0;        // In seconds, of the draft model's passes for all sequences.
};

}  // namespace simak
