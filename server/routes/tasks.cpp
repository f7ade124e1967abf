// The routes that answer as a command does with --json. An input is read as a line of JSON Lines is.
#include <algorithm>

#include "server/routes/generation.h"
#include "server/routes/routes.h"
#include "wire/names.h"
#include "wire/record.h"
#include "wire/results.h"

namespace simak::server {
namespace {

using wire::Record;

/// Of all of a request's attention maps: about 50 MB of JSON.
constexpr std::size_t kMostWeights = std::size_t{1} << 22;

constexpr Parameter kText{"text", "string", "The input."};
constexpr Parameter kTokenIds{"token_ids", "array", "In place of `text`: used as they are."};
constexpr Parameter kValues{"values", "array", "Numbers, or a list of them for each timestep."};
constexpr Parameter kTarget{"target", "string", "What an encoder-decoder's decoder is given."};
constexpr Parameter kTargetIds{"target_ids", "array", "In place of `target`."};
constexpr Parameter kOverlap{"overlap", "integer", "Tokens that one window of a long text shares with the next."};

/// A field of an input, or else of the request, where it stands for all the inputs.
Value own_or_common(const Call& call, const Value& input, std::string_view name) {
  return !input.is_text() && input[name] ? input[name] : call.body[name];
}

Record record_of(const Value& input) {
  if (input.is_text()) return Record::from_text(input.text());
  Record record = Record::from_json(input.json());
  if (!record.has_input_field()) input["text"].refuse("is required, or another field that holds the input");
  return record;
}

std::optional<Input> read_target(const Call& call, const Record& record) {
  if (auto own = record.input("target", "target_ids")) return own;
  if (call.body["target_ids"]) return call.body["target_ids"].tokens();
  return call.body["target"].optional_text();
}

std::vector<int> read_indices(const Value& list) {
  std::vector<int> indices;
  for (const Value& item : list.items()) indices.push_back(*item.required().integer(0));
  return indices;
}

auto submit_score(Call& call, const Value& input) {
  const Record record = record_of(input);
  const LanguagePair languages{call.body["source_lang"].optional_text(), call.body["target_lang"].optional_text()};
  const int top = call.body["top_logprobs"].integer(0, kMostTopLogprobs).value_or(0);
  return call.engine().score(
      {record.input(), read_target(call, record), top, call.truncates(), record.languages(languages)});
}

auto submit_classify(Call& call, const Value& input) {
  const Value& body = call.body;
  ClassifyRequest request{.text = record_of(input).text(),
                          .pair = own_or_common(call, input, "text_pair").optional_text(),
                          .truncate = call.truncates(),
                          .multi_label = body["multi_label"].flag()};
  for (const Value& label : body["labels"].items()) request.labels.push_back(label.text());
  if (const Value hypothesis = body["template"]) {
    request.hypothesis = hypothesis.text();
    if (request.labels.empty() || !request.hypothesis.contains("{}")) {
      hypothesis.refuse("needs labels, and a {} where the label goes");
    }
  }
  if (request.labels.size() * request.text.size() > call.service.settings.max_body) {
    body["labels"].refuse("each take a copy of the text, and together those are larger than --max-body");
  }
  if (request.labels.size() > 1) call.admit(request.labels.size() - 1);  // Each label is a pass of its own.
  return call.engine().classify(request);
}

auto submit_tag(Call& call, const Value& input) {
  const Value given = call.body["aggregation"];
  const auto aggregation =
      wire::value_named<Aggregation>(wire::kAggregations, given.optional_text().value_or("simple"));
  if (!aggregation) given.refuse("must be one of " + wire::joined<Aggregation>(wire::kAggregations, ", "));
  return call.engine().tag({record_of(input).text(), *aggregation, call.body["overlap"].integer(0)});
}

auto submit_answer(Call& call, const Value& input) {
  const Value& body = call.body;
  AnswerRequest request{.question = own_or_common(call, input, "question").text(),
                        .text = record_of(input).text(),
                        .allow_no_answer = body["allow_no_answer"].flag(),
                        .window = body["window"].integer(1),
                        .overlap = body["overlap"].integer(0)};
  request.max_answer_tokens = body["max_answer_tokens"].integer(1).value_or(request.max_answer_tokens);
  return call.engine().answer(request);
}

auto submit_fill(Call& call, const Value& input) {
  FillRequest request{.text = record_of(input).text(), .truncate = call.truncates()};
  request.top_k = call.body["top_k"].integer(1, 1000).value_or(request.top_k);
  return call.engine().fill(request);
}

auto submit_predict(Call& call, const Value& input) { return call.engine().predict({record_of(input).series()}); }

auto submit_attention(Call& call, const Value& input) {
  const Value& body = call.body;
  const Record record = record_of(input);
  AttentionRequest request{.input = read_generation(call),
                           .target = read_target(call, record),
                           .layers = read_indices(body["layers"]),
                           .heads = read_indices(body["heads"]),
                           .max_weights = kMostWeights / call.inputs()};
  request.input.system = body["system"].optional_text();
  request.input.raw = body["raw"].flag();
  request.input.max_tokens = body["max_tokens"].integer(1);
  if (body["beams"]) request.input.beams = body["beams"].integer(1);
  if (std::ranges::contains(call.model().description.tasks, "predict")) {
    request.series = record.series();
  } else {
    request.input = record.generation(request.input);
  }
  return call.engine().attention(request);
}

template <class Result>
void write_result(JsonWriter& json, const Result& result) {
  wire::write(json, result);
  if constexpr (std::same_as<Result, Attention>) {
    const auto texts = std::views::transform(&ShownToken::text);
    json.field("texts", result.tokens | texts);
    if (!result.source_tokens.empty()) json.field("source_texts", result.source_tokens | texts);
  }
}

/// `fields` are those that an input may have of its own, and `run` gives the results of all the inputs.
template <class Run>
Route task_route(std::string_view path, std::string_view summary, Parameters fields, const Parameters& options,
                 Run run) {
  fields.push_back({"id", "string|number", "Comes back with the result."});
  const auto answer = [path, fields, run](Call& call) {
    const std::string_view task = path.substr(path.rfind('/') + 1);
    call.choose_model(task == "tokenize" ? "" : task);
    const Value list = call.body["inputs"];
    for (const char* lone : {"text", "token_ids", "messages", "values", "id"}) {
      if (list && call.body[lone]) call.body[lone].refuse("cannot go with inputs; keep one");
    }
    const std::vector<Value> inputs = list ? list.items() : std::vector{call.body};
    for (const Value& input : inputs) {
      if (list && !input.required().is_text()) check(input, fields);
    }
    const auto results = run(call, inputs);
    const auto entry = [&](JsonWriter& json, std::size_t index) {
      if (!inputs[index].is_text() && inputs[index]["id"]) json.raw_field("id", inputs[index]["id"].json());
      write_result(json, results[index]);
    };
    return json_response([&](JsonWriter& json) {
      list ? void(json.field("results", wire::objects(inputs.size(), entry))) : entry(json, 0);
    });
  };
  Parameters all{kModel,
                 {"inputs", "array", "Texts, or objects with an input's fields. The answer is then {results}."}};
  for (const Parameter& parameter : fields + options) {
    if (!std::ranges::contains(all, parameter.name, &Parameter::name)) all.push_back(parameter);
  }
  return {path, summary, answer, all};
}

template <class Submit>
auto batched(Submit submit) {
  return [submit](Call& call, const std::vector<Value>& inputs) {
    return call.run_all(inputs, [&](const Value& input) { return submit(call, input); });
  };
}

std::vector<Tokenization> tokenize_all(Call& call, const std::vector<Value>& inputs) {
  std::vector<Tokenization> results;
  results.reserve(inputs.size());
  for (const Value& input : inputs) results.push_back(call.engine().tokenize(record_of(input).text()));
  return results;
}

}  // namespace

std::vector<Route> task_routes() {
  constexpr Parameter kSource{"source_lang", "string", "For a multilingual translator, in its own codes."};
  constexpr Parameter kInto{"target_lang", "string", kSource.about};
  const Parameters attention{
      {"layers", "array", "Only these layers, counted from 0."},
      {"heads", "array", "Only these heads."},
      {"max_tokens", "integer", "Generate up to this many tokens, which the maps then cover too."},
      {"system", "string", "System message of the chat template."},
      {"raw", "boolean", "Read the text with no chat template."},
      {"beams", "integer", "The same as `num_beams`."},
  };
  return {
      task_route("/v1/score", "The log-probability of each token, and the perplexity",
                 {kText, kTokenIds, kTarget, kTargetIds, kSource, kInto},
                 {kTruncate, {"top_logprobs", "integer", "Also the likeliest tokens at each position, up to 20."}},
                 batched(submit_score)),
      task_route("/v1/classify", "Label a text, with the model's labels or your own",
                 {kText, {"text_pair", "string", "A second text."}},
                 {kTruncate,
                  {"labels", "array", "Choose among these, with an NLI model."},
                  {"template", "string", "How a label is put to it, with {} for the label."},
                  {"multi_label", "boolean", "Score each label by itself."}},
                 batched(submit_classify)),
      task_route("/v1/tag", "Find named entities", {kText},
                 {kOverlap, {"aggregation", "string", "simple, first, average, max or none."}}, batched(submit_tag)),
      task_route("/v1/answer", "Find the part of a text that answers a question",
                 {kText, {"question", "string", "What is asked about the text."}},
                 {kOverlap,
                  {"window", "integer", "Tokens in a window, with the question."},
                  {"max_answer_tokens", "integer", "The longest answer."},
                  {"allow_no_answer", "boolean", "Give an empty answer where the model prefers that."}},
                 batched(submit_answer)),
      task_route("/v1/fill", "Suggest tokens for a mask", {kText},
                 {kTruncate, {"top_k", "integer", "Candidates for each mask, up to 1000."}}, batched(submit_fill)),
      task_route("/v1/predict", "A recurrent model's output for a sequence of numbers", {kValues, kText}, {},
                 batched(submit_predict)),
      task_route("/v1/tokenize", "Split a text into tokens", {kText}, {}, tokenize_all),
      task_route("/v1/attention", "What each token attends to",
                 {kText,
                  kTokenIds,
                  kValues,
                  {"messages", "array", "In place of `text`: objects with a role and a content."},
                  kTarget,
                  kTargetIds,
                  kSource,
                  kInto},
                 attention + generation_parameters(), batched(submit_attention)),
  };
}

}  // namespace simak::server
