#include "generation.h"

#include <fmt/format.h>

#include "wire/names.h"

namespace simak::cli {
namespace {

const char* explain(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop:
      return "it met a stop string";
    case FinishReason::length:
      return "that is the limit, which --max-tokens sets";
    case FinishReason::context:
      return "the model's context is full";
    case FinishReason::end:
      break;
  }
  return nullptr;
}

}  // namespace

void write_details(const Generation& result, Reply& reply) {
  reply.field("text", result.text).field("token_ids", result.token_ids);
  reply.field("finish_reason", wire::name_of(result.finish_reason));
  if (result.score) reply.field("score", *result.score);
  reply.usage(result.usage);
  reply.field("timings", result.timings);

  const int count = result.usage.completion_tokens;
  if (const char* why = explain(result.finish_reason)) {
    reply.note(fmt::format("generation ended after {} token{}: {}", count, count == 1 ? "" : "s", why));
  }
  if (const double seconds = result.timings.total - result.timings.first_token; count > 1 && seconds > 0) {
    reply.remark(fmt::format("{} prompt tokens in {:.2f} s, then {} tokens at {:.1f}/s", result.usage.prompt_tokens,
                             result.timings.first_token, count, (count - 1) / seconds));
  }
}

void write_whole(const Generation& result, Reply& reply) {
  reply.text(result.text);
  write_details(result, reply);
}

}  // namespace simak::cli
