#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "server/routes/inputs.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

/// Of little-endian float32.
std::string base64(const std::vector<float>& values) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto bytes = std::as_bytes(std::span(values));
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    unsigned group = 0;
    for (std::size_t byte = 0; byte < count; ++byte)
      group |= std::to_integer<unsigned>(bytes[at + byte]) << (16 - 8 * byte);
    for (std::size_t digit = 0; digit < 4; ++digit)
      text += digit <= count ? kDigits[(group >> (18 - 6 * digit)) & 63] : '=';
  }
  return text;
}

double length_of(const std::vector<float>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

/// OpenAI's shortened vectors are as long as the whole ones, and its clients take dot products for cosines.
void shorten(std::vector<float>& values, const Value& dimensions) {
  const std::size_t count = *dimensions.integer(1, static_cast<int>(values.size()));
  const double whole = length_of(values);
  values.resize(count);
  const double part = length_of(values);
  for (float& value : values) value = part > 0 ? static_cast<float>(value * (whole / part)) : 0;
}

Response answer_embeddings(Call& call) {
  const Value& body = call.body;
  Engine& engine = call.choose_model("embed");
  const std::string format = body["encoding_format"].optional_text().value_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].refuse("must be float or base64");

  EmbedRequest request{.truncate = call.truncates(), .prompt = read_instruction(body)};
  std::vector<Embedding> results = call.run_all(split_inputs(body["input"]), [&](const Value& input) {
    request.text = read_input(input);
    if (!input.is_text() && !call.service.settings.embed_token_ids) {
      input.refuse(
          "has token ids, which would give wrong vectors if they are another tokenizer's. Send text: LangChain's "
          "OpenAIEmbeddings does with check_embedding_ctx_length=False. For the model's own ids, start the "
          "server with --embed-token-ids");
    }
    return engine.embed(request);
  });
  const auto entry = [&](JsonWriter& json, std::size_t index) {
    std::vector<float>& values = results[index].values;
    if (const Value dimensions = body["dimensions"]) shorten(values, dimensions);
    json.field("object", "embedding").field("index", index);
    format == "base64" ? json.field("embedding", base64(values)) : json.field("embedding", values);
  };
  return json_response([&](JsonWriter& json) {
    json.field("object", "list").field("model", call.model().name).field("data", wire::objects(results.size(), entry));
    write_input_usage(json, call.usage());
  });
}

}  // namespace

Route embeddings_route() {
  const Parameters own{
      kModel,
      kTruncate,
      {"input", "string|array", "A text or a list of texts. Token ids need --embed-token-ids."},
      {"encoding_format", "string", "float or base64."},
      {"dimensions", "integer", "Keep the first so many values, scaled to the whole vector's length."},
      {"user", "string", kUnused},
  };
  return {"/v1/embeddings", "Turn texts into vectors, as OpenAI's Embeddings", answer_embeddings,
          own + instruction_parameters()};
}

}  // namespace simak::server
