#pragma once

#include <string_view>

namespace simak::server {

/// The body of each route's answer, for /openapi.json. A shape looks like what it describes, with JSON Schema's types
/// in place of values: "a|b" is either type, "#name" is another shape, and a key that ends in ? may be absent.
/// A task's route has the shape of one result.
inline constexpr std::string_view kAnswerShapes = R"({
"Usage": {"prompt_tokens": "integer", "cached_tokens": "integer", "completion_tokens": "integer",
  "truncated_tokens": "integer"},
"InputUsage": {"prompt_tokens": "integer", "total_tokens": "integer", "truncated_tokens?": "integer"},
"CompletionUsage": {"prompt_tokens": "integer", "completion_tokens": "integer", "total_tokens": "integer",
  "prompt_tokens_details": {"cached_tokens": "integer"}, "truncated_tokens?": "integer"},
"Rival": {"token": "string", "logprob": "number", "bytes": ["integer"]},
"ChatLogprobs": {"content": [{"token": "string", "logprob": "number", "bytes": ["integer"], "top_logprobs": ["#Rival"]}]},
"TextLogprobs": {"tokens": ["string"], "text_offset": ["integer"], "token_logprobs": ["number|null"],
  "top_logprobs": ["object|null"]},
"Filler": {"text": "string", "token_id": "integer", "score": "number"},
"Map": [[[["number"]]]],
"Model": {"id": "string", "object": "string", "created": "integer", "owned_by": "string", "tasks": ["string"],
  "family": "string", "context": "integer|null"},
"Ranking": {"id": "string", "model": "string", "usage": "#InputUsage",
  "results": [{"index": "integer", "relevance_score": "number", "document?": {"text": "string"}}]},

"/v1/chat/completions": {"id": "string", "object": "string", "created": "integer", "model": "string",
  "choices": [{"index": "integer", "finish_reason": "string", "logprobs": "#ChatLogprobs|null",
    "message": {"role": "string", "content": "string|null", "reasoning_content?": "string",
      "tool_calls?": [{"id": "string", "type": "string", "function": {"name": "string", "arguments": "string"}}]}}],
  "usage": "#CompletionUsage"},
"/v1/completions": {"id": "string", "object": "string", "created": "integer", "model": "string",
  "choices": [{"index": "integer", "text": "string", "finish_reason": "string", "logprobs": "#TextLogprobs|null"}],
  "usage": "#CompletionUsage"},
"/v1/responses": {"id": "string", "object": "string", "created_at": "integer", "model": "string", "status": "string",
  "error": "null", "store": "boolean", "incomplete_details": "object|null",
  "output": [{"id": "string", "status": "string", "type": "string", "role?": "string", "summary?": "array",
    "content?": [{"type": "string", "text": "string", "annotations?": "array"}],
    "call_id?": "string", "name?": "string", "arguments?": "string"}],
  "usage": {"input_tokens": "integer", "output_tokens": "integer", "total_tokens": "integer",
    "input_tokens_details": {"cached_tokens": "integer", "cache_write_tokens": "integer"},
    "output_tokens_details": {"reasoning_tokens": "integer"}, "truncated_tokens?": "integer"},
  "parallel_tool_calls": "boolean", "tools": "array", "tool_choice": "string|object", "instructions": "string|null",
  "max_output_tokens": "integer|null", "metadata": "object|null", "temperature": "number|null", "text": "object|null",
  "top_p": "number|null"},
"/v1/embeddings": {"object": "string", "model": "string", "usage": "#InputUsage",
  "data": [{"object": "string", "index": "integer", "embedding": "array|string"}]},
"/v1/rerank": "#Ranking", "/v2/rerank": "#Ranking", "/rerank": "#Ranking",
"/v1/models": {"object": "string", "data": ["#Model"]},
"/v1/models/{model}": "#Model",
"/health": {"status": "string"},
"/openapi.json": "object",

"/v1/score": {"id?": "string|number", "token_ids": ["integer"], "logprobs": ["number|null"],
  "top_logprobs?": [[["number|null"]]], "perplexity": "number|null", "usage": "#Usage", "truncated?": "boolean"},
"/v1/classify": {"id?": "string|number", "labels": [{"label": "string", "score": "number"}], "usage": "#Usage",
  "truncated?": "boolean"},
"/v1/tag": {"id?": "string|number", "usage": "#Usage",
  "entities": [{"label": "string", "text": "string", "start": "integer", "end": "integer", "score": "number"}]},
"/v1/answer": {"id?": "string|number", "text": "string", "start": "integer", "end": "integer", "score": "number",
  "usage": "#Usage"},
"/v1/fill": {"id?": "string|number", "candidates": ["#Filler"], "masks?": [["#Filler"]], "usage": "#Usage",
  "truncated?": "boolean"},
"/v1/predict": {"id?": "string|number", "values": ["number"], "usage": "#Usage"},
"/v1/tokenize": {"id?": "string|number", "token_ids": ["integer"], "tokens": ["string"], "offsets": [["integer"]]},
"/v1/attention": {"id?": "string|number", "tokens": ["string"], "texts": ["string"], "source_tokens?": ["string"],
  "source_texts?": ["string"], "text?": "string", "layers": ["integer"], "heads": ["integer"],
  "maps": {"encoder?": "#Map", "decoder?": "#Map", "cross?": "#Map"}, "usage": "#Usage", "truncated?": "boolean"}
})";

}  // namespace simak::server
