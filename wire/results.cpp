#include "wire/results.h"

#include <algorithm>
#include <ranges>

namespace simak::wire {
namespace {

auto listed(const std::vector<ShownToken>& tokens) { return tokens | std::views::transform(&ShownToken::token); }

/// [layer][head][query][key]
auto nested(const AttentionMap& map) {
  const auto each = [](std::size_t count, auto item) {
    return std::views::iota(std::size_t{0}, count) | std::views::transform(item);
  };
  return each(map.layers.size(), [&map, each](std::size_t layer) {
    return each(map.heads.size(), [&map, each, layer](std::size_t head) {
      return each(map.queries, [&map, weights = map.head(layer, head)](std::size_t query) {
        return weights.subspan(query * map.keys, map.keys);
      });
    });
  });
}

}  // namespace

void write(JsonWriter& json, const Usage& usage) {
  json.field("usage", usage);
  if (usage.truncated_tokens > 0) json.field("truncated", true);
}

void write(JsonWriter& json, const Score& result) {
  json.field("token_ids", result.token_ids).field("logprobs", result.logprobs);
  if (!result.top_logprobs.empty()) json.field("top_logprobs", result.top_logprobs);
  write(json.field("perplexity", result.perplexity), result.usage);
}

void write(JsonWriter& json, const Comparison& result) {
  json.field("positions", result.positions).field("kl", result.kl).field("top1_agreement", result.top1_agreement);
  json.field("perplexity", result.perplexity).field("reference_perplexity", result.reference_perplexity);
  write(json.field("perplexity_change", result.perplexity / result.reference_perplexity - 1), result.usage);
}

void write(JsonWriter& json, const Classification& result) { write(json.field("labels", result.labels), result.usage); }

void write(JsonWriter& json, const Tagging& result) { write(json.field("entities", result.entities), result.usage); }

void write(JsonWriter& json, const Answer& result) {
  json.field("text", result.span.text).field("start", result.span.start).field("end", result.span.end);
  write(json.field("score", result.score), result.usage);
}

void write(JsonWriter& json, const Filling& result) {
  json.field("candidates", result.masks.front());
  if (result.masks.size() > 1) json.field("masks", result.masks);
  write(json, result.usage);
}

void write(JsonWriter& json, const Prediction& result) { write(json.field("values", result.values), result.usage); }

void write(JsonWriter& json, const Tokenization& result) {
  json.field("token_ids", result.token_ids).field("tokens", result.tokens).field("offsets", result.offsets);
}

void write(JsonWriter& json, const Attention& result) {
  // A kind with fewer layers or heads has the first of another's.
  const auto longest = [&](std::vector<int> AttentionMap::* list) {
    return (*std::ranges::max_element(result.maps, {}, [&](const AttentionMap& map) { return (map.*list).size(); })).*
           list;
  };
  json.field("tokens", listed(result.tokens));
  if (!result.source_tokens.empty()) json.field("source_tokens", listed(result.source_tokens));
  if (result.text) json.field("text", *result.text);
  json.field("layers", longest(&AttentionMap::layers)).field("heads", longest(&AttentionMap::heads));
  std::size_t weights = 0;
  for (const AttentionMap& map : result.maps) weights += map.weights.size();
  json.reserve(weights * sizeof "0.000123456789,");
  json.field("maps", [&](JsonWriter& object) {
    for (const AttentionMap& map : result.maps) object.field(name_of(map.kind), nested(map));
  });
  write(json, result.usage);
}

}  // namespace simak::wire
