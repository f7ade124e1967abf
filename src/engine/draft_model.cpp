#include "engine/draft_model.h"

#include <algorithm>
#include <array>

#include "engine/compute.h"

namespace simak {
namespace {

/// Asks the draft model what the job's search will ask the real one.
class Follower final : public Search {
 public:
  Follower(const Search& leader, int vocabulary) : Search({}), leader_(leader), vocabulary_(vocabulary) {}

  [[nodiscard]] Positions wanted() const override { return {length() - 1, length()}; }

  [[nodiscard]] Selection ask(int /*sequence*/, int /*position*/) const override {
    Selection selection = leader_.foresee(sequences_.front());
    selection.report.reset();
    selection.count = 2;
    // The real model's vocabulary may have more padding.
    const auto is_unknown = [&](Token token) { return token >= vocabulary_; };
    std::erase_if(selection.bias, [&](const auto& bias) { return is_unknown(bias.first); });
    std::erase_if(selection.banned, is_unknown);
    std::erase_if(selection.forced, is_unknown);
    return selection;
  }

  void tell(int /*sequence*/, Selected selected) override {
    const std::vector<Candidate>& best = selected.candidates;
    if (best.empty()) return;
    const float lead = best.size() > 1 ? best[0].rank - best[1].rank : kLeads.back();
    const auto grade = std::ranges::upper_bound(kLeads, lead) - kLeads.begin();
    made_.push_back({length(), best[0].token, grade});
    guess_ = {best[0].token, odds_[grade].value()};
  }

  /// Learns from the leader's new tokens, and drops its own from the first that differs. Returns how many are left.
  int compare() {
    const Tokens& truth = leader_.sequences().front();
    Tokens& own = sequences_.front();
    const auto differing = std::mismatch(own.begin() + agreed_, own.end(), truth.begin() + agreed_, truth.end()).first;
    own.erase(differing, own.end());
    agreed_ = length();
    // Without this, a run of bad luck would leave the model unasked for good.
    idle_steps_ = made_.empty() ? idle_steps_ + 1 : 0;
    if (idle_steps_ > kPatience) overall_.add(true);
    for (const auto [position, token, grade] : std::exchange(made_, {})) {
      if (position > agreed_ || position >= std::ssize(truth)) break;
      odds_[grade].add(token == truth[position]);
      overall_.add(token == truth[position]);
    }
    return agreed_;
  }

  /// Becomes the leader's tokens and `draft`. Returns whether the model has all of their ids.
  bool extend(const Tokens& draft) {
    const Tokens& truth = leader_.sequences().front();
    Tokens& own = sequences_.front();
    own.resize(agreed_);
    own.insert(own.end(), truth.begin() + agreed_, truth.end());
    own.append_range(draft);
    is_lost_ |= std::any_of(own.begin() + agreed_, own.end(), [&](Token token) { return token >= vocabulary_; });
    return !is_lost_;
  }

  [[nodiscard]] float promise() const { return overall_.value(); }
  Guess take_guess() { return std::exchange(guess_, {}); }

 private:
  /// A guess is graded by its lead over the runner-up.
  static constexpr std::array kLeads{0.25F, 0.5F, 1.0F, 2.0F, 4.0F};
  static constexpr int kPatience = 32;

  struct Made {
    int position;
    Token token;
    std::ptrdiff_t grade;
  };

  const Search& leader_;
  int vocabulary_;
  int agreed_ = 0;  // So many of its tokens are known to be the leader's.
  bool is_lost_ = false;
  int idle_steps_ = 0;
  std::vector<Made> made_;
  Guess guess_;
  std::array<Rate, kLeads.size() + 1> odds_{0.4F, 0.55F, 0.7F, 0.85F, 0.93F, 0.98F};
  Rate overall_ = 0.8F;
};

Follower& follower_of(const Progress& leader) { return static_cast<Follower&>(leader.shadow->search()); }

}  // namespace

bool can_draft_for(const ModelInfo& draft, const ModelInfo& model) {
  constexpr int kMostPadding = 1024;
  return takes_drafts(draft) && takes_drafts(model) && draft.family == model.family &&
         draft.vocabulary <= model.vocabulary && draft.vocabulary + kMostPadding >= model.vocabulary;
}

DraftModel::DraftModel(const Model& model, Backend& ops, const Options& options, int sharers)
    : model_(model),
      ops_(ops),
      step_tokens_(options.tokens_in_step()),
      reuse_prefixes_(options.reuse_prefixes),
      cache_(model.info, ops, options, sharers),
      longest_(std::min(model.info.context.value_or(Mask::kAll),
                        model.info.threshold ? model.info.threshold->length : Mask::kAll)) {}

std::optional<int> DraftModel::follow(Progress& leader) {
  const Job& job = *leader.job;
  const Tokens& tokens = leader.search().sequences().front();
  const int length = leader.search().length();
  const auto is_unknown = [&](Token token) { return token >= model_.info.source_vocabulary; };
  if (length > longest_ || std::ssize(job.source) > longest_ || std::ranges::any_of(job.source, is_unknown)) {
    leader.shadow.reset();
    return std::nullopt;
  }
  if (!leader.shadow) {
    leader.shadow = std::make_unique<Progress>(Progress{
        .job = std::make_shared<Job>(), .source = cache_.start({}), .sequences = {cache_.start(job.source, job.user)}});
    leader.shadow->job->search = std::make_shared<Follower>(leader.search(), model_.info.vocabulary);
    leader.shadow->job->source = job.source;
    if (reuse_prefixes_) cache_.reuse_prefix(leader.shadow->sequences.front(), std::span(tokens).first(length - 1));
    follower_of(leader).extend({});
  }
  Progress& shadow = *leader.shadow;
  Sequence& sequence = shadow.sequences.front();
  cache_.rewind(sequence, std::min({sequence.computed, follower_of(leader).compare(), length - 1}));
  if (shadow.error) return std::nullopt;
  return length - sequence.computed + static_cast<int>(job.source.size()) - shadow.source.computed;
}

float DraftModel::promise(const Progress& leader) { return follower_of(leader).promise(); }

int DraftModel::add_chunks(Progress& leader, int budget, std::vector<Chunk>& work) {
  Progress& shadow = *leader.shadow;
  if (shadow.error || !follower_of(leader).extend(leader.draft) || shadow.search().length() > longest_) return 0;
  std::vector<Chunk> chunks;
  const int unread = static_cast<int>(shadow.job->source.size()) - shadow.source.computed;
  if (unread > 0) chunks.push_back({&shadow, Chunk::kSource, Stage::encode, 0, unread});
  const int first = shadow.sequences.front().computed;
  const int count = std::min(shadow.search().length() - first, budget);
  chunks.push_back({&shadow, 0, Stage::decode, first, count});
  if (count <= 0 || !cache_.reserve(chunks)) return 0;
  work.append_range(chunks);
  return unread + count;
}

std::vector<Guess> DraftModel::guess(std::span<Progress* const> leaders) {
  std::vector<Chunk> work;
  std::vector<int> tentative;
  int budget = step_tokens_;
  for (Progress* leader : leaders) {
    budget -= add_chunks(*leader, budget, work);
    while (tentative.size() < work.size()) {
      const Chunk& chunk = work[tentative.size()];
      tentative.push_back(chunk.stage == Stage::decode ? std::max(chunk.end() - leader->search().length(), 0) : 0);
    }
  }
  cache_.ready_pages();
  compute(model_, ops_, cache_, work);
  for (std::size_t i = 0; i < work.size(); ++i)
    cache_.settle(work[i], reuse_prefixes_ && work[i].owner->has_sound_pages(), tentative[i]);

  std::vector<Guess> guesses;
  for (const Progress* leader : leaders) guesses.push_back(follower_of(*leader).take_guess());
  return guesses;
}

}  // namespace simak
