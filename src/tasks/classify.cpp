#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "tasks/heads.h"
#include "tasks/inputs.h"
#include "tasks/lower_case.h"
#include "tasks/tasks.h"
#include "tasks/windows.h"

namespace simak::tasks {
namespace {

enum class Scoring { softmax, sigmoid, raw };

Classification ranked(const std::vector<std::string>& labels, std::vector<float> logits, Scoring scoring, Usage usage) {
  if (scoring == Scoring::softmax) softmax(logits);
  Classification result{.usage = usage};
  for (std::size_t i = 0; i < labels.size(); ++i) {
    result.labels.push_back({labels[i], scoring == Scoring::sigmoid ? sigmoid(logits[i]) : logits[i]});
  }
  std::ranges::stable_sort(result.labels, std::greater(), &Label::score);
  return result;
}

Pending<Classification> by_own_labels(const Loaded& model, const ClassifyRequest& request) {
  if (request.hypothesis != ClassifyRequest().hypothesis) fail(ErrorCode::bad_request, "a template needs --labels");
  const std::string problem = model.config["problem_type"].text("");
  const bool separate = request.multi_label || problem == "multi_label_classification" || model.labels->size() == 1;
  Scoring scoring = separate ? Scoring::sigmoid : Scoring::softmax;
  if (problem == "regression" && !request.multi_label) scoring = Scoring::raw;

  const int limit = trained_limit(model);
  text::Encoding input = request.pair ? encode_pair(model, request.text, *request.pair, limit, request.truncate)
                                      : encode(model, request.text, {.max_tokens = limit}, request.truncate);
  const Usage usage = usage_of(input);
  Jobs jobs;
  const Reading logits = read_label_logits(model, jobs, std::move(input));
  return after(std::move(jobs), [logits, labels = model.labels, scoring, usage] {
    return ranked(*labels, std::move(logits->result.values), scoring, usage);
  });
}

/// The outputs of an NLI model that speak for and against a hypothesis.
struct Inference {
  std::size_t entailment;
  std::size_t contradiction;
};

Inference inference_of(const Loaded& model) {
  const std::vector<std::string>& labels = *model.labels;
  const auto entails = [](const std::string& label) { return lower_case(label).starts_with("entail"); };
  const auto entailment = static_cast<std::size_t>(std::ranges::find_if(labels, entails) - labels.begin());
  if (entailment == labels.size() || labels.size() < 2) {
    fail(ErrorCode::unsupported, "--labels needs an NLI model, whose labels include entailment; this one's are {:.200}",
         fmt::format("{}", fmt::join(labels, ", ")));
  }
  return {entailment, entailment == 0 ? labels.size() - 1 : 0};
}

/// The text beside a hypothesis. Only the text is ever cut.
text::Encoding encode_premise(const Loaded& model, const ClassifyRequest& request, std::string_view hypothesis) {
  const int limit = trained_limit(model);
  text::Encoding whole = model.tokenizer->encode_pair(request.text, hypothesis);
  const int excess = static_cast<int>(whole.ids.size()) - limit;
  if (excess <= 0) return whole;
  const Windows windows(whole, 0, limit);
  if (windows.room() < 1) {
    fail(ErrorCode::bad_request,
         "a label and the template make {} tokens, which leaves none of the model's {} for the text",
         limit - windows.room(), limit);
  }
  check_truncation(limit, excess, request.truncate);
  text::Encoding cut = windows.at(0).input;
  cut.truncated = excess;
  return cut;
}

Pending<Classification> by_entailment(const Loaded& model, const ClassifyRequest& request) {
  const Inference outputs = inference_of(model);
  const std::size_t gap = request.hypothesis.find("{}");
  if (gap == std::string::npos) fail(ErrorCode::bad_request, "the template has no {{}} to put the label in");
  if (request.pair) fail(ErrorCode::bad_request, "a pair of texts cannot be classified by --labels");

  Jobs jobs;
  Usage usage;
  std::vector<Reading> readings;
  for (const std::string& label : request.labels) {
    text::Encoding input = encode_premise(model, request, std::string(request.hypothesis).replace(gap, 2, label));
    usage.prompt_tokens += static_cast<int>(input.ids.size());
    usage.truncated_tokens = std::max(usage.truncated_tokens, input.truncated);
    readings.push_back(read_label_logits(model, jobs, std::move(input)));
  }
  const bool separate = request.multi_label || request.labels.size() == 1;
  return after(std::move(jobs), [readings, labels = request.labels, outputs, separate, usage] {
    std::vector<float> evidence;
    for (const Reading& reading : readings) {
      const std::vector<float>& logits = reading->result.values;
      evidence.push_back(logits[outputs.entailment] - (separate ? logits[outputs.contradiction] : 0));
    }
    return ranked(labels, std::move(evidence), separate ? Scoring::sigmoid : Scoring::softmax, usage);
  });
}

}  // namespace

Pending<Classification> classify(const Loaded& model, const ClassifyRequest& request) {
  model.require("classify");
  return request.labels.empty() ? by_own_labels(model, request) : by_entailment(model, request);
}

}  // namespace simak::tasks
