#include "backend/cuda/host/select.h"

#include "backend/selection_rules.h"

namespace simak::cuda {
namespace {

/// A call's selections, as the kernel reads them.
struct Requests {
  Requests(std::span<const Selection> selections, int vocabulary) {
    for (const Selection& selection : selections) {
      SelectRow& row = rows.emplace_back(SelectRow{
          .banned = add(selection.banned),
          .forced = add(selection.forced),
          .repetition_penalty = selection.repetition_penalty,
          .normalize = selection.normalize,
          .renormalize = selection.renormalize,
          .is_sampled = selection.sampling.has_value(),
          .sampling = selection.sampling.value_or(Sampling{}),
          .noise = selection.noise,
          .count = std::min(selection.count, vocabulary),
          .report = std::min(selection.report.value_or(-1), vocabulary),
          .target = selection.target.value_or(-1),
          .first_choice = choices,
      });
      choices += row.count + std::max(row.report, 0);
      if (selection.allowed) row.allowed = add(*selection.allowed);
      if (!selection.repeated.empty()) row.repeated = add(distinct(selection.repeated, vocabulary));

      std::map<Token, float> sums;
      for (const auto& [token, bias] : selection.bias) sums[token] += bias;
      std::vector<Token> tokens;
      std::vector<float> biases;
      for (const auto& [token, bias] : sums) {
        tokens.push_back(token);
        biases.push_back(bias);
      }
      row.biased = add(tokens);
      row.biases = add(biases);
    }
  }

  static std::vector<Token> distinct(std::span<const Token> tokens, int vocabulary) {
    std::vector<Token> found;
    std::vector<bool> seen(vocabulary);
    for (const Token token : tokens) {
      if (!seen[token]) found.push_back(token);
      seen[token] = true;
    }
    return found;
  }

  template <class Item>
  Words add(const std::vector<Item>& items) {
    const auto bytes = std::as_bytes(std::span(items));
    const Words added{static_cast<int>(words.size() / 4), static_cast<int>(bytes.size() / 4)};
    words.append_range(bytes);
    return added;
  }

  std::vector<SelectRow> rows;
  std::vector<std::byte> words;
  std::size_t choices = 0;
};

Selected selected_from(const SelectRow& row, const SelectOutcome& outcome, std::span<Choice> choices) {
  const auto sorted = [&](std::size_t first, int count) {
    const std::span<Choice> some = choices.subspan(first, count);
    std::ranges::sort(some, kRanksHigher, &Choice::candidate);
    return some;
  };
  Selected selected{.finite = outcome.is_finite != 0, .target_score = outcome.target_score};
  const std::span<Choice> best = sorted(row.first_choice, outcome.candidates);
  for (const Choice& choice : best) selected.candidates.push_back(choice.candidate);
  if (row.report < 0 || best.empty()) return selected;
  selected.chosen.logprob = best.front().logprob;
  for (const Choice& choice : sorted(row.first_choice + row.count, outcome.reported)) {
    selected.chosen.top.push_back({choice.candidate.token, choice.candidate.score});
  }
  return selected;
}

}  // namespace

std::vector<Selected> select(Gpu& gpu, Tensor logits, std::span<const Selection> selections) {
  const Requests requests(selections, logits.columns);
  const std::size_t values = static_cast<std::size_t>(logits.rows) * logits.columns;
  const bool reports = std::ranges::any_of(requests.rows, [](const SelectRow& row) { return row.report >= 0; });
  const Memory logprobs = gpu.working(reports ? sizeof(float) * values : 0);
  const Memory lists = gpu.working(sizeof(Candidate) * values);
  // One read brings back both: an outcome has the size of a choice.
  static_assert(sizeof(SelectOutcome) == sizeof(Choice));
  std::vector<Choice> results(logits.rows + requests.choices);
  const Memory memory = gpu.working(sizeof(Choice) * results.size());

  Parcel parcel;
  parcel.add(requests.rows);
  const std::size_t words_offset = parcel.add(requests.words);
  const std::byte* staged = gpu.queue.stage(parcel.bytes());
  gpu.queue.launch(kernels().select, {logits.rows, 1, threads_for(logits.columns)},
                   {.logits = logits,
                    .logprobs = {items_at<float>(logprobs), logits.rows, logits.columns, logits.columns},
                    .rows = reinterpret_cast<const SelectRow*>(staged),
                    .words = reinterpret_cast<const std::int32_t*>(staged + words_offset),
                    .lists = items_at<Candidate>(lists),
                    .outcomes = items_at<SelectOutcome>(memory),
                    .choices = items_at<Choice>(memory) + logits.rows});
  gpu.queue.read(results.data(), memory.get(), sizeof(Choice) * results.size());

  std::vector<Selected> selected;
  selected.reserve(logits.rows);
  for (int row = 0; row < logits.rows; ++row) {
    selected.push_back(selected_from(requests.rows[row], std::bit_cast<SelectOutcome>(results[row]),
                                     std::span(results).subspan(logits.rows)));
  }
  return selected;
}

}  // namespace simak::cuda
