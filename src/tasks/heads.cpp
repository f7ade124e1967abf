#include "tasks/heads.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "tasks/inputs.h"

namespace simak::tasks {
namespace {

/// The rows that pooling needs. Leaving out the rest saves work, and lets a decoder reuse a cached prefix.
Positions pooled_rows(const Head& head, Positions rows) {
  if (rows.end <= 0) fail(ErrorCode::bad_request, "the input is empty: it has no tokens");
  if (head.pooling == std::vector{PoolMode::first}) return {rows.first, rows.first + 1};
  if (head.pooling == std::vector{PoolMode::last}) return {rows.end - 1, rows.end};
  return rows;
}

/// What an encoder-decoder's head reads: the decoder is given the input again, one place later.
Tokens shifted_right(const Loaded& model, const Tokens& source, int length) {
  // mBART's input ends in its language, which is then what the decoder starts from.
  Tokens shifted{model.info().architecture == "mbart" ? source.back() : decoder_start(model)};
  shifted.insert(shifted.end(), source.begin(), source.begin() + length - 1);
  return shifted;
}

/// How many tokens a classifier pools. A decoder is read at the last of them.
int classified_length(const Loaded& model, const Tokens& ids) {
  auto last = ids.rbegin();
  if (model.info().family == Family::encoder_decoder) {
    last = std::find(last, ids.rend(), model.config["eos_token_id"].integer());
    if (last == ids.rend())
      fail(ErrorCode::bad_checkpoint, "this classifier reads the end token, but its tokenizer adds none");
  } else if (model.info().family == Family::decoder_only) {
    // Padding is passed over, and the padding token is often the end token too.
    const Token padding = model.config["pad_token_id"].integer(-1);
    while (ids.rend() - last > 1 && *last == padding) ++last;
  }
  return static_cast<int>(ids.rend() - last);
}

}  // namespace

Reading read_rows(const Loaded& model, Jobs& jobs, text::Encoding input, Readout head, Positions rows) {
  const Model& network = model.runner->model();
  rows = pooled_rows(head == Readout::task ? network.task_head : network.embedding_head, rows);
  Tokens source;
  if (network.info.family == Family::encoder_decoder)
    source = std::exchange(input.ids, shifted_right(model, input.ids, rows.end));
  if (network.info.family == Family::decoder_only) input.ids.resize(rows.end);
  auto search = std::make_shared<ReadFeatures>(std::move(input.ids), head, rows);
  jobs.submit(model, search, std::move(source), model.takes_type_ids ? std::move(input.type_ids) : Tokens());
  return search;
}

Reading read_label_logits(const Loaded& model, Jobs& jobs, text::Encoding input) {
  const Positions rows{0, classified_length(model, input.ids)};
  return read_rows(model, jobs, std::move(input), Readout::task, rows);
}

void softmax(std::span<float> logits) {
  const float largest = *std::ranges::max_element(logits);
  double sum = 0;
  for (float& value : logits) {
    value = std::exp(value - largest);
    sum += value;
  }
  for (float& value : logits) value = static_cast<float>(value / sum);
}

}  // namespace simak::tasks
