#include "nn/heads.h"

#include <array>

#include "base/fail.h"

namespace simak {
namespace {

struct TaskName {
  Task task;
  std::string_view class_suffix;
  std::string_view adapter_type;
};

constexpr std::array kTaskNames{
    TaskName{Task::sequence_labels, "ForSequenceClassification", "SEQ_CLS"},
    TaskName{Task::token_labels, "ForTokenClassification", "TOKEN_CLS"},
    TaskName{Task::answer_span, "ForQuestionAnswering", "QUESTION_ANS"},
};

Task adapter_task(const Loader& in) {
  if (in.options().adapter.empty()) return Task::none;
  const std::string type = Config::read(in.options().adapter / "adapter_config.json")["task_type"].text("");
  for (const TaskName& known : kTaskNames) {
    if (type == known.adapter_type) return known.task;
  }
  return Task::none;
}

}  // namespace

Task saved_task(const Loader& in) {
  if (const Task task = adapter_task(in); task != Task::none) return task;
  for (const TaskName& known : kTaskNames) {
    if (in.saved_as(known.class_suffix)) return known.task;
  }
  return Task::none;
}

Task saved_task(const Scope& base) { return base.name.empty() ? adapter_task(*base.in) : saved_task(*base.in); }

Linear head_layer(const Scope& module, int width, Act act, bool bias) {
  return linear(projection(module, width, width, bias), act, {.exact = true}, Role::delicate);
}

Linear label_layer(const Scope& module, int width, bool bias) {
  return linear(projection(module, width, (module / "weight").stored_rows(), bias), Act::none, {.exact = true});
}

TaskHead next_token(Linear logits) { return {Task::next_token, {.layers = {std::move(logits)}}}; }

TaskHead sequence_labels(PoolMode pooling, const Scope& dense, Act act, const Scope& labels, int width) {
  return {Task::sequence_labels, {{pooling}, {head_layer(dense, width, act), label_layer(labels, width)}}};
}

TaskHead token_labels(const Scope& module, int width, bool bias) {
  return {Task::token_labels, {.layers = {label_layer(module, width, bias)}}};
}

TaskHead answer_span(const Scope& module, int width) {
  return {Task::answer_span, {.layers = {linear(projection(module, width, 2, true), Act::none, {.exact = true})}}};
}

TaskHead decoder_head(Loader& in, Task task, const Config& config, int width) {
  const Scope score = in / "score";
  if (task == Task::sequence_labels) return {task, {{PoolMode::last}, {label_layer(score, width, false)}}};
  if (task == Task::answer_span) return answer_span(in / "qa_outputs", width);
  const Scope gpt2s = in / "classifier";
  return token_labels(gpt2s.exists() ? gpt2s : score, width, config["token_classification_bias"].flag(true));
}

TaskHead encoder_decoder_head(Loader& in, Task task, int width) {
  if (task == Task::answer_span) return answer_span(in / "qa_outputs", width);
  if (task != Task::sequence_labels) {
    fail(ErrorCode::unsupported, "token classification with {} is not supported", in.info.architecture);
  }
  const Scope head = in / "classification_head";
  return sequence_labels(PoolMode::last, head / "dense", Act::tanh, head / "out_proj", width);
}

}  // namespace simak
