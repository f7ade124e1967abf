#include "engine/speculator.h"

#include <algorithm>
#include <cmath>

namespace simak {
namespace {

constexpr int kLongestDraft = 15;  // With its own row, a lone sequence fills one tile of a matrix unit.
constexpr double kLeastChance = 0.03;
constexpr double kLeastPassCost = 0.02;
constexpr std::size_t kRememberedUsers = 64;
constexpr int kExpectedTokens = 128;  // How many more a generation is taken to write.
// A batch of more sequences than this is full if twice the rows would take that much longer.
constexpr int kFewSequences = 4;
constexpr double kFullBatchDoubling = 1.6;
// Rough figures, in steps with no drafts.
constexpr double kCostOfReading = 0.6;  // A prompt's token in the draft model, over its `pass_cost_`.
constexpr double kMostSaved = 0.7;      // For each token, by a draft model that costs nothing.

double seconds_in(Job::Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

/// One job's draft as it grows. Each job reckons as if all drafted alike, so none depends on another's text.
struct Speculator::Plan {
  Progress* owner;
  int room;
  bool has_model;
  double chance = 1;             // That all of the draft is right.
  std::vector<double> yield{1};  // The tokens to expect of a step, for each length of draft.
  double spent = 0;              // On the draft model.

  [[nodiscard]] int length() const { return static_cast<int>(owner->draft.size()); }

  void add(Guess guess) {
    chance *= guess.chance;
    if (chance < kLeastChance) {
      room = length();
      return;
    }
    owner->draft.push_back(guess.token);
    yield.push_back(yield.back() + chance);
  }

  [[nodiscard]] double speed(int count, std::span<const double> costs) const {
    return yield[count] / (costs[count] + spent);
  }
  [[nodiscard]] int best_length(std::span<const double> costs) const {
    int best = 0;
    for (int count = 1; count <= length(); ++count) best = speed(count, costs) > speed(best, costs) ? count : best;
    return best;
  }
};

Speculator::Speculator(const ModelInfo& info, const Drafting& drafting, const Options& options, int sharers)
    : info_(info),
      most_rows_(std::min(options.tokens_in_step(), StepCosts::kMostRows)),
      remembers_(options.reuse_prefixes),
      weighs_costs_(drafting.weighs_costs) {
  if (drafting.model == nullptr) return;
  model_.emplace(*drafting.model, *drafting.ops, options, sharers);
  if (weighs_costs_)
    pass_cost_ = static_cast<double>(drafting.model->info.weight_bytes) / static_cast<double>(info.weight_bytes);
}

int Speculator::room_of(const Progress& progress) const {
  const Search& search = progress.search();
  const Job& job = *progress.job;
  if (!job.speculate || search.max_width() > 1 || !job.maps.empty()) return 0;
  if (search.length() == progress.prompt_length) return 0;
  // The last token is never fed back, and past a threshold a row depends on how many follow it.
  const int end = std::min(search.max_length() - 1, info_.threshold ? info_.threshold->length : Mask::kAll);
  return std::min({end - search.length(), most_rows_ / sequences_ - 1, kLongestDraft});
}

std::shared_ptr<Experience> Speculator::experience_of(int user) {
  if (!remembers_) return std::make_shared<Experience>();
  auto found = std::ranges::find(users_, user, [](const auto& entry) { return entry.first; });
  if (found == users_.end()) found = users_.emplace(found, user, std::make_shared<Experience>());
  users_.splice(users_.begin(), users_, found);
  if (users_.size() > kRememberedUsers) users_.pop_back();
  return users_.front().second;
}

// Reading a long prompt a second time pays only if the output is long too, as one that has been long so far may be.
bool Speculator::is_worth_following(Progress& progress) {
  const std::optional<int> unread = model_ ? model_->follow(progress) : std::nullopt;
  const Search& search = progress.search();
  const int written = search.length() - progress.prompt_length;
  const int to_come = written + std::min(search.max_length() - search.length(), kExpectedTokens);
  return unread && *unread * pass_cost_ * kCostOfReading <= to_come * (kMostSaved - pass_cost_);
}

double Speculator::prospect(const Plan& plan, double first_chance, double first_cost) const {
  const double promise = DraftModel::promise(*plan.owner);
  double chance = plan.chance * first_chance;
  double yield = plan.yield.back();
  double spent = plan.spent + first_cost;
  double best = 0;
  for (int length = plan.length() + 1; length <= plan.room; ++length, chance *= promise, spent += pass_cost_) {
    yield += chance;
    best = std::max(best, yield / (step_costs_[length] + spent));
  }
  return best;
}

bool Speculator::look_ahead(Plan& plan) const {
  while (plan.length() < plan.room) {
    const Guess found = plan.owner->lookup->guess(plan.owner->draft);
    if (plan.has_model) {
      const double with_model = prospect(plan, DraftModel::promise(*plan.owner), pass_cost_);
      const double as_it_is = plan.speed(plan.best_length(step_costs_), step_costs_);
      if (with_model > as_it_is && with_model > prospect(plan, found.chance, 0)) return true;
    }
    plan.add(found);
  }
  return false;
}

void Speculator::ask_model(std::span<Plan* const> plans) {
  std::vector<Progress*> leaders;
  for (const Plan* plan : plans) leaders.push_back(plan->owner);
  const auto start = Job::Clock::now();
  const std::vector<Guess> guesses = model_->guess(leaders);
  const double seconds = seconds_in(Job::Clock::now() - start);
  const bool is_typical = std::ssize(plans) == sequences_ && guesses.front().chance > 0;
  if (is_typical && (quickest_pass_ == 0 || seconds < quickest_pass_)) quickest_pass_ = seconds;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    plans[i]->spent += pass_cost_;
    plans[i]->has_model = guesses[i].chance > 0;
    if (plans[i]->has_model) plans[i]->add(guesses[i]);
  }
}

void Speculator::propose(std::span<const Chunk> work) {
  sequences_ = static_cast<int>(work.size());
  quickest_pass_ = 0;
  // In a full batch a right guess saves next to nothing, and a wrong one delays all the others.
  const bool is_full =
      sequences_ > kFewSequences && costs_.of(2 * sequences_) > kFullBatchDoubling * costs_.of(sequences_);
  if (is_full && weighs_costs_) return;

  std::vector<Plan> plans;
  step_costs_.assign(1, 1);
  for (const Chunk& chunk : work) {
    Progress& progress = *chunk.owner;
    const int room = room_of(progress);
    if (room <= 0) continue;
    const std::span tokens = chunk.tokens();
    if (!progress.lookup) {
      progress.lookup.emplace(experience_of(progress.job->user), progress.job->source,
                              tokens.first(progress.prompt_length));
    }
    progress.lookup->follow(tokens);
    plans.push_back({&progress, room, is_worth_following(progress)});
    for (int length = static_cast<int>(step_costs_.size()); length <= room; ++length)
      step_costs_.push_back(weighs_costs_ ? costs_.of(sequences_ * (1 + length)) / costs_.of(sequences_) : 1);
  }

  while (true) {
    std::vector<Plan*> asking;
    for (Plan& plan : plans) {
      if (look_ahead(plan)) asking.push_back(&plan);
    }
    if (asking.empty()) break;
    ask_model(asking);
  }
  for (const Plan& plan : plans) plan.owner->draft.resize(plan.best_length(step_costs_));
}

void Speculator::learn(int rows, Job::Clock::duration time) {
  const Step step{sequences_, rows, seconds_in(time)};
  if (last_ && last_->sequences == step.sequences) costs_.learn(rows, last_->rows, step.seconds / last_->seconds);
  last_ = step;
  if (!model_ || !weighs_costs_) return;
  // It moves by a bounded factor, so a stall does little. Unused, it sinks until the model is tried again.
  const double plain_step = step.seconds * costs_.of(sequences_) / costs_.of(rows);
  pass_cost_ *=
      quickest_pass_ > 0 ? std::pow(std::clamp(quickest_pass_ / plain_step / pass_cost_, 0.5, 2.0), 0.2) : 0.999;
  pass_cost_ = std::max(pass_cost_, kLeastPassCost);
}

void Speculator::finish(Progress& progress) {
  break_off();
  if (!progress.lookup || !remembers_) return;
  progress.lookup->follow(progress.search().sequences().front());
  progress.lookup->finish();
}

}  // namespace simak
