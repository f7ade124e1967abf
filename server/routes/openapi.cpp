#include <fmt/ranges.h>

#include "server/routes/answer_shapes.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

constexpr std::string_view kErrors = R"({
"error":{"description":"An error. 429 and 503 come with Retry-After.","content":{"application/json":{"schema":{
  "type":"object","required":["error"],"properties":{"error":{"type":"object","required":["message","type","param","code"],
  "properties":{"message":{"type":"string"},"type":{"type":"string"},"param":{"type":["string","null"]},
  "code":{"type":["string","null"]}}}}}}}}})";

/// The JSON Schema of one of `kAnswerShapes`.
std::string schema_of(const Value& shape) {
  if (shape.type() == "array") return fmt::format(R"({{"type":"array","items":{}}})", schema_of(shape.items().front()));
  std::vector<std::string> parts;
  if (shape.is_text()) {
    const std::string types = shape.text();
    for (const std::string_view type : alternatives(types)) {
      parts.push_back(type.starts_with('#') ? fmt::format(R"({{"$ref":"#/components/schemas/{}"}})", type.substr(1))
                                            : fmt::format(R"({{"type":"{}"}})", type));
    }
    return parts.size() == 1 ? parts.front() : fmt::format(R"({{"anyOf":[{}]}})", fmt::join(parts, ","));
  }
  std::vector<std::string_view> required;
  shape.each_member([&](std::string_view key, const Value& member) {
    if (!key.ends_with('?')) required.push_back(key);
    parts.push_back(fmt::format(R"("{}":{})", key.substr(0, key.find('?')), schema_of(member)));
  });
  return fmt::format(R"({{"type":"object","required":{},"properties":{{{}}}}})", required, fmt::join(parts, ","));
}

std::string describe_responses(const Route& route, const Value& shape) {
  const auto takes = [&](std::string_view name) {
    return std::ranges::contains(route.parameters, name, &Parameter::name);
  };
  const auto text = [](std::string_view type) {
    return fmt::format(R"("text/{}":{{"schema":{{"type":"string"}}}})", type);
  };
  std::string content = text(route.path == "/" ? "html" : "plain");
  if (shape) {
    std::string schema = schema_of(shape);
    if (takes("inputs")) {
      schema = fmt::format(R"({{"anyOf":[{0},{{"type":"object","required":["results"],)"
                           R"("properties":{{"results":{{"type":"array","items":{0}}}}}}}]}})",
                           schema);
    }
    content = fmt::format(R"("application/json":{{"schema":{}}})", schema);
  }
  if (takes("stream")) content += "," + text("event-stream");
  return R"({"default":{"$ref":"#/components/responses/error"},"200":{"description":"The result.","content":{)" +
         content + "}}}";
}

void describe_components(JsonWriter& json, const Value& shapes) {
  json.raw_field("securitySchemes", R"({"key":{"type":"http","scheme":"bearer"}})");
  json.raw_field("responses", kErrors);
  json.field("schemas", [&](JsonWriter& schemas) {
    shapes.each_member([&](std::string_view name, const Value& shape) {
      if (!name.starts_with('/')) schemas.raw_field(name, schema_of(shape));
    });
  });
}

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

void describe_operation(JsonWriter& json, const Route& route, const Value& shape) {
  json.field("summary", route.summary).raw_field("responses", describe_responses(route, shape));
  if (!route.is_public) json.raw_field("security", R"([{"key":[]}])");
  if (route.path.ends_with("{model}")) {
    json.raw_field("parameters", R"([{"name":"model","in":"path","required":true,"schema":{"type":"string"}}])");
  }
  if (route.parameters.empty()) return;
  const std::string schema = json_response([&](JsonWriter& object) { describe_body(object, route.parameters); }).body;
  json.raw_field("requestBody", R"({"required":true,"content":{"application/json":{"schema":)" + schema + "}}}");
}

Response show_openapi(Call&) {
  const Value shapes = Value::parse(std::string(kAnswerShapes));
  return json_response([&](JsonWriter& json) {
    json.field("openapi", "3.1.0");
    json.field("info", [](JsonWriter& info) { info.field("title", "simak").field("version", version()); });
    json.field("paths", [&](JsonWriter& paths) {
      for (const Route& route : routes()) {
        const auto operation = [&](JsonWriter& object) { describe_operation(object, route, shapes[route.path]); };
        paths.field(route.path,
                    [&](JsonWriter& path) { path.field(route.parameters.empty() ? "get" : "post", operation); });
      }
    });
    json.field("components", [&](JsonWriter& components) { describe_components(components, shapes); });
  });
}

}  // namespace

Route openapi_route() {
  return {.path = "/openapi.json", .summary = "This description", .answer = show_openapi, .is_public = true};
}

}  // namespace simak::server
