#include "engine/delivery.h"

#include <cmath>

#include "base/fail.h"

namespace simak {
namespace {

/// Logits are made for so many rows at a time, or scoring a long prompt would hold them all.
constexpr int kLogitValues = 1 << 22;
constexpr int kFewestLogitRows = 48;

/// One row of hidden states that a search wants a selection from.
struct Question {
  const Chunk* chunk;
  int position;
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

[[noreturn]] void fail_not_finite() {
  fail(ErrorCode::bad_checkpoint, "the model's output for this input is NaN or infinite; its weights may be damaged");
}

void answer(const Model& model, Backend& ops, std::span<const Question> questions, Ints rows, Tensor hidden) {
  Buffer wanted = ops.allocate(static_cast<int>(rows.size()), hidden.columns);
  ops.gather_rows(hidden, rows, wanted);
  std::vector<Selection> selections;
  selections.reserve(questions.size());
  for (const auto& [chunk, position] : questions) {
    Selection& selection = selections.emplace_back();
    for_job(*chunk->owner,
            [&, index = chunk->index, row = position](const Search& search) { selection = search.ask(index, row); });
  }
  std::vector<Selected> selected = ops.select(model.task_head(ops, std::move(wanted)), selections);
  for (std::size_t i = 0; i < questions.size(); ++i) {
    for_job(*questions[i].chunk->owner, [&](Search& search) {
      if (!selected[i].finite) fail_not_finite();
      search.tell(questions[i].chunk->index, std::move(selected[i]));
    });
  }
}

void read_out(const Head& head, Backend& ops, std::span<const Reading> readings) {
  if (readings.empty()) return;
  const int width = readings.front().hidden.columns;
  const int modes = static_cast<int>(head.pooling.size());
  std::vector<int> starts{0};
  for (const Reading& reading : readings) starts.push_back(starts.back() + (modes > 0 ? 1 : reading.hidden.rows));

  Buffer input = ops.allocate(starts.back(), width * std::max(modes, 1));
  for (std::size_t i = 0; i < readings.size(); ++i) {
    const Tensor own = input.slice_rows(starts[i], starts[i + 1] - starts[i]);
    if (modes == 0) ops.copy(readings[i].hidden, own);
    for (int mode = 0; mode < modes; ++mode) {
      ops.pool(readings[i].hidden, head.pooling[mode], readings[i].owner->search().wanted().first,
               own.slice_columns(mode * width, width));
    }
  }
  const Buffer output = head(ops, std::move(input));
  for (std::size_t i = 0; i < readings.size(); ++i) {
    for_job(*readings[i].owner, [&](Search& search) {
      std::vector<float> values = ops.download(output.slice_rows(starts[i], starts[i + 1] - starts[i]));
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) fail_not_finite();
      search.tell_features({std::move(values), output.columns});
    });
  }
}

/// All of a readout's rows once `own` completes them, and nothing before. Pooling them at once gives the same bits
/// however the prompt was chunked.
Tensor collect(Backend& ops, const Chunk& chunk, Tensor own) {
  const Positions wanted = chunk.owner->search().wanted();
  const Positions outputs = chunk.outputs();
  if (own.rows == wanted.end - wanted.first) return own;
  Buffer& kept = chunk.owner->kept;
  if (!kept) kept = ops.allocate(wanted.end - wanted.first, own.columns);
  ops.copy(own, kept.slice_rows(outputs.first - wanted.first, own.rows));
  return outputs.end == wanted.end ? kept : Tensor{};
}

}  // namespace

void deliver(const Model& model, Backend& ops, std::span<const Chunk> chunks, Tensor hidden) {
  std::vector<Question> questions;
  std::vector<int> question_rows;
  std::vector<Reading> task_readings;
  std::vector<Reading> embedding_readings;
  int row = 0;
  for (const Chunk& chunk : chunks) {
    const auto [first, end] = chunk.outputs();
    const Tensor own = hidden.slice_rows(row, end - first);
    row += own.rows;
    if (chunk.index == Chunk::kSource || own.rows == 0) continue;
    if (const auto readout = chunk.owner->search().readout()) {
      auto& readings = readout == Readout::task ? task_readings : embedding_readings;
      if (const Tensor all = collect(ops, chunk, own)) readings.push_back({chunk.owner, all});
    } else {
      for (int position = first; position < end; ++position) {
        questions.push_back({&chunk, position});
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

}  // namespace simak
