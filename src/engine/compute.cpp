#include "engine/compute.h"

#include <cmath>
#include <iterator>

#include "base/fail.h"
#include "engine/batch_builder.h"

namespace simak {
namespace {

/// Logits are made for so many rows at a time, or scoring a long prompt would hold them all.
constexpr int kLogitValues = 1 << 22;
constexpr int kFewestLogitRows = 48;

/// One row of hidden states that a search wants a selection from.
struct Question {
  const Chunk* chunk;
  int position;
  int depth;  ///< How many drafted tokens it depends on.
};

/// All the rows of one job's readout.
struct Reading {
  Progress* owner;
  Tensor hidden;
};

template <class Action>
void for_job(Progress& progress, Action action) {
  if (progress.error) return;
  try {
    action(progress.search());
  } catch (...) {
    progress.error = std::current_exception();
  }
}

bool are_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

[[noreturn]] void fail_not_finite() {
  fail(ErrorCode::bad_checkpoint, "the model's output for this input is NaN or infinite; its weights may be damaged");
}

/// One row of `logits` for each question.
void select_for(Backend& ops, std::span<const Question> questions, Tensor logits) {
  std::vector<Selection> selections;
  selections.reserve(questions.size());
  for (const Question& question : questions) {
    Selection& selection = selections.emplace_back();
    for_job(*question.chunk->owner,
            [&](const Search& search) { selection = search.ask(question.chunk->index, question.position); });
  }
  std::vector<Selected> selected = ops.select(logits, selections);
  for (std::size_t i = 0; i < questions.size(); ++i) {
    for_job(*questions[i].chunk->owner, [&](Search& search) {
      if (!selected[i].finite) fail_not_finite();
      search.tell(questions[i].chunk->index, std::move(selected[i]));
    });
  }
}

/// Lets the search write the token that it has chosen, and cuts the draft there unless it has the same token.
bool follows_draft(Progress& progress, int depth) {
  if (depth > std::ssize(progress.draft)) return false;
  bool follows = false;
  for_job(progress, [&](Search& search) {
    progress.finished = search.advance().empty();
    follows = !progress.finished && search.sequences().front().back() == progress.draft[depth - 1];
  });
  if (!follows) progress.draft.resize(depth - 1);
  return follows;
}

// A drafted token's row is used only once the search has written that token itself. So a search is asked and told just
// what it would be with no drafts, and no rule, schema or listener ever meets a wrong guess.
void answer(const Model& model, Backend& ops, std::span<const Question> questions, Ints rows, Tensor hidden) {
  Buffer wanted = ops.allocate(static_cast<int>(rows.size()), hidden.columns);
  ops.gather_rows(hidden, rows, wanted);
  const Buffer logits = model.task_head(ops, std::move(wanted));
  const int deepest = std::ranges::max(questions, {}, &Question::depth).depth;
  for (int depth = 0; depth <= deepest; ++depth) {
    std::vector<Question> due;
    std::vector<int> places;
    for (int i = 0; i < std::ssize(questions); ++i) {
      if (questions[i].depth != depth || (depth > 0 && !follows_draft(*questions[i].chunk->owner, depth))) continue;
      due.push_back(questions[i]);
      places.push_back(i);
    }
    const int count = static_cast<int>(due.size());
    if (count == 0) continue;
    if (places.back() - places.front() < count) {
      select_for(ops, due, logits.slice_rows(places.front(), count));
    } else {
      const Buffer adjacent = ops.allocate(count, logits.columns);
      ops.gather_rows(logits, places, adjacent);
      select_for(ops, due, adjacent);
    }
  }
}

void read_out(const Head& head, Backend& ops, std::span<const Reading> readings) {
  if (readings.empty()) return;
  const int width = readings.front().hidden.columns;
  const int modes = static_cast<int>(head.pooling.size());
  std::vector<int> starts{0};
  for (const Reading& reading : readings) starts.push_back(starts.back() + (modes > 0 ? 1 : reading.hidden.rows));

  Buffer input = ops.allocate(starts.back(), width * std::max(modes, 1));
  std::vector<Pooled> sequences;
  for (std::size_t i = 0; i < readings.size(); ++i) {
    sequences.push_back({readings[i].hidden, readings[i].owner->search().wanted().first});
    if (modes == 0) ops.copy(readings[i].hidden, input.slice_rows(starts[i], starts[i + 1] - starts[i]));
  }
  for (int mode = 0; mode < modes; ++mode)
    ops.pool(sequences, head.pooling[mode], input.slice_columns(mode * width, width));

  const Buffer output = head(ops, std::move(input));
  const std::vector<float> all = ops.download(output);
  const auto start_of = [&](std::size_t i) { return all.begin() + std::ptrdiff_t{starts[i]} * output.columns; };
  for (std::size_t i = 0; i < readings.size(); ++i) {
    for_job(*readings[i].owner, [&](Search& search) {
      std::vector<float> values(start_of(i), start_of(i + 1));
      if (!are_finite(values)) fail_not_finite();
      search.tell_features({std::move(values), output.columns});
    });
  }
}

/// All of a readout's rows once `own` completes them, and nothing before. Pooling them at once gives the same bits
/// however the prompt was chunked.
Tensor collect(Backend& ops, const Chunk& chunk, Tensor own) {
  const Positions wanted = chunk.owner->search().wanted();
  const Positions outputs = chunk.wanted();
  if (own.rows == wanted.end - wanted.first) return own;
  Buffer& kept = chunk.owner->kept;
  if (!kept) kept = ops.allocate(wanted.end - wanted.first, own.columns);
  ops.copy(own, kept.slice_rows(outputs.first - wanted.first, own.rows));
  return outputs.end == wanted.end ? kept : Tensor{};
}

void deliver(const Model& model, Backend& ops, std::span<const Chunk> chunks, Tensor hidden) {
  std::vector<Question> questions;
  std::vector<int> question_rows;
  std::vector<Reading> task_readings;
  std::vector<Reading> embedding_readings;
  int row = 0;
  for (const Chunk& chunk : chunks) {
    const auto [first, end] = chunk.wanted();
    const Tensor own = hidden.slice_rows(row, end - first);
    row += chunk.outputs().end - chunk.outputs().first;
    if (chunk.needs_probe() && !are_finite(ops.download(hidden.slice_rows(row - 1, 1)))) chunk.owner->met_nan = true;
    if (chunk.index == Chunk::kSource || own.rows == 0) continue;
    if (const auto readout = chunk.owner->search().readout()) {
      auto& readings = readout == Readout::task ? task_readings : embedding_readings;
      if (const Tensor all = collect(ops, chunk, own)) readings.push_back({chunk.owner, all});
    } else {
      for (int position = first; position < end; ++position) {
        questions.push_back({&chunk, position, std::max(position + 1 - chunk.owner->search().length(), 0)});
        question_rows.push_back(row - (end - position));
      }
    }
    chunk.sequence().delivered = end;
  }

  read_out(model.task_head, ops, task_readings);
  read_out(model.embedding_head, ops, embedding_readings);
  const std::size_t most = std::max(kLogitValues / model.info.vocabulary, kFewestLogitRows);
  for (std::size_t first = 0; first < questions.size(); first += most) {
    const std::size_t count = std::min(most, questions.size() - first);
    answer(model, ops, std::span(questions).subspan(first, count), Ints(question_rows).subspan(first, count), hidden);
  }
}

}  // namespace

void compute(const Model& model, Backend& ops, const KvCache& cache, std::span<const Chunk> work) {
  for (const Stage stage : {Stage::encode, Stage::decode}) {
    std::vector<Chunk> chunks;
    std::ranges::copy_if(work, std::back_inserter(chunks), [&](const Chunk& chunk) { return chunk.stage == stage; });
    if (chunks.empty()) continue;
    const Batch batch = build_batch(chunks, model.info, cache.page_tokens());
    Pass pass(ops, batch, cache.stores());
    deliver(model, ops, chunks, stage == Stage::encode ? model.encode(pass) : model.decode(pass));
  }
}

}  // namespace simak
