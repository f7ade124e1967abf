#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "server/call.h"

namespace simak::server {

struct Route {
  std::string_view path;  ///< It may end with a {parameter}.
  std::string_view summary;
  std::function<Response(Call&)> answer;
  Parameters parameters;   ///< Of a POST's body. A route with none is a GET.
  bool is_public = false;  ///< It needs no API key.
};

const std::vector<Route>& routes();

// The parts of that table, each from the file of its name.
Route chat_route();
Route completions_route();
Route responses_route();
Route embeddings_route();
Route rerank_route(std::string_view path);
std::vector<Route> task_routes();
std::vector<Route> status_routes();
Route openapi_route();

}  // namespace simak::server
