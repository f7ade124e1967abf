#include "server/routes/routes.h"

namespace simak::server {

const std::vector<Route>& routes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> table{chat_route(), completions_route(), responses_route(), embeddings_route()};
    for (const char* path : {"/v1/rerank", "/v2/rerank", "/rerank"}) table.push_back(rerank_route(path));
    for (const auto& group : {task_routes(), status_routes()}) table.append_range(group);
    table.push_back(openapi_route());
    return table;
  }();
  return all;
}

}  // namespace simak::server
