#include "requests.h"

namespace simak::python {
namespace {

/// The object under "function", as OpenAI's API nests it, or else `given` itself.
nb::object function_of(Fields& fields, nb::handle given) {
  const nb::object function = fields.take("function");
  return function.is_valid() ? function : nb::borrow(given);
}

ToolCall call_of(nb::handle given) {
  ToolCall call;
  Fields fields(given, "a tool call");
  fields.read("id", call.id);
  Fields function(function_of(fields, given), "a tool call");
  convert(function.require("name"), "name", call.name);
  if (const auto arguments = function.take("arguments"); arguments.is_valid()) {
    call.arguments = json_of(arguments, "arguments");
  }
  return call;
}

Message message_of(nb::handle given) {
  Message message;
  Fields fields(given, "a message");
  convert(fields.require("role"), "role", message.role);
  if (const auto calls = fields.take("tool_calls"); calls.is_valid()) {
    for (const nb::handle call : items_of(calls, "tool_calls")) message.tool_calls.push_back(call_of(call));
    fields.read("content", message.content);
  } else {
    convert(fields.require("content"), "content", message.content);
  }
  fields.read("tool_call_id", message.tool_call_id).read("name", message.name);
  fields.read("reasoning_content", message.reasoning).finish();
  return message;
}

/// A list of numbers, or a list of timesteps that are lists of equally many.
Series series_of(nb::handle given) {
  const nb::list steps = items_of(given, "the input", "a list of numbers");
  Series series;
  if (steps.empty() || PySequence_Check(steps[0].ptr()) == 0) {
    convert(steps, "the input", series.values);
    return series;
  }
  series.width = static_cast<int>(items_of(steps[0], "a timestep").size());
  for (const nb::handle step : steps) {
    const auto values = converted<std::vector<float>>(step, "a timestep");
    if (std::ssize(values) != series.width) {
      throw Error(ErrorCode::bad_request, "a timestep has " + std::to_string(values.size()) +
                                              " values, but the first has " + std::to_string(series.width));
    }
    series.values.append_range(values);
  }
  return series;
}

void read_languages(Fields& fields, LanguagePair& languages) {
  fields.read("source_lang", languages.source).read("target_lang", languages.target);
}

void read_instruction(Fields& fields, Instruction& prompt) {
  fields.read("prompt_name", prompt.name).read("prompt", prompt.text);
  if (prompt.name && prompt.text) throw Error(ErrorCode::bad_request, "give prompt or prompt_name, not both");
}

void read_tools(Fields& fields, Tools& tools) {
  if (const auto offered = fields.take("tools"); offered.is_valid()) {
    tools.offered.clear();
    for (const nb::handle tool : items_of(offered, "tools")) tools.offered.push_back(json_of(tool, "a tool"));
  }
  if (const auto choice = fields.take("tool_choice"); choice.is_valid()) {
    tools.name.reset();
    if (PyDict_Check(choice.ptr())) {
      Fields named(choice, "tool_choice");
      convert(Fields(function_of(named, choice), "tool_choice").require("name"), "name", tools.name);
    }
    tools.choice = tools.name ? ToolChoice::required : chosen<ToolChoice>(choice, "tool_choice", wire::kToolChoices);
  }
  fields.read("parallel_tool_calls", tools.parallel).read("strict_tools", tools.strict);
}

EarlyStopping early_stopping_of(nb::handle given) {
  if (PyBool_Check(given.ptr())) return given.ptr() == Py_True ? EarlyStopping::at_once : EarlyStopping::heuristic;
  if (PyUnicode_Check(given.ptr()) && given.equal(nb::str("never"))) return EarlyStopping::never;
  throw Error(ErrorCode::bad_request, "early_stopping must be True, False or 'never'");
}

std::vector<std::pair<Token, float>> biases_of(nb::handle given) {
  if (!PyDict_Check(given.ptr())) throw WrongType("logit_bias", "a dict", given);
  std::vector<std::pair<Token, float>> biases;
  for (const nb::handle entry : nb::borrow<nb::dict>(given).items()) {
    biases.emplace_back(converted<Token>(entry[0], "a token of logit_bias"), converted<float>(entry[1], "logit_bias"));
  }
  return biases;
}

}  // namespace

void read_options(Fields& fields, Options& options) {
  fields.read("precision", options.precision).read("device", options.device);
  fields.read("threads", options.threads).read("kv_memory", options.kv_bytes).read("kv_int8", options.kv_int8);
  fields.read("step_tokens", options.step_tokens).read("reuse_prefixes", options.reuse_prefixes);
  fields.read("cache_weights", options.cache_weights).read("context", options.context);
  if (const auto draft = fields.take("draft"); draft.is_valid()) options.draft = path_of(draft, "draft");
  if (const auto folder = fields.take("adapter"); folder.is_valid()) options.adapter = path_of(folder, "adapter");
  if (const auto given = fields.take("rope_scaling"); given.is_valid()) {
    const nb::list pair = items_of(given, "rope_scaling", "a tuple such as ('yarn', 4)");
    if (pair.size() != 2) throw WrongType("rope_scaling must be a type and a factor, such as ('yarn', 4)");
    options.rope_scaling = {.type = converted<std::string>(pair[0], "the type of rope_scaling"),
                            .factor = converted<double>(pair[1], "the factor of rope_scaling")};
  }
}

void read_options(Fields& fields, InspectRequest& request) {
  fields.read("precision", request.precision).read("context", request.context).read("batch", request.batch);
}

void read_options(Fields& fields, GenerateRequest& request) {
  fields.read("system", request.system).read("raw", request.raw).read("truncate", request.truncate);
  fields.read("max_tokens", request.max_tokens).read("min_tokens", request.min_tokens);
  if (const auto stop = fields.take("stop"); stop.is_valid()) {
    convert(PyUnicode_Check(stop.ptr()) ? nb::object(nb::make_tuple(stop)) : stop, "stop", request.stop);
  }
  fields.read("temperature", request.temperature).read("seed", request.seed);
  fields.read("top_k", request.top_k).read("top_p", request.top_p).read("min_p", request.min_p);
  fields.read("repetition_penalty", request.repetition_penalty).read("no_repeat_ngram", request.no_repeat_ngram);
  fields.read("presence_penalty", request.presence_penalty).read("frequency_penalty", request.frequency_penalty);
  if (const auto bias = fields.take("logit_bias"); bias.is_valid()) request.logit_bias = biases_of(bias);
  fields.read("beams", request.beams).read("length_penalty", request.length_penalty);
  if (const auto mode = fields.take("early_stopping"); mode.is_valid())
    request.early_stopping = early_stopping_of(mode);
  read_languages(fields, request.languages);
  fields.read("speculate", request.speculate).read("top_logprobs", request.top_logprobs);
  if (const auto schema = fields.take("schema"); schema.is_valid()) request.schema = json_of(schema, "schema");
  read_tools(fields, request.tools);
  if (const auto variables = fields.take("template_variables"); variables.is_valid()) {
    request.template_variables = json_of(variables, "template_variables");
  }
  fields.read("separate_reasoning", request.separate_reasoning);
}

void read_options(Fields& fields, ScoreRequest& request) {
  fields.read("target", request.target).read("top_logprobs", request.top_logprobs).read("truncate", request.truncate);
  read_languages(fields, request.languages);
}

void read_options(Fields& fields, CompareRequest& request) {
  if (!request.reference) request.reference = nb::cast<const InProcess<Engine>&>(fields.require("reference")).get();
  fields.read("target", request.target).read("truncate", request.truncate);
  read_languages(fields, request.languages);
}

void read_options(Fields& fields, EmbedRequest& request) {
  fields.read("truncate", request.truncate).read("dimensions", request.dimensions);
  read_instruction(fields, request.prompt);
}

void read_options(Fields& fields, RerankRequest& request) {
  fields.read("query", request.query).read("truncate", request.truncate).read("logit", request.logit);
  read_instruction(fields, request.prompt);
}

void read_options(Fields& fields, ClassifyRequest& request) {
  fields.read("text_pair", request.pair).read("truncate", request.truncate).read("labels", request.labels);
  fields.read("template", request.hypothesis).read("multi_label", request.multi_label);
}

void read_options(Fields& fields, TagRequest& request) {
  fields.read("aggregation", request.aggregation).read("overlap", request.overlap);
}

void read_options(Fields& fields, AnswerRequest& request) {
  fields.read("question", request.question).read("max_answer_tokens", request.max_answer_tokens);
  fields.read("allow_no_answer", request.allow_no_answer).read("window", request.window);
  fields.read("overlap", request.overlap);
}

void read_options(Fields& fields, FillRequest& request) {
  fields.read("top_k", request.top_k).read("truncate", request.truncate);
}

void read_options(Fields& fields, AttentionRequest& request) {
  fields.read("target", request.target).read("layers", request.layers).read("heads", request.heads);
  fields.read("max_weights", request.max_weights);
  read_options(fields, request.input);
}

void read_input(nb::handle input, GenerateRequest& request) {
  if (PyUnicode_Check(input.ptr())) return convert(input, "the input", request.prompt.emplace<std::string>());
  const nb::list items = items_of(input, "the input", "a str, a list of token ids or a list of messages");
  if (items.empty() || !PyDict_Check(items[0].ptr())) {
    return convert(items, "a token id", request.prompt.emplace<std::vector<Token>>());
  }
  auto& messages = request.prompt.emplace<std::vector<Message>>();
  for (const nb::handle item : items) messages.push_back(message_of(item));
}

void read_input(nb::handle input, RerankRequest& request) {
  if (request.query.empty()) throw Error(ErrorCode::bad_request, "rerank needs a query");
  convert(input, "the input", request.text);
}

void read_input(nb::handle input, AnswerRequest& request) {
  if (request.question.empty()) throw Error(ErrorCode::bad_request, "answer needs a question");
  convert(input, "the input", request.text);
}

void read_input(nb::handle input, PredictRequest& request) { request.series = series_of(input); }

void read_input(nb::handle input, AttentionRequest& request, bool reads_numbers) {
  reads_numbers ? void(request.series = series_of(input)) : read_input(input, request.input);
}

}  // namespace simak::python
