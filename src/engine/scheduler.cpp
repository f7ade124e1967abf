#include "engine/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/compute.h"
#include "engine/lanes.h"
#include "simak/error.h"

namespace simak {
namespace {

std::exception_ptr cancellation() {
  return std::make_exception_ptr(Error(ErrorCode::cancelled, "the request was cancelled"));
}

/// The rows of a job that is only waiting for its next token, or 0.
int decoding_rows(const Progress& progress) {
  const auto is_one_behind = [&](const Sequence& sequence) {
    return sequence.computed == progress.search().length() - 1;
  };
  const bool decoding = progress.running && std::ranges::all_of(progress.sequences, is_one_behind);
  return decoding ? static_cast<int>(progress.sequences.size()) : 0;
}

bool is_computed(const Progress& progress) {
  const auto is_done = [&](const Sequence& sequence) { return sequence.computed == progress.search().length(); };
  return progress.running && std::ranges::all_of(progress.sequences, is_done);
}

/// A parent's last child takes its pages over, so only a real fork shares any.
void fork(std::vector<Sequence>& sequences, std::span<const int> parents) {
  std::vector<Sequence> children;
  children.reserve(parents.size());
  for (auto parent = parents.begin(); parent != parents.end(); ++parent) {
    Sequence& from = sequences[*parent];
    const bool is_last = std::find(parent + 1, parents.end(), *parent) == parents.end();
    children.push_back(is_last ? std::move(from) : Sequence(from));
  }
  sequences = std::move(children);
}

}  // namespace

Scheduler::Scheduler(const Model& model, Backend& ops, const Options& options, int sharers, const Drafting& drafting)
    : model_(model),
      ops_(ops),
      step_tokens_(options.tokens_in_step()),
      lanes_(ops.info().lanes),
      is_recurrent_(model.info.has_state()),
      reuse_prefixes_(options.reuse_prefixes && !is_recurrent_ && model.info.family != Family::encoder_only),
      cache_(model.info, ops, options, sharers),
      speculator_(model.info, drafting, options, sharers) {}

Scheduler::~Scheduler() {
  jobs_.splice(jobs_.end(), queue_);
  for (const Progress& progress : jobs_) progress.job->end(cancellation());
}

int Scheduler::longest(int width) const {
  return std::min(cache_.longest(CacheKind::self, width), model_.info.context.value_or(Mask::kAll));
}

Statistics Scheduler::statistics() const {
  Statistics now = totals_;
  for (const Statistics& cache : {cache_.statistics(), speculator_.statistics()}) {
    now.pages += cache.pages;
    now.kv_bytes += cache.kv_bytes;
    now.kv_capacity_bytes += cache.kv_capacity_bytes;
  }
  now.waiting = static_cast<int>(queue_.size());
  for (const Progress& progress : jobs_) ++(progress.running ? now.running : now.waiting);
  return now;
}

void Scheduler::add(std::shared_ptr<Job> job) {
  const int length = job->search->length();
  if (job->is_cancelled()) return job->end(cancellation());
  queue_.push_back({.job = std::move(job), .prompt_length = length, .sequences = std::vector<Sequence>(1)});
}

void Scheduler::take_cancellations() {
  const std::uint64_t count = Job::cancellations();
  if (std::exchange(cancellations_, count) == count) return;
  for (Progress& progress : jobs_) {
    if (!progress.job->is_cancelled()) continue;
    progress.error = cancellation();
    stop(progress);
  }
  queue_.remove_if([](const Progress& progress) {
    const bool is_cancelled = progress.job->is_cancelled();
    if (is_cancelled) progress.job->end(cancellation());
    return is_cancelled;
  });
}

void Scheduler::step() {
  take_cancellations();
  std::vector<Chunk> work = choose_work();
  try {
    // Beside a prompt, a drafted row would cost all of its arithmetic.
    const auto is_decoding = [](const Chunk& chunk) { return decoding_rows(*chunk.owner) > 0; };
    const bool may_draft = !is_recurrent_ && !work.empty() && std::ranges::all_of(work, is_decoding);
    const int rows = may_draft ? add_drafts(work) : 0;
    cache_.ready_pages();
    const auto start = Job::Clock::now();
    run(work);
    may_draft ? speculator_.learn(rows, Job::Clock::now() - start) : speculator_.break_off();
    count_step(work);
  } catch (...) {
    for (const Chunk& chunk : work) chunk.owner->error = std::current_exception();
  }

  // Pages go back before clients hear of the end.
  std::vector<std::pair<std::shared_ptr<Job>, std::exception_ptr>> ended;
  jobs_.remove_if([&](Progress& progress) {
    const bool finished = progress.error || progress.finished || (is_computed(progress) && advance(progress));
    if (!finished) return false;
    speculator_.finish(progress);
    ended.emplace_back(progress.job, progress.error);
    return true;
  });
  for (auto& [job, error] : ended) job->end(std::move(error));
}

// Jobs that are decoding always run, so a long prompt never stalls them. The others share what is left, oldest first.
std::vector<Chunk> Scheduler::choose_work() {
  int budget = step_tokens_;
  int running = 0;
  for (const Progress& progress : jobs_) {
    budget -= decoding_rows(progress);
    running += static_cast<int>(progress.running);
  }

  std::vector<Chunk> work;
  bool has_prompt = false;
  for (auto progress = jobs_.begin();; ++progress) {
    if (progress == jobs_.end()) {
      if (queue_.empty() || (budget <= 0 && !work.empty())) break;
      progress = queue_.begin();
      jobs_.splice(jobs_.end(), queue_, progress);
    }
    if (progress->error) continue;
    const int decoding = decoding_rows(*progress);
    if (decoding == 0 && budget <= 0 && !work.empty()) continue;
    if (!progress->running) {
      // Each running job may soon need another page. Starting more than that allows would only lead to preemption.
      if (running > 0 && !cache_.has_room_for(*progress, running)) {
        budget = 0;
        continue;
      }
      start(*progress);
      ++running;
    }

    const std::size_t before = work.size();
    add_chunks(*progress, decoding > 0 ? decoding : std::max(budget, 1), work);
    const auto chunks = std::span(work).subspan(before);
    int rows = 0;
    for (const Chunk& chunk : chunks) rows += chunk.count;
    // Encoding cannot be done in chunks, so the oldest may exceed the budget, or it would never run.
    const bool too_long = decoding == 0 && rows > budget && has_prompt;
    if (too_long || !reserve_or_preempt(progress, chunks)) {
      if (too_long) stop(*progress);
      work.resize(before);
      budget = 0;
      continue;
    }
    if (decoding == 0) {
      budget -= rows;
      has_prompt = true;
    }
  }
  return work;
}

void Scheduler::add_chunks(Progress& progress, int budget, std::vector<Chunk>& chunks) const {
  const int length = progress.search().length();
  if (model_.info.family == Family::encoder_only) return chunks.push_back({&progress, 0, Stage::encode, 0, length});
  if (const int source = static_cast<int>(progress.job->source.size()); progress.source.computed < source) {
    chunks.push_back({&progress, Chunk::kSource, Stage::encode, 0, source});
    budget = std::max(budget - source, 1);
  }
  for (int i = 0; i < std::ssize(progress.sequences) && budget > 0; ++i) {
    const int first = progress.sequences[i].computed;
    const int count = std::min(length - first, is_recurrent_ ? 1 : budget);
    if (count > 0) chunks.push_back({&progress, i, Stage::decode, first, count});
    budget -= count;
  }
}

// Only newer jobs give way, so the oldest always gets to its end.
bool Scheduler::reserve_or_preempt(Jobs::iterator owner, std::span<const Chunk> chunks) {
  for (auto victim = std::prev(jobs_.end()); !cache_.reserve(chunks); --victim) {
    if (victim == owner) return false;
    totals_.preemptions += static_cast<int>(victim->running);
    stop(*victim);
  }
  return true;
}

void Scheduler::start(Progress& progress) {
  const Search& search = progress.search();
  progress.running = true;
  progress.past_threshold = model_.info.threshold && search.length() > model_.info.threshold->length;
  progress.source = cache_.start({});
  for (std::size_t i = 0; i < progress.sequences.size(); ++i) {
    Sequence& sequence = progress.sequences[i];
    const int delivered = sequence.delivered;
    sequence = cache_.start(progress.job->source, progress.job->user);
    sequence.delivered = delivered;
    // The rows that the search has yet to see must be computed, and so must one row at least.
    const int reusable = std::min(std::max(search.wanted().first, delivered), search.length() - 1);
    if (shares_prefixes(progress)) cache_.reuse_prefix(sequence, std::span(search.sequences()[i]).first(reusable));
  }
  if (!progress.has_run) progress.job->cached_tokens = progress.sequences.front().computed;
}

void Scheduler::stop(Progress& progress) {
  progress.running = false;
  progress.source = {};
  progress.shadow.reset();
  for (Sequence& sequence : progress.sequences) sequence = {.delivered = sequence.delivered};
}

bool Scheduler::shares_prefixes(const Progress& progress) const {
  return reuse_prefixes_ && !progress.past_threshold && progress.job->maps.empty();
}

void Scheduler::count_step(std::span<const Chunk> work) {
  ++totals_.steps;
  const auto& groups = model_.info.groups;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    if (groups[g].kind != CacheKind::self || groups[g].mask.before < Mask::kAll) continue;
    for (const Chunk& chunk : work) {
      if (chunk.stage != Stage::decode) continue;
      totals_.allocated_slots += chunk.sequence().tables[g].pages().size() * cache_.page_tokens();
      totals_.filled_slots += chunk.end();
    }
  }
}

// A draft takes only pages that are left over, and for one step, so no job is preempted for it.
int Scheduler::add_drafts(std::span<Chunk> work) {
  speculator_.propose(work);
  int rows = 0;
  for (Chunk& chunk : work) {
    Tokens& draft = chunk.owner->draft;
    chunk.count += static_cast<int>(draft.size());
    for (; !draft.empty() && !cache_.reserve({&chunk, 1}); draft.pop_back()) --chunk.count;
    rows += chunk.count;
  }
  return rows;
}

void Scheduler::drop_rejected(Chunk& chunk) {
  const int accepted = static_cast<int>(std::exchange(chunk.owner->draft, {}).size());
  const int drafted = std::exchange(chunk.count, 1 + accepted) - 1;
  cache_.rewind(chunk.sequence(), chunk.end());
  chunk.owner->job->drafted_tokens += drafted;
  chunk.owner->job->accepted_tokens += accepted;
  totals_.drafted_tokens += drafted;
  totals_.accepted_tokens += accepted;
}

void Scheduler::run(std::span<Chunk> work) {
  std::vector<Chunk*> drafted;
  for (Chunk& chunk : work) {
    if (!chunk.owner->draft.empty()) drafted.push_back(&chunk);
  }
  if (const auto lanes = deal_into_lanes(work, model_.info, lanes_); lanes.empty()) {
    compute(model_, ops_, cache_, work);
  } else {
    ops_.in_lanes([&](int lane, Backend& own) { compute(model_, own, cache_, lanes[lane]); });
  }
  for (Chunk* chunk : drafted) drop_rejected(*chunk);
  for (const Chunk& chunk : work) {
    chunk.owner->has_run = true;
    cache_.settle(chunk, shares_prefixes(*chunk.owner) && chunk.owner->has_sound_pages());
  }
}

bool Scheduler::advance(Progress& progress) {
  if (progress.search().length() == progress.prompt_length) progress.job->first_result = Job::Clock::now();
  std::vector<int> parents;
  try {
    parents = progress.search().advance();
  } catch (...) {
    progress.error = std::current_exception();
  }
  if (parents.empty()) return true;

  if (parents.size() > 1 || progress.sequences.size() > 1) fork(progress.sequences, parents);

  if (const auto& threshold = model_.info.threshold; threshold && progress.search().length() == threshold->length + 1) {
    progress.past_threshold = true;
    if (threshold->recomputes) stop(progress);
  }
  return false;
}

}  // namespace simak
