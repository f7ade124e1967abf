#include <fmt/ranges.h>

#include "server/routes/routes.h"

namespace simak::server {
namespace {

constexpr std::string_view kComponents = R"({
"securitySchemes":{"key":{"type":"http","scheme":"bearer"}},
"responses":{"error":{"description":"An error. 429 and 503 come with Retry-After.","content":{"application/json":{"schema":{
  "type":"object","required":["error"],"properties":{"error":{"type":"object","required":["message","type","param","code"],
  "properties":{"message":{"type":"string"},"type":{"type":"string"},"param":{"type":["string","null"]},
  "code":{"type":["string","null"]}}}}}}}}}})";

constexpr std::string_view kResponses =
    R"({"200":{"description":"The result."},"default":{"$ref":"#/components/responses/error"}})";

void describe_parameter(JsonWriter& json, const Parameter& parameter) {
  std::vector<std::string_view> types = alternatives(parameter.types);
  types.emplace_back("null");
  json.field("type", types).field("description", parameter.only.empty() ? parameter.about : "Not implemented.");
  if (!parameter.only.empty())
    json.raw_field("enum", fmt::format("[{},null]", fmt::join(alternatives(parameter.only), ",")));
}

void describe_body(JsonWriter& schema, const Parameters& parameters) {
  schema.field("type", "object").raw_field("additionalProperties", R"({"type":"null"})");
  schema.field("properties", [&](JsonWriter& properties) {
    for (const Parameter& parameter : parameters) {
      properties.field(parameter.name, [&](JsonWriter& json) { describe_parameter(json, parameter); });
    }
  });
}

void describe_operation(JsonWriter& json, const Route& route) {
  json.field("summary", route.summary).raw_field("responses", kResponses);
  if (!route.is_public) json.raw_field("security", R"([{"key":[]}])");
  if (route.path.ends_with("{model}")) {
    json.raw_field("parameters", R"([{"name":"model","in":"path","required":true,"schema":{"type":"string"}}])");
  }
  if (route.parameters.empty()) return;
  const std::string schema = json_response([&](JsonWriter& object) { describe_body(object, route.parameters); }).body;
  json.raw_field("requestBody", R"({"required":true,"content":{"application/json":{"schema":)" + schema + "}}}");
}

Response show_openapi(Call&) {
  return json_response([](JsonWriter& json) {
    json.field("openapi", "3.1.0");
    json.field("info", [](JsonWriter& info) { info.field("title", "simak").field("version", version()); });
    json.field("paths", [](JsonWriter& paths) {
      for (const Route& route : routes()) {
        const auto operation = [&](JsonWriter& object) { describe_operation(object, route); };
        paths.field(route.path,
                    [&](JsonWriter& path) { path.field(route.parameters.empty() ? "get" : "post", operation); });
      }
    });
    json.raw_field("components", kComponents);
  });
}

}  // namespace

Route openapi_route() {
  return {.path = "/openapi.json", .summary = "This description", .answer = show_openapi, .is_public = true};
}

}  // namespace simak::server
