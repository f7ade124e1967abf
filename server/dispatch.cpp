#include "server/dispatch.h"

#include "server/guard.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

/// Null if there is none.
const Route* route_at(std::string_view path) {
  for (const Route& route : routes()) {
    const std::size_t open = route.path.find('{');
    if (open == std::string_view::npos ? path == route.path : path.starts_with(route.path.substr(0, open)))
      return &route;
  }
  return nullptr;
}

[[noreturn]] void refuse_path(const std::string& path) {
  if (route_at("/v1" + path) != nullptr)
    throw Refusal(404, "there is no such route; a client's base URL must end in /v1");
  throw Refusal(404, "there is no such route; /openapi.json lists those that there are");
}

/// A browser asks this before it lets a page of another origin call.
Response preflight(const Request& request) {
  Response response{.status = 204,
                    .headers = {{"Access-Control-Allow-Methods", "GET, POST"}, {"Access-Control-Max-Age", "600"}}};
  if (const std::string* names = request.header("access-control-request-headers")) {
    response.headers.emplace_back("Access-Control-Allow-Headers", *names);
  }
  return response;
}

/// `headers` are for the response, be it an error or not.
Response dispatch(Call& call, decltype(Response::headers)& headers) {
  const Request& request = call.request;
  const Settings& settings = call.service.settings;
  if (request.fault == 408) throw Refusal(408, "the request came too slowly");
  if (request.fault != 0) throw Refusal(request.fault, "this is not a valid HTTP/1.1 request, or a header is too long");
  const Route* route = route_at(request.path);
  if (route != nullptr) call.route = route->path;

  check_host(request, settings);
  if (check_origin(request, settings.access)) {
    headers.insert(headers.end(), {{"Access-Control-Allow-Origin", *request.header("origin")}, {"Vary", "Origin"}});
    if (request.method == "OPTIONS") return preflight(request);
  }
  if (route == nullptr) refuse_path(request.path);
  const bool is_post = !route->parameters.empty();
  if (is_post ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
    headers.emplace_back("Allow", is_post ? "POST" : "GET, HEAD");
    throw Refusal(405, "this route takes " + headers.back().second);
  }
  if (!route->is_public) call.user = check_key(request, settings.access);
  if (is_post) call.read_body(route->parameters);
  try {
    return route->answer(call);
  } catch (const Error& error) {
    throw Error(error.code(), with_parameter_names(error.what(), route->parameters));
  }
}

}  // namespace

Response handle(Service& service, const Request& request) {
  const auto call = std::make_shared<Call>(service, request);
  decltype(Response::headers) headers{
      {"X-Request-Id", call->id}, {"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}};
  Response response;
  try {
    response = dispatch(*call, headers);
  } catch (const std::exception&) {
    const Refusal refusal = Refusal::current();
    response = json_response([&](JsonWriter& json) { refusal.write(json); });
    response.status = refusal.status;
    if (refusal.status == 429 || refusal.status == 503) headers.emplace_back("Retry-After", "1");
    if (refusal.status == 401) headers.emplace_back("WWW-Authenticate", "Bearer");
  }
  response.headers.append_range(headers);
  if (response.stream) {
    // The call lasts as long as the stream, which sets its status.
    response.stream = [call, stream = std::move(response.stream)](const Sink& sink) { stream(sink); };
  } else {
    call->status = response.status;
  }
  return response;
}

}  // namespace simak::server
