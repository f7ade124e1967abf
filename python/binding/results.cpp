#include "results.h"

#include <nanobind/ndarray.h>

#include <cstring>

#include "arguments.h"
#include "process.h"
#include "wire/names.h"

namespace simak::python {
namespace {

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

/// Fills a dataclass without running its __init__: that is faster, and Python cannot switch threads meanwhile.
class Record {
 public:
  explicit Record(const char* name) {
    static const nb::handle kModule = nb::module_::import_("simak.results").release();
    object_ =
        checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(nb::getattr(kModule, interned(name)).ptr()), 0));
  }
  template <class T>
  Record& operator()(const char* field, const T& value);
  operator nb::object() const { return object_; }

 private:
  nb::object object_;
};

template <class T>
nb::object array_of(const std::vector<T>& values) {
  static const nb::handle kEmpty = nb::object(nb::module_::import_("numpy").attr("empty")).release();
  nb::object array = kEmpty(values.size(), std::is_integral_v<T> ? "int32" : "float32");
  std::ranges::copy(values, nb::cast<nb::ndarray<T>>(array).data());
  return array;
}

nb::object value_of(const nb::object& value) { return value; }
nb::object value_of(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}
template <class T>
  requires std::is_arithmetic_v<T>
nb::object value_of(T number) {
  return nb::cast(number);
}
template <class A, class B>
nb::object value_of(const std::pair<A, B>& pair) {
  return nb::make_tuple(value_of(pair.first), value_of(pair.second));
}
template <class T>
nb::object value_of(const std::optional<T>& value) {
  return value ? value_of(*value) : nb::none();
}

nb::object value_of(const Usage& usage) {
  return Record("Usage")("prompt_tokens", usage.prompt_tokens)("cached_tokens", usage.cached_tokens)(
      "completion_tokens", usage.completion_tokens)("truncated_tokens", usage.truncated_tokens);
}
nb::object value_of(const Timings& timings) {
  return Record("Timings")("first_token", timings.first_token)("total", timings.total)(
      "drafted_tokens", timings.drafted_tokens)("accepted_tokens", timings.accepted_tokens);
}
nb::object value_of(const TokenLogprob& entry) { return nb::make_tuple(entry.token, entry.logprob); }
nb::object value_of(const ScoredToken& token) {
  return Record("ScoredToken")("token_id", token.token)("logprob", token.logprob)("top", token.top);
}
nb::object value_of(const ToolCall& call) { return Record("ToolCall")("name", call.name)("arguments", call.arguments); }
nb::object value_of(const CallDelta& call) {
  return Record("CallDelta")("index", call.index)("name", call.name)("arguments", call.arguments);
}
nb::object value_of(const Label& label) { return Record("Label")("label", label.label)("score", label.score); }
Record spanning(const char* name, const Span& span) {
  return Record(name)("text", span.text)("start", span.start)("end", span.end);
}
nb::object value_of(const Entity& entity) {
  return spanning("Entity", entity.span)("label", entity.label)("score", entity.score);
}
nb::object value_of(const Filler& filler) {
  return Record("Candidate")("text", filler.text)("token_id", filler.token)("score", filler.score);
}
nb::object value_of(const CachedWeights& entry) {
  Record record("CachedWeights");
  record("model", entry.model)("precision", entry.precision)("adapter", entry.adapter);
  return record("file", entry.file)("bytes", entry.bytes);
}
nb::object value_of(const ShownToken& token) { return value_of(token.token); }
nb::object value_of(const AttentionLayers& layers) {
  return Record("AttentionLayers")("kind", name_of(layers.kind))("layers", layers.layers)(
      "query_heads", layers.query_heads)("kv_heads", layers.kv_heads)("head_size", layers.head_size)(
      "window", layers.window)("sliding_layers", layers.sliding_layers);
}
template <class T>
nb::object value_of(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(value_of(value));
  return list;
}

template <class T>
nb::object dict_of(const std::vector<T>& pairs) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(value_of(pairs));
}

template <class T>
Record& Record::operator()(const char* field, const T& value) {
  nb::setattr(object_, interned(field), value_of(value));
  return *this;
}

const char* class_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_request:
      return "BadRequestError";
    case ErrorCode::bad_checkpoint:
      return "BadCheckpointError";
    case ErrorCode::unsupported:
      return "UnsupportedError";
    case ErrorCode::overloaded:
      return "OverloadedError";
    case ErrorCode::io_failure:
      return "TransferError";
    case ErrorCode::device_failure:
      return "DeviceError";
    case ErrorCode::cancelled:
      return "CancelledError";
  }
  return "Error";
}

nb::object exception(const char* name, const char* message) {
  const nb::module_ errors = nb::module_::import_("simak.errors");
  return errors.attr(name)(errors.attr("with_keywords")(value_of(std::string_view(message))));
}

}  // namespace

nb::object to_python(const std::string& text) { return value_of(text); }

nb::object to_python(const Usage& usage) { return value_of(usage); }

nb::object to_python(const Delta& delta) {
  return Record("Delta")("text", delta.text)("reasoning", delta.reasoning)("tool_calls", delta.tool_calls)(
      "logprobs", delta.logprobs);
}

nb::object to_python(const Generation& result) {
  Record record("Generation");
  record("text", result.text)("token_ids", result.token_ids)("finish_reason",
                                                             std::string_view(wire::name_of(result.finish_reason)));
  record("reasoning", result.reasoning)("tool_calls", result.tool_calls)("logprobs", result.logprobs);
  return record("score", result.score)("usage", result.usage)("timings", result.timings);
}

nb::object to_python(const Score& result) {
  Record record("Score");
  record("token_ids", result.token_ids)("logprobs", array_of(result.logprobs))("top_logprobs", result.top_logprobs);
  return record("perplexity", result.perplexity)("usage", result.usage);
}

nb::object to_python(const Comparison& result) {
  Record record("Comparison");
  record("positions", result.positions)("kl", result.kl)("top1_agreement", result.top1_agreement);
  record("perplexity", result.perplexity)("reference_perplexity", result.reference_perplexity);
  return record("usage", result.usage);
}

nb::object to_python(const std::vector<CachedWeights>& entries) { return value_of(entries); }

nb::object to_python(const Embedding& result) {
  return Record("Embedding")("embedding", array_of(result.values))("usage", result.usage);
}

nb::object to_python(const Relevance& result) {
  return Record("Relevance")("score", result.score)("usage", result.usage);
}

nb::object to_python(const Classification& result) {
  return Record("Classification")("labels", result.labels)("usage", result.usage);
}

nb::object to_python(const Tagging& result) {
  return Record("Tagging")("entities", result.entities)("usage", result.usage);
}

nb::object to_python(const Answer& result) {
  return spanning("Answer", result.span)("score", result.score)("usage", result.usage);
}

nb::object to_python(const Filling& result) { return Record("Filling")("masks", result.masks)("usage", result.usage); }

nb::object to_python(const Prediction& result) {
  return Record("Prediction")("values", array_of(result.values))("usage", result.usage);
}

nb::object to_python(Attention result) {
  const nb::object owner = nb::cast(std::move(result), nb::rv_policy::move);
  auto& kept = nb::cast<Attention&>(owner);
  const nb::dict maps;
  const nb::dict layers;
  const nb::dict heads;
  for (AttentionMap& map : kept.maps) {
    const nb::object kind = value_of(name_of(map.kind));
    const std::size_t shape[] = {map.layers.size(), map.heads.size(), static_cast<std::size_t>(map.queries),
                                 static_cast<std::size_t>(map.keys)};
    maps[kind] = nb::ndarray<nb::numpy, float>(map.weights.data(), std::size(shape), shape, owner).cast();
    layers[kind] = value_of(map.layers);
    heads[kind] = value_of(map.heads);
  }
  Record record("Attention");
  record("maps", maps)("layers", layers)("heads", heads)("tokens", kept.tokens)("source_tokens", kept.source_tokens);
  return record("text", kept.text)("usage", kept.usage)("_native", owner);
}

nb::object to_python(const Tokenization& result) {
  return Record("Tokenization")("token_ids", result.token_ids)("tokens", result.tokens)("offsets", result.offsets);
}

nb::object to_python(const Description& result) {
  Record record("Description");
  record("architecture", result.architecture)("family", std::string_view(wire::name_of(result.family)));
  record("vocabulary", result.vocabulary)("context", result.context)("has_chat_template", result.has_chat_template);
  record("weights", result.weights)("weight_bytes", result.weight_bytes);
  record("kv_bytes_per_token", result.kv_bytes_per_token);
  return record("device", result.device)("threads", result.threads)("tasks", result.tasks);
}

nb::object to_python(const Statistics& result) {
  Record record("Statistics");
  record("running", result.running)("waiting", result.waiting)("steps", result.steps);
  record("preemptions", result.preemptions)("pages", result.pages);
  record("drafted_tokens", result.drafted_tokens)("accepted_tokens", result.accepted_tokens);
  record("kv_bytes", result.kv_bytes)("kv_capacity_bytes", result.kv_capacity_bytes);
  return record("allocated_slots", result.allocated_slots)("filled_slots", result.filled_slots);
}

nb::object to_python(const Inspection& result) {
  Record record("Inspection");
  record("architecture", result.architecture)("family", std::string_view(wire::name_of(result.family)));
  record("width", result.width)("vocabulary", result.vocabulary)("attention", result.attention);
  record("traits", dict_of(result.traits))("parameters", result.parameters)("parts", dict_of(result.parts));
  record("weight_bytes", result.weight_bytes)("kv_bytes_per_token", result.kv_bytes_per_token);
  return record("context", result.context)("batch", result.batch)("kv_bytes", result.kv_bytes);
}

nb::object exception_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const WrongType& wrong) {
    return exception("BadTypeError", wrong.what());
  } catch (const Error& failure) {
    return exception(class_of(failure.code()), failure.what());
  } catch (const Forked& forked) {
    return exception("ForkError", forked.what());
  }
}

}  // namespace simak::python
