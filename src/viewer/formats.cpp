// The files that attention maps are written to.

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/config.h"
#include "simak/result.h"
#include "viewer/assets.h"

namespace simak {
namespace {

Json field_of(const std::vector<ShownToken>& tokens, std::string ShownToken::* field) {
  Json list = Json::array();
  for (const ShownToken& token : tokens) list.push_back(token.*field);
  return list;
}

/// A model's name may be a path, which need not be UTF-8.
std::string dumped(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Each weight as 16 bits, low byte first, in base64.
void append_weights(std::string& page, std::span<const float> weights) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::size_t start = page.size();
  page.append((2 * weights.size() + 2) / 3 * 4, '=');
  char* digit = &page[start];
  std::uint32_t pending = 0;
  int bits = 0;
  for (const float weight : weights) {
    const auto level = static_cast<std::uint32_t>(std::lrint(weight * 65535));
    pending = pending << 16 | (level & 0xFF) << 8 | (level >> 8 & 0xFF);
    for (bits += 16; bits >= 6; bits -= 6) *digit++ = kDigits[pending >> (bits - 6) & 63];
  }
  if (bits > 0) *digit = kDigits[pending << (6 - bits) & 63];
}

}  // namespace

const std::vector<ShownToken>& Attention::keys_of(const AttentionMap& map) const {
  return source_tokens.empty() || map.kind == MapKind::decoder ? tokens : source_tokens;
}

std::vector<ShownToken> Attention::queries_of(const AttentionMap& map) const {
  const std::vector<ShownToken>& all = map.kind == MapKind::encoder ? keys_of(map) : tokens;
  if (map.queries == std::ssize(all)) return all;
  return {{"(all)", "(all)"}};
}

std::string Attention::html(std::string_view title) const {
  Json data{{"model", title}, {"maps", Json::array()}};
  std::size_t values = 0;
  for (const AttentionMap& map : maps) {
    values += map.weights.size();
    data["maps"].push_back({{"kind", name_of(map.kind)},
                            {"layers", map.layers},
                            {"heads", map.heads},
                            {"queries", field_of(queries_of(map), &ShownToken::text)},
                            {"keys", field_of(keys_of(map), &ShownToken::text)}});
  }

  std::string page = R"(<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:">
<title>Attention</title><style>)";
  page.reserve(3 * values);
  page.append(viewer::kStyle).append(R"(</style></head><body><main id="viewer"></main>)");
  page += R"(<script type="application/json" id="maps">)";
  // With no "<" in it, no token can end the element.
  for (const char c : dumped(data)) c == '<' ? page += "\\u003c" : page += c;
  page += "</script>\n";
  for (const AttentionMap& map : maps) {
    for (std::size_t i = 0; i < map.layers.size() * map.heads.size(); ++i) {
      page += R"(<script type="text/plain" class="weights">)";
      append_weights(page, map.head(0, i));
      page += "</script>\n";
    }
  }
  page.append(R"(<script>(() => {"use strict";)")
      .append(viewer::kScript)
      .append("\nshowEmbedded(); })()</script></body></html>\n");
  return page;
}

std::string Attention::safetensors() const {
  Json header{{"__metadata__",
               {{"tokens", dumped(field_of(tokens, &ShownToken::token))},
                {"source_tokens", dumped(field_of(source_tokens, &ShownToken::token))}}}};
  std::size_t end = 0;
  for (const AttentionMap& map : maps) {
    const std::string name(name_of(map.kind));
    const std::size_t start = std::exchange(end, end + sizeof(float) * map.weights.size());
    header["__metadata__"][name + ".layers"] = dumped(map.layers);
    header["__metadata__"][name + ".heads"] = dumped(map.heads);
    header[name] = {{"dtype", "F32"},
                    {"shape", {map.layers.size(), map.heads.size(), map.queries, map.keys}},
                    {"data_offsets", {start, end}}};
  }
  std::string description = dumped(header);
  description.append(-description.size() % 8, ' ');
  const std::uint64_t length = description.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.reserve(sizeof length + length + end);
  file += description;
  for (const AttentionMap& map : maps) {
    file.append(reinterpret_cast<const char*>(map.weights.data()), sizeof(float) * map.weights.size());
  }
  return file;
}

}  // namespace simak
