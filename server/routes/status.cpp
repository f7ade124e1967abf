#include <fmt/format.h>

#include "server/page/page.h"
#include "server/routes/routes.h"
#include "wire/names.h"

namespace simak::server {
namespace {

constexpr std::string_view kModelFolder = "/v1/models/";

void write_model(JsonWriter& json, const Model& model, const Service& service) {
  json.field("id", model.name).field("object", "model").field("created", service.started).field("owned_by", "simak");
  json.field("tasks", model.description.tasks).field("family", wire::name_of(model.description.family));
  json.field("context", model.description.context);
}

Response list_models(Call& call) {
  const Service& service = call.service;
  const auto entry = [&](JsonWriter& json, std::size_t index) { write_model(json, service.models[index], service); };
  return json_response([&](JsonWriter& json) {
    json.field("object", "list").field("data", wire::objects(service.models.size(), entry));
  });
}

Response show_model(Call& call) {
  const Model& model = call.find_model(std::string_view(call.request.path).substr(kModelFolder.size()));
  return json_response([&](JsonWriter& json) { write_model(json, model, call.service); });
}

Response show_health(Call&) { return {.body = R"({"status":"ok"})"}; }

Response show_metrics(Call& call) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = call.service.metrics.text(call.service)};
}

/// The page may run its own script and style, and call this server, and nothing else.
Response show_page(Call&) {
  const std::string nonce = random_id() + random_id();
  std::string html = page();
  for (const std::string_view tag : {"<style", "<script"}) {
    html.insert(html.find(tag) + tag.size(), fmt::format(" nonce=\"{}\"", nonce));
  }
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src blob: data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  return {.content_type = "text/html; charset=utf-8",
          .body = std::move(html),
          .headers = {{"Content-Security-Policy", policy}}};
}

}  // namespace

std::vector<Route> status_routes() {
  return {
      {"/v1/models", "List the models, with their tasks, family and context", list_models},
      {"/v1/models/{model}", "Describe one model", show_model},
      {"/metrics", "Counters and gauges in Prometheus' text format", show_metrics},
      {.path = "/health", .summary = "Answers 200 while requests are taken", .answer = show_health, .is_public = true},
      {.path = "/", .summary = "A page to try the models on", .answer = show_page, .is_public = true},
  };
}

}  // namespace simak::server
